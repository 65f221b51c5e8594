"""Compaction takes the rarer types, and the forms in which writers store them, and keeps the rows."""

import datetime as dt

import pyarrow as pa
import pytest

from support import files
from support.iceberg import ARROW_SCHEMA
from support.lake import MERGE_ON_READ
from support.maintenance import maintain

V3 = "'format-version'='3'"
DOCUMENTS = [
    ['{"a": 1, "b": [1, 2.5, "x"]}', '{"a": 2, "c": {"d": null}}', '{"a": "not a number"}', "null"],
    ["5", '"text"', "[[], {}]", "true", "12345678901234567890.123"],
]
VARIANT_READERS = {
    "spark": "id, v IS NULL, to_json(v), schema_of_variant(v)",
    "duckdb": "id, v IS NULL, v::JSON",
}


def assert_merged_unchanged(lake, count, **columns):
    """For tables that PyIceberg cannot load. `columns` names the engines, and what each reads."""
    before = {engine: lake.read(engine, wanted) for engine, wanted in columns.items()}
    assert {len(found) for found in before.values()} == {count}
    counts = maintain(lake.server, lake.name, "--older-than", "0s")
    assert counts["data files"][0] > counts["data files"][1] == 1 and counts["delete files"][1] == 0
    assert {engine: lake.read(engine, wanted) for engine, wanted in columns.items()} == before


@pytest.mark.parametrize("shredded", ["false", "true"])
def test_variants_from_spark(lake, shredded):
    properties = f"{V3}, {MERGE_ON_READ}, 'write.parquet.shred-variants'='{shredded}'"
    lake.run(f"CREATE TABLE $t (id int, v variant) USING iceberg TBLPROPERTIES ({properties})")
    for first, documents in zip((0, 10), DOCUMENTS, strict=True):
        values = ", ".join(f"({at}, parse_json('{it}'))" for at, it in enumerate(documents, first))
        lake.run(f"INSERT INTO $t VALUES {values}, ({first + 9}, NULL)")
    lake.run("DELETE FROM $t WHERE id = 11")
    assert_merged_unchanged(lake, 10, **VARIANT_READERS)


def test_variants_that_duckdb_shredded_differently_in_each_file(lake):
    lake.duckdb.execute(f"CREATE TABLE {lake.in_duckdb} (id int, v variant) WITH ({V3})")
    for values in [
        "(1, {'a': 1, 'b': [1, 2]}::variant), (2, {'a': 2, 'c': 'x'}::variant), (3, 'other'::variant)",
        "(4, 5::variant), (5, 6::variant), (6, NULL)",
        "(7, [{'day': date '2024-02-29', 'price': 1.25}]::variant), (8, [NULL]::variant)",
    ]:
        lake.duckdb.execute(f"INSERT INTO {lake.in_duckdb} VALUES {values}")
    lake.duckdb.execute(f"DELETE FROM {lake.in_duckdb} WHERE id = 5")
    assert_merged_unchanged(lake, 7, **VARIANT_READERS)


def test_variants_inside_other_types_and_added_later(lake):
    lake.run(
        f"""CREATE TABLE $t (id int, r struct<v: variant>, l array<variant>)
            USING iceberg TBLPROPERTIES ({V3})""",
        """INSERT INTO $t VALUES
            (1, named_struct('v', parse_json('{"a": 1}')), array(parse_json('2'), NULL))""",
        "ALTER TABLE $t ADD COLUMN v variant",
        "INSERT INTO $t VALUES (2, NULL, NULL, parse_json('[3]'))",
    )
    assert_merged_unchanged(lake, 2, spark="id, to_json(r), to_json(l), to_json(v)")


