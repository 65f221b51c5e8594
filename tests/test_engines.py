"""ClickHouse and Polars, and one table that every engine shares."""

import polars
import pytest

from support import iceberg
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, values


@pytest.fixture
def t(catalog, namespace):
    return catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)


def test_clickhouse_reads_and_inserts(clickhouse, server, namespace, t):
    name = clickhouse.table(namespace)
    clickhouse.sql(f"INSERT INTO {name} VALUES (1, 'first')")
    t.refresh().append(rows("second", first_id=2))
    clickhouse.sql(f"INSERT INTO {name} VALUES (3, 'third')")
    assert clickhouse.sql(f"SELECT * FROM {name} ORDER BY id") == [(1, "first"), (2, "second"), (3, "third")]
    assert values(t.refresh()) == ["first", "second", "third"]
    assert_whole(server.access, f"{namespace}.t")


def test_clickhouse_reads_awkward_partition_values(clickhouse, namespace, t):
    with t.update_spec() as update:
        update.add_identity("s")
    t.append(rows(*iceberg.AWKWARD_VALUES))
    read = clickhouse.sql(f"SELECT s FROM {clickhouse.table(namespace)}")
    assert sorted(s for (s,) in read) == sorted(iceberg.AWKWARD_VALUES)


@pytest.mark.parametrize("reader", ["native", "pyiceberg"])
def test_polars_reads_now_and_in_the_past(t, reader):
    t.append(rows("a", "b"))
    first = t.current_snapshot().snapshot_id
    t.delete("s = 'a'")
    assert polars.scan_iceberg(t, reader_override=reader).collect().rows() == [(1, "b")]
    past = polars.scan_iceberg(t, snapshot_id=first, reader_override=reader)
    assert past.filter(polars.col("id") == 0).collect().rows() == [(0, "a")]


def test_a_table_written_by_four_engines_reads_the_same_in_each(
    server, namespace, spark, duckdb, catalog, clickhouse
):
    in_spark = f"{spark.add_catalog(server.access)}.{namespace}.t"
    in_duckdb, in_clickhouse = f"lake.{namespace}.t", clickhouse.table(namespace)
    spark.sql(f"CREATE TABLE {in_spark} USING iceberg AS SELECT id, 'spark' AS s FROM range(2)")
    table = catalog.load_table(f"{namespace}.t")

    def assert_all_read(*expected):
        table.refresh()
        read = {
            "Spark": spark.sql(f"SELECT id, s FROM {in_spark}"),
            "DuckDB": duckdb.execute(f"SELECT id, s FROM {in_duckdb}").fetchall(),
            "PyIceberg": [(row["id"], row["s"]) for row in table.scan().to_arrow().to_pylist()],
            "ClickHouse": clickhouse.sql(f"SELECT id, s FROM {in_clickhouse}"),
            "Polars": polars.scan_iceberg(table).collect().rows(),
        }
        for engine, held in read.items():
            assert tuple(sorted(held)) == expected, engine

    duckdb.execute(f"INSERT INTO {in_duckdb} VALUES (2, 'duckdb')")
    table.refresh().append(rows("pyiceberg", first_id=3))
    clickhouse.sql(f"INSERT INTO {in_clickhouse} VALUES (4, 'clickhouse')")
    assert_all_read((0, "spark"), (1, "spark"), (2, "duckdb"), (3, "pyiceberg"), (4, "clickhouse"))

    spark.sql(f"UPDATE {in_spark} SET s = 'updated' WHERE id = 4")
    table.refresh().delete("id = 2")
    duckdb.execute(f"DELETE FROM {in_duckdb} WHERE id = 0")
    clickhouse.sql(f"INSERT INTO {in_clickhouse} VALUES (5, 'last')")
    assert_all_read((1, "spark"), (3, "pyiceberg"), (4, "updated"), (5, "last"))
    assert_whole(server.access, f"{namespace}.t")
