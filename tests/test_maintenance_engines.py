"""Tables that each engine wrote read the same in all of them after maintenance, at every snapshot."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import types
from pyiceberg.expressions import EqualTo
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform

from support.iceberg import ARROW_SCHEMA, rows
from support.lake import MERGE_ON_READ
from support.maintenance import maintain


def test_a_spark_table_of_every_type_with_evolved_schema_and_partitions(lake):
    def insert(first, tail):
        return f"""INSERT INTO $t SELECT id, if(id % 2 = 0, 'a b', NULL), id % 3 = 0, int(id),
            float(element_at(array('NaN', '-0.0', '1.1', NULL), int(id % 4) + 1)),
            double(element_at(array('-Infinity', 'NaN', NULL), int(id % 3) + 1)),
            -id / 4, id * 1e25, date'1969-12-29' + int(id), timestamp_micros(id - 3),
            timestamp_ntz'2262-06-01 01:02:03.000004', encode(repeat('ÿ', 40 * id), 'utf-8'),
            if(id % 5 = 0, NULL, array(named_struct('e', int(id)), NULL)), map('k', array(id), 'none', NULL),
            {tail} FROM range({first}, {first + 6})"""

    lake.run(
        f"""CREATE TABLE $t (id bigint NOT NULL, p string, b boolean, i int, f float, d double,
            small decimal(9, 2), big decimal(38, 4), day date, tz timestamp, ts timestamp_ntz, bin binary,
            l array<struct<e: int>>, m map<string, array<bigint>>, r struct<x: int, gone: string>, old int)
            USING iceberg PARTITIONED BY (p) TBLPROPERTIES ({MERGE_ON_READ})""",
        insert(0, "if(id = 1, NULL, named_struct('x', int(id), 'gone', 'g')), 7"),
        "ALTER TABLE $t CREATE TAG first",
        insert(6, "named_struct('x', NULL, 'gone', 'g'), 7"),
        "DELETE FROM $t WHERE id IN (2, 7)",
        "ALTER TABLE $t CREATE BRANCH side",
        "DELETE FROM $t.branch_side WHERE id = 3",
        "ALTER TABLE $t DROP COLUMNS old, r.gone",
        "ALTER TABLE $t ADD COLUMNS old int, r.y string",
        "ALTER TABLE $t RENAME COLUMN b TO flag",
        "ALTER TABLE $t ALTER COLUMN i TYPE bigint",
        "ALTER TABLE $t ALTER COLUMN f TYPE double",
        "ALTER TABLE $t ALTER COLUMN small TYPE decimal(20, 2)",
        "ALTER TABLE $t ADD PARTITION FIELD years(ts)",
        insert(12, "named_struct('x', 1, 'y', 'new'), 8"),
        "UPDATE $t SET old = 9 WHERE id IN (4, 13)",
    )
    engines = {"spark": "*", "duckdb": "*", "pyiceberg": "*", "clickhouse": "* EXCEPT bin, hex(bin)"}
    assert lake.assert_unchanged_by_maintenance(16, **engines)["data files"][1] == 4
    # Pruning uses the new statistics and partition summaries.
    wanted = "isnan(f) AND p IS NOT NULL AND small <= -1 AND big > 0 AND day > date'1970-01-01' AND i < 13"
    assert sorted(lake.spark.sql(f"SELECT id FROM {lake.in_spark} WHERE {wanted}")) == [(4,), (8,), (12,)]


def test_deletion_vectors_defaults_and_row_lineage_in_format_v3(lake):
    lake.run(
        f"CREATE TABLE $t (id bigint, s string) USING iceberg TBLPROPERTIES ({MERGE_ON_READ})",
        "INSERT INTO $t SELECT id, 'before the upgrade' FROM range(4)",
        "DELETE FROM $t WHERE id = 1",
        "ALTER TABLE $t SET TBLPROPERTIES ('format-version'='3')",
        "INSERT INTO $t SELECT id, 'spark' FROM range(4, 9)",
        "UPDATE $t SET s = 'updated' WHERE id = 5",
        "ALTER TABLE $t CREATE TAG updated",
    )
    lake.duckdb.execute(f"ALTER TABLE {lake.in_duckdb} ADD COLUMN n integer DEFAULT 42")
    lake.duckdb.execute(f"INSERT INTO {lake.in_duckdb} VALUES (9, 'duckdb', 1), (10, 'duckdb', NULL)")
    lake.duckdb.execute(f"DELETE FROM {lake.in_duckdb} WHERE id IN (6, 9)")
    lineage = "*, _row_id, _last_updated_sequence_number"
    lake.assert_unchanged_by_maintenance(8, spark=lineage, duckdb=lineage, pyiceberg="*")

    lake.run("INSERT INTO $t VALUES (11, 'after', 2)")
    before = lake.read("spark", lineage)
    assert maintain(lake.server, lake.name)["data files"] == (2, 1)
    assert lake.read("spark", lineage) == before
    assert len(set(lake.read("spark", "_row_id"))) == 9


def test_equality_deletes_apply_to_older_rows_only(lake):
    t = lake.catalog.create_table(lake.name, ARROW_SCHEMA)
    t.append(rows("a", "b", None, "d", "e"))
    lake.delete_by_equality("id", 1, pa.array([0, 5]))
    t.refresh().append(rows("a again"))
    t.append(rows("written after its delete", first_id=5))
    lake.delete_by_equality("s", 2, pa.array(["d", None]))
    t.refresh().append(rows(None, first_id=6))
    lake.assert_unchanged_by_maintenance(5, spark="*", duckdb="*", clickhouse="*")

    lake.delete_by_equality("s", 2, pa.array(["b"]))
    lake.run("ALTER TABLE $t DROP COLUMN s")
    assert maintain(lake.server, lake.name)["delete files"] == (1, 0)
    assert sorted(t.refresh().scan().to_arrow()["id"].to_pylist()) == [0, 4, 5, 6]


PRIMITIVES = {
    types.BooleanType(): True,
    types.IntegerType(): -7,
    types.LongType(): 2**40,
    types.FloatType(): 1.5,
    types.DoubleType(): -2.25,
    types.DecimalType(20, 3): Decimal("-1.500"),
    types.DateType(): dt.date(1969, 7, 20),
    types.TimeType(): dt.time(20, 17, 40, 5),
    types.TimestampType(): dt.datetime(1969, 7, 20, 20, 17, 40, 5),
    types.TimestamptzType(): dt.datetime(2001, 1, 1, tzinfo=dt.UTC),
    types.StringType(): "é/ü",
    types.FixedType(3): b"\xff\0\1",
    types.BinaryType(): b"\xfe\0",
    types.UUIDType(): uuid.UUID(int=2**127 + 5).bytes,
}


def test_a_format_v1_table_partitioned_by_every_primitive_type(lake):
    fields = [types.NestedField(at, f"c{at}", kind) for at, kind in enumerate(PRIMITIVES, 1)]
    parts = [
        PartitionField(it.field_id, 999 + it.field_id, IdentityTransform(), f"{it.name} p") for it in fields
    ]
    # PyIceberg cannot group rows by a UUID.
    spec = PartitionSpec(*parts[:-1])
    t = lake.catalog.create_table(
        lake.name, Schema(*fields), partition_spec=spec, properties={"format-version": "1"}
    )
    for _ in range(2):
        t.append(pa.table([[value, None] for value in PRIMITIVES.values()], schema=t.schema().as_arrow()))
    partitions = sorted(map(repr, t.inspect.partitions()["partition"].to_pylist()))
    assert lake.assert_unchanged_by_maintenance(4, duckdb="*", pyiceberg="*")["data files"] == (4, 2)
    assert sorted(map(repr, t.refresh().inspect.partitions()["partition"].to_pylist())) == partitions
    for field, value in list(zip(fields, PRIMITIVES.values(), strict=True))[:-1]:
        found = t.scan(row_filter=EqualTo(field.name, value)).to_arrow()
        assert len(found) == 2, field


def test_files_without_field_ids_are_read_by_the_name_mapping(lake):
    t = lake.catalog.create_table(lake.name, ARROW_SCHEMA)
    for letter in "ab":
        with t.io.new_output(path := f"{t.location()}/data/{letter}.parquet").create() as stream:
            pq.write_table(rows(letter).select(["s", "id"]), stream)
        t.add_files([path])
    with t.update_schema() as update:
        update.rename_column("s", "renamed")
    lake.assert_unchanged_by_maintenance(2, spark="*", duckdb="*", pyiceberg="*")


def test_duckdb_and_clickhouse_write_before_and_after(lake):
    lake.catalog.create_table(lake.name, ARROW_SCHEMA)
    engines = dict.fromkeys(["spark", "duckdb", "pyiceberg", "clickhouse"], "*")
    for first in (0, 10):
        lake.clickhouse.sql(f"INSERT INTO {lake.in_clickhouse} SELECT number, 'ch' FROM numbers({first}, 3)")
        lake.clickhouse.sql(f"ALTER TABLE {lake.in_clickhouse} DELETE WHERE id = {first}")
        lake.duckdb.execute(
            f"INSERT INTO {lake.in_duckdb} FROM (SELECT *, 'duck' FROM range({first + 3}, {first + 6}))"
        )
        lake.duckdb.execute(f"UPDATE {lake.in_duckdb} SET s = NULL WHERE id = {first + 4}")
        count = 10 if first else 5
        assert lake.assert_unchanged_by_maintenance(count, **engines)["data files"][1] == 1
        assert lake.clickhouse.sql(f"SELECT count() FROM {lake.in_clickhouse}") == [(count,)]
