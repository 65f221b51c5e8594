"""Compaction beside Spark's rewrite_data_files. `docs/design/benchmark.md` gives the method."""

import argparse
import io
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from support import aws, duck, iceberg
from support import files as parquet_files
from support.maintenance import maintain
from support.rest import Rest, RestTable
from support.server import Server
from support.spark import FAST, Spark

COLUMNS = {"id": pa.int64(), "at": pa.timestamp("us"), "kind": pa.string(), "amount": pa.float64()}
COLUMNS |= {"note": pa.string()}
SCHEMA = pa.schema(
    pa.field(name, kind, metadata={"PARQUET:field_id": str(at)})
    for at, (name, kind) in enumerate(COLUMNS.items(), 1)
)
FILES_PER_COMMIT = 100
QUERY = "SELECT kind, count(*), sum(id), max(note) FROM lake.bench.{} GROUP BY kind ORDER BY kind"


def parquet(number: int, rows: int) -> bytes:
    """Events of about 22 bytes each, compressed. Equal arguments give equal rows."""
    random, ids = np.random.default_rng(number), np.arange(number * rows, (number + 1) * rows)

    def text(prefix: str, distinct: int) -> pa.Array:
        return pc.binary_join_element_wise(
            prefix, pa.array(random.integers(0, distinct, rows)).cast("str"), ""
        )

    columns = [ids, ids * 1000, text("kind ", 20), random.random(rows), text("order number ", 2**62)]
    pq.write_table(pa.table(columns, schema=SCHEMA), body := io.BytesIO(), compression="zstd")
    return body.getvalue()


def fill(server: Server, name: str, files: int, rows: int) -> int:
    """Makes a table of small files, and gives their size."""
    table = iceberg.catalog(server.access).create_table(f"bench.{name}", SCHEMA)
    s3, (bucket, _) = aws.client(server.access), aws.split(table.location())

    def upload(number: int) -> DataFile:
        body, key = parquet(number, rows), f"data/{number}.parquet"
        s3.put_object(Bucket=bucket, Key=key, Body=body)
        kind = {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET, "partition": Record()}
        size = {"record_count": rows, "file_size_in_bytes": len(body)}
        return DataFile.from_args(2, file_path=f"s3://{bucket}/{key}", **kind, **size)

    with ThreadPoolExecutor(4) as pool:
        uploaded = list(pool.map(upload, range(files)))
    for start in range(0, files, FILES_PER_COMMIT):
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            for file in uploaded[start : start + FILES_PER_COMMIT]:
                append.append_data_file(file)
    return sum(file.file_size_in_bytes for file in uploaded)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def query(server: Server, name: str) -> tuple[float, list[tuple[object, ...]]]:
    """The best of three times, each in a new DuckDB so that nothing is cached, and the answer."""
    times = []
    for _ in range(3):
        with duck.connect(server.access) as db:
            start = time.perf_counter()
            answer = db.execute(QUERY.format(name)).fetchall()
            times.append(time.perf_counter() - start)
    return min(times), answer


