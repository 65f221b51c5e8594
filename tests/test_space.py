"""Quotas, the disk's reserve, and the metrics of space."""

import json
import os
import shutil

import pytest

from support import aws, duck, eventually
from support.cluster import metrics
from support.commits import set_properties
from support.hogs import MIB, reserved
from support.identities import allow, create_user
from support.rest import Rest, error, ok
from support.s3wire import Wire, refused
from support.server import floeberg

QUICK_RECLAIM = ("--reclaim-interval", "200ms", "--reclaim-grace", "100ms")


def table_on(server, name="t"):
    rest = Rest(server.access)
    rest.post("namespaces", {"namespace": ["n"]})
    return rest.create_table("n", name)


def quota(server, *size):
    return json.loads(server.run("bucket", "quota", "warehouse", *size, "--json").stdout)


def test_a_quota_counts_the_trash_and_refuses_every_way_in(start_server, backend):
    server = start_server(backend=backend)
    table, s3 = table_on(server), aws.client(server.access)
    assert "has no quota" in server.run("bucket", "quota", "warehouse").stdout
    assert quota(server, "10MiB")["quota-bytes"] == 10 * MIB
    at, bodies = {"Bucket": table.bucket, "Key": "one"}, [os.urandom(3 * MIB) for _ in range(4)]
    for body in bodies[:3]:
        s3.put_object(**at, Body=body)
    upload = s3.create_multipart_upload(**at)["UploadId"]
    for write in (
        lambda: s3.put_object(**at, Body=bodies[3]),
        lambda: s3.upload_part(**at, UploadId=upload, PartNumber=1, Body=bodies[3]),
        lambda: s3.upload_part_copy(**at, UploadId=upload, PartNumber=1, CopySource=at),
        lambda: s3.copy_object(Bucket=table.bucket, Key="copy", CopySource=at),
    ):
        with refused(507, "QuotaExceeded", f"warehouse past its quota of {10 * MIB} bytes"):
            write()
    unannounced = Wire(server.access, "PUT", f"/{table.bucket}/one").send(bodies[3], http_chunks=True)
    assert unannounced.error == (507, "QuotaExceeded")
    padding = [set_properties({"pad": os.urandom(2 * MIB).hex()})]
    assert "past its quota" in error(table.commit([], padding), 507, "QuotaExceededException")

    assert aws.read(s3, f"s3://{table.bucket}/one") == bodies[2]
    now, figures = quota(server), metrics(server)
    assert 9 * MIB < now["stored-bytes"] < 9 * MIB + 2000 and now["trash-bytes"] == 6 * MIB
    assert (figures["stored_bytes"], figures["trash_bytes"]) == (now["stored-bytes"], 6 * MIB)

    server.run("bucket", "create", "other")
    elsewhere = Rest(server.access, warehouse="other")
    elsewhere.create_namespace("n")
    elsewhere.create_table("n").put("one", bodies[3])

    second = table_on(server, "second")
    server.run("table", "drop", "n.t")
    server.run("table", "purge", "n.t", "--yes")
    assert quota(server)["stored-bytes"] < MIB
    second.put("one", bodies[3])
    assert quota(server, "none")["quota-bytes"] is None
    second.put("two", bytes(11 * MIB))


def test_an_upload_that_stalls_takes_only_what_it_has_sent(start_server):
    server = start_server()
    table = table_on(server)
    quota(server, "10MiB")
    with Wire(server.access, "PUT", f"/{table.bucket}/stalled").start(9 * MIB) as stalled:
        stalled.sendall(b"x")
        eventually(lambda: reserved(server, "uploads") > 0)
        table.put("other", bytes(8 * MIB))


def test_duckdb_is_stopped_by_a_quota_and_loses_nothing(start_server):
    server = start_server()
    with duck.connect(server.access) as db:
        db.execute("CREATE SCHEMA lake.n; CREATE TABLE lake.n.t AS SELECT md5(range::TEXT) s FROM range(100)")
        quota(server, "1MiB")
        with pytest.raises(Exception, match=r"507|[Qq]uota"):
            db.execute("INSERT INTO lake.n.t SELECT md5(range::TEXT) FROM range(200000)")
        db.execute("INSERT INTO lake.n.t VALUES ('fits')")
        assert db.execute("SELECT count(*) FROM lake.n.t").fetchone() == (101,)


def test_only_its_own_right_sets_a_quota(start_server):
    server = start_server()
    user = create_user(server.access, allow("s3tables:*"))
    command = ["bucket", "quota", "warehouse"]
    floeberg(*command, env=user.access.env())
    assert "floeberg:SetBucketQuota" in floeberg(*command, "none", env=user.access.env(), check=False).stderr
    user.grant(allow("floeberg:SetBucketQuota"))
    assert "1.82 TiB" in floeberg(*command, "2 tb", env=user.access.env()).stdout
    assert quota(server, "1.5GiB")["quota-bytes"] == 1536 * MIB
    for size in "lots", "10", "1,5GB":
        assert "such as 500MB" in server.run(*command, size, check=False).stderr
    assert "does not exist" in server.run("bucket", "quota", "absent", "1GB", check=False).stderr


def test_within_the_reserve_only_uploads_stop(start_server, backend):
    server = start_server(*QUICK_RECLAIM, backend=backend)
    table, user = table_on(server), create_user(server.access, allow("s3tables:*"))
    for key in "ab":
        table.put(key, os.urandom(MIB))
    reserve = shutil.disk_usage(server.data).free * 3 // 2
    server.flags += ["--disk-reserve", str(reserve)]
    server.restart()
    for size in 1, MIB:
        with refused(507, "InsufficientStorage", "no room left"):
            table.put("c", bytes(size))
    figures = metrics(server)
    assert (
        0
        < figures['disk_free_bytes{disk="storage"}']
        < figures['disk_reserve_bytes{disk="storage"}']
        == reserve
    )
    assert ('disk_free_bytes{disk="database"}' in figures) == (backend == "sqlite")

    ok(table.commit([], [set_properties({"commits": "go on for a while"})]))
    table.s3.delete_object(Bucket=table.bucket, Key="a")
    user.revoke()
    server.run("user", "delete", user.name, "--yes")
    server.run("table", "drop", "n.t")
    server.run("table", "purge", "n.t", "--yes")
    eventually(lambda: not list(server.data.glob("blobs/*/*")) and metrics(server)["stored_bytes"] == 0)


def test_a_server_that_lives_briefly_reclaims_too(start_server, backend):
    server = start_server(backend=backend)
    eventually(lambda: metrics(server)["reclaim_timestamp_seconds"] > 0)
