"""A raw Iceberg REST client, for requests that no real client would send."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import aws, commits
from support.access import Access
from support.commits import Json

Namespace = str | Sequence[str]


def levels(namespace: Namespace) -> list[str]:
    return [namespace] if isinstance(namespace, str) else list(namespace)


def namespace_path(namespace: Namespace) -> str:
    return "namespaces/" + quote("\x1f".join(levels(namespace)), safe="")


def table_path(namespace: Namespace, name: str) -> str:
    return f"{namespace_path(namespace)}/tables/{quote(name, safe='')}"


def ok(reply: requests.Response, status: int = 200) -> Any:
    """Asserts the status and returns the JSON body, if there is one."""
    assert reply.status_code == status, (
        f"{reply.request.method} {reply.url}: {reply.status_code} {reply.text}"
    )
    return reply.json() if reply.content else None


def error(reply: requests.Response, status: int, kind: str | None = None) -> str:
    """Asserts an Iceberg error of this status and type, and returns its message."""
    body = ok(reply, status)["error"]
    assert body["code"] == status and kind in (None, body["type"]), body
    return str(body["message"])


class Rest:
    """Sends a bearer token, or signs with SigV4 under the name `sigv4`. Use one for each thread.

    A path is relative to `/iceberg/v1/<warehouse>/`, or to the server if it starts with `/`.
    """

    def __init__(self, access: Access, *, sigv4: str | None = None, warehouse: str = "warehouse") -> None:
        self.access = access
        self.sigv4 = sigv4
        self.base = f"{access.uri}/v1/{quote(warehouse, safe='')}"
        self.session = requests.Session()
        self.session.trust_env = False

    @cached_property
    def token(self) -> str:
        form = {
            "grant_type": "client_credentials",
            "client_id": self.access.access_key,
            "client_secret": self.access.secret_key,
        }
        return str(ok(self.session.post(self.access.token_uri, data=form, timeout=60))["access_token"])

    def request(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> requests.Response:
        """Sends `body` as it is if it is bytes, and as JSON otherwise."""
        url = self.access.url + path if path.startswith("/") else f"{self.base}/{path}"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = ({} if data is None else {"Content-Type": "application/json"}) | (headers or {})
        if self.sigv4:
            signed = AWSRequest(method, url, data=data, headers=headers)
            key = Credentials(self.access.access_key, self.access.secret_key, self.access.session_token)
            SigV4Auth(key, self.sigv4, self.access.region).add_auth(signed)
            headers = dict(signed.headers)
        else:
            headers = {"Authorization": f"Bearer {self.token}"} | headers
        return self.session.request(method, url, data=data, headers=headers, timeout=120)

    def get(self, path: str, headers: dict[str, str] | None = None) -> requests.Response:
        return self.request("GET", path, headers=headers)

    def head(self, path: str) -> requests.Response:
        return self.request("HEAD", path)

    def post(self, path: str, body: Any = None, headers: dict[str, str] | None = None) -> requests.Response:
        return self.request("POST", path, body, headers)

    def delete(self, path: str, headers: dict[str, str] | None = None) -> requests.Response:
        return self.request("DELETE", path, headers=headers)

    def create_namespace(self, namespace: Namespace) -> None:
        ok(self.post("namespaces", {"namespace": levels(namespace)}))

    def create_table(self, namespace: Namespace, name: str = "t", **fields: Any) -> "RestTable":
        """Creates a table of `commits.SCHEMA`. `fields` join the request: `stage_create=True`."""
        body = {"name": name, "schema": commits.SCHEMA} | commits.dashed(fields)
        created = ok(self.post(f"{namespace_path(namespace)}/tables", body))
        return RestTable(self, levels(namespace), name, created)

    def table(self, namespace: Namespace, name: str = "t") -> "RestTable":
        """A table that already exists."""
        return RestTable(self, levels(namespace), name, ok(self.get(table_path(namespace, name))))


@dataclass
class RestTable:
    """One table. `first` is the reply that created or first loaded it."""

    rest: Rest
    namespace: list[str]
    name: str
    first: Json

    @property
    def path(self) -> str:
        return table_path(self.namespace, self.name)

    @property
    def identifier(self) -> Json:
        return {"namespace": self.namespace, "name": self.name}

    @property
    def location(self) -> str:
        return str(self.first["metadata"]["location"])

    @property
    def bucket(self) -> str:
        return aws.split(self.location)[0]

    @cached_property
    def s3(self) -> Any:
        """A boto3 client with the credentials that were vended for this table."""
        return aws.client(Access.vended(self.first["config"]))

    @cached_property
    def manifest_list(self) -> str:
        """The location of a real, empty manifest list in this table, uploaded at first use."""
        return self.put("metadata/empty-list.avro", commits.EMPTY_MANIFEST_LIST)

    def put(self, key: str, body: bytes) -> str:
        """Uploads an object and returns its location."""
        self.s3.put_object(Bucket=self.bucket, Key=key, Body=body)
        return f"s3://{self.bucket}/{key}"

    def load(self) -> Json:
        return dict(ok(self.rest.get(self.path)))

    def metadata(self) -> Json:
        return dict(self.load()["metadata"])

    def commit(
        self, requirements: list[Json], updates: list[Json], headers: dict[str, str] | None = None
    ) -> requests.Response:
        return self.rest.post(self.path, {"requirements": requirements, "updates": updates}, headers)

    def set_columns(self, fields: list[Json]) -> None:
        """Commits a schema of these fields, for a change that no engine offers."""
        schema = {"type": "struct", "fields": fields}
        updates: list[Json] = [
            {"action": "add-schema", "schema": schema},
            {"action": "set-current-schema", "schema-id": -1},
        ]
        ok(self.commit([], updates))

    def columns(self) -> list[Json]:
        """The fields of the current schema."""
        metadata = self.metadata()
        (schema,) = (it for it in metadata["schemas"] if it["schema-id"] == metadata["current-schema-id"])
        return list(schema["fields"])

    def add_snapshot(self, snapshot_id: int, sequence: int, parent: int | None = None, **more: Any) -> Json:
        """An `add-snapshot` update that names `manifest_list`."""
        return commits.add_snapshot(snapshot_id, sequence, self.manifest_list, parent, **more)

    def next_append(self, branch: str = "main") -> Json:
        """The body of a commit that puts a new, empty snapshot on the branch as it is now."""
        metadata, new = self.metadata(), commits.new_snapshot_id()
        parent = metadata.get("refs", {}).get(branch, {}).get("snapshot-id")
        v3 = metadata["format-version"] >= 3
        lineage = {"first_row_id": metadata["next-row-id"], "added_rows": 0} if v3 else {}
        added = self.add_snapshot(new, metadata.get("last-sequence-number", -1) + 1, parent, **lineage)
        return {
            "requirements": [commits.assert_ref(branch, parent)],
            "updates": [added, commits.set_ref(branch, new)],
        }

    def append(self, branch: str = "main") -> int:
        """Commits `next_append` and returns the new snapshot's id."""
        committed = ok(self.rest.post(self.path, self.next_append(branch)))
        return int(committed["metadata"]["refs"][branch]["snapshot-id"])
