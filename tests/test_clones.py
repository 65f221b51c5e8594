"""`floeberg table clone` and `floeberg namespace clone`."""

import json

import pytest

from support import aws, commits, duck, eventually
from support.copies import Site
from support.identities import READ, WAREHOUSE, allow, create_user, deny, in_namespace, policy, table_arn
from support.lake import MERGE_ON_READ
from support.maintenance import maintain
from support.rest import Rest, ok
from support.server import floeberg

PROMPT = ("--reclaim-interval", "100ms", "--reclaim-grace", "0s", "--trash-retention", "0s")
AFTER_DELETE = list(range(10, 100))


def blob_files(server):
    return sorted(path for path in (server.data / "blobs").glob("*/*"))


@pytest.mark.parametrize("version", [2, 3])
def test_a_clone_shares_data_goes_its_own_way_and_outlives_its_source(start_server, backend, spark, version):
    site = Site(start_server(*PROMPT, backend=backend), version)
    site.sql("INSERT INTO lake.n.t SELECT range, md5(range::VARCHAR) FROM range(1000, 31000)")
    site.sql("DELETE FROM lake.n.t WHERE id >= 1001")
    stored, rows = blob_files(site.server), [*AFTER_DELETE, 1000]
    site.run("table", "clone", "n.t", "dev.c")

    source, clone = site.metadata("n.t"), site.metadata("dev.c")
    assert clone["table-uuid"] != source["table-uuid"] and source["location"] not in json.dumps(clone)
    assert site.ids("dev.c") == rows and stored and len(blob_files(site.server)) <= len(stored) + 1
    assert site.usage()["dev.c"]["shared-bytes"] > 400_000 > site.usage()["dev.c"]["total-bytes"]

    site.sql("DELETE FROM lake.n.t WHERE id < 50")
    site.sql("UPDATE lake.dev.c SET id = 2000 WHERE id = 1000")
    assert site.ids("n.t") == [*range(50, 100), 1000]
    site.purge("n.t")
    eventually(lambda: site.json("usage")["server"]["unreclaimed-bytes"] == 0)
    in_spark = f"{spark.add_catalog(site.server.access)}.dev.c"
    assert (
        site.ids("dev.c")
        == [*AFTER_DELETE, 2000]
        == [row[0] for row in spark.sql(f"SELECT id FROM {in_spark} ORDER BY id")]
    )
    assert site.ids("dev.c", f"AT (VERSION => {site.snapshots('dev.c')[0]})") == list(range(100))
    site.run("check", "--deep")

    maintain(site.server, "dev.c", "--older-than", "0s")
    assert site.ids("dev.c") == [*AFTER_DELETE, 2000]
    site.purge("dev.c")
    eventually(lambda: blob_files(site.server) == [])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_what_spark_wrote_is_cloned_with_its_refs_deletes_and_statistics(lake, version):
    modes = f", {MERGE_ON_READ}" if version > 1 else ""
    lake.run(
        f"CREATE TABLE $t (id BIGINT, s STRING) USING iceberg PARTITIONED BY (bucket(2, id)) "
        f"TBLPROPERTIES ('format-version'='{version}'{modes})",
        "INSERT INTO $t SELECT id, 'a' FROM range(20)",
        "ALTER TABLE $t CREATE TAG first",
        "ALTER TABLE $t CREATE BRANCH side",
        "INSERT INTO $t.branch_side VALUES (99, 'side')",
        "UPDATE $t SET s = 'b' WHERE id % 3 = 0",
        f"CALL {lake.in_spark.partition('.')[0]}.system.compute_table_stats('{lake.name}')",
    )
    lake.server.run("table", "clone", lake.name, "c")
    clone = lake.in_spark.removesuffix("t") + "c"
    for at in ("", "VERSION AS OF 'first'", "VERSION AS OF 'side'"):
        query = f"SELECT * FROM {{}} {at} ORDER BY id"
        assert lake.spark.sql(query.format(clone)) == lake.spark.sql(query.format(lake.in_spark))
    loaded = lake.catalog.load_table(lake.name.removesuffix("t") + "c")
    assert aws.read(aws.client(lake.server.access), loaded.metadata.statistics[0].statistics_path).startswith(
        b"PFA1"
    )
    sizes = lake.spark.sql(f"SELECT sum(file_size_in_bytes) FROM {clone}.files")
    assert version == 3 or sizes == [(int(loaded.current_snapshot().summary["total-files-size"]),)]
    lake.spark.sql(f"DELETE FROM {clone} WHERE id < 10")
    assert lake.spark.sql(f"SELECT count(*) FROM {clone}") == [(10,)] and len(lake.read("duckdb", "id")) == 20


def test_a_clone_of_an_earlier_state_has_its_columns_and_nothing_later(start_server, backend):
    site = Site(start_server(backend=backend))
    first = site.snapshots("n.t")[0]
    site.sql("ALTER TABLE lake.n.t DROP COLUMN s")
    site.sql("INSERT INTO lake.n.t VALUES (500)")
    site.run("table", "clone", "n.t", "then", "--at", first)
    assert site.snapshots("n.then") == [first]
    site.sql("ALTER TABLE lake.n.then ADD COLUMN extra INTEGER")
    site.sql("INSERT INTO lake.n.then VALUES (100, 's100', 1)")
    assert site.sql("SELECT count(*), count(s), count(extra) FROM lake.n.then") == [(101, 101, 1)]


