"""Compaction keeps every value as it was, or leaves its file alone and says so."""

import pyarrow as pa
import pytest

from support import files
from support.background import compaction_status
from support.iceberg import ARROW_SCHEMA, rows
from support.maintenance import maintain


def paths(table):
    return {file.file_path for file in files.live_files(table)}


def assert_left_alone(server, table, path):
    """Compacts, and asserts that the file is still live and that the command and the job status name it."""
    name = ".".join(table.name())
    output = server.run("maintain", name, "--only", "compaction").stdout
    assert path in paths(table), output
    assert any("skipped: " in line and path in line for line in output.splitlines()), output
    assert path in compaction_status(server, name)["failureMessage"]


@pytest.mark.parametrize("day", ["9999-12-31", "1600-01-01"])
def test_a_date_beyond_the_range_of_its_promoted_type_is_left_alone(
    server, rest, catalog, duckdb, namespace, day
):
    duckdb.execute(f"CREATE TABLE lake.{namespace}.t (id int, d date) WITH ('format-version' = 3)")
    duckdb.execute(f"INSERT INTO lake.{namespace}.t VALUES (1, '{day}')")
    t = catalog.load_table(f"{namespace}.t")
    (far,) = paths(t)
    for key in (2, 3):
        duckdb.execute(f"INSERT INTO lake.{namespace}.t VALUES ({key}, '2024-01-0{key}')")
    table = rest.table(namespace)
    key, date = table.columns()
    table.set_columns([key, date | {"type": "timestamp_ns"}])

    assert_left_alone(server, t, far)
    (merged,) = paths(t) - {far}
    promoted = files.open_parquet(t, merged).read()["d"].cast(pa.string()).to_pylist()
    assert sorted(promoted) == [f"2024-01-0{key} 00:00:00.000000000" for key in (2, 3)]


def test_a_column_that_a_stale_name_mapping_lacks_is_not_nulled(server, catalog, duckdb, namespace):
    t = catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)
    for at, letter in enumerate("ab"):
        t.add_files([files.upload(t, files.parquet(rows(letter, first_id=at)))])
    duckdb.execute(f"ALTER TABLE lake.{namespace}.t ADD COLUMN v bigint")
    assert "v" not in [name for field in t.refresh().name_mapping() for name in field.names]
    unmapped = files.upload(t, files.parquet(rows("c", first_id=2).append_column("v", pa.array([42]))))
    files.append_file(t, files.parquet(rows("d", first_id=3)), 1)
    t.add_files([unmapped])

    assert_left_alone(server, t, unmapped)
    assert len(paths(t)) == 2
    # Once the mapping has been repaired, the value is there to be read and the file can be rewritten.
    repaired = {"schema.name-mapping.default": t.schema().name_mapping.model_dump_json()}
    t.transaction().set_properties(repaired).commit_transaction()
    assert maintain(server, f"{namespace}.t")["data files"] == (2, 1)
    found = duckdb.execute(f"FROM lake.{namespace}.t ORDER BY id").fetchall()
    assert found == [(0, "a", None), (1, "b", None), (2, "c", 42), (3, "d", None)]


@pytest.mark.parametrize("codec", ["lz4", "zstd", "snappy", "gzip", "brotli", "uncompressed"])
def test_files_of_every_codec_stay_readable(server, catalog, duckdb, clickhouse, namespace, codec):
    t = catalog.create_table(
        f"{namespace}.t", ARROW_SCHEMA, properties={"write.parquet.compression-codec": codec}
    )
    for at, letter in enumerate("ab"):
        t.append(rows(letter, first_id=at))
    assert maintain(server, f"{namespace}.t")["data files"] == (2, 1)
    expected = [(0, "a"), (1, "b")]
    assert duckdb.execute(f"FROM lake.{namespace}.t ORDER BY id").fetchall() == expected
    assert clickhouse.sql(f"SELECT * FROM {clickhouse.table(namespace)} ORDER BY id") == expected
    assert t.refresh().scan().to_arrow().sort_by("id").to_pydict() == rows("a", "b").to_pydict()


def test_a_null_partition_value_does_not_fall_through_to_the_initial_default(lake, rest, namespace):
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": False},
        {"id": 2, "name": "p", "type": "int", "required": False, "initial-default": 7},
    ]
    table = rest.create_table(
        namespace,
        schema={"type": "struct", "fields": fields},
        partition_spec={"fields": [{"source-id": 2, "name": "p", "transform": "identity"}]},
        properties={"format-version": "3"},
    )
    in_java, data_files = lake.load_in_java(), lake.spark.session._jvm.org.apache.iceberg.DataFiles
    for key in (1, 2):
        body = files.parquet(pa.table([[key]], files.numbered(("id", pa.int64()))))
        file = data_files.builder(in_java.spec()).withPartitionPath("p=__HIVE_DEFAULT_PARTITION__")
        file = file.withPath(table.put(f"data/{key}.parquet", body)).withFileSizeInBytes(len(body))
        in_java.newAppend().appendFile(file.withRecordCount(1).build()).commit()
    assert lake.read("spark", "*") == ["(1, None)", "(2, None)"]

    assert maintain(lake.server, lake.name)["data files"] == (2, 1)
    assert lake.read("spark", "*") == ["(1, None)", "(2, None)"]
    # Spark takes the value from the partition, but other readers take it from the file.
    (path,) = paths(t := lake.load())
    assert files.open_parquet(t, path).read()["p"].to_pylist() == [None, None]
