"""A table that is written without a pause. `docs/design/benchmark.md` gives the method."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pyarrow.compute as pc
from duckdb import DuckDBPyConnection
from pyiceberg.table import Table

from bench import cases
from bench.cases import Figures, cpu_seconds
from support import aws, duck, iceberg
from support.clickhouse import ClickHouse
from support.cluster import metrics
from support.server import Server
from support.spark import Spark

ROWS_PER_MB = 47_000
TOTALS = "SELECT count(*), sum(id), sum(version) FROM {}"
QUERY = "SELECT kind, count(*), sum(version) FROM lake.bench.stream GROUP BY kind"


def insert(db: DuckDBPyConnection, name: str, first: int, count: int) -> None:
    db.execute(
        f"""INSERT INTO lake.bench.{name} SELECT i, 'kind ' || i % 20, 0, random(), md5(i::text)[:24]
        FROM range({first}, {first + count}) ids(i)"""
    )


def create(server: Server, db: DuckDBPyConnection, name: str, rows: int) -> Table:
    columns = "id bigint, kind text, version bigint, amount double, note text"
    db.execute(f"CREATE TABLE lake.bench.{name} ({columns})")
    insert(db, name, 0, rows)
    table: Table = iceberg.catalog(server.access).load_table(f"bench.{name}")
    return table


def reopened(server: Server, db: DuckDBPyConnection) -> DuckDBPyConnection:
    """DuckDB 1.5 keeps the vended credentials of every statement, and searches them all for each file."""
    db.close()
    return duck.connect(server.access)


def live_files(table: Table) -> int:
    head = table.refresh().current_snapshot()
    manifests = head.manifests(table.io) if head else []
    return sum((it.added_files_count or 0) + (it.existing_files_count or 0) for it in manifests)


def size_of(table: Table) -> str:
    return f"{sum(task.file.file_size_in_bytes for task in table.scan().plan_files()) / 1e6:.0f} MB"


def assert_engines_agree(server: Server, spark: Spark, table: Table, expected: tuple[int, ...]) -> None:
    scanned = table.refresh().scan(selected_fields=("id", "version")).to_arrow()
    with duck.connect(server.access) as db, closing(ClickHouse(server.access)) as clickhouse:
        answers = {
            "DuckDB": db.execute(TOTALS.format("lake.bench.stream")).fetchall()[0],
            "Spark": spark.sql(TOTALS.format(f"{spark.add_catalog(server.access)}.bench.stream"))[0],
            "ClickHouse": clickhouse.sql(TOTALS.format(clickhouse.table("bench", "stream")))[0],
            "PyIceberg": (len(scanned), *(pc.sum(column).as_py() for column in scanned.columns)),
        }
    assert all(tuple(map(int, it)) == expected for it in answers.values()), (expected, answers)


def stream(server: Server, spark: Callable[[], Spark], seconds: int, rows: int) -> Figures:
    """Three inserts and one update a second, in a DuckDB that has no storage secret and never retries."""
    db, source, most_files = duck.connect(server.access), random.Random(0), 0
    table, period = create(server, db, "stream", rows), max(1, seconds // 20)
    size, times = size_of(table), defaultdict[tuple[str, int], list[float]](list)
    server.run("table", "set", "bench.stream", "--streaming")

    def timed(kind: str, second: int, work: Callable[..., object], *arguments: object) -> None:
        start = time.perf_counter()
        work(*arguments)
        times[kind, second // period].append(time.perf_counter() - start)

    began = time.monotonic()
    for second in range(seconds):
        if second % period == 0:
            db = reopened(server, db)
        for quarter in range(4):
            time.sleep(max(0, began + second + quarter / 4 - time.monotonic()))
            if quarter < 3:
                timed("insert", second, insert, db, "stream", rows, 1)
                rows += 1
            else:
                # Every other update is of a recent row, whose file is about to be compacted.
                key = source.randrange(max(0, rows - 100) if second % 2 else 0, rows)
                update = f"UPDATE lake.bench.stream SET version = version + 1 WHERE id = {key}"
                timed("update", second, db.execute, update)
        if second % min(period, 3) == 0:
            timed("query", second, db.execute, QUERY)
            most_files = max(most_files, live_files(table))
    took = time.monotonic() - began
    assert_engines_agree(server, spark(), table, (rows, rows * (rows - 1) // 2, seconds))

    def change(kind: str) -> str:
        early, late = (1000 * statistics.median(times[kind, at]) for at in (1, (seconds - 1) // period))
        return f"{early:.0f} ms, then {late:.0f} ms; {late / early:.2f}x"

    slowest = max(it for (kind, _), all_times in times.items() if kind != "query" for it in all_times)
    return [
        ("Stream", f"{4 * seconds:,} commits in {took:.0f} s to {size}; none failed; four engines agree"),
        ("Most live files", str(most_files)),
        ("Snapshots at the end", f"{len(table.snapshots()):,}"),
        ("Compactions that gave way", f"{metrics(server)['undone_compactions_total']:.0f}"),
        *((f"Median {kind}, early and at the end", change(kind)) for kind in ("insert", "update", "query")),
        ("Slowest write", f"{slowest:.2f} s"),
    ]


def amplification(server: Server, appends: int, rows: int) -> Figures:
    """All that compaction wrote, manifests included, beside the data files that were appended."""
    db = duck.connect(server.access)
    table = create(server, db, "tiers", rows)
    # DuckDB loads it in files of 11 MB, whose merge is no work of the appends.
    server.run("maintain", "bench.tiers", "--only", "compaction")
    size, loaded, appended, written = size_of(table), len(table.refresh().snapshots()), 0, 0
    for at in range(appends):
        db = db if at % 100 else reopened(server, db)
        insert(db, "tiers", rows + 1000 * at, 1000)
        time.sleep(0.05)
    for snapshot in sorted(table.refresh().snapshots(), key=lambda it: it.sequence_number or 0)[loaded:]:
        own = [it for it in snapshot.manifests(table.io) if it.added_snapshot_id == snapshot.snapshot_id]
        entries = (entry for manifest in own for entry in manifest.fetch_manifest_entry(table.io))
        data = sum(
            it.data_file.file_size_in_bytes for it in entries if it.snapshot_id == snapshot.snapshot_id
        )
        if snapshot.summary and snapshot.summary.operation.value == "replace":
            manifest_list = len(table.io.new_input(snapshot.manifest_list))
            written += data + manifest_list + sum(it.manifest_length for it in own)
        else:
            appended += data
    result = f"{written / 1e6:.1f} MB for {appended / 1e6:.1f} MB; {written / appended:.1f}x"
    return [(f"Written by upkeep during {appends:,} appends to {size}", result)]


def first_delete(server: Server, snapshots: int) -> Figures:
    """A delete has to know the table's live files, and after a start nothing is known."""
    db = duck.connect(server.access)
    bucket, _ = aws.split(create(server, db, "long", 1).location())
    costs, made = [], 1
    for count in (snapshots // 10, snapshots):
        for at in range(made, count):
            db = db if at % 100 else reopened(server, db)
            insert(db, "long", at, 1)
        made, s3 = count, aws.client(server.restart().access)
        s3.put_object(Bucket=bucket, Key="unused", Body=b"")
        s3.delete_object(Bucket=bucket, Key="unused")
        # From the start on, since upkeep may have done the delete's work for it.
        costs.append(cpu_seconds(server.process.pid))
    result = f"{costs[0]:.2f} s and {costs[1]:.2f} s of CPU; {costs[1] / costs[0]:.1f}x"
    return [(f"First S3 delete after {snapshots // 10:,} and {snapshots:,} commits", result)]


def parts(home: Path, shrink: int) -> cases.Parts:
    def small(size: int) -> int:
        return max(20, size // shrink)

    return {
        "stream": lambda it: stream(it, lambda: Spark(home), small(1200), small(150 * ROWS_PER_MB)),
        "amplification": lambda it: amplification(it, small(1000), small(300 * ROWS_PER_MB)),
        "first_delete": lambda it: first_delete(it, small(4000)),
    }


if __name__ == "__main__":
    cases.main(__doc__, parts)
