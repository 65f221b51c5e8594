"""Tables move to, from and within another S3 server."""

import random

import pytest

from support import aws, cluster, iceberg, moving, unique
from support.moving import (
    assert_sound,
    contents,
    move,
    plain_table,
    reader,
    refusal,
    remote_env,
    rewrite_path,
)
from support.rest import Rest
from support.server import floeberg
from support.spark import Warehouse


@pytest.fixture
def minio():
    return cluster.upstream()


def test_a_table_of_ozones_is_read_through_s3(spark, minio, tmp_path):
    old, new = "ofs://ozone-om:9862/vol1/buck1", "s3://buck1link"
    # Hadoop's own mount table makes that scheme a local folder, so no Ozone is asked.
    mount = {
        "hadoop.fs.ofs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        "hadoop.fs.viewfs.mounttable.ozone-om.link./vol1/buck1": f"file://{tmp_path}",
    }
    ozone = Warehouse(spark, tmp_path, old, **mount)
    ozone.run("""
        CREATE TABLE {c}.my_db.test_table (id bigint) USING iceberg TBLPROPERTIES (
            'write.delete.mode'='merge-on-read');
        INSERT INTO {c}.my_db.test_table VALUES (1), (2), (3);
        DELETE FROM {c}.my_db.test_table WHERE id = 2;
        INSERT INTO {c}.my_db.test_table VALUES (4)""")
    s3, read, files = aws.client(minio), reader(minio), contents(tmp_path)
    s3.create_bucket(Bucket="buck1link")
    for key, body in files.items():
        s3.put_object(Bucket="buck1link", Key=key, Body=body)

    metadata = ozone.metadata("my_db.test_table").replace(str(tmp_path), old)
    prefixes = (f"{old}/my_db/test_table", f"{new}/my_db/test_table")
    staged = rewrite_path(metadata, *prefixes, f"{new}/staging", "--read-from", prefixes[1], env=minio.env())
    assert (staged["counts"]["data-files"], staged["counts"]["position-delete-files"]) == (2, 1)
    assert {key: read(f"{new}/{key}") for key in files} == files
    in_place = 0
    for source, target in moving.plan(read, staged["file-list"]):
        assert b"ofs://" not in read(source)
        if source == target:
            in_place += 1
        else:
            s3.put_object(Bucket="buck1link", Key=aws.split(target)[1], Body=read(source))

    assert in_place == 2
    assert_sound(read, staged["metadata-location"], gone="ofs://")
    history = moving.rows_by_snapshot(minio, staged["metadata-location"]).values()
    assert [[row[0] for row in rows] for rows in history] == [[1, 2, 3], [1, 3], [1, 3, 4]]


def test_a_large_file_goes_to_another_s3_server_and_back(server, minio, catalog, namespace, s3):
    table = catalog.create_table(f"{namespace}.t", iceberg.ARROW_SCHEMA)
    body, bucket = random.randbytes(9 << 20), unique("out").replace("_", "-")
    s3.put_object(Bucket=aws.split(table.location())[0], Key="data/large", Body=body)
    iceberg.append_paths(table, [f"{table.location()}/data/large"])
    aws.client(minio).create_bucket(Bucket=bucket)
    assert "set REMOTE_AWS_ACCESS_KEY_ID" in refusal(
        server.access, "export", f"{namespace}.t", f"s3://{bucket}"
    )

    exported = move(server, "export", f"{namespace}.t", f"s3://{bucket}/t", env=remote_env(minio))
    assert moving.reader(minio)(f"s3://{bucket}/t/data/large") == body
    move(server, "import", exported["metadata-location"], f"{namespace}.back", env=remote_env(minio))
    assert aws.read(s3, f"{catalog.load_table(f'{namespace}.back').location()}/data/large") == body


def test_a_source_may_be_in_s3(start_server, minio, tmp_path):
    bucket = unique("source").replace("_", "-")
    aws.client(minio).create_bucket(Bucket=bucket)
    server = start_server("--source", f"s3://{bucket}/lake", env=remote_env(minio))
    Rest(server.access).create_namespace("n")
    move(server, "import", plain_table(server, tmp_path), "n.first")
    exported = move(server, "export", "n.first", f"s3://{bucket}/lake/t", env=remote_env(minio))
    assert move(server, "import", exported["metadata-location"], "n.t", "--link", env=remote_env(minio))[
        "linked"
    ]
    assert iceberg.values(iceberg.catalog(server.access).load_table("n.t")) == ["a", "b"]


def test_without_a_key_no_metadata_service_is_asked_if_that_is_forbidden(server, table, proxy):
    remote = {"REMOTE_AWS_ENDPOINT_URL": proxy.url, "REMOTE_AWS_METADATA_ENDPOINT": proxy.url}
    for url, saying in ("s3://offsite/lake", "no other credentials"), ("s3:/offsite/lake", "must be a URL"):
        done = floeberg(
            "export", f"{table.namespace[0]}.t", url, env=server.access.env() | remote, check=False
        )
        assert done.returncode == 1 and saying in done.stderr, done.stderr
