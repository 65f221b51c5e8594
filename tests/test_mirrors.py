"""`floeberg table mirror`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import aws, duck, eventually
from support.changes import changes, end
from support.cluster import metrics
from support.copies import Site
from support.identities import READ, WAREHOUSE, allow, create_user, in_namespace, table_arn
from support.ingest import Channel
from support.lake import MERGE_ON_READ
from support.maintenance import maintain
from support.rest import Rest, error
from support.server import URGENT, floeberg

AFTER_DELETE = list(range(10, 100))


def status(site, table="dev.m"):
    """Without loading the mirror, which would have it catch up."""
    namespace, name = table.split(".")
    return site.rest.get(f"/floeberg/v1/warehouse/tables/{namespace}/{name}").json()["mirror"]


@pytest.mark.parametrize("version", [2, 3])
def test_a_mirror_has_caught_up_whenever_it_is_read(start_server, backend, spark, version):
    site = Site(start_server(backend=backend), version)
    site.run("table", "mirror", "n.t", "dev.m")
    in_spark = spark.add_catalog(site.server.access)
    steps = [
        lambda: site.sql("INSERT INTO lake.n.t VALUES (100, 'x')"),
        lambda: site.sql("UPDATE lake.n.t SET s = 'y' WHERE id % 7 = 0"),
        lambda: site.sql("ALTER TABLE lake.n.t ADD COLUMN extra INTEGER"),
        lambda: Channel(site.rest.table("n")).send({"id": 101, "extra": 1}),
        lambda: site.run("table", "rollback", "n.t", "--to", site.snapshots("n.t")[1]),
        lambda: site.sql("DELETE FROM lake.n.t WHERE id > 50"),
        lambda: maintain(site.server, "n.t", "--older-than", "0s"),
    ]
    for step in steps:
        step()
        # A new connection has no credentials for an earlier document.
        with duck.connect(site.server.access) as fresh:
            mirrored = fresh.execute("SELECT * FROM lake.dev.m ORDER BY id").fetchall()
        assert (
            mirrored
            == site.sql("SELECT * FROM lake.n.t ORDER BY id")
            == spark.sql(f"SELECT * FROM {in_spark}.dev.m ORDER BY id")
        )
    site.run("check", "--deep")


def test_it_follows_unread_and_has_a_retention_of_its_own(start_server, backend):
    site = Site(
        start_server(
            "--reclaim-interval", "100ms", "--reclaim-grace", "0s", "--trash-retention", "0s", backend=backend
        )
    )
    site.run("table", "mirror", "n.t", "dev.m")
    first, cursor = site.snapshots("n.t")[0], end(site.server.access)
    site.sql("DELETE FROM lake.n.t WHERE id < 90")
    eventually(
        lambda: any(
            it["name"] == "dev.m" and it["job"] == "mirror"
            for it in changes(site.server.access, after=cursor)
        )
    )
    maintain(site.server, "n.t", "--older-than", "0s")
    eventually(lambda: site.json("trash", "list", "n.t") == [])
    assert len(site.snapshots("n.t")) == 1 and site.ids("dev.m", f"AT (VERSION => {first})") == list(
        range(100)
    )

    report = site.run("maintain", "dev.m", "--older-than", "0s")
    assert "A mirror has the files and the rows of its source" in report
    site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    assert site.snapshots("dev.m") == site.snapshots("n.t") and site.ids("dev.m") == list(range(90, 101))

    site.purge("n.t")
    assert "The source was dropped" in site.run("table", "show", "dev.m")
    assert site.ids("dev.m") == list(range(90, 101))
    site.run("check", "--deep")


def test_tags_branches_and_an_upgrade_reach_it(lake):
    lake.run(
        f"CREATE TABLE $t (id BIGINT) USING iceberg TBLPROPERTIES ({MERGE_ON_READ})",
        "INSERT INTO $t SELECT id FROM range(9)",
    )
    lake.server.run("table", "mirror", lake.name, "m")
    mirror = lake.in_spark.removesuffix("t") + "m"
    lake.run(
        "ALTER TABLE $t CREATE TAG first", "DELETE FROM $t WHERE id = 1", "ALTER TABLE $t CREATE BRANCH side"
    )
    assert lake.spark.sql(f"SELECT count(*) FROM {mirror}") == [(8,)]
    lake.run(
        "ALTER TABLE $t SET TBLPROPERTIES ('format-version'='3')",
        "ALTER TABLE $t ADD PARTITION FIELD bucket(2, id)",
        "DELETE FROM $t WHERE id = 2",
        "INSERT INTO $t.branch_side VALUES (99)",
    )
    for query in (
        "id, _row_id FROM {}",
        "id FROM {} VERSION AS OF 'first'",
        "id FROM {} VERSION AS OF 'side'",
    ):
        query = f"SELECT {query} ORDER BY id"
        assert lake.spark.sql(query.format(mirror)) == lake.spark.sql(query.format(lake.in_spark))
    lake.run("ALTER TABLE $t DROP TAG first")
    assert lake.spark.sql(f"SELECT name FROM {mirror}.refs ORDER BY name") == [("main",), ("side",)]


def test_nobody_writes_to_a_mirror_until_it_is_detached(start_server, backend):
    site = Site(start_server(backend=backend))
    site.run("table", "mirror", "n.t", "dev.m")
    mirror, api = site.rest.table("dev", "m"), aws.client(site.server.access, "s3tables")
    for statement in (
        "INSERT INTO lake.dev.m VALUES (1, 'x')",
        "ALTER TABLE lake.dev.m ADD COLUMN c INTEGER",
    ):
        with pytest.raises(Exception, match=r"read-only mirror|403"):
            site.sql(statement)
    assert "read-only mirror" in error(Channel(mirror).post(b'{"id": 1}'), 403)
    with aws.refused("AccessDenied", "read-only mirror"):
        mirror.put("data/x", b"x")
    with aws.refused("AccessDeniedException", "read-only mirror"):
        names = {"tableBucketARN": WAREHOUSE, "namespace": "dev", "name": "m"}
        api.update_table_metadata_location(
            **names, versionToken="x", metadataLocation=mirror.first["metadata-location"]
        )
    for command in (("table", "set", "dev.m", "k=v"), ("table", "rollback", "dev.m", "--to", "main")):
        assert "read-only mirror" in site.refusal(*command)
    assert "is a mirror itself" in site.refusal("table", "mirror", "dev.m", "again")
    assert "not a mirror" in site.refusal("table", "detach", "n.t")

    site.run("table", "detach", "dev.m")
    site.sql("INSERT INTO lake.dev.m VALUES (1, 'x')")
    site.sql("INSERT INTO lake.n.t VALUES (2, 'x')")
    assert site.ids("dev.m") == [1, *AFTER_DELETE]


@pytest.mark.parametrize("last", [("table", "detach", "dev.m"), ("table", "drop", "n.t")])
def test_it_gets_the_last_commit_and_the_waiting_rows_before_it_is_cut_off(start_server, backend, last):
    site = Site(start_server(backend=backend))
    site.run("table", "mirror", "n.t", "dev.m")
    site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    Channel(site.rest.table("n")).send({"id": 101})
    site.run(*last)
    assert site.ids("dev.m") == [*AFTER_DELETE, 100, 101]


def test_it_stops_when_its_maker_may_no_longer_read_and_says_why(start_server, backend):
    site = Site(start_server(backend=backend))
    own = allow("s3tables:*", Condition=in_namespace("dev"))
    maker = create_user(site.server.access, own, allow(READ, table_arn(site.rest.table("n").location)))
    floeberg("table", "mirror", "n.t", "dev.m", env=maker.access.env())
    maker.grant(own)
    site.sql("INSERT INTO lake.n.t VALUES (100, 'hidden')")
    assert site.ids("dev.m") == AFTER_DELETE
    assert status(site)["status"] == "failed" and maker.name in site.run("table", "show", "dev.m")
    assert metrics(site.server)["failed_mirror_steps_total"] >= 1

    site.run("table", "mirror", "n.t", "dev.m")
    assert site.ids("dev.m") == [*AFTER_DELETE, 100] and status(site)["status"] == "completed"


def test_renames_and_undrops_of_either_side_keep_it_following(start_server):
    site = Site(start_server())
    site.run("table", "mirror", "n.t", "dev.m")
    for command in (("rename", "n.t", "u"), ("drop", "n.u"), ("undrop", "n.u"), ("drop", "dev.m")):
        site.run("table", *command)
    site.sql("INSERT INTO lake.n.u VALUES (100, 'x')")
    site.run("table", "undrop", "dev.m", "--as", "again")
    eventually(lambda: status(site, "dev.again")["status"] == "completed")
    assert site.ids("dev.again") == [*AFTER_DELETE, 100]


def test_a_step_writes_only_what_is_new(start_server):
    site = Site(start_server())
    for _ in range(30):
        site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    site.run("table", "mirror", "n.t", "dev.m")
    mirror = site.rest.table("dev", "m")

    def listing():
        return {
            it["Key"]: it["LastModified"]
            for it in mirror.s3.list_objects_v2(Bucket=mirror.bucket)["Contents"]
        }

    before = listing()
    site.sql("INSERT INTO lake.n.t VALUES (101, 'x')")
    assert site.ids("dev.m")[-1] == 101
    # A data file, a manifest, a list and a document.
    assert listing().items() > before.items() and len(listing()) == len(before) + 4


def test_readers_on_two_nodes_see_each_commit_of_a_stream_beside_upkeep(cluster):
    nodes = [cluster.node(env=dict(URGENT)), cluster.node(env=dict(URGENT))]
    site, stop = Site(nodes[0]), threading.Event()
    site.run("table", "set", "n.t", "--streaming", "floeberg.history.max-snapshots=20")
    site.run("table", "mirror", "n.t", "dev.m")

    def load_all_the_time():
        mirror = Rest(nodes[0].access).table("dev", "m")
        while not stop.wait(0.02):
            mirror.load()

    with ThreadPoolExecutor(1) as pool, duck.connect_among_writers(nodes[1].access) as reader:
        loads = pool.submit(load_all_the_time)
        try:
            for step in range(70):
                site.sql(f"INSERT INTO lake.n.t VALUES ({100 + step}, 'x')")
                assert reader.execute("SELECT count(*) FROM lake.dev.m").fetchall() == [(91 + step,)]
        finally:
            stop.set()
        loads.result()
    eventually(lambda: len(site.snapshots("dev.m")) < 40 and status(site)["status"] == "completed")
    site.run("check")