def commit_p99(table: RestTable, meanwhile: Callable[[], object]) -> tuple[float, str]:
    """The 99th percentile of one client's commits for as long as `meanwhile` takes, and a line on them."""
    ended = threading.Event()

    def commit_until_ended() -> list[float]:
        times: list[float] = []
        while not (times and ended.is_set()):
            update = {"action": "set-properties", "updates": {"n": str(time.monotonic_ns())}}
            start = time.perf_counter()
            table.rest.post(table.path, {"requirements": [], "updates": [update]}).raise_for_status()
            times.append(time.perf_counter() - start)
        return sorted(times)

    with ThreadPoolExecutor(1) as pool:
        committing = pool.submit(commit_until_ended)
        try:
            meanwhile()
        finally:
            ended.set()
        times = committing.result()
    median, p99 = (1000 * times[len(times) * share // 100] for share in (50, 99))
    return (
        p99,
        f"{len(times):,} in {sum(times):.1f} s; median {median:.1f} ms; slowest {1000 * times[-1]:.0f} ms",
    )


def peak_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def large_values(rows: int) -> pa.Table:
    """Values of 1 MB that take next to no room in a file."""
    values = pa.array([f"value {at} " * 125_000 for at in range(4)])
    repeated = pa.DictionaryArray.from_arrays(pa.array(np.arange(rows) % 4, pa.int32()), values)
    return pa.table([repeated], parquet_files.numbered(("text", repeated.type)))


def many_columns(rows: int) -> pa.Table:
    schema = parquet_files.numbered(*((f"c{at}", pa.int64()) for at in range(3000)))
    return pa.table(list(np.random.default_rng(0).integers(0, 1000, (len(schema), rows))), schema)


def peak_of(server: Server, name: str, rows: pa.Table) -> str:
    """The peak memory of a compaction of four files of these rows."""
    schema = pa.schema((it.name, getattr(it.type, "value_type", it.type)) for it in rows.schema)
    table = iceberg.catalog(server.access).create_table(f"bench.{name}", schema)
    body = parquet_files.parquet(
        rows, compression="zstd", store_schema=False, dictionary_pagesize_limit=2**24
    )
    for _ in range(4):
        parquet_files.append_file(table, body, len(rows))
    old = iceberg.data_files(table)
    _, left = maintain(server.restart(), f"bench.{name}", "--only", "compaction")["data files"]
    peak = peak_megabytes(server)
    new = iceberg.data_files(iceberg.catalog(server.access).load_table(f"bench.{name}"))
    assert set(old).isdisjoint(new), "a file was not rewritten"
    return f"{4 * len(rows):,} rows in 4 files, then {left}; peak memory {peak:.0f} MB"


def measure(server: Server, spark: Callable[[], Spark], files: int, rows: int) -> Iterator[tuple[str, str]]:
    """The figures, by name. The server is restarted, so that its peak memory is the compaction's."""
    Rest(server.access).create_namespace("bench")
    size = fill(server, "ours", files, rows)
    for name, count in {"busy": files, "theirs": files, "warm": max(5, files // 4)}.items():
        fill(server, name, count, rows)
    before, answer = query(server, "ours")

    server.restart()
    ours = timed(lambda: maintain(server, "bench.ours", "--only", "compaction"))
    peak = peak_megabytes(server)
    after, answer_after = query(server, "ours")
    left = len(iceberg.data_files(iceberg.catalog(server.access).load_table("bench.ours")))

    small = Rest(server.access).create_table("bench", "small")
    commit_p99(small, lambda: time.sleep(ours / 10))
    idle, idle_commits = commit_p99(small, lambda: time.sleep(ours))
    busy, busy_commits = commit_p99(small, lambda: maintain(server, "bench.busy", "--only", "compaction"))

    session = spark()
    call = f"CALL {session.add_catalog(server.access)}.system.rewrite_data_files('bench.{{}}')"
    session.sql(call.format("warm"))
    theirs = timed(lambda: session.sql(call.format("theirs")))
    assert answer == answer_after == query(server, "theirs")[1], "a compaction changed the rows"
    yield from [
        ("Table", f"{files} files, {size / 1e6:.0f} MB; {left} after compaction"),
        ("Floeberg", f"{ours:.1f} s; peak memory {peak:.0f} MB"),
        ("Spark's `rewrite_data_files`", f"{theirs:.1f} s; {theirs / ours:.1f}x as long"),
        ("DuckDB query", f"{before:.2f} s before; {after:.2f} s after"),
        ("p99 of commits", f"{idle:.1f} ms idle; {busy:.1f} ms while compacting; {busy / idle:.1f}x"),
        ("Commits while idle", idle_commits),
        ("Commits while compacting", busy_commits),
    ]
    yield "Values of 1 MB", peak_of(server, "large", large_values(max(1, rows // 40)))
    yield "3,000 columns", peak_of(server, "wide", many_columns(rows // 8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="target/release/floeberg", help="the binary to measure")
    parser.add_argument("--dir", default="target", help="where the server keeps its files")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=20_000, help="rows in each file")
    options = parser.parse_args()
    os.environ.update(
        FLOEBERG_BIN=options.server, AWS_EC2_METADATA_DISABLED="true", SPARK_LOCAL_IP="127.0.0.1"
    )
    with tempfile.TemporaryDirectory(dir=options.dir) as directory:
        home = Path(directory).resolve()
        server = Server(home, ["--maintenance-quiet", "1d", "--maintenance-patience", "1d"]).start()
        try:
            print("| Case | Result |\n|---|---|")
            for name, value in measure(server, lambda: Spark(home, FAST), options.files, options.rows):
                print(f"| {name} | {value} |", flush=True)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
