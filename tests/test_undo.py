"""`floeberg table rollback`, `floeberg trash`, and `--dropped-retention`."""

import shlex
import time
from datetime import UTC, datetime

import pytest

from support import aws, commits, eventually
from support.copies import Site
from support.ingest import Channel
from support.maintenance import maintain
from support.rest import ok

AFTER_DELETE = list(range(10, 100))


def undo(site, output):
    """Runs the command that a rollback printed."""
    return site.run(*shlex.split(output.splitlines()[-1])[1:])


@pytest.mark.parametrize("version", [2, 3])
def test_a_rollback_is_read_and_written_by_engines_and_can_be_undone(start_server, backend, spark, version):
    site = Site(start_server(backend=backend), version)
    in_spark = f"{spark.add_catalog(site.server.access)}.n.t"
    good = datetime.now(UTC).isoformat()
    time.sleep(0.05)
    site.sql("DELETE FROM lake.n.t WHERE id > 20")
    Channel(site.rest.table("n")).send({"id": 500})

    output = site.run("table", "rollback", "n.t", "--to", site.snapshots("n.t")[0])
    assert site.ids("n.t") == list(range(100)) and spark.sql(f"SELECT count(*) FROM {in_spark}") == [(100,)]
    undo(site, output)
    assert site.ids("n.t") == [*range(10, 21), 500]

    site.run("table", "rollback", "n.t", "--to", good)
    site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    spark.sql(f"DELETE FROM {in_spark} WHERE id = 10")
    maintain(site.server, "n.t")
    assert site.ids("n.t") == list(range(11, 101))
    assert "Nothing was changed" in site.run("table", "rollback", "n.t", "--to", "main")
    assert "no snapshot as old as" in site.refusal("table", "rollback", "n.t", "--to", "2d")
    assert "in the future" in site.refusal("table", "rollback", "n.t", "--to", "2999-01-01T00:00:00Z")
    assert "no snapshot, branch or tag" in site.refusal("table", "rollback", "n.t", "--to", "yesterday")


def test_dropped_columns_come_back_and_duckdb_can_add_another(start_server, backend, spark):
    site = Site(start_server(backend=backend))
    before = site.snapshots("n.t")[-1]
    site.sql("ALTER TABLE lake.n.t DROP COLUMN s")
    site.sql("ALTER TABLE lake.n.t ADD COLUMN later INTEGER")
    site.sql("INSERT INTO lake.n.t VALUES (100, 7)")
    maintain(site.server, "n.t")

    output = site.run("table", "rollback", "n.t", "--to", before, "--schema")
    assert "that snapshot's files: s." in output and "Removed: later." in output
    assert site.sql("SELECT * FROM lake.n.t ORDER BY id LIMIT 1") == [(10, "s10")]
    again = undo(site, output)
    assert site.sql("SELECT * FROM lake.n.t ORDER BY id DESC LIMIT 1") == [(100, 7)]
    undo(site, again)

    site.sql("ALTER TABLE lake.n.t ADD COLUMN extra VARCHAR")
    site.sql("INSERT INTO lake.n.t VALUES (101, 'new', 'e')")
    expected = [(101, "new", "e"), (99, "s99", None)]
    assert site.sql("SELECT * FROM lake.n.t ORDER BY id DESC LIMIT 2") == expected
    assert (
        spark.sql(f"SELECT * FROM {spark.add_catalog(site.server.access)}.n.t ORDER BY id DESC LIMIT 2")
        == expected
    )


