"""The maintain command, background maintenance, and their configuration through s3tables."""

import io
import json
import math
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import IdentityTransform, TruncateTransform

from support import aws, eventually, iceberg, strace
from support.iceberg import ARROW_SCHEMA, assert_whole, data_files, rows, stored_files, values
from support.identities import allow, create_user, table_arn
from support.maintenance import maintain
from support.server import floeberg

BUCKET = "arn:aws:s3tables:us-east-1:000000000000:bucket/warehouse"
COMPACTION, EXPIRY = "icebergCompaction", "icebergSnapshotManagement"
ORPHANS = "icebergUnreferencedFileRemoval"
NOW = ("--older-than", "0s")


def create(catalog, name, letters="abc", **properties):
    """A table with one snapshot and one file for each letter."""
    table = catalog.create_table(name, ARROW_SCHEMA, properties=properties)
    for at, letter in enumerate(letters):
        table.append(rows(letter, first_id=at))
    return table


def address(name):
    namespace, table = name.split(".")
    return {"tableBucketARN": BUCKET, "namespace": namespace, "name": table}


def configure(server, name, job, status="enabled", **settings):
    value = {"status": status} | ({"settings": {job: settings}} if settings else {})
    client = aws.client(server.access, "s3tables")
    client.put_table_maintenance_configuration(**address(name), type=job, value=value)


def job_status(server, name):
    return aws.client(server.access, "s3tables").get_table_maintenance_job_status(**address(name))["status"]


def put(server, table, key, body=b"x"):
    aws.client(server.access).put_object(Bucket=aws.split(table.location())[0], Key=key, Body=body)
    return f"{table.location()}/{key}"


def only_file(table):
    (task,) = table.refresh().scan().plan_files()
    with table.io.new_input(task.file.file_path).open() as stream:
        return task.file, pq.ParquetFile(io.BytesIO(stream.read()))


@pytest.fixture
def name(namespace):
    return f"{namespace}.t"


def test_a_dry_run_foretells_the_run_and_changes_nothing(server, catalog, name):
    t = create(catalog, name)
    orphan = put(server, t, "data/orphan.parquet")
    location, stored = t.metadata_location, stored_files(server.access, t)
    foretold = maintain(server, name, "--dry-run", *NOW)
    assert (foretold["data files"], foretold["manifests"], foretold["snapshots"]) == ((3, 1), (3, 1), (3, 1))
    assert (t.refresh().metadata_location, stored_files(server.access, t)) == (location, stored)
    assert job_status(server, name)[COMPACTION] == {"status": "Not_Yet_Run"}

    done = maintain(server, name, *NOW)
    assert (done["data files"], done["manifests"], done["snapshots"]) == ((3, 1), (3, 1), (4, 1))
    left = stored_files(server.access, t.refresh())
    assert orphan not in left and len(left) == done["stored files"][1]
    assert {path for path in left if path.endswith(".parquet")} == data_files(t)
    assert values(t) == ["a", "b", "c"]
    assert_whole(server.access, name)
    assert {job["status"] for job in job_status(server, name).values()} == {"Successful"}

    location = t.metadata_location
    assert all(before == after for before, after in maintain(server, name, *NOW).values())
    assert t.refresh().metadata_location == location


def test_young_snapshots_and_files_stay(server, catalog, name):
    t = create(catalog, name)
    put(server, t, "data/about-to-be-committed.parquet")
    stored = stored_files(server.access, t)
    assert maintain(server, name)["snapshots"] == (4, 4)
    assert stored < stored_files(server.access, t)


def test_expiry_keeps_tags_and_branches_and_frees_only_its_own(server, catalog, name):
    t = create(catalog, name, "abcd")
    ids = [snapshot.snapshot_id for snapshot in t.snapshots()]
    t.manage_snapshots().create_tag(ids[0], "tag").create_branch(ids[1], "branch").commit()
    t.overwrite(rows("z"))
    orphan = put(server, t, "orphan")
    configure(server, name, EXPIRY, minSnapshotsToKeep=1, maxSnapshotAgeHours=1000)
    foretold = server.run("maintain", name, "--only", "expiry", "--dry-run", "--json", *NOW)
    done = server.run("maintain", name, "--only", "expiry", "--json", *NOW)
    assert foretold.stderr == done.stderr == ""
    (snapshots, files), (_, foreseen) = (
        json.loads(it.stdout)["jobs"][0]["outcome"]["done"] for it in (done, foretold)
    )
    assert (snapshots["before"]["count"], snapshots["after"]["count"]) == (6, 3)
    for unit in ("count", "bytes"):
        freed, to_free = (it["before"][unit] - it["after"][unit] for it in (files, foreseen))
        assert freed == to_free > 0
    t.refresh()
    assert (values(t, ids[0]), values(t, ids[1]), values(t)) == (["a"], ["a", "b"], ["z"])
    stored = stored_files(server.access, t)
    assert orphan in stored and sum(path.endswith(".parquet") for path in stored) == 3
    assert_whole(server.access, name)


