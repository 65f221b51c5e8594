"""Commits by clients that write their own metadata: UpdateTableMetadataLocation, and Glue's UpdateTable."""

import gzip
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from botocore.exceptions import ClientError

from support import aws, commits, iceberg
from support.aws import refused
from support.proxy import FAULTS
from support.table_bucket import COLUMNS, NAMESPACE, TableBucket, bucket_name

RETRYING = {"retries": {"mode": "standard", "total_max_attempts": 3}}


@dataclass
class Api:
    """One of the two APIs, and its names for refusals."""

    name: str
    invalid: str
    conflict: str

    def point(self, bucket, location, token=None):
        token = token or bucket.get()["versionToken"]
        if self.name == "s3tables":
            bucket.point(location, token=token)
        else:
            table = {"Name": "t", "Parameters": {"metadata_location": location}}
            bucket.glue.update_table(DatabaseName=NAMESPACE, TableInput=table, VersionId=token)


@pytest.fixture(
    params=[
        Api("s3tables", "BadRequestException", "ConflictException"),
        Api("glue", "InvalidInputException", "ConcurrentModificationException"),
    ],
    ids=lambda api: api.name,
)
def api(request):
    return request.param


@pytest.fixture
def bucket(table_bucket):
    """With the table `t`."""
    table_bucket.create_table()
    return table_bucket


def with_property(document, name, value):
    return document | {"properties": document["properties"] | {name: value}}


def with_snapshot(document, manifest_list, **more):
    """The snapshot is on no branch."""
    snapshot = commits.add_snapshot(77, 9, manifest_list, **more)["snapshot"]
    return document | {"snapshots": [*document["snapshots"], snapshot], "last-sequence-number": 9}


def test_a_resend_succeeds_and_a_stale_token_conflicts(api, bucket):
    token = bucket.get()["versionToken"]
    first, second = (bucket.upload(with_property(bucket.document(), "k", value)) for value in "12")
    api.point(bucket, first, token)
    with refused(api.conflict, "version token"):
        api.point(bucket, second, token)
    assert bucket.rest.table(NAMESPACE).metadata()["properties"]["k"] == "1"

    api.point(bucket, second)
    latest = bucket.get()
    api.point(bucket, first, token)
    assert bucket.get() == latest


def test_a_resend_gets_the_token_of_the_first_answer(bucket):
    token, location = bucket.get()["versionToken"], bucket.upload(bucket.document())
    first = bucket.point(location, token=token)
    bucket.rest.table(NAMESPACE).append()
    assert (
        bucket.point(location, token=token)["versionToken"]
        == first["versionToken"]
        != bucket.get()["versionToken"]
    )


def test_of_racing_writers_one_wins(api, start_server, backend):
    bucket = TableBucket.create(start_server(backend=backend).access)
    token = bucket.create_table()["versionToken"]
    locations = [bucket.upload(bucket.document()) for _ in range(6)]
    with ThreadPoolExecutor(len(locations)) as pool:
        failures = [
            it.exception() for it in [pool.submit(api.point, bucket, each, token) for each in locations]
        ]
    assert [failure.response["Error"]["Code"] for failure in failures if failure] == [api.conflict] * 5
    assert bucket.get()["metadataLocation"] == locations[failures.index(None)]


def test_a_document_is_validated_as_a_commit_is(api, table_bucket):
    bucket = table_bucket
    bucket.create_table(metadata={"iceberg": COLUMNS["iceberg"] | {"properties": {"format-version": "3"}}})
    table = bucket.rest.table(NAMESPACE)
    added = table.add_snapshot(1, 1, first_row_id=0, added_rows=5)
    table.commit([], [added, commits.set_ref("main", 1)])
    before, good = bucket.get(), bucket.document()
    assert good["next-row-id"] == 5
    rows = {"first_row_id": 5, "added_rows": 0}

    for document, saying in [
        (good | {"table-uuid": str(uuid.uuid4())}, "UUID"),
        (good | {"location": "s3://elsewhere"}, "s3://elsewhere"),
        (with_property(good, "write.data.path", "s3://elsewhere/data"), "write.data.path"),
        (good | {"format-version": 2}, "downgrade"),
        (good | {"format-version": 4}, "version"),
        (good | {"next-row-id": 0}, "next-row-id"),
        (with_snapshot(good, table.manifest_list, first_row_id=2, added_rows=1), "first-row-id"),
        (with_snapshot(good, f"{table.location}/absent.avro", **rows), "does not exist"),
        (with_snapshot(good, "s3://elsewhere/list.avro", **rows), "not inside"),
        (b"not JSON", ""),
        (gzip.compress(b"{}")[:-9], ""),
    ]:
        with refused(api.invalid, saying):
            api.point(bucket, bucket.upload(document))
    bucket.create_table("other")
    for location, saying in [
        (bucket.upload(good, suffix=".json"), "ends in .metadata.json"),
        (bucket.upload(good, "other"), "not inside"),
        (f"{table.location}/absent.metadata.json", "does not exist"),
    ]:
        with refused(api.invalid, saying):
            api.point(bucket, location)
    assert bucket.get() == before


