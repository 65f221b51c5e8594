"""Times `floeberg rewrite-path` beside Spark's `rewrite_table_path`. See docs/design/benchmark.md."""

import argparse
import itertools
import json
import os
import random
import re
import sys
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from pyiceberg.manifest import MANIFEST_ENTRY_SCHEMAS, MANIFEST_LIST_FILE_SCHEMAS
from pyiceberg.schema import Schema
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

from support.spark import FAST, Spark, Warehouse

SNAPSHOTS = 1000
FILES = (100_000, 1_000_000)
# Iceberg's default length of the metadata log.
OLDER_DOCUMENTS = 100
TARGET = "s3://another-bucket/warehouse/n/t"
COLUMNS = [{"id": it, "name": f"c{it}", "required": False, "type": "long"} for it in range(1, 6)]
SCHEMA = {"type": "struct", "schema-id": 0, "fields": COLUMNS}
RECORDS_IN_A_BLOCK = 200
NULL, PRESENT = b"\0", b"\2"


def long(*values: int) -> bytes:
    out = bytearray()
    for value in values:
        value <<= 1
        while value > 0x7F:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def sized(data: bytes | str) -> bytes:
    data = data.encode() if isinstance(data, str) else data
    return long(len(data)) + data


def write_avro(path: Path, schema: Schema, name: str, header: dict[str, str], records: list[bytes]) -> int:
    """Writes deflated blocks, as Java does, and gives the file's length."""
    text = json.dumps(AvroSchemaConversion().iceberg_to_avro(schema, name))
    header = header | {"avro.schema": text, "avro.codec": "deflate", "format-version": "2"}
    sync = random.randbytes(16)
    parts = [b"Obj\1", long(len(header)), *(sized(k) + sized(v) for k, v in header.items()), NULL, sync]
    for start in range(0, len(records), RECORDS_IN_A_BLOCK):
        block = records[start : start + RECORDS_IN_A_BLOCK]
        parts += [long(len(block)), sized(zlib.compress(b"".join(block), 1, wbits=-15)), sync]
    return path.write_bytes(b"".join(parts))


def by_column(values: list[bytes]) -> bytes:
    return PRESENT + long(len(values)) + b"".join(long(at + 1) + it for at, it in enumerate(values)) + NULL


def entries(folder: Path, snapshot: int, count: int) -> Iterator[bytes]:
    """Added data files, with the metrics of every column. The files are not made: neither tool opens them."""
    head = long(1) + PRESENT + long(snapshot) + NULL + NULL + long(0)
    counts = b"".join(by_column([long(it)] * len(COLUMNS)) for it in (40_000, 10_000, 0)) + NULL
    sizes = sized("PARQUET") + long(10_000, 200_000) + counts
    tail = NULL + PRESENT + long(1, 4, 0) + NULL + PRESENT + long(0)
    for number in range(count):
        bounds = by_column([b"\x10" + random.randbytes(3) + bytes(5)] * len(COLUMNS))
        path = f"file:{folder}/data/{number:05}-{snapshot}-{uuid.uuid4()}-0-00001.parquet"
        yield head + sized(path) + sizes + bounds * 2 + tail


def commit(folder: Path, number: int, files: int, listed: list[bytes]) -> dict[str, Any]:
    """A fast append: a new manifest, and a list of it and all the earlier ones."""
    manifest, manifest_list = (folder / "metadata" / f"{kind}-{uuid.uuid4()}.avro" for kind in ("m", "snap"))
    header = {
        "schema": json.dumps(SCHEMA),
        "partition-spec": "[]",
        "partition-spec-id": "0",
        "content": "data",
    }
    records = list(entries(folder, number, files))
    length = write_avro(manifest, MANIFEST_ENTRY_SCHEMAS[2], "manifest_entry", header, records)
    counts = long(length, 0, 0, number, number, number, files, 0, 0, files * 10_000, 0, 0)
    listed.append(sized(f"file:{manifest}") + counts + NULL + NULL)
    write_avro(manifest_list, MANIFEST_LIST_FILE_SCHEMAS[2], "manifest_file", {}, listed)
    snapshot = {"snapshot-id": number, "sequence-number": number, "timestamp-ms": number, "schema-id": 0}
    summary = {"operation": "append", "added-data-files": str(files), "total-data-files": str(files * number)}
    parent = {"parent-snapshot-id": number - 1} if number > 1 else {}
    return snapshot | parent | {"summary": summary, "manifest-list": f"file:{manifest_list}"}


