"""Trino, with the manual's properties, beside upkeep."""

import pytest

from support import duck
from support.maintenance import maintain
from support.server import URGENT


@pytest.mark.parametrize("version", [2, 3])
def test_it_creates_changes_and_maintains_tables_and_views(start_server, trino, version):
    server = start_server(env=URGENT)
    schema = f"{trino.add_catalog(server.access)}.n"

    def run(*statements):
        return [trino.sql(it.replace("$n", schema)) for it in statements][-1]

    run(
        "CREATE SCHEMA $n",
        f"CREATE TABLE $n.t WITH (format_version = {version}, partitioning = ARRAY['bucket(id, 2)']) "
        "AS SELECT id, 'a' || '' AS s FROM UNNEST(sequence(1, 6)) AS numbers(id)",
        "INSERT INTO $n.t VALUES (7, 'b')",
        "UPDATE $n.t SET s = 'c' WHERE id = 2",
        "DELETE FROM $n.t WHERE id IN (3, 4)",
    )
    maintain(server, "n.t")
    run(
        "MERGE INTO $n.t t USING (VALUES (1, 'd'), (8, 'e')) AS new(id, s) ON t.id = new.id "
        "WHEN MATCHED THEN UPDATE SET s = new.s WHEN NOT MATCHED THEN INSERT VALUES (new.id, new.s)",
        "ALTER TABLE $n.t ADD COLUMN extra INTEGER",
        "ALTER TABLE $n.t EXECUTE optimize",
        "CREATE VIEW $n.v AS SELECT id, s FROM $n.t",
    )
    expected = [(1, "d"), (2, "c"), (5, "a"), (6, "a"), (7, "b"), (8, "e")]
    assert run("SELECT * FROM $n.v ORDER BY id") == [(str(number), text) for number, text in expected]
    with duck.connect(server.access) as db:
        assert db.execute("SELECT id, s FROM lake.n.t ORDER BY id").fetchall() == expected
    assert run("DROP VIEW $n.v", "DROP TABLE $n.t", "SHOW TABLES FROM $n") == []
    server.run("check", "--deep")


def test_a_create_that_fails_leaves_no_table(server, trino, catalog, namespace):
    schema = f"{trino.add_catalog(server.access)}.{namespace}"
    with pytest.raises(AssertionError, match="Division by zero"):
        trino.sql(f"CREATE TABLE {schema}.t AS SELECT 1 / (id - 3) AS x FROM UNNEST(sequence(1, 6)) AS n(id)")
    assert catalog.list_tables(namespace) == [] and catalog.load_namespace_properties(namespace) == {}


def test_it_collects_statistics_where_locations_have_a_path(start_server, trino):
    server = start_server(env=URGENT)
    server.run("namespace", "create", "n", "floeberg.location.with-path=true")
    table = f"{trino.add_catalog(server.access)}.n.t"

    def distinct():
        return {row[0]: row[2] for row in trino.sql(f"SHOW STATS FOR {table}")}["k"]

    trino.sql(f"CREATE TABLE {table} AS SELECT id % 3 AS k FROM UNNEST(sequence(1, 30)) AS n(id)")
    assert distinct() == "3.0"
    trino.sql(f"INSERT INTO {table} VALUES 7")
    trino.sql(f"ANALYZE {table}")
    maintain(server, "n.t", "--older-than", "0s")
    assert distinct() == "4.0"
