"""Senders that take what they can of a test's own server: they stall in a request, or flood it."""

import resource
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.access import Access
from support.cluster import metrics
from support.commits import set_properties
from support.rest import Rest, RestTable, ok
from support.s3wire import Wire
from support.server import Server

MIB = 2**20


def reserved(server: Server, budget: str) -> float:
    return metrics(server)[f'admission_reserved_bytes{{budget="{budget}"}}']


@contextmanager
def held(count: int, connect: Callable[[int], socket.socket]) -> Iterator[list[socket.socket]]:
    """Keeps this many connections open."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as cleanup:
        yield [cleanup.enter_context(connect(number)) for number in range(count)]


def offer(connection: socket.socket, size: int) -> socket.socket:
    """Sends as much of `size` bytes as the server takes at once."""
    connection.setblocking(False)
    with suppress(BlockingIOError):
        connection.sendall(b" " * size)
    return connection


def idle(server: Server) -> socket.socket:
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def forged_body(server: Server, victim: Access, sent: int) -> socket.socket:
    """A commit of 4 MiB under the victim's key id and a wrong secret, which stalls after `sent` bytes."""
    forger = replace(victim, secret_key="wrong")
    request = AWSRequest(
        "POST", f"{server.url}/iceberg/v1/warehouse/namespaces", {"Host": f"127.0.0.1:{server.port}"}
    )
    SigV4Auth(Credentials(forger.access_key, forger.secret_key), "s3tables", forger.region).add_auth(request)
    lines = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    connection = idle(server)
    connection.sendall(
        f"POST /iceberg/v1/warehouse/namespaces HTTP/1.1\r\n{lines}Content-Length: {4 * MIB}\r\n\r\n".encode()
    )
    return offer(connection, sent)


def stalled_upload(access: Access, bucket: str, number: int) -> socket.socket:
    return offer(Wire(access, "PUT", f"/{bucket}/stalled/{number}").start(64 * MIB), MIB // 2)


def unread_download(access: Access, bucket: str, key: str) -> socket.socket:
    return Wire(access, "GET", f"/{bucket}/{key}").start(0)


def large_table(access: Access, namespace: str, name: str) -> RestTable:
    """A table whose document has 1.3 MB."""
    table = Rest(access).create_table(namespace, name)
    ok(table.commit([], [set_properties({"pad": "x" * 1_300_000})]))
    return table


@contextmanager
def flood(tables: list[RestTable]) -> Iterator[None]:
    """A thread for each table commits to it without a pause."""
    done = threading.Event()

    def commit(table: RestTable) -> None:
        count = 0
        while not done.is_set():
            count += 1
            table.commit([], [set_properties({"count": str(count)})]).raise_for_status()

    with ThreadPoolExecutor(len(tables)) as pool:
        threads = [pool.submit(commit, table) for table in tables]
        try:
            yield
        finally:
            done.set()
        for thread in threads:
            thread.result()