def make_table(folder: Path, snapshots: int, files: int) -> Path:
    """Writes a table as Hadoop's catalog lays it out, and gives its current document."""
    (folder / "metadata").mkdir(parents=True)
    listed: list[bytes] = []
    history = [commit(folder, it, files // snapshots, listed) for it in range(1, snapshots + 1)]
    constant = {"format-version": 2, "table-uuid": str(uuid.uuid4()), "location": f"file:{folder}"}
    constant |= {"last-column-id": len(COLUMNS), "schemas": [SCHEMA], "current-schema-id": 0}
    constant |= {"partition-specs": [{"spec-id": 0, "fields": []}], "default-spec-id": 0}
    constant |= {"sort-orders": [{"order-id": 0, "fields": []}], "default-sort-order-id": 0}
    log: list[dict[str, Any]] = []
    for number in range(max(1, snapshots - OLDER_DOCUMENTS), snapshots + 1):
        path = folder / "metadata" / f"v{number}.metadata.json"
        state = {"last-sequence-number": number, "last-updated-ms": number, "current-snapshot-id": number}
        lists = {"last-partition-id": 999, "snapshots": history[:number], "metadata-log": log}
        path.write_text(json.dumps(constant | state | lists))
        log.append({"timestamp-ms": number, "metadata-file": f"file:{path}"})
    (folder / "metadata" / "version-hint.text").write_text(str(snapshots))
    return path


def targets(staging: Path) -> list[str]:
    with (staging / "file-list").open() as lines:
        return sorted(line.rstrip().split(",")[1] for line in lines)


def run_floeberg(binary: Path, metadata: Path, staging: Path) -> tuple[float, float]:
    """Gives the seconds, and the peak of resident megabytes."""
    command: list[str | Path] = [
        binary,
        "rewrite-path",
        metadata,
        "--from",
        metadata.parents[1],
        "--to",
        TARGET,
    ]
    start, peak = time.perf_counter(), 0
    with Popen([*command, "--staging", staging], stdout=PIPE, stderr=PIPE, text=True) as process:
        # `wait4` would report this interpreter's memory, which the child had before its exec.
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = int(found[1])
            time.sleep(0.005)
        seconds, (_, errors) = time.perf_counter() - start, process.communicate()
    if process.returncode:
        raise RuntimeError(errors)
    return seconds, peak * 1024 / 1e6


def run_spark(warehouse: Warehouse, table: str, metadata: Path, staging: Path) -> float:
    start = time.perf_counter()
    warehouse.run(
        f"CALL {{c}}.system.rewrite_table_path(table => '{table}', source_prefix => "
        f"'file:{metadata.parents[1]}', target_prefix => '{TARGET}', staging_location => 'file:{staging}')"
    )
    return time.perf_counter() - start


def measure(spark: Spark, binary: Path, home: Path, shrink: int, rounds: int) -> Iterator[str]:
    """The lines of a Markdown table. Spark runs on the smaller table: once to warm it, and once timed."""
    warehouse, snapshots, smaller = Warehouse(spark, home), SNAPSHOTS // shrink, 0.0
    # Each run stages in a new folder, since a file system is slow for a while after many deletes.
    stagings = (home / f"staging{number}" for number in itertools.count())
    yield "| Snapshots | Files | Floeberg | Against the first row | Peak memory | Spark | Spark / Floeberg |"
    yield "|---|---|---|---|---|---|---|"
    for files in (it // shrink for it in FILES):
        metadata = make_table(home / "n" / f"t{files}", snapshots, files)
        os.sync()
        runs = []
        for _ in range(rounds):
            runs.append(run_floeberg(binary, metadata, staging := next(stagings)))
        planned = targets(staging)
        if sum("/data/" in path for path in planned) != files:
            raise RuntimeError("the plan does not have every data file")
        seconds, peak, beside = min(it for it, _ in runs), max(it for _, it in runs), "| |"
        if files == FILES[0] // shrink:
            smaller = seconds
            for _ in range(2):
                theirs = run_spark(warehouse, f"n.t{files}", metadata, staging := next(stagings))
                if targets(staging) != planned:
                    raise RuntimeError("the two plans differ")
            beside = f"{theirs:.1f} s | {theirs / seconds:.1f} |"
        ours = f"{seconds:.2f} s | {seconds / smaller:.1f}x | {peak:.0f} MB"
        yield f"| {snapshots:,} | {files:,} | {ours} | {beside}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default="target/release/floeberg", help="the one to measure")
    parser.add_argument("--dir", default="target", help="where the tables go")
    parser.add_argument("--shrink", type=int, default=1, help="divides the snapshots and the files")
    parser.add_argument("--rounds", type=int, default=3, help="of Floeberg, to take the best of")
    options = parser.parse_args()
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory(dir=options.dir) as directory:
        home = Path(directory).resolve()
        for line in measure(Spark(home, FAST), options.binary, home, options.shrink, options.rounds):
            print(line, flush=True)


if __name__ == "__main__":
    main()
