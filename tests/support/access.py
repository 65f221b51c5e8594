"""All that a client is told: a URI and a key."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Access:
    url: str
    access_key: str
    secret_key: str
    session_token: str | None = None
    region: str = "us-east-1"

    @property
    def uri(self) -> str:
        """The Iceberg REST catalog's base, without `/v1`."""
        return f"{self.url}/iceberg"

    @property
    def token_uri(self) -> str:
        return f"{self.uri}/v1/oauth/tokens"

    @property
    def credential(self) -> str:
        """The key as Iceberg clients take it for OAuth2."""
        return f"{self.access_key}:{self.secret_key}"

    def at(self, url: str) -> "Access":
        """The same key at another address, such as a proxy's."""
        return replace(self, url=url)

    def env(self) -> dict[str, str]:
        """The variables that `floeberg env` prints."""
        env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
        }
        if self.session_token:
            env["AWS_SESSION_TOKEN"] = self.session_token
        return env

    @staticmethod
    def vended(config: dict[str, str]) -> "Access":
        """The storage credentials in the `config` of a reply that loads or creates a table."""
        return Access(
            url=config["s3.endpoint"].rstrip("/"),
            access_key=config["s3.access-key-id"],
            secret_key=config["s3.secret-access-key"],
            session_token=config["s3.session-token"],
            region=config["s3.region"],
        )
