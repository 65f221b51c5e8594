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
