"""Tables of real engines read the same at every snapshot, however they were moved."""

import shutil
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import duck, iceberg, moving
from support.moving import assert_sound, carry_out, contents, local, move, reader, rewrite_path
from support.spark import Warehouse

MERGE_ON_READ = "'write.delete.mode'='merge-on-read', 'write.update.mode'='merge-on-read'"
LONG = "a-much-longer-prefix-" * 6


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def server(start_shared_server, home):
    return start_shared_server("--source", str(home))


def every_way(server, home, metadata, namespace):
    """Moves a table in each way. Gives the documents of two plain tables, in the folders `n/rewritten` and
    `n/exported` of `home`, and of the tables `copied` and `linked` in `namespace`."""
    read = reader(server.access)
    old = moving.document(read, metadata)["location"]
    staged = rewrite_path(
        metadata, old, f"file:{home}/n/rewritten", home / "staging", env=server.access.env()
    )
    carry_out(read, staged["file-list"])
    copied = move(server, "import", metadata, f"{namespace}.copied")
    linked = move(server, "import", staged["metadata-location"], f"{namespace}.linked", "--link")
    assert linked["linked"] > 0
    exported = move(server, "export", f"{namespace}.linked", home / "n" / "exported")
    moved = [result["metadata-location"] for result in (staged, copied, linked, exported)]
    for path in moved:
        assert_sound(read, path, gone=old.removeprefix("file:"))
        for kept in ("refs", "snapshot-log", "table-uuid", "last-sequence-number", "next-row-id"):
            assert moving.document(read, path).get(kept) == moving.document(read, metadata).get(kept)
    return moved


def write_with_duckdb(server, table, version):
    with duck.connect(server.access) as db:
        db.execute(f"""
            CREATE TABLE lake.{table} (id bigint, s varchar) WITH ('format-version' = '{version}');
            INSERT INTO lake.{table} SELECT range, 'v' || range FROM range(6);
            DELETE FROM lake.{table} WHERE id = 1;
            UPDATE lake.{table} SET s = 'new' WHERE id = 2""")


def write_with_pyiceberg(server, name, version):
    properties = {"format-version": str(version)}
    table = iceberg.catalog(server.access).create_table(name, iceberg.ARROW_SCHEMA, properties=properties)
    table.append(iceberg.rows("a", "b"))
    table.update_spec().add_identity("s").commit()
    table.append(iceberg.rows("c d", "é", first_id=2))
    table.delete("id = 0")
    table.manage_snapshots().create_tag(table.snapshots()[0].snapshot_id, "first").commit()


@pytest.mark.parametrize(
    ("write", "version"),
    [(write_with_duckdb, 2), (write_with_duckdb, 3), (write_with_pyiceberg, 1), (write_with_pyiceberg, 2)],
)
def test_tables_of_duckdb_and_pyiceberg(server, home, catalog, namespace, write, version):
    write(server, f"{namespace}.t", version)
    metadata = catalog.load_table(f"{namespace}.t").metadata_location
    expected = moving.rows_by_snapshot(server.access, metadata)
    assert len(set(map(tuple, expected.values()))) == 3
    for moved in every_way(server, home / namespace, metadata, namespace):
        assert moving.rows_by_snapshot(server.access, moved.removeprefix("file:")) == expected


def delete_by_equality(warehouse, name, value):
    """Spark's SQL writes no equality deletes, so this commits one through its Java library."""
    path = warehouse.folder / "n" / name / "data" / "equality.parquet"
    schema = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])
    pq.write_table(pa.table({"id": [value]}, schema=schema), path)
    session = warehouse.spark.session
    library, gateway = session._jvm.org.apache.iceberg, session.sparkContext._gateway
    table = library.spark.Spark3Util.loadIcebergTable(session._jsparkSession, f"{warehouse.name}.n.{name}")
    columns = gateway.new_array(gateway.jvm.int, 1)
    columns[0] = 1
    file = library.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(columns)
    file = file.withPath(f"file:{path}").withFileSizeInBytes(path.stat().st_size).withRecordCount(1)
    table.newRowDelta().addDeletes(file.build()).commit()


@pytest.fixture(scope="module")
def written_by_spark(spark, tmp_path_factory):
    """`written_by_spark(version)` gives the warehouse that has the table `n.v<version>`."""
    warehouse = Warehouse(spark, tmp_path_factory.mktemp("spark"))

    @cache
    def write(version):
        table = f"{warehouse.name}.n.v{version}"
        warehouse.run(f"""
            CREATE TABLE {table} (id bigint, s string) USING iceberg TBLPROPERTIES (
                'format-version'='{version}', {MERGE_ON_READ}, 'write.metadata.compression-codec'='gzip');
            INSERT INTO {table} SELECT id, 'v' FROM range(6);
            DELETE FROM {table} WHERE id = 1;
            ALTER TABLE {table} CREATE BRANCH early;
            ALTER TABLE {table} SET TBLPROPERTIES ('write.delete.format.default'='avro');
            UPDATE {table} SET s = 'new' WHERE id = 2""")
        if version == 2:
            delete_by_equality(warehouse, "v2", 3)
            warehouse.run("CALL {c}.system.compute_table_stats('n.v2')")
        return warehouse

    return write


