"""Servers with a continuous backup, in a folder or on the S3 store that ./test starts."""

import os
import socket
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

import pytest

from support import aws, eventually, unique
from support.cluster import BUCKET, metrics, upstream
from support.rest import Rest, RestTable
from support.server import Server, floeberg

EAGER_RECLAIM = ("--trash-retention=0", "--reclaim-grace=0", "--reclaim-interval=200ms")
in_a_folder = pytest.mark.parametrize("backup", ["folder"], indirect=True)
on_s3 = pytest.mark.parametrize("backup", ["s3"], indirect=True)


def new_table(server: Server) -> RestTable:
    rest = Rest(server.access)
    rest.create_namespace("n")
    return rest.create_table("n")


def put(table: RestTable, key: str, size: int = 200_000) -> dict[str, bytes]:
    """Stores random bytes, and returns them as `stored` would."""
    body = os.urandom(size)
    table.put(key, body)
    return {key: body}


def stored(server: Server, table: RestTable) -> dict[str, bytes]:
    """What `server` has of the objects that a test put in the table."""
    s3 = aws.client(server.access)
    keys = [key for key in aws.keys(s3, table.bucket) if not key.startswith("metadata/")]
    return {key: aws.read(s3, f"{table.location}/{key}") for key in keys}


def flipped(data: bytes, at: int) -> bytes:
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def flip(file: Path, at: int = 1000) -> None:
    file.write_bytes(flipped(file.read_bytes(), at))


def blob_files(folder: Path) -> list[Path]:
    """In the order in which they were made."""
    return sorted(folder.glob("blobs/*/*"), key=lambda path: path.name)


def sql(server: Server, statement: str, *parameters: Any) -> list[Any]:
    """Runs a statement on the SQLite file of a server."""
    with closing(sqlite3.connect(server.data / "catalog.db", timeout=60)) as database, database:
        return database.execute(statement, parameters).fetchall()


def flip_small_blob(server: Server, size: int) -> None:
    """Damages the one object of `size` bytes that the database holds."""
    [(blob, body)] = sql(server, "SELECT blob, bytes FROM bodies WHERE LENGTH(bytes) = ?", size + 24)
    sql(server, "UPDATE bodies SET bytes = ? WHERE blob = ?", flipped(body, 30), blob)


def caught_up(server: Server) -> None:
    """Waits until every change so far is in the backup, or until a standby has applied all of it."""
    asked = time.time()
    eventually(lambda: metrics(server)["backup_timestamp_seconds"] > asked)


class Link(ThreadingTCPServer):
    """A way to the S3 store that can be cut."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.up = True
        # Requests still arrive, and no answer comes back.
        self.deaf = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Relay(BaseRequestHandler):
    server: Link

    def handle(self) -> None:
        port = int(upstream().url.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as store:
            self.wrote = False
            threading.Thread(target=self.pump, args=(store, self.request), daemon=True).start()
            self.pump(self.request, store)

    def pump(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.server.up:
                if source is self.request:
                    self.wrote |= self.server.deaf and data.startswith(b"PUT ")
                elif self.wrote:
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@dataclass
class Backup:
    """A location, and the master key of the servers that use it."""

    kind: str
    home: Path
    key_file: Path
    start_server: Callable[..., Server]
    prefix: str = field(default_factory=lambda: unique("backup"))

    @property
    def url(self) -> str:
        return f"s3://{BUCKET}/{self.prefix}" if self.kind == "s3" else str(self.home / self.prefix)

    @property
    def key(self) -> str:
        return f"--master-key-file={self.key_file}"

    def env(self, endpoint: str | None = None) -> dict[str, str]:
        store = upstream().at(endpoint or upstream().url)
        return {f"BACKUP_{name}": value for name, value in store.env().items()}

    def serve(self, *flags: str, endpoint: str | None = None, **options: Any) -> Server:
        env = self.env(endpoint) | options.pop("env", {})
        return self.start_server(f"--backup={self.url}", self.key, *flags, env=env, **options)

    def standby(self, *flags: str) -> Server:
        return self.start_server(f"--standby={self.url}", self.key, *flags, env=self.env())

    def run(self, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        return floeberg(*args, env=self.env(), check=check)

    def restore(self, *flags: str, check: bool = True) -> tuple[Server, subprocess.CompletedProcess[str]]:
        """A server without a backup on the restored state, and what the restore printed."""
        server = self.start_server(self.key, env=self.env(), started=False)
        done = self.run("restore", self.url, "--data", server.data, self.key, *flags, check=check)
        return server.start(), done

    def files(self, folder: str = "") -> list[str]:
        """The paths below the location, in order."""
        if self.kind == "s3":
            keys = aws.keys(aws.client(upstream()), BUCKET, f"{self.prefix}/{folder}")
            return [key.removeprefix(f"{self.prefix}/") for key in keys]
        paths = (
            path for path in Path(self.url, folder).rglob("*") if "#" not in path.name and path.is_file()
        )
        return sorted(str(path.relative_to(self.url)) for path in paths)

    def read(self, name: str) -> bytes:
        if self.kind == "s3":
            return aws.read(aws.client(upstream()), f"{self.url}/{name}")
        return Path(self.url, name).read_bytes()

    def write(self, name: str, data: bytes | None) -> None:
        """Replaces a file, or deletes it."""
        if self.kind == "s3":
            s3, target = aws.client(upstream()), {"Bucket": BUCKET, "Key": f"{self.prefix}/{name}"}
            s3.delete_object(**target) if data is None else s3.put_object(**target, Body=data)
        elif data is None:
            Path(self.url, name).unlink()
        else:
            Path(self.url, name).write_bytes(data)

    def flip(self, name: str, at: int = 1000) -> None:
        self.write(name, flipped(self.read(name), at))
