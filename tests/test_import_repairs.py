"""Import takes what Java reads, corrects what its writer recorded, and refuses real damage by name."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable

from support import duck, iceberg, moving
from support.maintenance import maintain
from support.moving import assert_sound, local, move, reader, refusal
from support.sloppy import edit_avro, edit_json, sql_catalog


@pytest.fixture
def old(tmp_path):
    """A partitioned table of three snapshots: a and b, then c, then d."""
    catalog = sql_catalog(tmp_path)
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", iceberg.ARROW_SCHEMA)
    table.update_spec().add_identity("s").commit()
    for values in ("ab", "c", "d"):
        table.append(iceberg.rows(*values))
    return table


@pytest.fixture
def name(namespace):
    return f"{namespace}.t"


def manifests(table):
    return [it.manifest_path for it in table.current_snapshot().manifests(table.io)]


def file_with(table, value):
    return local(next(it for it in iceberg.data_files(table) if f"s={value}" in it))


@pytest.mark.parametrize("factor", [3, 0.5])
def test_wrong_sizes_and_counts_are_corrected(server, catalog, duckdb, old, name, factor):
    """ClickHouse 26.3 gives each file and each manifest the sums of its whole insert."""

    def misstate_file(entry):
        entry["data_file"]["record_count"] = 4
        entry["data_file"]["file_size_in_bytes"] = int(entry["data_file"]["file_size_in_bytes"] * factor)

    def misstate_manifest(row):
        row.update(manifest_length=row["manifest_length"] * 3, existing_files_count=5, added_rows_count=9)

    for path in manifests(old):
        edit_avro(path, misstate_file)
    for snapshot in old.snapshots():
        edit_avro(snapshot.manifest_list, misstate_manifest)

    done = move(server, "import", old.metadata_location, name)
    assert done["notes"] == ["Corrected the sizes and counts that were recorded for 4 of its files"]
    assert_sound(reader(server.access), done["metadata-location"], gone="file:")
    table = catalog.load_table(name)
    rows = table.current_snapshot().manifests(table.io)
    assert sorted((it.added_files_count, it.existing_files_count, it.added_rows_count) for it in rows) == [
        (1, 0, 1),
        (1, 0, 1),
        (2, 0, 2),
    ]
    assert table.current_snapshot().summary["total-records"] == "4"
    assert duckdb.execute(f"SELECT count(*) FROM lake.{name}").fetchall() == [(4,)]
    assert iceberg.values(table) == list("abcd")


def test_a_manifest_that_really_lost_entries_is_refused(server, old, name):
    path = local(manifests(old)[-1])
    whole = path.read_bytes()
    # Up to the end of its header, which the first sync marker closes.
    path.write_bytes(whole[: whole.index(whole[-16:]) + 16])
    assert f"{path}: it is cut short, after 0 of its 2 entries" in refusal(
        server.access, "import", old.metadata_location, name
    )


def test_broken_snapshots_are_left_out_on_request(server, catalog, old, name):
    first, second, third = (it.snapshot_id for it in old.snapshots())
    old.manage_snapshots().create_tag(first, "gone").create_tag(second, "stays").commit()
    local(old.snapshots()[0].manifest_list).unlink()
    file_with(old, "d").write_bytes(b"PAR1")
    assert "--skip-broken-snapshots" in refusal(server.access, "import", old.metadata_location, name)

    notes = move(server, "import", old.metadata_location, name, "--skip-broken-snapshots")["notes"]
    assert f"Left out snapshot {first}" in notes[0] and "does not exist" in notes[0]
    assert f"Left out snapshot {third}" in notes[1] and "cut short" in notes[1]
    assert f"the table is as it was at snapshot {second}" in notes[2]
    table = catalog.load_table(name)
    assert {ref: it.snapshot_id for ref, it in table.refs().items()} == {"main": second, "stays": second}
    table.append(iceberg.rows("e"))
    assert iceberg.values(table) == list("abce")

    file_with(old, "a").unlink()
    nothing = refusal(server.access, "import", old.metadata_location, f"{name}2", "--skip-broken-snapshots")
    assert "no snapshot of the main branch is whole" in nothing


def test_a_terse_v1_document_is_read_by_duckdb_at_once(server, duckdb, name, tmp_path):
    catalog = sql_catalog(tmp_path)
    catalog.create_namespace("n")
    old = catalog.create_table("n.t", iceberg.ARROW_SCHEMA, properties={"format-version": "1"})
    old.append(iceberg.rows("a"))
    lists = [
        "schemas",
        "current-schema-id",
        "partition-specs",
        "default-spec-id",
        "sort-orders",
        "default-sort-order-id",
        "refs",
    ]
    edit_json(old.metadata_location, lambda it: [it.pop(member) for member in lists])
    move(server, "import", old.metadata_location, name)
    assert duckdb.execute(f"SELECT s FROM lake.{name}").fetchall() == [("a",)]


def test_lost_statistics_are_left_out(server, catalog, old, name):
    file = {
        "statistics-path": f"{old.location()}/metadata/gone.stats",
        "snapshot-id": old.metadata.current_snapshot_id,
    }
    file |= {"file-size-in-bytes": 9, "file-footer-size-in-bytes": 1, "blob-metadata": []}
    edit_json(old.metadata_location, lambda it: it.update(statistics=[file]))
    assert "gone.stats" in move(server, "import", old.metadata_location, name)["notes"][0]
    assert catalog.load_table(name).metadata.statistics == []


def test_files_in_another_place_and_with_doubled_slashes_come_along(server, catalog, old, name, tmp_path):
    with old.transaction() as transaction:
        transaction.set_properties({"write.data.path": f"file://{tmp_path}/elsewhere"})
    old.append(iceberg.rows("e"))

    def double(entry):
        entry["data_file"]["file_path"] = entry["data_file"]["file_path"].replace("/data/", "//data/./")

    edit_avro(manifests(old)[-1], double)
    prefixes = ("--from", old.location(), "--from", f"{tmp_path}/elsewhere")
    assert "write.data.path" in move(server, "import", old.metadata_location, name, *prefixes)["notes"][0]
    table = catalog.load_table(name)
    assert iceberg.values(table) == list("abcde") and "write.data.path" not in table.properties


def test_a_folder_is_enough_and_the_namespace_is_made(server, catalog, old, namespace, tmp_path):
    shutil.copytree(local(old.location()), tmp_path / "copy")
    for number, folder in enumerate([old.location(), f"{tmp_path}/copy/", f"{tmp_path}/copy/metadata"]):
        done = server.run("import", folder, f"{namespace}.new.t{number}")
        assert iceberg.values(catalog.load_table(f"{namespace}.new.t{number}")) == list("abcd")
    hint = done.stdout.splitlines()[-1]
    assert hint.startswith("Upkeep is off")
    server.run(*hint.partition(": floeberg ")[2].split())
    assert "snapshots" in maintain(server, f"{namespace}.new.t2", "--older-than", "0s")


def test_what_is_no_table_is_named(server, old, name, tmp_path):
    assert "`floeberg load`" in refusal(server.access, "import", file_with(old, "a"), name)
    assert "it is not JSON" in refusal(server.access, "import", manifests(old)[0], name)
    assert "use import --all" in refusal(server.access, "import", tmp_path / "warehouse", name)
    document = local(old.metadata_location)
    shutil.copy(document, document.with_name(document.name[:6] + "lost.metadata.json"))
    assert "have the same number" in refusal(server.access, "import", old.location(), name)


def test_long_names_are_shortened_on_disk_and_deletes_still_apply(server, lake, tmp_path):
    values = ["ก" * 30, "a", "ข" * 30]
    lake.run(
        "CREATE TABLE $t (id bigint, s string) USING iceberg PARTITIONED BY (s) "
        "TBLPROPERTIES ('write.delete.mode'='merge-on-read')",
        "INSERT INTO $t VALUES " + ", ".join(f"({id}, '{s}')" for s in values for id in (1, 2)),
        "DELETE FROM $t WHERE id = 1",
    )
    done = move(server, "export", lake.name, tmp_path / "t")
    assert_sound(reader(server.access), done["metadata-location"], gone="--table-s3")
    assert iceberg.values(StaticTable.from_metadata(str(tmp_path / "t"))) == sorted(values)
    assert move(server, "export", lake.name, tmp_path / "t")["sent"]["files"] == 0


@pytest.mark.parametrize("version", [2, 3])
def test_the_current_rows_are_exported_without_history_or_deleted_rows(server, lake, tmp_path, version):
    lake.run(
        "CREATE TABLE $t (id bigint, s string) USING iceberg PARTITIONED BY (truncate(10, id)) "
        f"TBLPROPERTIES ('write.delete.mode'='merge-on-read', 'format-version'='{version}', "
        "'write.parquet.compression-codec'='uncompressed')",
        "INSERT INTO $t VALUES (1, 'kept'), (2, 'secret'), (11, 'kept'), (21, 'secret'), "
        "(31, 'kept'), (32, 'secret')",
        "ALTER TABLE $t CREATE TAG before",
        "DELETE FROM $t WHERE id IN (2, 21)",
    )
    lake.run("ALTER TABLE $t DROP PARTITION FIELD truncate(10, id)")
    lake.delete_by_equality("id", 1, iceberg.rows("x", first_id=32)["id"].combine_chunks())
    done = move(server, "export", lake.name, tmp_path / "t", "--current")

    files = moving.contents(tmp_path / "t")
    assert not any(b"secret" in body for body in files.values())
    document = json.loads(files["metadata/v1.metadata.json"])
    assert (len(document["snapshots"]), list(document["refs"])) == (1, ["main"])
    assert_sound(reader(server.access), done["metadata-location"], gone="--table-s3")
    with duck.with_extensions() as db:
        assert db.execute(f"SELECT id FROM iceberg_scan('{tmp_path}/t') ORDER BY id").fetchall() == [
            (1,),
            (11,),
            (31,),
        ]
    move(server, "import", tmp_path / "t", f"{lake.name}2")
    columns = "id, _row_id" if version == 3 else "id"
    assert lake.spark.sql(f"SELECT {columns} FROM {lake.in_spark}2 ORDER BY id") == lake.spark.sql(
        f"SELECT {columns} FROM {lake.in_spark} ORDER BY id"
    )
    assert "an earlier export" in refusal(server.access, "export", lake.name, tmp_path / "t", "--current")


def test_files_without_field_ids_get_a_name_mapping(server, catalog, name, tmp_path):
    source = sql_catalog(tmp_path / "bare")
    source.create_namespace("n")
    table = source.create_table("n.t", iceberg.ARROW_SCHEMA)
    pq.write_table(iceberg.rows("a"), file := local(table.location()) / "bare.parquet")
    table.add_files([f"file://{file}"])
    table.update_schema().rename_column("s", "item").commit()
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    assert (
        "Added the property schema.name-mapping" in server.run("import", table.metadata_location, name).stdout
    )
    assert catalog.load_table(name).scan().to_arrow().to_pylist() == [{"id": 0, "item": "a"}]
    assert server.run("head", name).stdout.split() == ["id", "item", "0", "a"]


def test_the_current_rows_leave_out_a_dropped_column_and_need_an_empty_folder(
    server, catalog, name, tmp_path
):
    rows, plain = (
        pa.table({"id": [1], "gone": ["secret"]}),
        {"write.parquet.compression-codec": "uncompressed"},
    )
    table = catalog.create_table(name, rows.schema, properties=plain)
    table.append(rows)
    table.update_schema().delete_column("gone").commit()
    server.run("export", name, tmp_path / "t", "--current")
    files = [it for it in (tmp_path / "t").rglob("*") if it.is_file()]
    assert [pq.read_table(it).to_pylist() for it in files if it.suffix == ".parquet"] == [[{"id": 1}]]
    assert not any(b"secret" in it.read_bytes() for it in files)
    (tmp_path / "t" / "metadata" / "v1.metadata.json").unlink()
    assert "not empty" in refusal(server.access, "export", name, tmp_path / "t", "--current")