def test_a_partitioning_and_types_that_came_later_go_with_their_columns(lake):
    lake.run("CREATE TABLE $t (id INT) USING iceberg", "INSERT INTO $t VALUES (1)")
    first = str(lake.load().current_snapshot().snapshot_id)
    lake.run(
        "ALTER TABLE $t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE $t ADD COLUMN region STRING",
        "ALTER TABLE $t ADD PARTITION FIELD region",
        "ALTER TABLE $t WRITE ORDERED BY region",
        "INSERT INTO $t VALUES (5000000000, 'north')",
    )
    last = str(lake.load().current_snapshot().snapshot_id)
    lake.server.run("table", "rollback", lake.name, "--to", first, "--schema")
    lake.run("INSERT INTO $t VALUES (2)")
    assert lake.read("spark", "*") == ["(1,)", "(2,)"] and lake.load().spec().is_unpartitioned()

    done = lake.server.run("table", "rollback", lake.name, "--to", last, check=False)
    assert done.returncode and 'the column "id"' in done.stderr
    lake.server.run("table", "rollback", lake.name, "--to", last, "--schema")
    assert lake.read("spark", "*") == ["(1, None)", "(5000000000, 'north')"]


def test_the_way_back_from_a_rollback_outlasts_expiry(server, table):
    name, long_ago = f"{table.namespace[0]}.t", int(time.time() * 1000) - 30 * 86_400_000
    for snapshot_id, parent in ((1, None), (2, 1)):
        added = table.add_snapshot(snapshot_id, snapshot_id, parent)
        added["snapshot"]["timestamp-ms"] = long_ago + snapshot_id
        ok(table.commit([], [added, commits.set_ref("main", snapshot_id)]))
    server.run("table", "rollback", name, "--to", "1")
    assert maintain(server, name, "--only", "expiry")["snapshots"] == (2, 2)


def test_deleted_files_are_listed_and_restored(start_server, backend):
    site = Site(start_server(backend=backend))
    table, s3 = site.rest.table("n"), aws.client(site.server.access)
    for body in (b"first", b"second"):
        path = table.put("notes/a b.txt", body)
    s3.delete_object(Bucket=table.bucket, Key="notes/a b.txt")
    first, second = site.json("trash", "list", "n.t")
    assert (first["key"], first["size"], second["size"]) == ("notes/a b.txt", 5, 6)
    assert abs(second["kept-until-ms"] - second["deleted-at-ms"] - 7 * 86_400_000) < 1000
    assert site.json("trash", "list") == [first, second] and "notes/a b.txt" in site.run("trash", "list")

    assert "Restored 1 file" in site.run("trash", "restore", "n.t", path)
    assert aws.read(s3, path) == b"second"
    assert site.json("trash", "restore", "n.t", "--all")["occupied"] == ["notes/a b.txt"]
    s3.delete_object(Bucket=table.bucket, Key="notes/a b.txt")
    site.run("trash", "restore", "n.t", first["key"], "--version", first["version"])
    assert aws.read(s3, path) == b"first"
    assert "the trash has no file never" in site.refusal("trash", "restore", "n.t", "never")


def test_an_expired_snapshot_comes_back_from_the_trash(start_server):
    site = Site(start_server())
    earlier = site.rest.table("n").load()["metadata-location"]
    site.sql("DELETE FROM lake.n.t WHERE id < 99")
    maintain(site.server, "n.t", "--older-than", "0s")
    assert site.json("trash", "restore", "n.t", "--since", "1h")["restored"]
    assert site.json("trash", "list", "n.t") == []
    ok(
        site.rest.post(
            "namespaces/n/register", {"name": "t", "metadata-location": earlier, "overwrite": True}
        )
    )
    assert site.ids("n.t") == AFTER_DELETE


def test_dropped_tables_expire_only_if_the_operator_says_so(start_server, backend):
    site = Site(start_server("--reclaim-interval", "100ms", backend=backend))
    site.run("table", "drop", "n.t")
    assert site.json("table", "list", "--dropped")[0]["kept-until-ms"] is None

    site.server.flags += ["--dropped-retention", "1h"]
    site.server.restart()
    (listed,) = site.json("table", "list", "--dropped")
    assert listed["kept-until-ms"] == listed["dropped-at-ms"] + 3_600_000

    site.rest.create_table("n", "kept")
    site.server.flags[-1] = "1ms"
    site.server.restart()
    eventually(lambda: site.json("table", "list", "--dropped") == [])
    assert "by reclaim" in site.run("changes", "--table", "n.t").splitlines()[-1]
    assert [table["name"] for table in site.json("table", "list")] == ["kept"]
