"""Runs the `floeberg` program that this package carries."""

import os
import re
import secrets
import subprocess
import tempfile
import time
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Self

_READY = re.compile(r"Floeberg is serving at (\S+)\s")
_PATIENCE_SECONDS = 60


def _program() -> str:
    """Found by the installer's record, so that the environment need not be on PATH."""
    for file in metadata.files("floeberg") or ():
        if file.name == "floeberg":
            return str(file.locate())
    raise RuntimeError("the floeberg package is installed without its program")


class Server:
    """A server on a free port of loopback, for the length of a `with` block.

    `flags` are those of `floeberg serve`. Without `data`, it starts empty and leaves nothing behind. It has a
    new root key, which replaces any that `data` had.
    """

    def __init__(
        self, *flags: str, data: str | os.PathLike[str] | None = None, region: str = "us-east-1"
    ) -> None:
        self.access_key = f"FLOEBERG{secrets.token_hex(6).upper()}"
        self.secret_key = secrets.token_hex(20)
        self.region = region
        self._flags, self._data = flags, data
        self._url: str | None = None
        self._cleanup = ExitStack()

    @property
    def url(self) -> str:
        """The endpoint of every API."""
        if self._url is None:
            raise RuntimeError("the server is not running: use it in a `with` block")
        return self._url

    @property
    def env(self) -> dict[str, str]:
        """The variables for the AWS CLI, AWS's SDKs and the `floeberg` commands."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
        }

    @property
    def boto3_options(self) -> dict[str, str]:
        """For `boto3.client(service, **server.boto3_options)`."""
        return {
            "endpoint_url": self.url,
            "aws_access_key_id": self.access_key,
            "aws_secret_access_key": self.secret_key,
            "region_name": self.region,
        }

    @property
    def catalog_properties(self) -> dict[str, str]:
        """For PyIceberg's `load_catalog(name, **server.catalog_properties)`."""
        return {
            "uri": f"{self.url}/iceberg",
            "credential": f"{self.access_key}:{self.secret_key}",
            "oauth2-server-uri": f"{self.url}/iceberg/v1/oauth/tokens",
        }

    def __enter__(self) -> Self:
        if self._url is not None:
            raise RuntimeError("the server is running already")
        with ExitStack() as cleanup:
            self._url = self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._url = None
        self._cleanup.close()

    def _start(self, cleanup: ExitStack) -> str:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="floeberg-")))
        command = [_program(), "serve", "--data", os.fspath(self._data or home / "data")]
        command += ["--listen", "127.0.0.1:0", "--region", self.region, *self._flags]
        # An inherited setting could point a test's server at a real database.
        env = {name: value for name, value in os.environ.items() if not name.startswith("FLOEBERG_")}
        env |= {"FLOEBERG_ROOT_ACCESS_KEY": self.access_key, "FLOEBERG_ROOT_SECRET_KEY": self.secret_key}
        log = home / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        cleanup.callback(_stop, process)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (ready := _READY.search(log.read_text(errors="replace"))):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.01)
        return ready[1]


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
