"""What each request costs PostgreSQL."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path

from bench import cases
from support import aws
from support.postgres import OwnPostgres, at_port, psql
from support.relay import Relay
from support.rest import Rest, ok
from support.server import Server

REQUESTS = 3000


def cpu_seconds(database: OwnPostgres) -> float:
    """Of all its processes. The number is Linux's id for a process's CPU clock."""
    return sum(time.clock_gettime(~process << 3 | 2) for process in database.processes())


def log_bytes(database: OwnPostgres) -> int:
    return int(psql(database.url, "SELECT pg_current_wal_insert_lsn() - '0/0'"))


def costs(home: Path, requests: int) -> cases.Figures:
    with closing(OwnPostgres()) as database, closing(Relay(database.port)) as relay:
        database.set("autovacuum", "off")
        node = Server(home / "node", ["--role=requests"], database=at_port(database.url, relay.port)).start()
        try:
            Rest(node.access).create_namespace("bench")
            table, numbers, body = Rest(node.access).create_table("bench"), count(), os.urandom(8 << 10)
            location = table.put("small", body)

            def commit() -> None:
                ok(table.commit([], [{"action": "set-properties", "updates": {"n": str(next(numbers))}}]))

            def measure(request: Callable[[], object]) -> str:
                for _ in range(requests // 10):
                    request()
                logged, trips, cpu = log_bytes(database), relay.round_trips, cpu_seconds(database)
                for _ in range(requests):
                    request()
                cpu, each = (cpu_seconds(database) - cpu) / requests, (relay.round_trips - trips) / requests
                logged = (log_bytes(database) - logged) // requests
                return f"{each:.2f} round trips; {cpu * 1000:.2f} ms of CPU; {logged:,} bytes of log"

            return [
                ("A load", measure(table.load)),
                ("A GET of 8 KB", measure(lambda: aws.read(table.s3, location))),
                ("A PUT of 8 KB", measure(lambda: table.put(f"data/{next(numbers)}", body))),
                ("A commit", measure(commit)),
            ]
        finally:
            node.stop()


if __name__ == "__main__":
    cases.main(__doc__, lambda home, shrink: {"request_costs": lambda _: costs(home, REQUESTS // shrink + 1)})
