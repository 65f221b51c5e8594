"""No commit that reaches the server is refused because of a compaction, in any engine."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pyiceberg.exceptions import CommitFailedException

from support import duck, eventually, files, iceberg
from support.clickhouse import ClickHouse
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, stored_files
from support.maintenance import maintain
from support.server import URGENT

each_version = pytest.mark.parametrize("version", [2, 3])
START = [(0, "a"), (1, "b"), (2, "c"), (3, "d"), (4, "e"), (5, "f")]
STATEMENTS = {
    "DELETE FROM {} WHERE id = 2": [row for row in START if row[0] != 2],
    "DELETE FROM {} WHERE id < 2": START[2:],
    "UPDATE {} SET s = 'new' WHERE id IN (1, 4)": [(n, "new" if n in (1, 4) else s) for n, s in START],
    """MERGE INTO {} t USING (SELECT 3 AS id UNION ALL SELECT 9) u ON t.id = u.id
    WHEN MATCHED THEN UPDATE SET s = 'new' WHEN NOT MATCHED THEN INSERT (id, s) VALUES (u.id, 'more')""": [
        *((n, "new" if n == 3 else s) for n, s in START),
        (9, "more"),
    ],
}


def fill(rest, duckdb, namespace, version):
    """Three files, one of which has a deleted row."""
    rest.create_table(namespace, properties={"format-version": str(version)})
    for values in ("(0, 'a'), (1, 'b')", "(2, 'c'), (3, 'd'), (7, 'gone')", "(4, 'e'), (5, 'f')"):
        duckdb.execute(f"INSERT INTO lake.{namespace}.t VALUES {values}")
    duckdb.execute(f"DELETE FROM lake.{namespace}.t WHERE id = 7")
    return f"{namespace}.t"


def compact_before_the_next_commit(server, proxy, name):
    def compact():
        proxy.before_commit = lambda: None
        assert maintain(server, name, "--only", "compaction")["data files"][1] == 1

    proxy.before_commit = compact


def assert_rows(server, proxy, catalog, name, expected):
    """The commit was sent once, the compaction is still in the history, and another changes nothing."""
    assert [commit.status // 100 for commit in proxy.commits()] == [2]
    table = catalog.load_table(name)
    snapshots = sorted(table.snapshots(), key=lambda it: it.sequence_number)
    assert [it.parent_snapshot_id for it in snapshots[1:]] == [it.snapshot_id for it in snapshots[:-1]]
    assert any(it.summary.operation.value == "replace" for it in snapshots)
    for _ in range(2):
        with duck.connect_among_writers(server.access) as db:
            assert db.execute(f"SELECT id, s FROM lake.{name} ORDER BY id").fetchall() == expected
        found = table.refresh().scan().to_arrow().sort_by("id")
        assert list(zip(found["id"].to_pylist(), found["s"].to_pylist(), strict=True)) == expected
        assert_whole(server.access, name)
        maintain(server, name, "--older-than", "0s")


@each_version
@pytest.mark.parametrize("statement", STATEMENTS, ids=["delete", "whole file", "update", "merge"])
def test_duckdb_without_a_secret(server, rest, proxy, catalog, duckdb, namespace, version, statement):
    name = fill(rest, duckdb, namespace, version)
    compact_before_the_next_commit(server, proxy, name)
    with duck.connect(server.access.at(proxy.url)) as db:
        db.execute(statement.format(f"lake.{name}"))
    assert_rows(server, proxy, catalog, name, STATEMENTS[statement])


@each_version
@pytest.mark.parametrize("statement", STATEMENTS, ids=["delete", "whole file", "update", "merge"])
def test_duckdb_begins_before_a_compaction_and_loads_the_table_after_it(
    server, rest, proxy, catalog, duckdb, namespace, version, statement
):
    name = fill(rest, duckdb, namespace, version)
    before = rest.table(namespace).metadata()
    with duck.connect(server.access.at(proxy.url)) as db:
        time.sleep(0.01)
        db.execute("BEGIN")
        assert maintain(server, name, "--only", "compaction")["data files"][1] == 1
        after = rest.table(namespace).metadata()
        db.execute(statement.format(f"lake.{name}"))
        db.execute("COMMIT")
    assert (
        after["snapshot-log"][-1]["timestamp-ms"] == after["last-updated-ms"] <= before["last-updated-ms"] + 1
    )
    assert_rows(server, proxy, catalog, name, STATEMENTS[statement])


def test_a_run_does_not_expire_the_parent_of_a_commit_for_the_cap(server, rest, duckdb, namespace):
    name = fill(rest, duckdb, namespace, 2)
    server.run("table", "set", name, "floeberg.history.max-snapshots=1")
    duckdb.execute(f"BEGIN; DELETE FROM lake.{name} WHERE id < 2")
    maintain(server, name)
    duckdb.execute("COMMIT")
    assert duckdb.execute(f"SELECT id, s FROM lake.{name} ORDER BY id").fetchall() == START[2:]


def test_a_rollback_passes_a_compaction_but_no_other_commit(server, rest, catalog, duckdb, namespace):
    name = fill(rest, duckdb, namespace, 2)
    stale, staler = catalog.load_table(name), catalog.load_table(name)
    first, second = (it.snapshot_id for it in stale.history()[:2])
    maintain(server, name, "--only", "compaction")
    stale.manage_snapshots().rollback_to_snapshot(second).commit()
    with pytest.raises(CommitFailedException):
        staler.manage_snapshots().rollback_to_snapshot(first).commit()
    assert catalog.load_table(name).current_snapshot().snapshot_id == second


@each_version
def test_a_duckdb_transaction_of_several_statements(server, rest, proxy, catalog, duckdb, namespace, version):
    name = fill(rest, duckdb, namespace, version)
    with duck.connect(server.access.at(proxy.url)) as db:
        db.execute(f"BEGIN; INSERT INTO lake.{name} VALUES (8, 'x'), (9, 'y')")
        maintain(server, name, "--only", "compaction")
        db.execute(f"DELETE FROM lake.{name} WHERE id IN (0, 9); UPDATE lake.{name} SET s = 'z' WHERE id = 3")
        db.execute("COMMIT")
    assert_rows(server, proxy, catalog, name, [*START[1:3], (3, "z"), *START[4:], (8, "x")])


def test_a_fresh_duckdb_without_a_secret_reads_a_table_that_was_compacted_after_it_began(
    server, rest, duckdb, namespace
):
    name = fill(rest, duckdb, namespace, 2)
    with duck.connect(server.access) as db:
        db.execute("BEGIN")
        db.execute("SHOW ALL TABLES")
        maintain(server, name, "--only", "compaction")
        assert db.execute(f"SELECT id, s FROM lake.{name} ORDER BY id").fetchall() == START


def test_pyiceberg_overwrites(server, proxy, catalog, namespace):
    name = f"{namespace}.t"
    table = catalog.create_table(name, ARROW_SCHEMA, properties={"commit.retry.num-retries": "0"})
    for first in (0, 2, 4):
        table.append(rows(*(s for _, s in START[first : first + 2]), first_id=first))
    compact_before_the_next_commit(server, proxy, name)
    behind_proxy = iceberg.catalog(server.access.at(proxy.url)).load_table(name)
    behind_proxy.overwrite(rows("new", first_id=3), overwrite_filter="id == 3")
    assert_rows(server, proxy, catalog, name, [(n, "new" if n == 3 else s) for n, s in START])


def test_clickhouse_deletes(server, rest, proxy, catalog, duckdb, namespace):
    name = fill(rest, duckdb, namespace, 2)
    compact_before_the_next_commit(server, proxy, name)
    with closing(ClickHouse(server.access.at(proxy.url))) as clickhouse:
        clickhouse.sql(f"ALTER TABLE {clickhouse.table(namespace)} DELETE WHERE id = 4")
    assert_rows(server, proxy, catalog, name, [row for row in START if row[0] != 4])


@each_version
@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_spark_updates_and_rows_keep_their_ids(server, proxy, catalog, spark, namespace, version, mode):
    name = f"{namespace}.t"
    table = f"{spark.add_catalog(server.access)}.{name}"
    spark.sql(
        f"""CREATE TABLE {table} (id bigint, s string) USING iceberg TBLPROPERTIES (
        'format-version'='{version}', 'write.update.mode'='{mode}', 'commit.retry.num-retries'='0')"""
    )
    for first in (0, 2, 4):
        spark.sql(f"INSERT INTO {table} VALUES {START[first]}, {START[first + 1]}")
    lineage = f"SELECT id, {'_row_id' if version == 3 else 0} FROM {table} ORDER BY id"
    before = spark.sql(lineage)
    compact_before_the_next_commit(server, proxy, name)
    spark.sql(f"UPDATE {spark.add_catalog(server.access.at(proxy.url))}.{name} SET s = 'new' WHERE id = 3")
    assert spark.sql(lineage) == before
    assert_rows(server, proxy, catalog, name, [(n, "new" if n == 3 else s) for n, s in START])


def test_compaction_waits_for_a_slow_merge_of_spark(start_server, spark, tmp_path):
    """Java would notice the compaction by itself, and give up before it sends anything."""
    server = start_server(env=URGENT)
    catalog, in_spark = iceberg.catalog(server.access), f"{spark.add_catalog(server.access)}.n.t"
    catalog.create_namespace("n")
    isolation = "'write.merge.isolation-level'='snapshot', 'write.merge.mode'='merge-on-read'"
    spark.sql(f"CREATE TABLE {in_spark} (id bigint, s string) USING iceberg TBLPROPERTIES ({isolation})")
    table = catalog.load_table("n.t")
    table.append(rows(*"ab"))
    began, may_end = tmp_path / "began", tmp_path / "may-end"

    def slowly(text):
        began.touch()
        while not may_end.exists():
            time.sleep(0.05)
        return text.upper()

    def compactions():
        return [it for it in table.refresh().snapshots() if it.summary.operation.value == "replace"]

    spark.session.udf.register("slowly", slowly)
    merge = f"""MERGE INTO {in_spark} t USING (SELECT id, slowly(s) AS s FROM {in_spark} WHERE id = 1) u
        ON t.id = u.id WHEN MATCHED THEN UPDATE SET s = u.s"""
    with ThreadPoolExecutor(1) as pool:
        merging = pool.submit(spark.sql, merge)
        try:
            eventually(lambda: began.exists() or merging.done())
            files.append_small_files(table, 60, first_id=2)
            # The compaction has written its file, and nothing but the writer keeps it from committing.
            eventually(lambda: len([it for it in stored_files(server.access, table) if "/data/" in it]) > 61)
            time.sleep(2)
            assert not compactions()
        finally:
            may_end.touch()
        merging.result()
    eventually(compactions)
    assert spark.sql(f"SELECT s FROM {in_spark} WHERE id < 2 ORDER BY id") == [("a",), ("B",)]
    assert spark.sql(f"SELECT count(*) FROM {in_spark}") == [(62,)]
