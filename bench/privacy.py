"""Erasure and restricted mirrors. `docs/design/benchmark.md` gives the method."""

import json
import statistics
import time
from pathlib import Path

from bench import cases
from bench.cases import Figures
from support import duck
from support.rest import Rest
from support.server import Server

FILES, ROWS_IN_FILE, STEPS = 100, 10_000, 10


def filled(server: Server, name: str, files: int) -> None:
    """Each file has a range of ids. Compaction is off, so they stay as they are."""
    with duck.connect_among_writers(server.access) as db:
        db.execute(
            f"CREATE TABLE lake.bench.{name} (id BIGINT, part BIGINT, email VARCHAR) PARTITIONED BY (part)"
        )
        cases.disable_compaction(server, name)
        rows = f"SELECT range, range // {ROWS_IN_FILE}, md5(range::text) FROM range({files * ROWS_IN_FILE})"
        db.execute(f"INSERT INTO lake.bench.{name} {rows}")


def lengthen(server: Server, name: str, snapshots: int) -> None:
    """Each further snapshot adds a file of one row."""
    with duck.connect_among_writers(server.access) as db:
        for step in range(1, snapshots):
            db.execute(f"INSERT INTO lake.bench.{name} VALUES ({-step}, -1, 'later')")


def erasure(server: Server, files: int, snapshots: int) -> Figures:
    figures = []
    for name, count in ("short", snapshots), ("long", 10 * snapshots):
        filled(server, name, files)
        lengthen(server, name, count)
        for first, holders in (1, 1), (2, files):
            keys = ", ".join(str(first + ROWS_IN_FILE * it) for it in range(holders))
            start = time.perf_counter()
            receipt = server.run("erase", f"bench.{name}", "--where", f"id IN ({keys})", "--yes", "--json")
            seconds, erased = time.perf_counter() - start, json.loads(receipt.stdout)["tables"][0]
            assert (erased["data-files"], erased["snapshots"]) == (holders, count)
            figures.append(
                (f"Erasure from {holders} of {files} files, in {count:,} snapshots", f"{seconds:.2f} s")
            )
    return figures


def restricted(server: Server, files: int) -> Figures:
    figures = []
    for name, count in ("few", max(1, files // 10)), ("many", files):
        filled(server, name, count)
        start = time.perf_counter()
        server.run("table", "mirror", f"bench.{name}", f"{name}_mirror", "--mask", "email=hash")
        results, follower = (
            [f"made in {time.perf_counter() - start:.2f} s"],
            Rest(server.access).table("bench", f"{name}_mirror"),
        )
        with duck.connect_among_writers(server.access) as db:
            for what, statement in [
                ("an insert", "INSERT INTO lake.bench.{} VALUES (-{}, -1, 'later')"),
                ("a delete", "DELETE FROM lake.bench.{} WHERE id = {}"),
            ]:
                times = []
                for step in range(1, STEPS + 1):
                    db.execute(statement.format(name, step))
                    start = time.perf_counter()
                    follower.load()
                    times.append(time.perf_counter() - start)
                results.append(f"{1000 * statistics.median(times):.0f} ms for {what}")
        figures.append((f"A restricted mirror of {count * ROWS_IN_FILE:,} rows", "; ".join(results)))
    return figures


def parts(_: Path, shrink: int) -> cases.Parts:
    files, snapshots = max(2, FILES // shrink), max(1, 30 // shrink)
    return {
        "erasure": lambda it: erasure(it, files, snapshots),
        "restricted": lambda it: restricted(it, files),
    }


if __name__ == "__main__":
    cases.main(__doc__, parts)
