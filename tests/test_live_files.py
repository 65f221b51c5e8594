"""No S3 call deletes or changes a file that its table needs, and engines' own cleaning still works."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError
from pyiceberg.table.statistics import StatisticsFile

from support import aws, commits, iceberg
from support.iceberg import rows
from support.rest import Rest, ok
from support.s3wire import refused


@pytest.fixture
def written(catalog, namespace):
    """A table with two appends."""
    table = catalog.create_table(f"{namespace}.t", iceberg.ARROW_SCHEMA)
    table.append(rows("a"))
    table.append(rows("b"))
    return table


def at(location: str) -> dict[str, str]:
    return dict(zip(["Bucket", "Key"], aws.split(location), strict=True))


def put_in_parts(s3, file: dict[str, str], data: bytes) -> None:
    upload = file | {"UploadId": s3.create_multipart_upload(**file)["UploadId"]}
    parts = [{"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1, Body=data)["ETag"]}]
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})


def test_no_call_deletes_or_overwrites_a_live_file(server, s3, written):
    statistics = f"{written.location()}/metadata/stats.puffin"
    s3.put_object(**at(statistics), Body=b"PFA1")
    fields = {"snapshot-id": written.current_snapshot().snapshot_id, "statistics-path": statistics}
    sizes = {"file-size-in-bytes": 4, "file-footer-size-in-bytes": 0, "blob-metadata": []}
    written.update_statistics().set_statistics(StatisticsFile(**fields, **sizes)).commit()
    live = iceberg.stored_files(server.access, written)
    assert {location.rpartition(".")[2] for location in live} == {"json", "avro", "parquet", "puffin"}
    spare = at(f"{written.location()}/spare")
    s3.put_object(**spare, Body=b"other")

    for location in live:
        file, before = at(location), aws.read(s3, location)
        same_size = bytes([before[0] ^ 1]) + before[1:]
        with refused(403, "AccessDenied", "live file"):
            s3.delete_object(**file)
        with refused(403, "AccessDenied", "live file"):
            s3.put_object(**file, Body=same_size)
        with refused(403, "AccessDenied", "live file"):
            s3.copy_object(**file, CopySource=spare)
        with refused(403, "AccessDenied", "live file"):
            put_in_parts(s3, file, same_size)
        assert aws.read(s3, location) == before

    objects = [{"Key": key} for key in aws.keys(s3, spare["Bucket"])]
    reply = s3.delete_objects(Bucket=spare["Bucket"], Delete={"Objects": objects})
    assert reply["Deleted"] == [{"Key": "spare"}]
    assert [error["Code"] for error in reply["Errors"]] == ["AccessDenied"] * len(live)
    assert iceberg.stored_files(server.access, written) == live
    assert iceberg.values(written) == ["a", "b"]


def test_a_live_file_takes_its_own_bytes_again_and_keeps_its_headers(server, s3, written):
    for location in iceberg.stored_files(server.access, written):
        file, data = at(location), aws.read(s3, location)
        s3.put_object(**file, Body=data, ContentEncoding="gzip")
        put_in_parts(s3, file, data)
        s3.copy_object(**file, CopySource=file, MetadataDirective="REPLACE", ContentEncoding="gzip")
        assert "ContentEncoding" not in s3.head_object(**file)
    written.append(rows("c"))
    assert iceberg.values(written) == ["a", "b", "c"]


def test_a_file_is_free_once_its_snapshots_have_expired(server, s3, namespace, written):
    old_files, old_snapshots = iceberg.data_files(written), written.snapshots()
    written.overwrite(rows("c"))
    for location in old_files:
        with refused(403, "AccessDenied"):
            s3.delete_object(**at(location))

    written.maintenance.expire_snapshots().by_ids([old.snapshot_id for old in old_snapshots]).commit()
    for location in old_files | {old.manifest_list for old in old_snapshots}:
        s3.delete_object(**at(location))
        with refused(404):
            s3.head_object(**at(location))
    iceberg.assert_whole(server.access, f"{namespace}.t")
    assert iceberg.values(written) == ["c"]


def test_a_delete_just_before_the_commit_is_healed(server, s3, namespace, written):
    before = iceberg.stored_files(server.access, written)
    transaction = written.transaction()
    transaction.append(rows("c"))
    lost = [name for name in iceberg.stored_files(server.access, written) - before if "/snap-" not in name]
    assert {location.rpartition(".")[2] for location in lost} == {"avro", "parquet"}
    for location in lost:
        s3.delete_object(**at(location))
    transaction.commit_transaction()

    with refused(403, "AccessDenied", "live file"):
        s3.put_object(**at(lost[0]), Body=b"other")
    assert iceberg.values(written) == ["a", "b", "c"]
    iceberg.assert_whole(server.access, f"{namespace}.t")


def test_nothing_is_deleted_while_a_manifest_list_is_unreadable(table):
    table.put("data/f", b"maybe live")
    damaged = table.put("metadata/damaged.avro", b"not Avro")
    ok(table.commit([], [commits.add_snapshot(1, 1, damaged), commits.set_ref("main", 1)]))
    with refused(503, "SlowDown", "damaged.avro"):
        table.s3.delete_object(Bucket=table.bucket, Key="data/f")
    assert aws.read(table.s3, f"{table.location}/data/f") == b"maybe live"
    table.put("data/new", b"new keys need no judgement")


def test_a_dropped_table_can_be_emptied_but_not_changed_and_undrop_refills_it(
    server, s3, catalog, namespace, written
):
    files = iceberg.stored_files(server.access, written)
    catalog.drop_table(f"{namespace}.t")
    for location in files:
        with refused(403, "AccessDenied", "dropped"):
            s3.put_object(**at(location), Body=b"other")
        s3.delete_object(**at(location))
        with refused(403, "AccessDenied", "dropped"):
            s3.put_object(**at(location), Body=b"other")
    assert iceberg.stored_files(server.access, written) == set()

    server.run("table", "undrop", f"{namespace}.t")
    assert iceberg.stored_files(server.access, written) == files
    assert iceberg.values(catalog.load_table(f"{namespace}.t")) == ["a", "b"]


def test_a_delete_and_a_commit_of_one_manifest_list_never_both_succeed(start_server, backend):
    server = start_server(backend=backend)
    rest, s3 = Rest(server.access), aws.client(server.access)
    rest.create_namespace("n")
    table = rest.create_table("n")

    def delete(location: str) -> bool:
        try:
            s3.delete_object(**at(location))
        except ClientError as refusal:
            assert refusal.response["Error"]["Code"] == "AccessDenied"
            return False
        return True

    with ThreadPoolExecutor(1) as pool:
        for number in range(1, 41):
            location = table.put(f"metadata/list-{number}.avro", commits.EMPTY_MANIFEST_LIST)
            deleted = pool.submit(delete, location)
            status = table.commit([], [commits.add_snapshot(number, number, location)]).status_code
            assert status == (400 if deleted.result() else 200)
