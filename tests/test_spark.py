"""Spark, with vended credentials and with remote signing."""

import time
from contextlib import closing

import pytest
from botocore.exceptions import ClientError

from support import aws, iceberg
from support.access import Access
from support.iceberg import assert_whole, data_files, stored_files
from support.proxy import Proxy
from support.rest import Rest

FAR_FUTURE = "TIMESTAMP '2100-01-01 00:00:00'"


@pytest.fixture(scope="module", params=[False, True], ids=["vended", "signed"])
def lake(request, spark, server):
    """The name of a Spark catalog that reaches storage in one of the two ways."""
    return spark.add_catalog(server.access, remote_signing=request.param)


@pytest.fixture
def sql(spark, lake, namespace):
    """Runs a statement in this test's namespace."""
    spark.sql(f"USE {lake}.{namespace}")
    yield spark.sql
    spark.sql("USE spark_catalog.default")


@pytest.fixture
def load(catalog, namespace):
    """Loads the table `t` with PyIceberg."""
    return lambda: catalog.load_table(f"{namespace}.t")


def test_create_and_replace_as_select(sql, load):
    sql("CREATE TABLE t USING iceberg AS SELECT id, 'old' AS s FROM range(3)")
    created = load()
    assert iceberg.values(created) == ["old"] * 3
    sql("REPLACE TABLE t USING iceberg PARTITIONED BY (s) AS SELECT 'new' AS s, 0.5D AS x")
    assert sql("SELECT * FROM t") == [("new", 0.5)]
    assert load().metadata.table_uuid == created.metadata.table_uuid
    assert sql(f"SELECT count(*) FROM t VERSION AS OF {created.current_snapshot().snapshot_id}") == [(3,)]


def test_a_dropped_name_is_created_again_from_a_select(sql):
    for value in (1, 2):
        sql(f"CREATE TABLE t USING iceberg AS SELECT {value} AS x")
        assert sql("SELECT x FROM t") == [(value,)]
        sql("DROP TABLE t")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_merge_update_and_delete(sql, server, namespace, load, version, mode):
    modes = ", ".join(f"'write.{kind}.mode' = '{mode}'" for kind in ("delete", "update", "merge"))
    sql(f"""
        CREATE TABLE t USING iceberg TBLPROPERTIES ('format-version' = '{version}', {modes})
        AS SELECT id, 'a' AS s FROM range(1, 5)
    """)
    sql("DELETE FROM t WHERE id = 1")
    sql("UPDATE t SET s = 'updated' WHERE id = 2")
    sql("""
        MERGE INTO t USING (SELECT * FROM VALUES (3, 'merged'), (5, 'new') AS v(id, s)) source
        ON t.id = source.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
    """)
    assert sorted(sql("SELECT * FROM t")) == [(2, "updated"), (3, "merged"), (4, "a"), (5, "new")]
    formats = {delete.file_format.name for task in load().scan().plan_files() for delete in task.delete_files}
    assert formats == (set() if mode == "copy-on-write" else {"PARQUET" if version == 2 else "PUFFIN"})
    if version == 3:
        assert sorted(sql("SELECT id, _row_id FROM t WHERE id < 5")) == [(2, 1), (3, 2), (4, 3)]
    assert_whole(server.access, f"{namespace}.t")


def test_upgrade_to_version_3_and_its_types(sql, load):
    sql("CREATE TABLE t USING iceberg TBLPROPERTIES ('format-version' = '1') AS SELECT 1 AS id")
    sql("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')")
    assert load().format_version == 3
    sql("ALTER TABLE t ADD COLUMN v variant")
    sql("""INSERT INTO t SELECT 2, parse_json('{"a": 7}')""")
    assert sorted(sql("SELECT id, variant_get(v, '$.a', 'int') FROM t")) == [(1, None), (2, 7)]
    assert sorted(sql("SELECT _row_id FROM t")) == [(0,), (1,)]


def test_views(sql, catalog, namespace):
    sql("CREATE TABLE t USING iceberg AS SELECT id FROM range(4)")
    sql("CREATE VIEW v AS SELECT id FROM t WHERE id < 1")
    assert sql("SELECT * FROM v") == [(0,)]
    sql("CREATE OR REPLACE VIEW v AS SELECT id * 10 AS tens FROM t WHERE id > 2")
    sql("ALTER VIEW v SET TBLPROPERTIES ('team' = 'data')")
    sql(f"ALTER VIEW v RENAME TO {namespace}.w")
    assert sql("SELECT tens FROM w") == [(30,)]
    assert sql("SHOW TBLPROPERTIES w ('team')") == [("team", "data")]
    assert [row[1] for row in sql("SHOW VIEWS")] == ["w"]
    sql("DROP VIEW w")
    assert catalog.list_views(namespace) == []


