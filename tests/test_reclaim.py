"""The running server frees what is no longer needed, the space really returns, and nothing else goes."""

import os

import pytest

from support import aws, commits, eventually, iceberg
from support.iceberg import rows
from support.rest import Rest, ok
from support.s3wire import Wire, refused
from support.server import Server

MIB = 1 << 20
QUICK = ["--trash-retention", "1s", "--reclaim-grace", "1s", "--reclaim-interval", "1s"]


@pytest.fixture
def server(start_server) -> Server:
    return start_server(*QUICK)


def blobs(server: Server) -> list:
    return list(server.data.glob("blobs/*/*"))


def bytes_used(server: Server) -> int:
    try:
        return sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())
    except FileNotFoundError:
        return bytes_used(server)


def test_space_returns_from_deletes_overwrites_and_aborted_uploads(server, table):
    kept = os.urandom(100_000)
    table.put("kept", kept)
    before = bytes_used(server)
    small = [{"Key": f"small/{number}"} for number in range(100)]
    for file in small:
        table.put(file["Key"], os.urandom(60_000))
    table.put("overwritten", os.urandom(5 * MIB))
    upload = {"Bucket": table.bucket, "Key": "aborted"}
    upload["UploadId"] = table.s3.create_multipart_upload(**upload)["UploadId"]
    table.s3.upload_part(**upload, PartNumber=1, Body=os.urandom(5 * MIB))
    assert bytes_used(server) > before + 15 * MIB

    table.s3.delete_objects(Bucket=table.bucket, Delete={"Objects": small})
    table.put("overwritten", b"")
    table.s3.abort_multipart_upload(**upload)
    eventually(lambda: bytes_used(server) < before + MIB)
    assert aws.read(table.s3, f"{table.location}/kept") == kept


def test_documents_that_leave_the_log_go(rest, namespace):
    table = rest.create_table(namespace, properties={"write.metadata.previous-versions-max": "2"})
    for number in range(6):
        last = ok(table.commit([], [commits.set_properties({"number": str(number)})]))
    wanted = [entry["metadata-file"] for entry in last["metadata"]["metadata-log"]] + [
        last["metadata-location"]
    ]
    eventually(lambda: aws.keys(table.s3, table.bucket) == [aws.split(location)[1] for location in wanted])


def test_a_live_file_in_the_trash_is_restored_and_not_freed(server, s3, catalog, namespace):
    table = catalog.create_table(f"{namespace}.t", iceberg.ARROW_SCHEMA)
    transaction = table.transaction()
    transaction.append(rows("a"))
    bucket, _ = aws.split(table.location())
    [data_file] = aws.keys(s3, bucket, "data/")
    # The retention must not end before the commit, however slowly this runs.
    server.flags = []
    server.restart()
    s3.delete_object(Bucket=bucket, Key=data_file)
    transaction.commit_transaction()
    server.flags = QUICK
    server.restart()
    eventually(lambda: aws.keys(s3, bucket, "data/") == [data_file])
    assert iceberg.values(table) == ["a"]


def test_a_purge_leaves_nothing_even_of_a_damaged_table(start_server, backend):
    server = start_server(*QUICK, backend=backend)
    rest, s3 = Rest(server.access), aws.client(server.access)
    rest.create_namespace("n")
    # A document that does not compress into the store is a file, which can be lost.
    damaged = rest.create_table("n", "damaged", properties={"noise": os.urandom(1_200_000).hex()})
    [document] = blobs(server)
    document.unlink()
    server.restart()
    whole, unpurged = rest.create_table("n", "whole"), rest.create_table("n", "unpurged")
    for table in [damaged, whole, unpurged]:
        table.put("data/f", os.urandom(100_000))
        ok(rest.delete(f"{table.path}?purgeRequested={table is not unpurged}"), 204)
        rest.create_table("n", table.name)

    eventually(lambda: len(blobs(server)) == 1)
    for table in [damaged, whole]:
        with refused(404, "NoSuchBucket"):
            aws.keys(s3, table.bucket)
    assert len(aws.read(s3, f"{unpurged.location}/data/f")) == 100_000


def test_an_upload_that_a_crash_cut_short_is_freed(server, table):
    with Wire(server.access, "PUT", f"/{table.bucket}/data/f").start(10 * MIB) as connection:
        connection.sendall(bytes(5 * MIB))
        eventually(lambda: len(blobs(server)) == 1)
        server.kill()
    server.start()
    eventually(lambda: blobs(server) == [])
    assert aws.keys(table.s3, table.bucket, "data/") == []