def test_gc_disabled_stops_expiry_and_orphan_removal(server, catalog, name):
    t = create(catalog, name, **{"gc.enabled": "false"})
    put(server, t, "orphan")
    stored = stored_files(server.access, t)
    assert server.run("maintain", name, *NOW).stdout.count("not run: The table sets gc.enabled=false") == 2
    assert stored < stored_files(server.access, t) and len(t.refresh().snapshots()) == 4
    assert job_status(server, name)[ORPHANS]["status"] == "Disabled"


def test_a_disabled_job_runs_only_by_name(server, catalog, name):
    create(catalog, name)
    configure(server, name, EXPIRY, "disabled")
    assert "snapshots" not in maintain(server, name, *NOW)
    assert maintain(server, name, "--only", "expiry", *NOW)["snapshots"] == (4, 1)


def test_a_live_file_is_spared_under_any_scheme(server, catalog, name):
    t = create(catalog, name, "")
    paths = [put(server, t, f"data/{scheme}").replace("s3:", f"{scheme}:") for scheme in ("s3a", "s3n")]
    iceberg.append_paths(t, paths)
    before, after = maintain(server, name, "--only", "orphans", *NOW)["stored files"]
    assert before == after


def test_new_files_follow_the_tables_properties_and_have_statistics(server, catalog, name):
    schema = pa.schema([("x", pa.float64()), ("s", pa.string()), ("secret", pa.string())])
    properties = {
        "write.parquet.compression-codec": "gzip",
        "write.metadata.metrics.column.secret": "counts",
        "write.metadata.metrics.column.s": "truncate(2)",
    }
    t = catalog.create_table(name, schema, properties=properties)
    t.append(pa.table({"x": [math.nan, -1.5], "s": ["é" * 99, None], "secret": ["p", "q"]}, schema))
    t.append(pa.table({"x": [None, 2.0], "s": ["abc", None], "secret": ["r", None]}, schema))
    t.transaction().set_properties({"write.data.path": f"{t.location()}/elsewhere"}).commit_transaction()
    maintain(server, name)
    entry, parquet = only_file(t)
    assert entry.file_path.startswith(f"{t.location()}/elsewhere/")
    assert parquet.metadata.row_group(0).column(0).compression == "GZIP"
    assert (entry.value_counts, entry.null_value_counts) == ({1: 4, 2: 4, 3: 4}, {1: 1, 2: 2, 3: 1})
    assert (entry.nan_value_counts, set(entry.column_sizes), entry.split_offsets) == ({1: 1}, {1, 2, 3}, [4])
    # DuckDB takes NaN for the largest number, so bounds that left it out would hide it.
    assert (entry.lower_bounds, entry.upper_bounds) == ({2: b"ab"}, {2: "éê".encode()})


def test_only_columns_that_repeat_get_a_dictionary(server, catalog, name):
    t = create(catalog, name, "")
    for first in (0, 1000):
        t.append(rows(*"ab" * 500, first_id=first))
    maintain(server, name, "--only", "compaction")
    group = only_file(t)[1].metadata.row_group(0)
    assert [group.column(at).has_dictionary_page for at in range(2)] == [False, True]


def test_a_sort_larger_than_its_memory_spills_and_is_cut_at_the_target_size(start_server):
    server = start_server("--memory-budget", "2MiB")
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    t = create(catalog, "n.t", "", **{"write.target-file-size-bytes": "65536"})
    expected = [(at * 7919 % 30011, None if at % 97 == 0 else f"{at % 5}{at}") for at in range(30000)]
    for start in range(0, len(expected), 2500):
        t.append(pa.table(list(zip(*expected[start : start + 2500], strict=True)), ARROW_SCHEMA))
    with t.update_sort_order() as order:
        order.desc("s", TruncateTransform(1)).asc("id", IdentityTransform())
    before, after = maintain(server, "n.t")["data files"]
    assert 1 < after < before
    read = []
    for path in sorted(data_files(t.refresh())):
        part = pq.read_table(io.BytesIO(aws.read(aws.client(server.access), path)))
        read += [(row["id"], row["s"]) for row in part.to_pylist()]
    assert read == sorted(expected, key=lambda row: (1 if row[1] is None else -int(row[1][0]), row[0]))
    assert {task.file.sort_order_id for task in t.scan().plan_files()} == {t.sort_order().order_id}
    assert not [path for path in stored_files(server.access, t) if "/spill/" in path]


