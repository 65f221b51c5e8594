"""Nodes that share a PostgreSQL database, a prefix on the S3 store that ./test starts, and a master key."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import requests

from support import aws, required_env, unique
from support.access import Access
from support.server import Server

BUCKET = "floeberg"


def upstream() -> Access:
    """The store that scripts/minio describes."""
    return Access(required_env("FLOEBERG_TEST_S3"), "floeberg", "floeberg-tests")


def new_key(path: Path) -> Path:
    path.write_text(os.urandom(32).hex())
    return path


@dataclass
class Cluster:
    database: str
    key_file: Path
    start_server: Callable[..., Server]
    prefix: str = field(default_factory=lambda: unique("cluster"))

    @property
    def flags(self) -> list[str]:
        storage = f"s3://{BUCKET}/{self.prefix}"
        return ["--database", self.database, "--storage", storage, "--master-key-file", str(self.key_file)]

    def node(self, *flags: str, env: dict[str, str | None] | None = None, **options: Any) -> Server:
        return self.start_server(*self.flags, *flags, env={**upstream().env(), **(env or {})}, **options)

    def blobs(self) -> list[str]:
        keys = aws.keys(aws.client(upstream()), BUCKET, f"{self.prefix}/")
        return [key for key in keys if not key.endswith("/identity")]


def readiness(server: Server) -> tuple[int, str]:
    reply = requests.get(f"{server.url}/readyz", timeout=60)
    return reply.status_code, reply.text.strip()


def metrics(server: Server) -> dict[str, float]:
    """Each sample, by its name and labels as they are printed, without the prefix."""
    lines = requests.get(f"{server.url}/metrics", timeout=60).text.splitlines()
    samples = (line.removeprefix("floeberg_").rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in samples}
