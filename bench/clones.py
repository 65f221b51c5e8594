"""Clones and mirrors of tables with many files. `docs/design/benchmark.md` gives the method."""

import io
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from bench import cases
from bench.cases import Figures
from support import aws, iceberg
from support.rest import Rest
from support.server import Server

ROW_BYTES = 1000
STEPS = 20


def filled(server: Server, name: str, files: int, file_bytes: int) -> Table:
    """Each file is uploaded by itself, so they share nothing. Compaction is off, so they stay as they are."""
    rows = pa.table({"b": [os.urandom(ROW_BYTES) for _ in range(max(1, file_bytes // ROW_BYTES))]})
    pq.write_table(rows, body := io.BytesIO(), write_statistics=False)
    table: Table = iceberg.catalog(server.access).create_table(f"bench.{name}", rows.schema)
    cases.disable_compaction(server, name)
    s3, bucket, data = aws.client(server.access), aws.split(table.location())[0], body.getvalue()

    def upload(number: int) -> DataFile:
        s3.put_object(Bucket=bucket, Key=f"data/{number}.parquet", Body=data)
        return DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=f"s3://{bucket}/data/{number}.parquet",
            file_format=FileFormat.PARQUET,
            partition=Record(),
            record_count=len(rows),
            file_size_in_bytes=len(data),
        )

    with (
        table.transaction() as change,
        change.update_snapshot().fast_append() as append,
        ThreadPoolExecutor(4) as pool,
    ):
        for file in pool.map(upload, range(files)):
            append.append_data_file(file)
    return table


def stored(server: Server) -> int:
    return int(json.loads(server.run("usage", "--json").stdout)["total-bytes"])


def clone(server: Server, files: int) -> Figures:
    figures = []
    for name, file_bytes in ("small", 100_000), ("large", 1_000_000):
        filled(server, name, files, file_bytes)
        before, times = stored(server), []
        for copy in range(3):
            start = time.perf_counter()
            server.run("table", "clone", f"bench.{name}", f"{name}{copy}")
            times.append(time.perf_counter() - start)
        result = f"{min(times):.2f} s; {(stored(server) - before) / 3e3:,.0f} KB of new files"
        figures.append((f"Clone of {files:,} files and {files * file_bytes / 1e9:.3g} GB", result))
    return figures


def mirror(server: Server, files: int) -> Figures:
    figures = []
    for name, count in ("few", max(1, files // 100)), ("many", files):
        table, times = filled(server, name, count, ROW_BYTES), []
        server.run("table", "mirror", f"bench.{name}", f"{name}_mirror")
        follower = Rest(server.access).table("bench", f"{name}_mirror")
        for step in range(STEPS):
            table.append(pa.table({"b": [b"row"]}))
            start = time.perf_counter()
            snapshots = follower.metadata()["snapshots"]
            times.append(time.perf_counter() - start)
            assert len(snapshots) == step + 2
        result = f"{1000 * statistics.median(times):.1f} ms"
        figures.append((f"A load that has a mirror of {count:,} files catch up by one append", result))
    return figures


def parts(_: Path, shrink: int) -> cases.Parts:
    files = max(1, 10_000 // shrink)
    return {"clone": lambda it: clone(it, files), "mirror": lambda it: mirror(it, files)}


if __name__ == "__main__":
    cases.main(__doc__, parts)