def test_the_size_limit_holds_for_what_gzip_hides(api, start_server):
    bucket = TableBucket.create(start_server("--max-metadata-size", "1MiB").access)
    bucket.create_table()
    padded = json.dumps(bucket.document()).encode() + b" " * 2**20
    with refused(api.invalid, "over the limit"):
        api.point(bucket, bucket.upload(gzip.compress(padded), suffix=".metadata.json.gz"))


@pytest.mark.parametrize("suffix", [".gz.metadata.json", ".metadata.json.gz", ".gzip.metadata.json"])
def test_gzipped_metadata_is_known_by_its_content(api, bucket, suffix):
    api.point(bucket, bucket.upload(gzip.compress(json.dumps(bucket.document()).encode()), suffix=suffix))
    table = iceberg.catalog(bucket.access, properties={"warehouse": bucket.arn}).load_table((NAMESPACE, "t"))
    table.append(iceberg.rows("a"))
    assert iceberg.values(table) == ["a"]
    assert len(bucket.document()["snapshots"]) == 1, "the next document is plain JSON"


def test_the_document_cannot_be_overwritten_once_it_is_current(api, bucket):
    document = bucket.document()
    location = bucket.upload(document)
    api.point(bucket, location)
    name, key = aws.split(location)
    with pytest.raises(ClientError, match="AccessDenied"):
        bucket.s3.put_object(Bucket=name, Key=key, Body=b"{}")
    assert bucket.document() == document


def test_an_empty_table_takes_the_uuid_of_its_first_document(api, table_bucket):
    table_bucket.create_table("model")
    table_bucket.tables.create_table(name="t", format="ICEBERG")
    own = {"location": table_bucket.get()["warehouseLocation"], "table-uuid": str(uuid.uuid4())}
    api.point(table_bucket, table_bucket.upload(table_bucket.document("model") | own))
    table = table_bucket.rest.table(NAMESPACE)
    table.append()
    assert table.metadata().items() > own.items()


def test_pointing_back_at_a_logged_document_does_not_retire_it(api, bucket):
    eager = with_property(bucket.document(), "write.metadata.delete-after-commit.enabled", "true")
    earlier = bucket.upload(eager)
    api.point(bucket, earlier)
    bucket.rest.table(NAMESPACE).commit([], [commits.set_properties({"k": "v"})])
    assert bucket.document()["metadata-log"][-1]["metadata-file"] == earlier

    api.point(bucket, earlier)
    name, key = aws.split(earlier)
    assert key in aws.keys(bucket.s3, name)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lost_reply_is_resent_and_applied_once(api, bucket, proxy, fault):
    token, location = bucket.get()["versionToken"], bucket.upload(bucket.document())
    proxy.lose_replies(fault, matches=lambda _: True)
    api.point(bucket.through(bucket.access.at(proxy.url), **RETRYING), location, token)
    assert [(it.status, it.lost) for it in proxy.exchanges] == [(200, True), (200, False)]
    assert bucket.get()["metadataLocation"] == location


def test_every_change_survives_a_lost_reply(server, proxy):
    client = aws.client(server.access.at(proxy.url), "s3tables", **RETRYING)

    def resent(call, **arguments):
        proxy.lose_replies("reset", matches=lambda _: True)
        answer = call(**arguments)
        assert [it.lost for it in proxy.exchanges] == [True, False]
        return answer

    bucket = {"tableBucketARN": resent(client.create_table_bucket, name=bucket_name())["arn"]}
    namespace = bucket | {"namespace": "n"}
    resent(client.create_namespace, **bucket, namespace=["n"])
    created = resent(client.create_table, **namespace, name="t", format="ICEBERG", metadata=COLUMNS)
    resent(client.rename_table, **namespace, name="t", newName="u")
    assert client.get_table(**namespace, name="u")["tableARN"] == created["tableARN"]
    resent(client.delete_table, **namespace, name="u")
    resent(client.delete_namespace, **namespace)
    resent(client.delete_table_bucket, **bucket)