@pytest.mark.parametrize(("version", "columns"), [(2, "*"), (3, "*, _row_id, _last_updated_sequence_number")])
def test_tables_of_spark(spark, written_by_spark, server, home, namespace, version, columns):
    source = written_by_spark(version)
    metadata, before = source.metadata(f"n.v{version}"), contents(source.folder)
    ids = [it["snapshot-id"] for it in moving.document(reader(server.access), metadata)["snapshots"]]

    def history(table):
        parts = (f"SELECT {at}, {columns} FROM {table} VERSION AS OF {it}" for at, it in enumerate(ids))
        return sorted(spark.sql(" UNION ALL ".join(parts)))

    expected = history(f"{source.name}.n.v{version}")
    assert len(expected) == {2: 6 + 5 + 5 + 4, 3: 6 + 5 + 5}[version]
    every_way(server, home / namespace, metadata, namespace)
    assert contents(source.folder) == before
    plain, lake = Warehouse(spark, home / namespace).name, spark.add_catalog(server.access)
    for table in (f"{plain}.n.rewritten", f"{plain}.n.exported"):
        assert history(table) == expected
    for table in (f"{lake}.{namespace}.copied", f"{lake}.{namespace}.linked"):
        assert history(table) == expected


def as_both_write_it(read, metadata):
    """Each snapshot's entries, without what depends on the writer of a file, or what Spark leaves stale."""
    sizes = {"manifest_length", "file_size_in_bytes", "column_sizes", "split_offsets"}

    def essence(row):
        kept = {name: value for name, value in row.items() if name not in sizes and value not in (None, {})}
        if row.get("file_format") != "PUFFIN":
            kept.pop("referenced_data_file", None)
        return kept

    return [
        (essence(listed), [(it["status"], it["snapshot_id"], essence(it["data_file"])) for it in entries])
        for snapshot in moving.document(read, metadata)["snapshots"]
        for listed, entries in with_entries(read, snapshot)
    ]


def with_entries(read, snapshot):
    listed = moving.avro(read(snapshot["manifest-list"]))[1]
    return [(row, moving.avro(read(row["manifest_path"]))[1]) for row in listed]


@pytest.mark.parametrize("version", [2, 3])
def test_the_output_agrees_with_sparks(written_by_spark, server, tmp_path, version):
    source, read, new = written_by_spark(version), reader(server.access), f"s3://bucket/{LONG}"
    old = f"file:{source.folder}/n/v{version}"
    [(latest, their_plan, *_)] = source.run(
        f"CALL {{c}}.system.rewrite_table_path(table => 'n.v{version}', source_prefix => '{old}', "
        f"target_prefix => '{new}', staging_location => 'file:{tmp_path}/spark')"
    )
    staged = rewrite_path(source.metadata(f"n.v{version}"), old, new, tmp_path / "ours", env={})
    metadata = staged["metadata-location"]
    assert metadata == f"{new}/metadata/{latest}"
    ours, theirs = ({to: at for at, to in moving.plan(read, it)} for it in (staged["file-list"], their_plan))
    assert ours.keys() == theirs.keys()

    def through(plan):
        return lambda path: read(plan[path])

    assert as_both_write_it(through(ours), metadata) == as_both_write_it(through(theirs), metadata)
    documents = [moving.document(through(plan), metadata) for plan in (ours, theirs)]
    for snapshot in (snapshot for document in documents for snapshot in document["snapshots"]):
        snapshot["summary"] = {k: v for k, v in snapshot["summary"].items() if not k.endswith("files-size")}
    assert documents[0] == documents[1]
    for path in (path for path in ours if path.endswith(".avro")):
        assert moving.avro(read(ours[path]))[0] == moving.avro(read(old + path.removeprefix(new)))[0]


def test_sizes_are_true_and_expired_delete_files_are_not_opened(spark, server, namespace, tmp_path):
    source = Warehouse(spark, tmp_path / "old")
    source.run(f"""
        CREATE TABLE {{c}}.n.r (id bigint) USING iceberg
            TBLPROPERTIES ('format-version'='2', {MERGE_ON_READ});
        INSERT INTO {{c}}.n.r SELECT /*+ COALESCE(1) */ id FROM range(10);
        DELETE FROM {{c}}.n.r WHERE id = 1;
        DELETE FROM {{c}}.n.r WHERE id = 2;
        CALL {{c}}.system.rewrite_position_delete_files(table => 'n.r', options => map('rewrite-all','true'));
        CALL {{c}}.system.expire_snapshots(
            table => 'n.r', older_than => TIMESTAMP '2100-01-01 00:00:00', retain_last => 1)""")
    read, metadata = reader(server.access), source.metadata("n.r")
    [snapshot] = moving.document(read, metadata)["snapshots"]
    named = [it["data_file"]["file_path"] for _, entries in with_entries(read, snapshot) for it in entries]
    assert not all(local(path).exists() for path in named)

    staged = rewrite_path(metadata, str(source.folder), f"{tmp_path}/{LONG}", tmp_path / "staging", env={})
    carry_out(read, staged["file-list"])
    imported = move(server, "import", metadata, f"{namespace}.r")
    shutil.rmtree(source.folder)
    for moved in (staged["metadata-location"], imported["metadata-location"]):
        assert_sound(read, moved, gone=str(source.folder))
        assert [len(rows) for rows in moving.rows_by_snapshot(server.access, moved).values()] == [8]
