"""The timings that users feel: real clients on each catalog. `docs/design/benchmark.md` gives the method."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from bench.compaction import SCHEMA, parquet
from bench.peers import Peer, one_line
from support import duck, iceberg, unique

WRITES = 50
ROWS_IN_A_WRITE = 1000
SCANNED_FILES = 16
# Making the files takes far longer than scanning them, so most are copies.
DISTINCT_FILES = 4
ROWS_IN_A_FILE = 2_950_000
SCAN = 'SELECT kind, count(*), sum(id), max("at"), max(amount), max(note) FROM {} GROUP BY kind ORDER BY kind'
# A whole timing, with its set-up, may take this many times as long as one request may.
PATIENCE_FACTOR = 4

Rows = list[tuple[Any, ...]]


class WrongResultError(Exception):
    """A system has answered, but does not hold what it should."""


@dataclass(frozen=True)
class Settings:
    home: Path
    rounds: int
    shrink: int
    patience: float


@dataclass(frozen=True)
class Timing:
    """`measure` gives the seconds that the work takes on one system."""

    title: str
    measure: Callable[[Peer], float]


def new_table(system: Peer, schema: pa.Schema) -> Table:
    catalog = RestCatalog("bench", **system.properties)
    catalog.create_namespace_if_not_exists("bench")
    table: Table = catalog.create_table(("bench", unique("t")), schema)
    return table


def without_progress(db: DuckDBPyConnection) -> DuckDBPyConnection:
    """A progress bar would be printed into the Markdown."""
    return db.execute("SET enable_progress_bar = false")


def new_duckdb() -> DuckDBPyConnection:
    return without_progress(duck.with_extensions())


def attach(system: Peer) -> DuckDBPyConnection:
    """A new DuckDB with the catalog as `lake`. It uses the system's S3 key, or else vended ones."""
    db, given = new_duckdb(), system.properties
    options = {"TYPE": "iceberg", "ENDPOINT": given["uri"]}
    if "credential" in given:
        options["CLIENT_ID"], options["CLIENT_SECRET"] = given["credential"].split(":", 1)
        options["OAUTH2_SERVER_URI"] = given.get("oauth2-server-uri", f"{given['uri']}/v1/oauth/tokens")
        options["OAUTH2_SCOPE"] = given.get("scope", "catalog")
    else:
        options |= {"TOKEN": given["token"]} if "token" in given else {"AUTHORIZATION_TYPE": "none"}
    if "s3.access-key-id" in given:
        secret = {
            "KEY_ID": given["s3.access-key-id"],
            "SECRET": given["s3.secret-access-key"],
            "REGION": given.get("s3.region", "us-east-1"),
            "ENDPOINT": given["s3.endpoint"].removeprefix("http://").rstrip("/"),
        }
        db.execute(f"CREATE SECRET (TYPE s3, URL_STYLE 'path', USE_SSL false, {listed(secret)})")
        options["ACCESS_DELEGATION_MODE"] = "none"
    db.execute(f"ATTACH {quoted(given.get('warehouse', ''))} AS lake ({listed(options)})")
    return db


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def listed(options: dict[str, str]) -> str:
    return ", ".join(f"{name} {quoted(value)}" for name, value in options.items())


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def check_writes(table: Table, writes: int) -> None:
    table.refresh()
    ids = sorted(table.scan().to_arrow()["id"].to_pylist())
    if len(table.snapshots()) != writes or ids != list(range(writes * ROWS_IN_A_WRITE)):
        raise WrongResultError(f"{writes} writes left {len(table.snapshots())} snapshots and {len(ids)} rows")


def appends(writes: int, system: Peer) -> float:
    table, values = new_table(system, iceberg.ARROW_SCHEMA), [f"row {it}" for it in range(ROWS_IN_A_WRITE)]
    batches = [iceberg.rows(*values, first_id=it * ROWS_IN_A_WRITE) for it in range(writes)]
    times = [timed(partial(table.append, batch)) for batch in batches]
    check_writes(table, writes)
    return statistics.median(times)


def inserts(writes: int, system: Peer) -> float:
    table = new_table(system, iceberg.ARROW_SCHEMA)
    rows = f"SELECT range + {{}}, 'row ' || range FROM range({ROWS_IN_A_WRITE})"
    insert = f"INSERT INTO lake.bench.{table.name()[-1]} {rows}"
    with attach(system) as db:
        times = [timed(partial(db.execute, insert.format(it * ROWS_IN_A_WRITE))) for it in range(writes)]
    check_writes(table, writes)
    return statistics.median(times)