def test_write_audit_publish_on_a_branch(sql, namespace):
    sql("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    sql("ALTER TABLE t CREATE TAG v1")
    sql("ALTER TABLE t CREATE BRANCH audit")
    sql(f"INSERT INTO {namespace}.t.branch_audit VALUES (2)")
    assert sql("SELECT id FROM t") == [(1,)]
    sql(f"CALL system.fast_forward('{namespace}.t', 'main', 'audit')")
    sql("ALTER TABLE t DROP BRANCH audit")
    assert sorted(sql("SELECT id FROM t")) == [(1,), (2,)]
    assert sql("SELECT id FROM t VERSION AS OF 'v1'") == [(1,)]


def test_awkward_partition_values(sql, server, namespace, load):
    listed = ", ".join(f"'{value}'" for value in iceberg.AWKWARD_VALUES)
    sql(f"CREATE TABLE t USING iceberg PARTITIONED BY (s) AS SELECT explode(array({listed})) AS s")
    expected = sorted(iceberg.AWKWARD_VALUES)
    assert sorted(s for (s,) in sql("SELECT s FROM t")) == iceberg.values(load()) == expected
    assert_whole(server.access, f"{namespace}.t")


def test_drop_with_purge_deletes_the_files_after_the_drop(sql, server, catalog, namespace, load):
    sql("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    table = load()
    assert data_files(table) < stored_files(server.access, table)
    sql("DROP TABLE t PURGE")
    assert catalog.list_tables(namespace) == []
    assert stored_files(server.access, table) == set()


def test_rewrite_then_expire_deletes_only_dead_files(sql, server, namespace, load):
    name = f"table => '{namespace}.t'"
    sql("""
        CREATE TABLE t USING iceberg TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')
        AS SELECT id FROM range(3)
    """)
    sql("INSERT INTO t VALUES (3)")
    sql("DELETE FROM t WHERE id = 1")
    small = data_files(load())
    sql(f"CALL system.rewrite_manifests({name})")
    sql(f"CALL system.rewrite_position_delete_files({name}, options => map('rewrite-all', 'true'))")
    sql(f"CALL system.rewrite_data_files({name}, options => map('rewrite-all', 'true'))")
    sql(f"CALL system.expire_snapshots({name}, older_than => {FAR_FUTURE}, retain_last => 1)")
    table = load()
    assert (len(small), len(data_files(table)), len(table.snapshots())) == (2, 1, 1)
    assert small.isdisjoint(stored_files(server.access, table))
    assert sorted(sql("SELECT id FROM t")) == [(0,), (2,), (3,)]
    assert_whole(server.access, f"{namespace}.t")


def test_orphan_removal_deletes_only_the_orphan(sql, spark, server, rest, namespace, load):
    sql("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    before = stored_files(server.access, load())
    orphan = rest.table(namespace).put("data/orphan.parquet", b"left by a failed job")
    # Otherwise the procedure refuses to look at files that are less than a day old.
    spark.session._jsparkSession.sessionState().conf().setConfString("spark.testing", "true")
    removed = sql(f"""
        CALL system.remove_orphan_files(
            table => '{namespace}.t', older_than => {FAR_FUTURE}, prefix_listing => true)
    """)
    assert removed == [(orphan,)]
    assert stored_files(server.access, load()) == before


@pytest.mark.parametrize("remote_signing", [False, True], ids=["vended", "signed"])
def test_a_job_outlives_its_first_credentials(spark, start_server, remote_signing):
    lifetime = 4
    server = start_server()
    rest = Rest(server.access)
    rest.create_namespace("n")
    # The catalog's token is from before the restart, and lasts an hour. Java renews one in the last tenth
    # of its life, which would be a race here.
    server.flags = ["--credential-lifetime", f"{lifetime}s"]
    server.restart()
    table = rest.create_table("n")
    with closing(Proxy(server.port)) as proxy:
        lake = spark.add_catalog(server.access.at(proxy.url), remote_signing=remote_signing, token=rest.token)
        nap = f"reflect('java.lang.Thread', 'sleep', {lifetime + 1}000L)"
        began = time.monotonic()
        spark.sql(f"INSERT INTO {lake}.n.t SELECT id, {nap} FROM range(1)")
        assert time.monotonic() - began > lifetime
        assert spark.sql(f"SELECT id FROM {lake}.n.t") == [(0,)]

    asked = {exchange.path.rpartition("/")[2] for exchange in proxy.exchanges} & {"credentials", "sign"}
    assert asked == {"sign" if remote_signing else "credentials"}
    with pytest.raises(ClientError, match="ExpiredToken"):
        aws.keys(aws.client(Access.vended(table.first["config"])), table.bucket)