def test_z_order_interleaves_the_fields_of_the_sort_order(server, catalog, name):
    t = catalog.create_table(name, pa.schema([("x", pa.int32()), ("y", pa.int32())]))
    for x in (3, 1, 0, 2):
        t.append(pa.table({"x": [x] * 2, "y": [1, 0]}, t.schema().as_arrow()))
    configure(server, name, COMPACTION, strategy="z-order")
    assert "skipped: The strategy needs a sort order" in server.run("maintain", name).stdout
    with t.update_sort_order() as order:
        order.asc("y", IdentityTransform()).asc("x", IdentityTransform())
    maintain(server, name)
    read = [(row["x"], row["y"]) for row in only_file(t)[1].read().to_pylist()]
    assert read == [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (3, 0), (2, 1), (3, 1)]


@pytest.mark.parametrize(
    ("args", "message"),
    [(["nope.t"], "does not exist"), (["a.b", "--only", "all"], "compaction, expiry, orphans")],
)
def test_a_mistaken_command_says_why(server, args, message):
    done = server.run("maintain", *args, check=False)
    assert done.returncode != 0 and message in done.stderr


def test_tables_look_after_themselves_across_a_kill_and_beside_a_damaged_one(start_server, backend):
    server = start_server(backend=backend)
    assert "5 days of history" in server.log()
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    damaged = create(catalog, "n.damaged", "abcde")
    # Enough of them that every pass, and not only the first, has a group to fail on.
    iceberg.append_paths(damaged, [put(server, damaged, f"data/damaged-{at}.parquet") for at in range(5)])
    t = create(catalog, "n.t", "abcde", **{"history.expire.max-snapshot-age-ms": "1"})
    off = create(catalog, "n.off", "abcde")
    configure(server, "n.off", COMPACTION, "disabled")
    assert len(data_files(t.refresh())) == 5, "the table has not been quiet for 5 minutes"

    server.kill()
    server.flags = ["--maintenance-quiet", "0s"]
    server.start()
    for name in ("n.damaged", "n.t", "n.off"):
        eventually(lambda name=name: job_status(server, name)[ORPHANS]["status"] == "Successful")
    assert (len(data_files(t.refresh())), len(t.snapshots()), values(t)) == (1, 1, list("abcde"))
    assert len(data_files(off.refresh())) == 5
    assert job_status(server, "n.damaged")[COMPACTION]["status"] == "Failed"

    configure(server, "n.off", COMPACTION)
    eventually(lambda: len(data_files(off.refresh())) == 1)
    server.run("check", "--deep")


def test_a_kill_inside_a_compaction_loses_nothing_and_the_run_starts_again(start_server):
    server = start_server("--maintenance-threads", "1", wrapper=strace.TRACEABLE)
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    t = create(catalog, "n.t", "")
    t.update_spec().add_identity("id").commit()
    # The first partition's new file is stored by then. The second's is large enough to be a blob.
    written = [[letter, random.randbytes(400_000).hex()] for letter in "ab"]
    for pair in written:
        t.append(rows(*pair))
    location, stored, expected = t.metadata_location, stored_files(server.access, t), values(t)
    with strace.failing(server, "fsync:signal=KILL"):
        assert server.run("maintain", "n.t", check=False).returncode == 1
    assert server.process.wait() == -9

    server.start()
    left_behind = stored_files(server.access, t) - stored
    assert left_behind and (t.refresh().metadata_location, values(t)) == (location, expected)
    eventually(lambda: job_status(server, "n.t")[COMPACTION]["status"] == "Successful")
    assert (len(data_files(t.refresh())), values(t)) == (2, expected)
    maintain(server, "n.t", "--only", "orphans", *NOW)
    assert not left_behind & stored_files(server.access, t)
    server.run("check", "--deep")


def test_a_run_takes_the_right_to_configure_maintenance(server, catalog, name):
    arn = table_arn(create(catalog, name, "").location())
    commit = [f"s3tables:{action}" for action in ("Get*", "PutTableData", "UpdateTableMetadataLocation")]

    def run(*actions):
        user = create_user(server.access, allow(list(actions), arn))
        return floeberg("maintain", name, env=user.access.env(), check=False)

    assert "PutTableMaintenanceConfiguration" in run(*commit).stderr
    assert run("s3tables:PutTableMaintenanceConfiguration").returncode == 1
    assert run(*commit, "s3tables:PutTableMaintenanceConfiguration").returncode == 0