def scanned_files(folder: Path, shrink: int) -> list[Path]:
    files = [folder / f"{number}.parquet" for number in range(SCANNED_FILES)]
    with ThreadPoolExecutor(2) as pool:
        bodies = list(
            pool.map(partial(parquet, rows=max(1, ROWS_IN_A_FILE // shrink)), range(DISTINCT_FILES))
        )
    for file, body in zip(files, cycle(bodies)):
        file.write_bytes(body)
    os.sync()
    return files


def megabytes(files: list[Path]) -> str:
    return f"{sum(file.stat().st_size for file in files) / 1e6:,.0f} MB"


def append_files(table: Table, files: list[Path]) -> None:
    def upload(file: Path) -> DataFile:
        location = f"{table.location()}/data/{file.name}"
        with table.io.new_output(location).create(overwrite=True) as output:
            output.write(file.read_bytes())
        kind = {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET, "partition": Record()}
        size = {"record_count": pq.read_metadata(file).num_rows, "file_size_in_bytes": file.stat().st_size}
        return DataFile.from_args(2, file_path=location, **kind, **size)

    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for file in files:
            append.append_data_file(upload(file))


def scans(files: list[Path], answer: Rows, rounds: int, system: Peer) -> float:
    table = new_table(system, SCHEMA)
    append_files(table, files)
    os.sync()
    seconds, answers = best_scan(partial(attach, system), f"lake.bench.{table.name()[-1]}", rounds)
    if any(it != answer for it in answers):
        raise WrongResultError("a scan's answer differs from that of the local files")
    return seconds


def best_scan(
    connect: Callable[[], DuckDBPyConnection], source: str, rounds: int
) -> tuple[float, list[Rows]]:
    """The best time, and every answer. Each round has a new DuckDB, so that it has nothing cached."""
    times, answers = [], []
    for _ in range(rounds):
        with connect() as db:
            start = time.perf_counter()
            answers.append(db.execute(SCAN.format(source)).fetchall())
            times.append(time.perf_counter() - start)
    return min(times), answers


def pyiceberg_append(settings: Settings) -> Timing:
    measure = partial(appends, max(2, WRITES // settings.shrink))
    return Timing(f"PyIceberg appends {ROWS_IN_A_WRITE:,} rows", measure)


def duckdb_insert(settings: Settings) -> Timing:
    measure = partial(inserts, max(2, WRITES // settings.shrink))
    return Timing(f"DuckDB inserts {ROWS_IN_A_WRITE:,} rows", measure)


def duckdb_scan(settings: Settings) -> Timing:
    files = scanned_files(settings.home, settings.shrink)
    source = f"read_parquet({quoted(str(settings.home / '*.parquet'))})"
    local, answers = best_scan(new_duckdb, source, settings.rounds)
    title = f"DuckDB scans {megabytes(files)} (from local files, {duration(local)})"
    return Timing(title, partial(scans, files, answers[0], settings.rounds))


TIMINGS = {timing.__name__: timing for timing in (pyiceberg_append, duckdb_insert, duckdb_scan)}


def attempt(timing: Timing, system: Peer) -> float | tuple[str, str]:
    """The seconds, or a verdict and its cause."""
    try:
        return timing.measure(system)
    except WrongResultError as error:
        return "wrong result", str(error)
    except Exception as error:
        return "error", one_line(error)


def limited(timing: Timing, system: Peer, seconds: float) -> float | tuple[str, str]:
    """As `attempt`, in a process of its own: a client that waits for ever can only be killed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with context.Pool(1) as pool:
        try:
            return pool.apply_async(attempt, (timing, system)).get(seconds)
        except multiprocessing.TimeoutError:
            return "hung", "no result within the time limit"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def table(names: Sequence[str], floeberg: Peer, peers: Sequence[Peer], settings: Settings) -> Iterator[str]:
    """Lines of Markdown. A peer's failure is shown in its cell, and Floeberg's is raised."""
    yield f"| Work | {' | '.join(system.name for system in [floeberg, *peers])} |"
    yield "|---" * (2 + len(peers)) + "|"
    notes = []
    for name in names:
        timing = TIMINGS[name](settings)
        ours = limited(timing, floeberg, 600)
        if isinstance(ours, tuple):
            raise RuntimeError(f"Floeberg failed in {name}: {ours[1]}")
        cells = [timing.title, duration(ours)]
        for peer in peers:
            match limited(timing, peer, settings.patience * PATIENCE_FACTOR):
                case verdict, cause:
                    cells.append(verdict)
                    notes.append(f"- {peer.name}, `{name}`: `{cause}`")
                case float(theirs):
                    cells.append(f"{duration(theirs)} ({theirs / ours:.1f}x)")
        yield f"| {' | '.join(cells)} |"
    yield from ["", *notes] if notes else []
