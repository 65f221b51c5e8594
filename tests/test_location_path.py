"""Tables whose location has a path after its bucket, beside everything that reads or writes their files."""

import pytest
from pyiceberg.table import StaticTable

from support import iceberg
from support.maintenance import maintain
from support.moving import move, plain_table


@pytest.fixture(autouse=True)
def with_path(server, namespace):
    server.run("namespace", "set", namespace, "floeberg.location.with-path=true")


def test_every_engine_and_every_job_keeps_to_the_path(server, lake, namespace, catalog, tmp_path):
    lake.duckdb.execute(f"CREATE TABLE {lake.in_duckdb} AS SELECT 1::BIGINT AS id, 'a' AS s")
    lake.run("INSERT INTO $t VALUES (2, 'b'), (3, 'c')")
    lake.clickhouse.sql(f"INSERT INTO {lake.in_clickhouse} VALUES (4, 'd')")
    lake.duckdb.execute(f"DELETE FROM {lake.in_duckdb} WHERE id = 2")
    (tmp_path / "more.csv").write_text("id,s\n5,e\n")
    server.run("load", lake.name, tmp_path / "more.csv")
    server.run("table", "mirror", lake.name, f"{namespace}.mirror")
    assert maintain(server, lake.name, "--older-than", "0s")["data files"][1] == 1
    server.run("erase", lake.name, "--where", "id = 3", "--yes")
    server.run("table", "clone", lake.name, f"{namespace}.clone")

    for engine in ("spark", "duckdb", "clickhouse", "pyiceberg"):
        assert len(lake.read(engine, "id")) == 3, engine
    for name in ("t", "clone", "mirror"):
        table = catalog.load_table((namespace, name))
        assert table.location().endswith("--table-s3/table") and iceberg.values(table) == ["a", "d", "e"]
        assert all(it.startswith(table.location()) for it in iceberg.stored_files(server.access, table))
    for folder, flags in ("all", []), ("now", ["--current"]):
        move(server, "export", lake.name, tmp_path / folder, *flags)
        assert iceberg.values(StaticTable.from_metadata(str(tmp_path / folder))) == ["a", "d", "e"]
    server.run("check", "--rows", lake.name)


def test_an_import_gets_the_path_and_a_table_may_decline_it(start_server, tmp_path):
    server = start_server("--source", str(tmp_path))
    server.run("namespace", "create", "n", "floeberg.location.with-path=true")
    catalog, plain = iceberg.catalog(server.access), plain_table(server, tmp_path / "t")
    for name, flags in ("copied", []), ("linked", ["--link"]):
        move(server, "import", plain, f"n.{name}", *flags)
        table = catalog.load_table(f"n.{name}")
        assert table.location().endswith("/table") and iceberg.values(table) == ["a", "b"]
    bare = catalog.create_table(
        "n.bare", iceberg.ARROW_SCHEMA, properties={"floeberg.location.with-path": "false"}
    )
    assert bare.location().endswith("--table-s3")