def test_a_clone_needs_both_rights_and_inherits_no_grant(start_server, backend):
    site = Site(start_server(backend=backend))
    root, api, arn = (
        site.server.access,
        aws.client(site.server.access, "s3tables"),
        table_arn(site.rest.table("n").location),
    )
    granted, creator = (
        create_user(root),
        create_user(root, allow("s3tables:*", Condition=in_namespace("dev"))),
    )
    names = {"tableBucketARN": WAREHOUSE, "namespace": "n", "name": "t"}
    api.put_table_policy(**names, resourcePolicy=policy(allow(READ, arn, Principal={"AWS": granted.arn})))
    api.tag_resource(resourceArn=arn, tags={"open": "yes"})
    api.put_table_maintenance_configuration(**names, type="icebergCompaction", value={"status": "disabled"})
    assert "CreateTable" in site.refusal("table", "clone", "n.t", "dev.c", user=granted)
    assert "not authorized" in site.refusal("table", "clone", "n.t", "dev.c", user=creator)

    creator.grant(allow("s3tables:*", Condition=in_namespace("dev")), allow(READ, arn))
    floeberg("table", "clone", "n.t", "dev.c", env=creator.access.env())
    clone, names = site.rest.table("dev", "c"), names | {"namespace": "dev", "name": "c"}
    assert Rest(granted.access).get(clone.path).status_code == 403
    assert api.list_tags_for_resource(resourceArn=table_arn(clone.location))["tags"] == {}
    assert site.run("table", "owner", "dev.c").strip() == creator.arn
    assert (
        api.get_table_maintenance_configuration(**names)["configuration"]["icebergCompaction"]["status"]
        == "disabled"
    )


def test_a_clone_that_fails_leaves_nothing(start_server, backend):
    site = Site(start_server(*PROMPT, backend=backend))
    site.run("bucket", "create", "small")
    site.run("namespace", "create", "n", "--bucket", "small")
    site.run("bucket", "quota", "small", "2KB")
    assert "quota" in site.refusal("table", "clone", "n.t", "t", "--to-bucket", "small")
    assert "already exists" in site.refusal("table", "clone", "n.t", "t")
    assert "Namespace does not exist" in site.refusal("table", "clone", "n.t", "none.t")

    broken = site.rest.create_table("n", "broken")
    added = broken.add_snapshot(1, 1)
    added["snapshot"]["manifest-list"] = broken.put("metadata/list.avro", b"not Avro")
    ok(broken.commit([], [added, commits.set_ref("main", 1)]))
    assert "metadata/list.avro" in site.refusal("table", "clone", "n.broken", "c")
    site.run("table", "rename", "n.broken", "z")
    assert "metadata/list.avro" in site.refusal("namespace", "clone", "n", "copy")
    assert site.json("namespace", "list") == [["dev"], ["n"]]
    eventually(
        lambda: (
            sorted(site.usage()) == ["n.t", "n.z"] and site.json("usage")["server"]["unreclaimed-bytes"] == 0
        )
    )


def test_a_namespace_is_cloned_with_all_below_it(start_server, backend, spark):
    site = Site(start_server(backend=backend))
    in_spark = spark.add_catalog(site.server.access)
    spark.sql(f"CREATE NAMESPACE {in_spark}.n.inner WITH PROPERTIES ('floeberg.history.max-snapshots'='9')")
    spark.sql(f"CREATE TABLE {in_spark}.n.inner.u USING iceberg AS SELECT 1 AS one")
    spark.sql(f"CREATE VIEW {in_spark}.n.v AS SELECT 1 AS one")
    site.rest.create_table("n", "empty")
    site.run("bucket", "create", "other")

    report = site.json("namespace", "clone", "n", "n.copy")
    assert sorted(report["tables"]) == ["n.copy.empty", "n.copy.inner.u", "n.copy.t"] and report[
        "left-out"
    ] == ["n.v"]
    assert spark.sql(
        f"SELECT (SELECT count(*) FROM {in_spark}.n.copy.t), one FROM {in_spark}.n.copy.inner.u"
    ) == [(90, 1)]
    assert site.json("table", "show", "n.copy.inner.u")["inherited-properties"] == {
        "floeberg.history.max-snapshots": "9"
    }
    assert "already exists" in site.refusal("namespace", "clone", "n", "dev")

    site.run("namespace", "clone", "n", "n", "--to-bucket", "other")
    with duck.connect(site.server.access, warehouse="other") as other:
        assert other.execute("SELECT count(*) FROM lake.n.t").fetchall() == [(90,)]
    partial = create_user(
        site.server.access, allow("s3tables:*"), deny(READ, table_arn(site.rest.table("n").location))
    )
    assert "not authorized" in site.refusal("namespace", "clone", "n", "theirs", user=partial)
