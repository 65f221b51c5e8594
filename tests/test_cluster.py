"""Two nodes on PostgreSQL and S3, behind a proxy that sends each request to the other one. Each
test also runs through PgBouncer."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

from support import aws, duck, eventually, iceberg
from support.clickhouse import ClickHouse
from support.cluster import BUCKET, metrics, new_key, upstream
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, values
from support.identities import allow, create_user
from support.postgres import PgBouncer
from support.proxy import Proxy
from support.rest import Rest, ok
from support.server import floeberg

NO_ROOT_KEY = {"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None}


@pytest.fixture(params=["direct", "pgbouncer"])
def cluster(cluster, request):
    if request.param == "direct":
        yield cluster
        return
    with closing(PgBouncer(cluster.database)) as pooler:
        yield replace(cluster, database=pooler.url)


@pytest.fixture
def nodes(cluster):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda _: cluster.node(), range(2)))


@pytest.fixture
def balanced(nodes):
    with closing(Proxy(*(node.port for node in nodes))) as proxy:
        access = nodes[0].access.at(proxy.url)
        Rest(access).create_namespace("n")
        yield access


def test_three_engines_share_a_table_without_sticky_routing(cluster, nodes, balanced):
    catalog, large = iceberg.catalog(balanced), os.urandom(200_000).hex()
    catalog.create_table("n.t", ARROW_SCHEMA).append(rows("pyiceberg", large))
    with closing(ClickHouse(balanced)) as clickhouse:
        clickhouse.sql(f"INSERT INTO {clickhouse.table('n')} VALUES (3, 'clickhouse')")
    with duck.connect(balanced) as db:
        db.execute("INSERT INTO lake.n.t VALUES (2, 'duckdb')")
        db.execute("CREATE TABLE lake.n.staged AS SELECT * FROM lake.n.t")
    for name in ("n.t", "n.staged"):
        assert values(catalog.load_table(name)) == sorted(["clickhouse", "duckdb", "pyiceberg", large])
        assert_whole(balanced, name)
    assert len(cluster.blobs()) >= 2
    for node in nodes:
        assert metrics(node)['requests_total{api="s3",method="GET",status="200"}'] > 0
        assert not (node.data / "blobs").exists() and not (node.data / "catalog.db").exists()
    nodes[1].run("check", "--deep")


@pytest.mark.parametrize("remote_signing", [False, True], ids=["vended", "signed"])
def test_spark_works_without_sticky_routing(spark, balanced, remote_signing):
    table = f"{spark.add_catalog(balanced, remote_signing=remote_signing)}.n.t"
    spark.sql(f"CREATE TABLE {table} USING iceberg AS SELECT id FROM range(3)")
    spark.sql(f"UPDATE {table} SET id = id + 10 WHERE id = 1")
    assert sorted(spark.sql(f"SELECT id FROM {table}")) == [(0,), (2,), (11,)]
    assert_whole(balanced, "n.t")


def test_a_multipart_upload_goes_through_both_nodes_and_is_encrypted_upstream(cluster, balanced):
    table, parts = Rest(balanced).create_table("n"), [os.urandom(9 << 20), os.urandom(100_000)]
    where = {"Bucket": table.bucket, "Key": "big"}
    upload = where | {"UploadId": table.s3.create_multipart_upload(**where)["UploadId"]}
    sent = [
        {"PartNumber": number, "ETag": table.s3.upload_part(**upload, PartNumber=number, Body=part)["ETag"]}
        for number, part in enumerate(parts, 1)
    ]
    table.s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": sent})
    assert table.s3.get_object(**where)["Body"].read() == b"".join(parts)
    assert table.s3.get_object(**where, Range="bytes=-100010")["Body"].read() == parts[0][-10:] + parts[1]
    stored = [aws.read(aws.client(upstream()), f"s3://{BUCKET}/{key}") for key in cluster.blobs()]
    assert len(stored) == 2 and not any(part[:32] in blob for part in parts for blob in stored)


def test_a_resend_to_the_other_node_is_a_replay(nodes, balanced):
    table = Rest(balanced).create_table("n")
    commit = table.next_append()
    replies = [ok(Rest(node.access).post(table.path, commit)) for node in nodes]
    assert replies[0]["metadata"] == replies[1]["metadata"] and len(table.metadata()["snapshots"]) == 1
    assert [metrics(node)["replays_total"] for node in nodes] == [0, 1]


def test_a_key_revoked_on_one_node_stops_on_the_other(nodes, balanced):
    Rest(balanced).create_table("n")
    user = create_user(nodes[0].access, allow("s3tables:*"))
    table = Rest(user.access.at(nodes[1].url)).table("n")
    table.put("key", b"data")
    user.iam.delete_access_key(UserName=user.name, AccessKeyId=user.access.access_key)
    time.sleep(5)
    assert table.rest.get(table.path).status_code == 401
    with pytest.raises(ClientError):
        table.put("key", b"more")


def test_maintenance_is_asked_of_one_node_and_reported_by_both(nodes, balanced):
    table = iceberg.catalog(balanced).create_table("n.t", ARROW_SCHEMA)
    for value in "abcdef":
        table.append(rows(value))
    floeberg("maintain", "n.t", env=balanced.env())
    assert len(iceberg.data_files(table.refresh())) == 1 and values(table) == list("abcdef")
    assert (
        sum(metrics(node).get('jobs_total{job_type="compaction",outcome="done"}', 0) for node in nodes) == 1
    )


def test_reclaim_frees_blobs_upstream(cluster):
    node = cluster.node("--trash-retention=0", "--reclaim-grace=0", "--reclaim-interval=200ms")
    rest = Rest(node.access)
    rest.create_namespace("n")
    table = rest.create_table("n")
    table.put("kept", body := os.urandom(100_000))
    table.put("gone", body)
    table.s3.delete_object(Bucket=table.bucket, Key="gone")
    eventually(lambda: metrics(node).get('reclaimed_total{kind="blobs"}'))
    assert len(cluster.blobs()) == 1 and aws.read(table.s3, f"{table.location}/kept") == body


def test_nodes_that_start_together_agree_on_one_root_key(cluster):
    with ThreadPoolExecutor() as pool:
        nodes = list(pool.map(lambda _: cluster.node(env=NO_ROOT_KEY), range(3)))
    [file] = [node.data / "root.key" for node in nodes if (node.data / "root.key").exists()]
    key = dict(zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), file.read_text().split(), strict=True))
    for node in nodes:
        floeberg("check", env=node.access.env() | key)


def test_a_wrong_combination_is_refused_by_name(cluster, tmp_path):
    cluster.node().stop()
    flags = dict(zip(cluster.flags[::2], cluster.flags[1::2], strict=True))
    for change, saying in [
        ({"--master-key-file": new_key(tmp_path / "other.key")}, "the master key is not the one"),
        ({"--master-key-file": None}, "--storage needs --master-key-file"),
        ({"--database": None}, "the storage belongs to another database"),
        ({"--storage": f"s3://{BUCKET}/elsewhere"}, "no identity marker"),
        ({"--database": None, "--storage": "s3://no-such-bucket"}, "NoSuchBucket"),
        ({"--storage": "gs://bucket"}, "s3://bucket/prefix"),
    ]:
        given = [f"{name}={value}" for name, value in (flags | change).items() if value]
        serve = ["serve", "--data", tmp_path / "data", "--listen=127.0.0.1:0", *given]
        done = floeberg(*serve, env=upstream().env(), check=False)
        assert done.returncode == 1 and saying in done.stderr, done.stderr


def test_no_metadata_service_is_asked_when_that_is_disabled(cluster):
    with socket.create_server(("127.0.0.1", 0)) as service:
        address = f"http://127.0.0.1:{service.getsockname()[1]}"
        env = {"AWS_METADATA_ENDPOINT": address, "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
        with pytest.raises(RuntimeError, match="AWS_EC2_METADATA_DISABLED is true"):
            cluster.node(env=env)
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()
