"""Objects and listings, with boto3 and the credentials that a table vends."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import requests
from botocore.exceptions import ClientError

from support import aws
from support.rest import Rest
from support.s3wire import Wire, refused

ODD_KEYS = [
    "a b",
    "a+b",
    "a%20b",
    "a%2Fb",
    "5%",
    "k=v&w?#",
    "é/🙂",
    " edge ",
    "<x>\"'",
    "a//b",
    "../up",
    "dir/",
]


def body(s3, **at) -> bytes:
    return s3.get_object(**at)["Body"].read()


@pytest.fixture
def at(table):
    return {"Bucket": table.bucket, "Key": "data/f"}


@pytest.mark.parametrize("size", [0, 1, 65_536, 65_537, 3_000_000])
def test_what_is_put_comes_back(table, at, size):
    data = os.urandom(size)
    etag = table.s3.put_object(**at, Body=data)["ETag"]
    assert etag == f'"{hashlib.md5(data).hexdigest()}"'
    assert body(table.s3, **at) == data
    head = table.s3.head_object(**at)
    assert (head["ContentLength"], head["ETag"], head["ServerSideEncryption"]) == (size, etag, "AES256")

    for _ in range(2):
        table.s3.delete_object(**at)
    with refused(404, "NoSuchKey"):
        table.s3.get_object(**at)


def test_headers_are_kept_and_served_in_a_sandbox(table, at):
    headers = {
        "ContentType": "text/html",
        "ContentEncoding": "gzip",
        "ContentLanguage": "en",
        "ContentDisposition": "inline",
        "CacheControl": "no-store",
        "Metadata": {"one": "1", "two": "a, b"},
    }
    table.s3.put_object(**at, Body=b"x", **headers)
    head = table.s3.head_object(**at)
    assert {name: head[name] for name in headers} == headers
    served = head["ResponseMetadata"]["HTTPHeaders"]
    assert (served["content-security-policy"], served["x-content-type-options"]) == ("sandbox", "nosniff")
    assert table.s3.get_object(**at, ResponseContentType="a/b")["ContentType"] == "a/b"
    with refused(400, "MetadataTooLarge"):
        table.s3.put_object(**at, Body=b"x", Metadata={"large": "x" * 9000})


def test_headers_that_are_not_ascii_come_back(table, at):
    disposition = 'attachment; filename="café.csv"'
    table.s3.put_object(**at, Body=b"x", ContentDisposition=disposition)
    for call in [table.s3.head_object, table.s3.get_object]:
        # Python reads a header's bytes as Latin-1.
        assert call(**at)["ContentDisposition"].encode("latin-1").decode() == disposition


def test_a_range_of_an_empty_file_is_refused_with_its_size(table, at):
    table.s3.put_object(**at, Body=b"")
    with pytest.raises(ClientError) as refusal:
        table.s3.get_object(**at, Range="bytes=0-9")
    assert refusal.value.response["Error"]["ActualObjectSize"] == "0"


@pytest.mark.parametrize("size", [100, 200_000])
def test_ranges(table, at, size):
    data = os.urandom(size)
    table.s3.put_object(**at, Body=data)
    middle = size // 2
    for spec, start, end in [
        ("0-0", 0, 1),
        (f"7-{middle}", 7, middle + 1),
        (f"{middle}-", middle, size),
        (f"{middle}-{2**64 - 1}", middle, size),
        ("-8", size - 8, size),
        (f"-{size + 1}", 0, size),
    ]:
        got = table.s3.get_object(**at, Range=f"bytes={spec}")
        assert (got["ContentRange"], got["Body"].read()) == (
            f"bytes {start}-{end - 1}/{size}",
            data[start:end],
        )
    for ignored in ["bytes=9-1", "bytes=0-1,3-4", "rows=0-1"]:
        assert body(table.s3, **at, Range=ignored) == data
    for outside in [f"bytes={size}-", "bytes=-0"]:
        with refused(416, "InvalidRange"):
            table.s3.get_object(**at, Range=outside)


def test_conditional_reads(server, table, at):
    table.s3.put_object(**at, Body=b"xy")
    head = table.s3.head_object(**at)
    etag, modified = head["ETag"], head["LastModified"]
    earlier = modified - timedelta(seconds=1)
    for condition in [
        {"IfMatch": f'"other", {etag}'},
        {"IfNoneMatch": '"other"'},
        {"IfModifiedSince": earlier},
        {"IfUnmodifiedSince": modified},
        {"IfMatch": etag, "IfUnmodifiedSince": earlier},
    ]:
        assert body(table.s3, **at, **condition) == b"xy"
    for status, condition in [
        (412, {"IfMatch": '"other"'}),
        (412, {"IfUnmodifiedSince": earlier}),
        (304, {"IfNoneMatch": etag}),
        (304, {"IfModifiedSince": modified}),
    ]:
        with refused(status):
            table.s3.get_object(**at, **condition)
    for tag, expected in [(etag, b"y"), ('"other"', b"xy")]:
        ranged = Wire(server.access, "GET", f"/{table.bucket}/data/f", {"Range": "bytes=1-", "If-Range": tag})
        assert ranged.send().body == expected


def test_conditional_writes_and_deletes(table, at):
    with refused(404, "NoSuchKey"):
        table.s3.put_object(**at, Body=b"0", IfMatch='"any"')
    first = table.s3.put_object(**at, Body=b"1", IfNoneMatch="*")["ETag"]
    with refused(412, "PreconditionFailed"):
        table.s3.put_object(**at, Body=b"2", IfNoneMatch="*")
    second = table.s3.put_object(**at, Body=b"3", IfMatch=first)["ETag"]
    with refused(412, "PreconditionFailed"):
        table.s3.put_object(**at, Body=b"4", IfMatch=first)
    with refused(412, "PreconditionFailed"):
        table.s3.delete_object(**at, IfMatch=first)
    assert body(table.s3, **at) == b"3"
    table.s3.delete_object(**at, IfMatch=second)
    table.s3.put_object(**at, Body=b"5", IfNoneMatch="*")


def test_racing_conditional_increments_lose_none(start_server, backend):
    rest = Rest(start_server(backend=backend).access)
    rest.create_namespace("n")
    table = rest.create_table("n")
    s3, at = table.s3, {"Bucket": table.bucket, "Key": "counter"}

    def increment(_) -> None:
        while True:
            try:
                got = s3.get_object(**at)
                count, condition = int(got["Body"].read()), {"IfMatch": got["ETag"]}
            except s3.exceptions.NoSuchKey:
                count, condition = 0, {"IfNoneMatch": "*"}
            try:
                s3.put_object(**at, Body=str(count + 1), **condition)
                return
            except ClientError as lost:
                assert lost.response["Error"]["Code"] == "PreconditionFailed"

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(increment, range(50)))
    assert body(s3, **at) == b"50"


@pytest.mark.parametrize("vended", [True, False])
def test_any_key_is_its_own_object(s3, table, vended):
    client = table.s3 if vended else s3
    keys = [f"raw/{key}" for key in [*ODD_KEYS, "k" * 1020]]
    for key in keys:
        client.put_object(Bucket=table.bucket, Key=key, Body=key.encode())
        client.copy_object(Bucket=table.bucket, Key="copy", CopySource={"Bucket": table.bucket, "Key": key})
        assert body(client, Bucket=table.bucket, Key="copy") == key.encode()
    assert aws.keys(client, table.bucket, "raw/") == sorted(keys, key=str.encode)
    assert aws.keys(client, table.bucket, "raw/a+") == ["raw/a+b"]

    deleted = client.delete_objects(Bucket=table.bucket, Delete={"Objects": [{"Key": key} for key in keys]})
    assert [entry["Key"] for entry in deleted["Deleted"]] == keys
    assert aws.keys(client, table.bucket, "raw/") == []
    with refused(400, "KeyTooLongError"):
        client.put_object(Bucket=table.bucket, Key="k" * 1025, Body=b"")


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2"])
@pytest.mark.parametrize("page_size", [1, 2, 1000])
def test_listings_fold_and_page(table, operation, page_size):
    for key in ["a", "b c/1", "b c/2", "b c/3/4", "b+", "c/1", "d\x01"]:
        table.put(f"p/{key}", b"xy")
    pages = table.s3.get_paginator(operation).paginate(
        Bucket=table.bucket, Prefix="p/", Delimiter="/", PaginationConfig={"PageSize": page_size}
    )
    whole = pages.build_full_result()
    assert [(entry["Key"], entry["Size"]) for entry in whole["Contents"]] == [
        ("p/a", 2),
        ("p/b+", 2),
        ("p/d\x01", 2),
    ]
    assert [entry["Prefix"] for entry in whole["CommonPrefixes"]] == ["p/b c/", "p/c/"]


def test_listing_parameters(server, table):
    for key in ["p/1", "p/2", "p/<&>"]:
        table.put(key, b"")
    listed = table.s3.list_objects_v2(Bucket=table.bucket, Prefix="p/", StartAfter="p/1", MaxKeys=1)
    assert (listed["KeyCount"], listed["IsTruncated"], listed["Contents"][0]["Key"]) == (1, True, "p/2")
    assert table.s3.list_objects_v2(Bucket=table.bucket, MaxKeys=0)["KeyCount"] == 0
    assert b"<Key>p/&lt;&amp;&gt;</Key>" in Wire(server.access, "GET", f"/{table.bucket}").send().body
    for query in ["max-keys=-1", "encoding-type=hex", "continuation-token=%21&list-type=2"]:
        assert Wire(server.access, "GET", f"/{table.bucket}?{query}").send().error == (400, "InvalidArgument")


def test_copies_keep_or_replace_headers_and_outlive_their_source(s3, rest, namespace, table, at):
    data = os.urandom(200_000)
    etag = s3.put_object(**at, Body=data, Metadata={"from": "source"})["ETag"]
    to = {"Bucket": rest.create_table(namespace, "other").bucket, "Key": "copy"}
    assert s3.copy_object(**to, CopySource=at, CopySourceIfMatch=etag)["CopyObjectResult"]["ETag"] == etag
    assert s3.head_object(**to)["Metadata"] == {"from": "source"}
    s3.copy_object(
        **to, CopySource=at, MetadataDirective="REPLACE", Metadata={"to": "copy"}, ChecksumAlgorithm="SHA1"
    )
    head = s3.head_object(**to, ChecksumMode="ENABLED")
    assert head["Metadata"] == {"to": "copy"} and "ChecksumSHA1" in head
    for condition in [
        {"CopySourceIfMatch": '"other"'},
        {"CopySourceIfNoneMatch": etag},
        {"IfNoneMatch": "*"},
    ]:
        with refused(412, "PreconditionFailed"):
            s3.copy_object(**to, CopySource=at, **condition)

    s3.delete_object(**at)
    assert body(s3, **to) == data
    with refused(404, "NoSuchKey"):
        s3.copy_object(**to, CopySource=at)


def test_bulk_delete_is_quiet_on_request_and_bounded(table, at):
    table.s3.put_object(**at, Body=b"x")
    objects = [{"Key": at["Key"]}] + [{"Key": f"absent/{number}"} for number in range(1000)]
    with refused(400, "MalformedXML", "over 1000"):
        table.s3.delete_objects(Bucket=table.bucket, Delete={"Objects": objects})
    assert body(table.s3, **at) == b"x"
    reply = table.s3.delete_objects(Bucket=table.bucket, Delete={"Objects": objects[:1000], "Quiet": True})
    assert "Deleted" not in reply and "Errors" not in reply
    assert aws.keys(table.s3, table.bucket, "data/") == []


def test_presigned_urls(table, at):
    def url(operation: str) -> str:
        return table.s3.generate_presigned_url(operation, at, ExpiresIn=60)

    assert requests.put(url("put_object"), b"signed ahead", timeout=30).status_code == 200
    assert requests.get(url("get_object"), timeout=30).content == b"signed ahead"
    assert requests.delete(url("get_object"), timeout=30).status_code == 403
    assert requests.get(url("get_object").replace("data/f", "data/g"), timeout=30).status_code == 403


def test_the_bucket_answers_for_its_table(server, s3, table):
    assert table.s3.head_bucket(Bucket=table.bucket)["BucketRegion"] == "us-east-1"
    assert table.s3.get_bucket_location(Bucket=table.bucket)["LocationConstraint"] is None
    table.put("data/f", b"by host")
    assert (
        Wire(server.access, "GET", "/data/f", {"Host": f"{table.bucket}.localhost"}).send().body == b"by host"
    )
    for name in ["warehouse", "00000000-0000-4000-8000-000000000000--table-s3"]:
        with refused(404, "NoSuchBucket"):
            s3.list_objects_v2(Bucket=name)


def test_a_metadata_document_reads_like_any_object(table):
    bucket, key = aws.split(table.first["metadata-location"])
    whole = table.s3.get_object(Bucket=bucket, Key=key)
    json = whole["Body"].read()
    assert table.first["metadata"]["table-uuid"].encode() in json
    assert body(table.s3, Bucket=bucket, Key=key, Range="bytes=5-20", IfMatch=whole["ETag"]) == json[5:21]


def test_the_aws_cli_syncs_both_ways(server, table, tmp_path):
    files = {"small": b"x", "nested/large +": os.urandom(9 << 20)}
    (tmp_path / "up/nested").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "up" / name).write_bytes(data)
    aws.cli(server.access, "s3", "sync", str(tmp_path / "up"), f"{table.location}/a")
    aws.cli(server.access, "s3", "mv", "--recursive", f"{table.location}/a", f"{table.location}/b")
    aws.cli(server.access, "s3", "sync", f"{table.location}/b", str(tmp_path / "down"))
    assert {name: (tmp_path / "down" / name).read_bytes() for name in files} == files
    assert aws.keys(table.s3, table.bucket, "a/") == []
