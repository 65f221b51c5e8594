"""DuckDB, given a URI and a key and nothing about storage."""

import pytest
from duckdb import CatalogException, Error

from support import duck, iceberg
from support.commits import EMPTY_MANIFEST_LIST, add_snapshot
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, values
from support.rest import ok


@pytest.fixture
def sql(duckdb, namespace):
    """Runs a statement in which `ns` is this test's namespace."""
    return lambda statement: duckdb.execute(statement.replace("ns.", f"lake.{namespace}.")).fetchall()


@pytest.fixture
def t(catalog, namespace):
    return catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)


def test_create_insert_and_read_elsewhere(sql, catalog, namespace):
    sql("CREATE TABLE ns.t (id bigint, s varchar)")
    sql("INSERT INTO ns.t VALUES (1, 'a'), (2, 'b')")
    assert sql("FROM ns.t ORDER BY id") == [(1, "a"), (2, "b")]
    assert values(catalog.load_table(f"{namespace}.t")) == ["a", "b"]


def test_create_table_as_select(sql, server, namespace):
    sql("CREATE TABLE ns.t AS SELECT range AS id, md5(range::varchar) AS s FROM range(200000)")
    assert sql("SELECT count(DISTINCT s), sum(id) FROM ns.t") == [(200_000, sum(range(200_000)))]
    assert_whole(server.access, f"{namespace}.t")


@pytest.mark.parametrize("version", [2, 3])
def test_update_delete_and_merge(sql, server, catalog, namespace, version):
    sql(f"CREATE TABLE ns.t (id bigint, s varchar) WITH ('format-version' = {version})")
    sql("INSERT INTO ns.t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')")
    sql("DELETE FROM ns.t WHERE id = 1")
    sql("UPDATE ns.t SET s = s || '!' WHERE id = 2")
    sql("""
        MERGE INTO ns.t USING (VALUES (3, 'merged'), (5, 'new')) source(id, s) ON t.id = source.id
        WHEN MATCHED THEN UPDATE SET s = source.s WHEN NOT MATCHED THEN INSERT VALUES (source.id, source.s)
    """)
    assert sql("FROM ns.t ORDER BY id") == [(2, "b!"), (3, "merged"), (4, "d"), (5, "new")]
    table = catalog.load_table(f"{namespace}.t")
    assert (table.format_version, values(table)) == (version, ["b!", "d", "merged", "new"])
    assert_whole(server.access, f"{namespace}.t")


@pytest.mark.parametrize("version", [2, 3])
def test_the_server_supplies_the_total_size_that_duckdb_omits(sql, catalog, namespace, version):
    for statement in (
        f"CREATE TABLE ns.t WITH ('format-version' = {version}) AS FROM range(10)",
        "BEGIN; INSERT INTO ns.t VALUES (10); INSERT INTO ns.t VALUES (11); COMMIT",
        "DELETE FROM ns.t WHERE range = 1",
        "DELETE FROM ns.t WHERE range = 2",
    ):
        sql(statement)
        table = catalog.load_table(f"{namespace}.t")
        snapshot = table.current_snapshot()
        live = [
            entry for each in snapshot.manifests(table.io) for entry in each.fetch_manifest_entry(table.io)
        ]
        supplied = int(snapshot.summary["total-files-size"])
        whole = sum(entry.data_file.file_size_in_bytes for entry in live)
        data = sum(task.file.file_size_in_bytes for task in table.scan().plan_files())
        # A deletion vector counts without the Puffin file around it.
        assert data < supplied < whole if version == 3 and "DELETE" in statement else supplied == whole


@pytest.mark.parametrize(
    ("content", "total"), [(EMPTY_MANIFEST_LIST, "0"), (b"not Avro", None)], ids=["0", "none"]
)
def test_a_total_size_that_cannot_be_worked_out_fails_no_commit(table, content, total):
    summary = {"operation": "append", "total-data-files": "0"}
    added = add_snapshot(1, 1, table.put("metadata/list.avro", content), summary=summary)
    (stored,) = ok(table.commit([], [added]))["metadata"]["snapshots"]
    assert stored["summary"].get("total-files-size") == total


