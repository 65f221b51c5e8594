"""What one user's stall, flood or purge costs another. See docs/design/benchmark.md."""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from pathlib import Path

from bench.cases import cpu_seconds
from support import aws, hogs
from support.access import Access
from support.cluster import metrics
from support.commits import set_properties
from support.identities import allow, create_user
from support.rest import Rest, RestTable
from support.server import URGENT, Server

Noise = Callable[[], AbstractContextManager[object]]
REQUESTS = ["load", "commit", "GET", "PUT"]
OBJECT_BYTES = 60_000


class Bystander:
    """Another user, who loads a table, commits to it, and reads and writes 8 KiB, in turn."""

    def __init__(self, server: Server) -> None:
        access = create_user(server.access, allow("s3tables:*")).access
        self.port, self.table = server.port, Rest(access).create_table("n", "quiet")
        self.table.put("read", bytes(8192))
        sign = aws.client(access).generate_presigned_url
        self.urls = [
            sign(f"{verb}_object", {"Bucket": self.table.bucket, "Key": key})
            for verb, key in (("get", "read"), ("put", "written"))
        ]

    def p99s(self, goes_on: Callable[[], bool]) -> list[float]:
        """In milliseconds, for each of `REQUESTS`."""
        path, token = f"/v1/{self.table.path}", {"Authorization": f"Bearer {self.table.rest.token}"}
        get, put = (url.partition(str(self.port))[2] for url in self.urls)
        connection, times = HTTPConnection("127.0.0.1", self.port), [list[float]() for _ in REQUESTS]
        while goes_on() or len(times[0]) < 2:
            commit = json.dumps(
                {"requirements": [], "updates": [set_properties({"at": str(time.time())})]}
            ).encode()
            steps = [
                ("GET", path, None, token),
                ("POST", path, commit, token),
                ("GET", get, None, {}),
                ("PUT", put, bytes(8192), {}),
            ]
            for taken, step in zip(times, steps, strict=True):
                began = time.perf_counter()
                connection.request(*step)
                reply = connection.getresponse()
                body = reply.read()
                taken.append(1000 * (time.perf_counter() - began))
                if reply.status != 200:
                    raise RuntimeError(f"the bystander got {reply.status}: {body!r}")
            time.sleep(0.002)
        return [statistics.quantiles(taken, n=100, method="inclusive")[98] for taken in times]


def lasting(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


@contextmanager
def elsewhere(noise: Noise) -> Iterator[None]:
    """Makes the noise in a process of the lowest priority, as if it came from another machine."""

    def make(pipe: Connection) -> None:
        os.nice(19)
        with noise():
            pipe.send("started")
            pipe.recv()

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=make, args=(theirs,))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield
    finally:
        ours.send("stop")
        process.join()


def noises(server: Server, hog: Access, shrink: int) -> dict[str, Noise]:
    table = Rest(hog).create_table("n", "noisy")
    table.put("large", bytes(32 * hogs.MIB // shrink))
    large = [hogs.large_table(hog, "n", f"large{number}") for number in range(max(1, 48 // shrink))]
    uploads, downloads = max(1, 600 // shrink), max(1, 1000 // shrink)
    return {
        "None": nullcontext,
        "64 forged bodies that stall": lambda: hogs.held(
            64, lambda _: hogs.forged_body(server, hog, 100_000)
        ),
        f"{uploads} stalled uploads": lambda: hogs.held(
            uploads, lambda at: hogs.stalled_upload(hog, table.bucket, at)
        ),
        f"{downloads:,} unread downloads": lambda: hogs.held(
            downloads, lambda _: hogs.unread_download(hog, table.bucket, "large")
        ),
        f"{len(large)} clients that commit to documents of 1.3 MB": lambda: hogs.flood(large),
    }


def row(name: str, times: list[float], idle: list[float], note: str) -> None:
    cells = [f"{ms:.1f} ms ({ms / base:.1f}x)" for ms, base in zip(times, idle, strict=True)]
    print(f"| {name} | {' | '.join(cells)} | {note} |")


def neighbours(server: Server, other: Bystander, idle: list[float], options: argparse.Namespace) -> None:
    hog = create_user(server.access, allow("s3tables:*")).access
    for name, noise in noises(server, hog, options.shrink).items():
        with elsewhere(noise):
            time.sleep(options.seconds / 5)
            times = other.p99s(lasting(options.seconds))
            resident = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
        row(name, times, idle, f"{int(resident[0]) / 1000:.0f} MB of memory")


def fill(table: RestTable, count: int) -> None:
    table.put("first", b"")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: table.put(str(number), os.urandom(OBJECT_BYTES)), range(count)))


def purge(server: Server, other: Bystander, idle: list[float], options: argparse.Namespace) -> None:
    for megabytes in 200, 2000:
        count = max(1, megabytes * 10**6 // OBJECT_BYTES // options.shrink)
        fill(Rest(server.access).create_table("n", "purged"), count)
        server.run("table", "drop", "n.purged")
        goal, began = reclaimed_blobs(server) + count, time.monotonic()
        cpu = cpu_seconds(server.process.pid)
        server.run("table", "purge", "n.purged", "--yes")
        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(wait_for_reclaim, server, goal)
            times = other.p99s(done.running)
            done.result()
        cost = f"{time.monotonic() - began:.1f} s, with {cpu_seconds(server.process.pid) - cpu:.1f} s of CPU"
        row(f"A purge of {count:,} objects of 60 KB", times, idle, cost)


def reclaimed_blobs(server: Server) -> float:
    return metrics(server).get('reclaimed_total{kind="blobs"}', 0)


def wait_for_reclaim(server: Server, goal: float) -> None:
    while reclaimed_blobs(server) < goal:
        time.sleep(0.25)


def main() -> None:
    parts = {
        "neighbours": (neighbours, []),
        "purge": (purge, ["--reclaim-interval=200ms", "--reclaim-grace=100ms"]),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    for name in "server", "dir":
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name, default in ("seconds", 5.0), ("shrink", 1):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    os.environ["FLOEBERG_BIN"] = str(options.server)
    print(f"| Noise | {' | '.join(f'p99 of a {name}' for name in REQUESTS)} | The server |\n{'|---' * 6}|")
    for measure, flags in (parts[name] for name in options.parts):
        with tempfile.TemporaryDirectory(dir=options.dir) as home:
            server = Server(Path(home), flags, env=URGENT).start()
            try:
                Rest(server.access).create_namespace("n")
                other = Bystander(server)
                measure(server, other, other.p99s(lasting(options.seconds)), options)
            finally:
                server.kill()


if __name__ == "__main__":
    main()
