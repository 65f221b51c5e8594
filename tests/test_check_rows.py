"""`floeberg check --rows` names each compaction that changed rows, and the snapshot to go back to."""

import datetime as dt
import json
import re

import pyarrow as pa
import pytest

from support import commits, duck, files
from support.iceberg import ARROW_SCHEMA, rows
from support.lake import MERGE_ON_READ
from support.maintenance import maintain
from support.release import Release
from support.rest import Rest, ok

# Its compaction damaged the tables of the namespace `damaged`.
FAULTY = Release("8334dda")
ROW_COUNTS = {
    "damaged.misfiled_deletes": (90, 101),
    "damaged.empty_references": (594, 598),
    "damaged.stale_mapping": (2, 2),
}


@pytest.fixture(scope="module")
def upgraded(start_shared_server):
    """A server on what the faulty release stored. Tests leave its tables as they are."""
    FAULTY.unpack(server := start_shared_server())
    return server.start()


def report(server, *arguments):
    done = server.run("check", "--rows", *arguments, "--json", check=False)
    found = json.loads(done.stdout)
    assert done.returncode == bool(found["changed"]), done.stderr
    return found


def last_compaction(name):
    """The ids of the stored table's last snapshot, which is the faulty one, and of its parent."""
    *_, parent, compaction = FAULTY.recorded("contents")["tables"][name]["snapshots"]
    return compaction["id"], parent["id"]


@pytest.mark.parametrize("name", ROW_COUNTS)
def test_a_compaction_that_changed_rows_is_named_with_the_way_back(upgraded, name):
    done = upgraded.run("check", "--rows", name, check=False)
    compaction, parent = last_compaction(name)
    (line,) = (it for it in done.stdout.splitlines() if str(compaction) in it)
    assert done.returncode == 1 and name in line
    assert {parent, *ROW_COUNTS[name]} <= set(map(int, re.findall(r"\d+", line))), line


def test_without_a_name_every_table_is_checked(upgraded):
    found = report(upgraded)
    assert (found["tables"], found["compactions"], found["unchecked"]) == (6, 7, [])
    assert len(found["changed"]) == 3 and all(it["problem"] for it in found["changed"])
    fields = ("snapshot-id", "go-back-to", "rows-before", "rows-after")
    assert {it["table"]: tuple(it[field] for field in fields) for it in found["changed"]} == {
        name: (*last_compaction(name), *counts) for name, counts in ROW_COUNTS.items()
    }


@pytest.mark.parametrize("name", ["healthy.v1", "healthy.v2", "healthy.v3"])
def test_a_faithful_compaction_passes(upgraded, name):
    assert report(upgraded, name) == {"tables": 1, "compactions": 1, "changed": [], "unchecked": []}
    assert upgraded.run("check", "--rows", name).stdout


def test_only_the_named_bucket_is_checked(upgraded):
    upgraded.run("bucket", "create", "empty")
    assert report(upgraded, "--bucket", "empty") == {
        "tables": 0,
        "compactions": 0,
        "changed": [],
        "unchecked": [],
    }


def test_a_table_that_does_not_exist_is_an_error(upgraded):
    done = upgraded.run("check", "--rows", "healthy.absent", check=False)
    assert done.returncode == 1 and "does not exist" in done.stderr


def test_going_back_and_compacting_again_gives_the_right_rows(start_server):
    FAULTY.unpack(server := start_server())
    server.start()
    for name in ("damaged.misfiled_deletes", "damaged.empty_references"):
        (changed,) = report(server, name)["changed"]
        table = Rest(server.access).table(*name.split("."))
        ok(table.commit([], [commits.set_ref("main", changed["go-back-to"])]))
        assert maintain(server, name, "--only", "compaction")["delete files"][1] == 0
        with duck.connect_among_writers(server.access) as db:
            assert len(db.execute(f"FROM lake.{name}").fetchall()) == changed["rows-before"]
        # Once the faulty snapshot has expired there is nothing left to report.
        maintain(server, name, "--only", "expiry", "--older-than", "0s")
        assert report(server, name)["changed"] == []


