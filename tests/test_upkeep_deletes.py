"""Rows that DuckDB deleted stay deleted, although its manifests describe the delete files wrongly."""

import subprocess
import sys

import pytest
from pyiceberg.manifest import DataFileContent

from support import ROOT, duck, files, iceberg, plans
from support.background import compact_in_background
from support.maintenance import maintain
from support.rest import Rest
from support.server import environment

NAME = "n.t"


@pytest.fixture
def own(start_server):
    """A server that the test may restart, with the namespace `n`."""
    server = start_server()
    iceberg.catalog(server.access).create_namespace("n")
    return server


def run(server, *statements):
    """Runs statements in a new DuckDB, which remembers nothing of the table. Gives the last one's rows."""
    with duck.connect_among_writers(server.access) as db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def read(server):
    return run(server, "FROM lake.n.t ORDER BY ALL")


def compact_on_request(server, name):
    maintain(server, name, "--only", "compaction")


def planned_deletes(server):
    """For each data file, the delete files that the server's scan plan gives it."""
    return plans.served(Rest(server.access).table("n"), {})


def written_deletes(server):
    """For each data file, the position delete files that name it in their rows."""
    table, named = iceberg.catalog(server.access).load_table(NAME), {}
    for file in files.live_files(table, DataFileContent.POSITION_DELETES):
        if file.file_format == "PARQUET":
            for path in files.open_parquet(table, file.file_path).read()["file_path"].to_pylist():
                named.setdefault(path, set()).add(file.file_path)
    return named


def delete_after_a_change_of_partitioning(server, first, then):
    """DuckDB files these deletes under the new partition spec, though their rows lie under the old."""
    run(
        server,
        f"CREATE TABLE lake.n.t (id int, ts timestamp, s text) PARTITIONED BY ({first})",
        """INSERT INTO lake.n.t
            SELECT range, timestamp '2024-01-01' + to_days(range::int), 'old' FROM range(100)""",
        f"ALTER TABLE lake.n.t SET PARTITIONED BY ({then})",
        "DELETE FROM lake.n.t WHERE id % 10 = 0",
        "UPDATE lake.n.t SET s = 'new' WHERE id = 51",
    )


@pytest.mark.parametrize("compact", [compact_in_background, compact_on_request])
@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("month(ts)", "day(ts)"),
        ("bucket(2, id)", "bucket(4, id)"),
        ("s", "s, month(ts)"),
    ],
)
def test_deletes_after_a_change_of_partitioning_stay_deleted(own, first, then, compact):
    delete_after_a_change_of_partitioning(own, first, then)
    before = read(own)
    assert len(before) == 90
    compact(own, NAME)
    assert read(own) == before


def test_compaction_applies_misfiled_deletes_so_that_every_engine_agrees(own):
    delete_after_a_change_of_partitioning(own, "month(ts)", "day(ts)")
    before = read(own)
    assert maintain(own, NAME, "--older-than", "0s")["delete files"][1] == 0
    found = iceberg.catalog(own.access).load_table(NAME).scan().to_arrow().to_pylist()
    assert sorted(tuple(row.values()) for row in found) == before == read(own)


def test_the_quick_start_keeps_its_rows_through_new_partitions_deletes_and_background_upkeep(start_server):
    server = start_server()
    quick_start = [sys.executable, "examples/quickstart.py"]
    subprocess.run(quick_start, cwd=ROOT, env=environment(server.access.env()), check=True)
    digest = "SELECT origin, count(*), sum(hash(f)) FROM lake.nyc.flights f GROUP BY ALL ORDER BY ALL"
    before = run(
        server,
        "DELETE FROM lake.nyc.flights WHERE carrier = 'HA'",
        "UPDATE lake.nyc.flights SET dep_delay = 0 WHERE month = 12 AND day = 31",
        # DuckDB refuses to delete rows that were written with no partitioning once the table has one.
        "ALTER TABLE lake.nyc.flights SET PARTITIONED BY (origin)",
        "INSERT INTO lake.nyc.flights SELECT * REPLACE (2014 AS year) FROM lake.nyc.flights WHERE month = 1",
        "ALTER TABLE lake.nyc.flights SET PARTITIONED BY (month)",
        # One file loses all its rows, so that it is rewritten. The others lose too few for that.
        "DELETE FROM lake.nyc.flights WHERE year = 2014 AND (origin = 'LGA' OR day = 1)",
        "UPDATE lake.nyc.flights SET arr_delay = 0 WHERE year = 2014 AND day = 2",
        digest,
    )
    assert [count for _, count, _ in before] == [130423, 119771, 104662]
    compact_in_background(server, "nyc.flights")
    assert run(server, digest) == before
    newest = iceberg.catalog(server.access).load_table("nyc.flights").current_snapshot()
    assert newest.summary.operation.value == "replace"


def delete_across_an_upgrade(server):
    """The last delete has DuckDB rewrite a manifest, with "" as each older file's `referenced_data_file`."""
    run(
        server,
        "CREATE TABLE lake.n.t (id int, p int) PARTITIONED BY (p)",
        "INSERT INTO lake.n.t SELECT range, range // 100 FROM range(600)",
        *(f"DELETE FROM lake.n.t WHERE id = {key}" for key in (0, 100, 200, 300)),
    )
    upgrade = {"action": "upgrade-format-version", "format-version": 3}
    assert Rest(server.access).table("n").commit([], [upgrade]).ok
    run(server, "DELETE FROM lake.n.t WHERE id = 400")
    compact_in_background(server, NAME)
    run(server, "DELETE FROM lake.n.t WHERE id = 401")


@pytest.mark.parametrize("compact", [compact_in_background, compact_on_request])
def test_deletes_with_an_empty_referenced_file_stay_deleted(own, compact):
    delete_across_an_upgrade(own)
    before = read(own)
    assert len(before) == 594
    compact(own, NAME)
    assert read(own) == before


def test_a_plan_returns_deletes_with_an_empty_referenced_file(own):
    delete_across_an_upgrade(own)
    written, planned = written_deletes(own), planned_deletes(own)
    assert len(written) == 4
    assert {path: planned[path] for path in written} == written
    by_plan = iceberg.catalog(own.access, properties=plans.SERVER_SIDE).load_table(NAME).scan().to_arrow()
    assert sorted(by_plan["id"].to_pylist()) == [key for key, _ in read(own)]