def test_a_column_of_the_type_unknown(lake, rest, namespace):
    lake.run(f"CREATE TABLE $t (id int) USING iceberg TBLPROPERTIES ({V3})", "INSERT INTO $t VALUES (1)")
    table = rest.table(namespace)
    table.set_columns([*table.columns(), {"id": 2, "name": "u", "type": "unknown", "required": False}])
    lake.run("INSERT INTO $t VALUES (2, NULL)")
    assert_merged_unchanged(lake, 2, spark="*")
    # The spec forbids storing such a column.
    (file,) = files.live_files(t := lake.load())
    assert "u" not in files.open_parquet(t, file.file_path).schema.names


@pytest.mark.parametrize("zone", ["UTC", None], ids=["timestamptz", "timestamp"])
def test_int96_timestamps_even_beyond_the_range_of_nanoseconds(server, catalog, duckdb, namespace, zone):
    times = [dt.datetime(1600, 1, 1), dt.datetime(1969, 12, 31, 23, 59, 59, 999_999), dt.datetime.max, None]
    kind = pa.timestamp("us", zone)
    t = catalog.create_table(f"{namespace}.t", pa.schema([("ts", kind)]))
    written = pa.table([times], files.numbered(("ts", kind)))
    legacy = files.parquet(written, use_deprecated_int96_timestamps=True, store_schema=False)
    files.append_file(t, legacy, len(times))
    files.append_file(t, files.parquet(written), len(times))

    assert maintain(server, f"{namespace}.t")["data files"] == (2, 1)
    found = duckdb.execute(f"SELECT epoch_us(ts) FROM lake.{namespace}.t").fetchall()
    assert [it for (it,) in found] == written["ts"].cast(pa.int64()).to_pylist() * 2


def test_times_that_clickhouse_stored_as_plain_numbers(server, catalog, clickhouse, duckdb, namespace):
    catalog.create_table(f"{namespace}.t", pa.schema([("id", pa.int64()), ("t", pa.time64("us"))]))
    for values in ("(1, 3723000004)", "(2, NULL)"):
        clickhouse.sql(f"INSERT INTO {clickhouse.table(namespace)} VALUES {values}")
    query = f"SELECT * FROM {clickhouse.table(namespace)} ORDER BY id"
    assert clickhouse.sql(query) == [(1, 3723000004), (2, None)]
    assert maintain(server, f"{namespace}.t")["data files"] == (2, 1)
    assert clickhouse.sql(query) == [(1, 3723000004), (2, None)]
    found = duckdb.execute(f"FROM lake.{namespace}.t ORDER BY id").fetchall()
    assert found == [(1, dt.time(1, 2, 3, 4)), (2, None)]


def test_strings_that_are_not_utf_8(server, catalog, clickhouse, namespace):
    catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)
    name, written = clickhouse.table(namespace), ["61", "80", "C328" * 20, "FF" * 20]
    for key, digits in enumerate(written):
        clickhouse.sql(f"INSERT INTO {name} VALUES ({key}, unhex('{digits}'))")
    assert maintain(server, f"{namespace}.t")["data files"] == (4, 1)
    assert clickhouse.sql(f"SELECT id, hex(s) FROM {name} ORDER BY id") == list(enumerate(written))
    for key, digits in enumerate(written):
        assert clickhouse.sql(f"SELECT id FROM {name} WHERE s = unhex('{digits}')") == [(key,)]


def test_a_column_made_required_after_its_null_rows_were_deleted(server, catalog, duckdb, namespace):
    name, t = f"lake.{namespace}.t", catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)
    duckdb.execute(f"INSERT INTO {name} VALUES (1, 'a'), (2, NULL); INSERT INTO {name} VALUES (3, 'c')")
    duckdb.execute(f"DELETE FROM {name} WHERE s IS NULL")
    t.refresh().update_schema(allow_incompatible_changes=True).update_column("s", required=True).commit()
    counts = maintain(server, f"{namespace}.t")
    assert (counts["data files"], counts["delete files"]) == ((2, 1), (1, 0))
    assert duckdb.execute(f"FROM {name} ORDER BY id").fetchall() == [(1, "a"), (3, "c")]