def test_a_compaction_whose_parent_has_expired_is_unchecked(server, catalog, namespace):
    t = catalog.create_table(name := f"{namespace}.t", ARROW_SCHEMA)
    for letter in "ab":
        t.append(rows(letter))
    maintain(server, name, "--older-than", "0s")
    found = report(server, name)
    (unchecked,) = found["unchecked"]
    assert (unchecked["table"], unchecked["snapshot-id"]) == (
        name,
        t.refresh().current_snapshot().snapshot_id,
    )
    assert unchecked["problem"] and found["changed"] == []


def test_sorting_deletes_and_later_changes_of_schema_raise_no_alarm(lake):
    lake.run(
        f"""CREATE TABLE $t (id int, x float, gone string, r struct<a: array<int>>)
            USING iceberg PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ({MERGE_ON_READ})""",
        "INSERT INTO $t SELECT id, float('NaN'), 'g', named_struct('a', array(1, NULL)) FROM range(8)",
        "INSERT INTO $t SELECT id, -0.5, NULL, NULL FROM range(8)",
        "DELETE FROM $t WHERE id = 1",
        "ALTER TABLE $t WRITE ORDERED BY id DESC",
    )
    maintain(lake.server, lake.name)
    lake.run(
        "ALTER TABLE $t DROP COLUMN gone",
        "ALTER TABLE $t ALTER COLUMN x TYPE double",
        "ALTER TABLE $t ADD COLUMN r.b string",
        "ALTER TABLE $t SET TBLPROPERTIES ('format-version'='3')",
        "UPDATE $t SET x = 1 WHERE id = 2",
    )
    maintain(lake.server, lake.name)
    assert report(lake.server, lake.name) == {"tables": 1, "compactions": 2, "changed": [], "unchecked": []}


def replace_as_a_compaction(spark, in_java, table, written):
    """Swaps the table's one file for these rows, in a snapshot that is marked as a compaction's."""
    java = spark.session._jvm.org.apache.iceberg
    body, snapshot_id = files.parquet(written), in_java.currentSnapshot().snapshotId()
    new = java.DataFiles.builder(in_java.spec()).withPath(table.put("data/rewritten.parquet", body))
    new = new.withFileSizeInBytes(len(body)).withRecordCount(len(written)).build()
    old = in_java.newScan().planFiles().iterator().next().file()
    rewrite = in_java.newRewrite().validateFromSnapshot(snapshot_id).deleteFile(old).addFile(new)
    staged = rewrite.apply().snapshotId()
    rewrite.set("floeberg.compaction", str(staged)).commit()
    return staged, snapshot_id


@pytest.mark.parametrize(
    ("day", "rewritten"),
    [("9999-12-31", dt.datetime(1816, 3, 29)), ("2024-01-01", dt.datetime(2024, 1, 2)), ("2024-01-01", None)],
    ids=["wrapped", "changed", "nulled"],
)
def test_a_changed_value_is_found_though_the_counts_agree(lake, rest, namespace, day, rewritten):
    lake.run(
        "CREATE TABLE $t (d date) USING iceberg TBLPROPERTIES ('format-version'='3')",
        f"INSERT INTO $t VALUES (date'{day}')",
    )
    table = rest.table(namespace)
    # Spark cannot load a table with nanoseconds, so the library's object is taken first.
    in_java = lake.load_in_java()
    table.set_columns([table.columns()[0] | {"type": "timestamp_ns"}])
    in_java.refresh()
    written = pa.table([[rewritten]], files.numbered(("d", pa.timestamp("ns"))))
    compaction, parent = replace_as_a_compaction(lake.spark, in_java, table, written)

    (changed,) = report(lake.server, lake.name)["changed"]
    fields = ("snapshot-id", "go-back-to", "rows-before", "rows-after")
    assert [changed[field] for field in fields] == [compaction, parent, 1, 1]
