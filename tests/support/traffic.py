"""Clients that write through several nodes while something fails, and remember what was acknowledged."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from uuid import uuid4

from botocore.exceptions import BotoCoreError, ClientError
from requests import RequestException, Response

from support import aws, eventually
from support.ingest import Channel, lines
from support.rest import Rest
from support.server import Server


class Writer:
    """Uploads and commits to `n.t`, and sends rows to `n.rows`. Without a verdict it tries the next node."""

    def __init__(self, nodes: Sequence[Server]) -> None:
        self.tables = [Rest(node.access).table("n") for node in nodes]
        self.channels = [Channel(Rest(node.access).table("n", "rows")) for node in nodes]
        self.turns = itertools.cycle(range(len(nodes)))
        self.committed: list[int] = []
        self.uploaded: dict[str, bytes] = {}
        self.sent: list[str] = []
        for table in self.tables:
            assert table.manifest_list

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(AssertionError, RequestException, BotoCoreError, ClientError):
                self._step()
            time.sleep(0.05)

    def _step(self) -> None:
        table, key = self.tables[next(self.turns)], str(uuid4())
        for size in (700, 70_000):
            body = os.urandom(size)
            self.uploaded[table.put(f"data/{body[:8].hex()}", body)] = body
        row = lines([{"id": 1, "s": key}])
        if self._applies(lambda node: self.channels[node].post(row, idempotency_key=key)):
            self.sent.append(key)
        commit = table.next_append()
        if self._applies(lambda node: self.tables[node].rest.post(table.path, commit)):
            self.committed.append(commit["updates"][0]["snapshot"]["snapshot-id"])

    def _applies(self, send: Callable[[int], Response]) -> bool:
        for node in itertools.islice(self.turns, 600):
            with suppress(RequestException):
                if (status := send(node).status_code) in (200, 409):
                    return status == 200
            time.sleep(0.1)
        raise RuntimeError("a write never got a verdict")


@contextmanager
def traffic(nodes: Sequence[Server]) -> Iterator[Callable[[], None]]:
    """Gives a way to wait until every writer has committed again. At the end, all that was acknowledged must
    be there once."""
    rest = Rest(nodes[0].access)
    rest.create_namespace("n")
    table, channel = rest.create_table("n"), Channel(rest.create_table("n", "rows"))
    writers, stop = [Writer(nodes) for _ in range(3)], threading.Event()

    def all_make_progress() -> None:
        before = [len(writer.committed) for writer in writers]
        eventually(lambda: all(len(it.committed) > count for it, count in zip(writers, before, strict=True)))

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(writer.run, stop) for writer in writers]
        try:
            all_make_progress()
            yield all_make_progress
        finally:
            stop.set()
    for done in running:
        done.result()
    held = [snapshot["snapshot-id"] for snapshot in table.metadata()["snapshots"]]
    assert sorted(held) == sorted(it for writer in writers for it in writer.committed)
    assert sorted(row["s"] for row in channel.rows()) == sorted(
        it for writer in writers for it in writer.sent
    )
    for writer in writers:
        assert all(aws.read(table.s3, place) == body for place, body in writer.uploaded.items())
    nodes[-1].run("check", "--deep")