def test_overwrite_in_one_transaction(sql, t):
    t.append(rows("old"))
    sql("BEGIN; DELETE FROM ns.t; INSERT INTO ns.t VALUES (1, 'new'); COMMIT")
    assert values(t.refresh()) == ["new"]


def test_schema_evolution(sql):
    sql("CREATE TABLE ns.t AS SELECT 1::int AS n, 'a' AS old, true AS gone")
    for change in ("ADD COLUMN x double", "RENAME old TO s", "DROP COLUMN gone", "ALTER n TYPE bigint"):
        sql(f"ALTER TABLE ns.t {change}")
    sql(f"INSERT INTO ns.t VALUES ({2**40}, 'b', 0.5)")
    assert sql("SELECT n, s, x FROM ns.t ORDER BY n") == [(1, "a", None), (2**40, "b", 0.5)]


def test_partition_evolution_with_awkward_values(sql, server, namespace, t):
    t.append(rows("plain"))
    sql("ALTER TABLE ns.t SET PARTITIONED BY (s)")
    sql(f"INSERT INTO ns.t SELECT 1, unnest({list(iceberg.AWKWARD_VALUES)})")
    expected = sorted(["plain", *iceberg.AWKWARD_VALUES])
    assert sorted(s for (s,) in sql("SELECT s FROM ns.t")) == values(t.refresh()) == expected
    assert len(iceberg.data_files(t)) == len(expected)
    assert_whole(server.access, f"{namespace}.t")


def test_time_travel_to_a_tag_and_a_branch(sql, t):
    t.append(rows("a"))
    base = t.current_snapshot().snapshot_id
    t.manage_snapshots().create_tag(base, "v1").create_branch(base, "audit").commit()
    t.append(rows("staged"), branch="audit")
    sql("INSERT INTO ns.t VALUES (1, 'b')")
    held = {
        name: sql(f"SELECT s FROM ns.t AT (VERSION => {ref.snapshot_id}) ORDER BY s")
        for name, ref in t.refresh().refs().items()
    }
    assert held == {"v1": [("a",)], "audit": [("a",), ("staged",)], "main": [("a",), ("b",)]}


def test_a_transaction_over_two_tables_is_all_or_nothing(sql, catalog, namespace, t):
    other = catalog.create_table(f"{namespace}.u", ARROW_SCHEMA)
    both = "BEGIN; INSERT INTO ns.t VALUES (1, '{0}'); INSERT INTO ns.u VALUES (1, '{0}')"
    sql(both.format("both") + "; COMMIT")
    sql(both.format("neither"))
    other.refresh().append(rows("rival"))
    with pytest.raises(Error, match="409"):
        sql("COMMIT")
    assert (values(t.refresh()), values(other.refresh())) == (["both"], ["both", "rival"])


def test_rename_and_drop(sql, catalog, namespace, t):
    t.append(rows("a"))
    sql("ALTER TABLE ns.t RENAME TO u")
    assert catalog.list_tables(namespace) == [(namespace, "u")]
    assert sql("SELECT s FROM ns.u") == [("a",)]
    sql("DROP TABLE ns.u")
    with pytest.raises(CatalogException):
        sql("FROM ns.u")


def test_schemas_are_namespaces(duckdb, catalog, namespace):
    name = f"{namespace}_duck"
    duckdb.execute(f"CREATE SCHEMA lake.{name}")
    assert catalog.namespace_exists(name)
    duckdb.execute(f"DROP SCHEMA lake.{name}")
    assert not catalog.namespace_exists(name)


def test_sigv4_works_in_place_of_oauth(server, namespace, t):
    with duck.connect(server.access, sigv4="s3tables") as db:
        db.execute(f"INSERT INTO lake.{namespace}.t VALUES (1, 'a')")
        assert db.execute(f"FROM lake.{namespace}.t").fetchall() == [(1, "a")]
