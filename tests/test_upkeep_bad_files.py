"""A file that cannot be rewritten is left alone and named, and the rest of its table is compacted."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import eventually, files, iceberg
from support.background import compaction_status
from support.iceberg import ARROW_SCHEMA, data_files, rows, stored_files
from support.lake import MERGE_ON_READ

DAMAGED = b"PAR1 not really PAR1"
# No reader takes text for the table's column `id`, but the file is whole.
MISTYPED = files.parquet(pa.table([["one"]], files.numbered(("id", pa.string()))))


@pytest.fixture
def name(namespace):
    return f"{namespace}.t"


def partitioned(catalog, name, appends=2):
    """A table with a file from each append in each of the partitions `a` and `b`."""
    t = catalog.create_table(name, ARROW_SCHEMA)
    t.update_spec().add_identity("s").commit()
    for at in range(appends):
        t.append(rows("a", "b", first_id=2 * at))
    return t


def compact(server, name, *flags):
    return server.run("maintain", name, "--only", "compaction", *flags, check=False)


def assert_only_left(t, left, count):
    """Asserts that these files are live beside one for each partition, and that those hold `count` rows."""
    live = data_files(t.refresh())
    assert left <= live and len(live - left) == 2
    keys = [key for path in live - left for key in files.open_parquet(t, path).read()["id"].to_pylist()]
    assert sorted(keys) == list(range(count))


@pytest.mark.parametrize(
    ("body", "status", "line"),
    [
        (MISTYPED, 0, "compaction  skipped: The column id .*, in {}"),
        (DAMAGED, 1, "compaction  failed: Cannot read {}: .+"),
    ],
    ids=["skip", "damage"],
)
def test_a_bad_file_costs_only_itself(server, catalog, name, body, status, line):
    t = partitioned(catalog, name)
    bad = files.append_file(t, body, 1, "a")
    done = compact(server, name)
    assert done.returncode == status, done.stdout
    assert re.search(r"^compaction  data files: 5 .*-> 3 ", done.stdout, re.MULTILINE), done.stdout
    assert re.search(f"^{line.format(re.escape(bad))}$", done.stdout, re.MULTILINE), done.stdout
    assert_only_left(t, {bad}, 4)
    assert bad in compaction_status(server, name)["failureMessage"]
    assert bad in server.log()


def test_the_json_names_each_file_that_was_left_beside_the_changes(server, catalog, name):
    t = partitioned(catalog, name)
    mistyped = files.append_file(t, MISTYPED, 1, "a")
    (job,) = json.loads(compact(server, name, "--json").stdout)["jobs"]
    assert mistyped in job["outcome"]["skipped"]
    data = job["changes"][0]
    assert (data["what"], data["before"]["count"], data["after"]["count"]) == ("data files", 5, 3)

    t.refresh().append(rows("a", "b", first_id=4))
    damaged = files.append_file(t, DAMAGED, 1, "b")
    done = compact(server, name, "--json")
    (job,) = json.loads(done.stdout)["jobs"]
    assert done.returncode == 1 and damaged in job["outcome"]["failed"]
    assert {it["file"]: it["damaged"] for it in job["left"]} == {mistyped: False, damaged: True}
    assert all(it["reason"] for it in job["left"])
    assert_only_left(t, {mistyped, damaged}, 6)


def test_background_compaction_passes_a_bad_file_and_logs_it(start_server):
    server = start_server()
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    t = partitioned(catalog, "n.t", 5)
    bad = files.append_file(t, DAMAGED, 1, "a")
    server.flags = ["--maintenance-quiet", "0s"]
    server.restart()
    eventually(lambda: compaction_status(server, "n.t")["status"] == "Failed")
    assert f"Cannot read {bad}" in compaction_status(server, "n.t")["failureMessage"]
    assert f"Cannot read {bad}" in server.log()
    assert_only_left(t, {bad}, 10)


def test_a_file_that_breaks_off_half_way_leaves_none_of_its_rows_in_the_new_file(server, catalog, name):
    t = partitioned(catalog, name)
    schema = files.numbered(("id", pa.int64()), ("s", pa.string()))
    whole = files.parquet(pa.table([range(100, 20_100), ["a"] * 20_000], schema), row_group_size=10_000)
    second = pq.read_metadata(pa.BufferReader(whole)).row_group(1).column(0).data_page_offset
    bad = files.append_file(t, whole[:second] + b"\xff" * 64 + whole[second + 64 :], 20_000, "a")
    done = compact(server, name)
    assert done.returncode == 1 and f"failed: Cannot read {bad}" in done.stdout
    assert_only_left(t, {bad}, 4)


def test_damage_alone_changes_nothing_and_the_other_jobs_go_on(server, catalog, name):
    t = catalog.create_table(name, ARROW_SCHEMA)
    bad = {files.append_file(t, DAMAGED, 1) for _ in range(2)}
    done = server.run("maintain", name, check=False)
    assert done.returncode == 1 and all(f"failed: Cannot read {path}" in done.stdout for path in bad)
    assert "expiry      snapshots" in done.stdout
    assert data_files(t.refresh()) == bad
    assert {path for path in stored_files(server.access, t) if path.endswith(".parquet")} == bad


def test_a_file_outside_the_table_is_left(server, catalog, name):
    t, foreign = catalog.create_table(name, ARROW_SCHEMA), "s3://elsewhere/a.parquet"
    for letter in "ab":
        t.append(rows(letter))
    iceberg.append_paths(t, [foreign])
    done = compact(server, name)
    assert done.returncode == 0 and f"outside the table's location, in {foreign}" in done.stdout
    assert foreign in data_files(t.refresh()) and len(data_files(t)) == 2


def test_avro_and_orc_files_are_left_with_their_deletes(lake):
    lake.run(f"CREATE TABLE $t (id bigint) USING iceberg TBLPROPERTIES ({MERGE_ON_READ})")
    for at, kind in enumerate(["avro", "orc", "parquet", "parquet"]):
        lake.run(
            f"ALTER TABLE $t SET TBLPROPERTIES ('write.format.default'='{kind}')",
            f"INSERT INTO $t SELECT id FROM range({3 * at}, {3 * at + 3})",
        )
    lake.run("DELETE FROM $t WHERE id IN (0, 3, 6)")
    before = lake.read("spark", "*")
    done = compact(lake.server, lake.name)
    live = [file.file_path for file in files.live_files(lake.load())]
    assert done.returncode == 0 and sorted(path.rsplit(".")[-1] for path in live) == [
        "avro",
        "orc",
        "parquet",
    ]
    skips = [line for line in done.stdout.splitlines() if line.startswith("compaction  skipped: ")]
    assert {line.rpartition(", in ")[2] for line in skips} == {
        it for it in live if not it.endswith("parquet")
    }
    assert len(before) == 9 and lake.read("spark", "*") == before


def test_a_table_that_asks_for_orc_is_skipped(server, rest, namespace, name):
    rest.create_table(namespace, properties={"write.format.default": "orc"})
    assert "written as orc" in compact(server, name).stdout
    assert "written as orc" in compaction_status(server, name)["failureMessage"]


def test_a_geospatial_column_is_a_reported_skip(server, duckdb, name):
    duckdb.execute(f"CREATE TABLE lake.{name} (g geometry) WITH ('format-version' = 3)")
    for x in (1, 2):
        duckdb.execute(f"INSERT INTO lake.{name} VALUES ('POINT ({x} 0)')")
    done = compact(server, name)
    assert done.returncode == 0 and "skipped: The column g is of type geometry" in done.stdout
    assert "geometry" in compaction_status(server, name)["failureMessage"]
    found = duckdb.execute(f"SELECT g::text FROM lake.{name} ORDER BY 1").fetchall()
    assert found == [("POINT (1 0)",), ("POINT (2 0)",)]
