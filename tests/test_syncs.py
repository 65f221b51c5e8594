"""What a power cut would lose, which a kill cannot show; and a disk that is full or fails to sync."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from support import aws, commits, strace
from support.rest import Rest, error, ok

LARGE = os.urandom(200_000)
SYNCS = ",".join(strace.SYNCS)
# SQLite alone uses pwrite64. A blob meets the lack of room in its sync, as on a network file system.
FULL = ("pwrite64:error=ENOSPC", "fdatasync:error=ENOSPC")
BROKEN = (f"{SYNCS}:error=EIO",)


def new_table(server):
    rest = Rest(server.access)
    rest.create_namespace("n")
    return rest.create_table("n")


def misorders(calls: list[strace.Call], data: Path) -> list[str]:
    """Each reply that left before all was synced, and each row that was written before its blob was."""
    found, unsynced, entries = [], set(), set()

    def is_durable(path: str | None) -> bool:
        """SQLite rebuilds its shared memory from the log."""
        return path is not None and path.startswith(str(data)) and not path.endswith("-shm")

    for call in calls:
        if call.name in strace.SYNCS:
            unsynced.discard(call.file)
        elif call.made:
            if is_durable(call.made) and call.made not in entries:
                entries.add(call.made)
                unsynced.add(os.path.dirname(call.made))
        elif is_durable(call.file):
            blobs = {path for path in unsynced if path.startswith(f"{data}/blobs")}
            if call.file.endswith("-wal") and blobs:
                found.append(f"a row before {blobs}")
            unsynced.add(call.file)
        elif '"HTTP/1.1 2' in call.arguments and unsynced:
            found.append(f"a reply before {unsynced}")
    return found


def test_blobs_are_synced_before_their_rows_and_rows_before_the_reply(start_server, tmp_path):
    server = start_server(wrapper=strace.watching(tmp_path / "calls"))
    table = new_table(server)
    table.put("small", b"small")
    table.put("large", LARGE)
    target = {"Bucket": table.bucket, "Key": "parts"}
    target["UploadId"] = table.s3.create_multipart_upload(**target)["UploadId"]
    part = {"PartNumber": 1, "ETag": table.s3.upload_part(**target, PartNumber=1, Body=LARGE)["ETag"]}
    table.s3.complete_multipart_upload(**target, MultipartUpload={"Parts": [part]})
    table.append()
    # This document is too large for the database, even compressed.
    ok(table.commit([], [commits.set_properties({"k": os.urandom(1_200_000).hex()})]))
    table.s3.delete_object(Bucket=table.bucket, Key="large")
    ok(table.rest.delete(table.path), 204)
    server.stop()

    calls, data = strace.calls(tmp_path / "calls"), server.data.resolve()
    assert misorders(calls, data) == []

    # Each kind of sync is one that the check would miss.
    blobs = {str(path) for path in data.glob("blobs/*/*")}
    assert len(blobs) == 3
    for files, symptom in [
        (blobs, "a row before"),
        ({os.path.dirname(blob) for blob in blobs}, "a row before"),
        ({f"{data}/catalog.db-wal"}, "a reply before"),
        ({str(data)}, "a reply before"),
    ]:
        without = [call for call in calls if not (call.name in strace.SYNCS and call.file in files)]
        assert symptom in misorders(without, data)[0]


def failed_put(table, body: bytes, status: int) -> str:
    with pytest.raises(ClientError) as raised:
        table.put("new", body)
    reply = raised.value.response
    assert reply["ResponseMetadata"]["HTTPStatusCode"] == status
    return reply["Error"]["Message"]


@pytest.mark.parametrize(
    ("faults", "status", "words", "blob_status", "blob_words"),
    [
        (FULL, 507, "no room left", 507, "no room left"),
        (BROKEN, 500, "is unknown", 503, "Input/output error"),
    ],
    ids=["full", "broken"],
)
def test_a_failing_disk_acknowledges_nothing_serves_reads_and_recovers(
    start_server, faults, status, words, blob_status, blob_words
):
    server = start_server(wrapper=strace.TRACEABLE)
    table = new_table(server)
    old, first = table.put("old", LARGE), table.append()
    commit = table.next_append()

    with strace.failing(server, *faults):
        assert words in error(table.rest.post(table.path, commit), status)
        assert words in error(table.rest.post("namespaces", {"namespace": ["m"]}), status)
        assert words in failed_put(table, b"small", status)
        assert blob_words in failed_put(table, LARGE, blob_status)
        # A new client, which needs a token and credentials first.
        reader = Rest(server.access).table("n")
        assert reader.metadata()["current-snapshot-id"] == first
        assert aws.read(reader.s3, old) == LARGE
        assert aws.keys(reader.s3, reader.bucket, "new") == []

    ok(table.rest.post(table.path, commit))
    new = table.put("new", LARGE)
    server.kill()
    server.start()
    assert len(table.metadata()["snapshots"]) == 2
    assert aws.read(table.s3, new) == LARGE
    assert len(list(server.data.glob("blobs/*/*"))) == 2
    server.run("check", "--deep")


def test_a_server_that_crashed_starts_without_room_for_a_write(start_server):
    server = start_server()
    table = new_table(server)
    first = table.append()
    server.kill()
    log = server.data.resolve() / "catalog.db-wal"
    server.wrapper = ["strace", "-f", "-o", os.devnull, "-P", str(log), f"--inject={FULL[0]}"]
    server.start()
    assert table.metadata()["current-snapshot-id"] == first
    error(table.rest.post(table.path, table.next_append()), 507)


def test_a_commit_whose_sync_failed_does_not_come_back_after_a_crash(start_server):
    """The commit's record is in the log although its sync failed, until the fence takes its place."""
    server = start_server(wrapper=strace.TRACEABLE)
    table = new_table(server)
    commit = table.next_append()
    with strace.failing(server, f"{SYNCS}:error=EIO:when=1"):
        assert "was not applied" in error(table.rest.post(table.path, commit), 503)
    server.kill()
    server.start()
    assert not table.metadata().get("snapshots")
    assert len(ok(table.rest.post(table.path, commit))["metadata"]["snapshots"]) == 1


def test_a_failed_sync_of_the_database_stops_the_server_and_its_log_mends_the_file(start_server):
    server = start_server()
    table = new_table(server)
    server.stop()
    database = server.data.resolve() / "catalog.db"
    before = database.read_bytes()
    server.wrapper = ["strace", "-f", "-o", os.devnull, "-P", str(database), f"--inject={BROKEN[0]}"]
    server.start()
    acknowledged = {}
    with suppress(BotoCoreError):
        for number in range(700):
            body = os.urandom(60_000)
            acknowledged[table.put(f"small-{number}", body)] = body
    assert server.process.wait(60) == 1
    assert "failed to sync the database" in server.log()

    # None of what was written to the file since its last sync has reached the disk.
    database.write_bytes(before)
    server.wrapper = []
    server.start()
    assert len(acknowledged) > 50
    assert all(aws.read(table.s3, location) == body for location, body in acknowledged.items())
    server.run("check", "--deep")
