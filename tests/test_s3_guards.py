"""What a table's bucket refuses: strangers, and everything that would take it out of the catalog's hands."""

import os
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import requests

from support import aws
from support.rest import Rest
from support.s3wire import Wire, refused


def test_unsigned_and_badly_signed_requests_are_refused(server, table):
    table.put("data/f", b"secret")
    for path in [f"/{table.bucket}/data/f", f"/{table.bucket}"]:
        reply = requests.get(server.url + path, timeout=30)
        assert reply.status_code == 403 and "<Code>AccessDenied</Code>" in reply.text
    for wrong, code in [
        ({"secret_key": "x"}, "SignatureDoesNotMatch"),
        ({"access_key": "X"}, "InvalidAccessKeyId"),
    ]:
        with refused(403, code):
            aws.read(aws.client(replace(server.access, **wrong)), f"{table.location}/data/f")


@pytest.mark.parametrize("header", ["x-amz-copy-source", "x-amz-meta-added"])
def test_an_amz_header_must_be_signed(server, table, header):
    table.put("source", b"secret")
    request = Wire(server.access, "PUT", f"/{table.bucket}/data/f")
    request.headers[header] = f"{table.bucket}/source"
    assert request.send().error == (403, "AccessDenied")
    assert aws.keys(table.s3, table.bucket, "data/") == []


def test_vended_credentials_open_no_other_table(rest, namespace, table):
    other = rest.create_table(namespace, "other")
    other.put("f", b"theirs")
    table.put("f", b"ours")
    s3, bucket = table.s3, {"Bucket": other.bucket}
    theirs, ours = bucket | {"Key": "f"}, {"Bucket": table.bucket, "Key": "f"}
    upload = theirs | {"UploadId": other.s3.create_multipart_upload(**theirs)["UploadId"]}
    own_upload = ours | {"UploadId": s3.create_multipart_upload(**ours)["UploadId"]}
    for call, arguments in [
        (s3.get_object, theirs),
        (s3.get_object, bucket | {"Key": "absent"}),
        (s3.head_object, theirs),
        (s3.put_object, theirs),
        (s3.delete_object, theirs),
        (s3.delete_objects, bucket | {"Delete": {"Objects": [{"Key": "f"}]}}),
        (s3.copy_object, ours | {"CopySource": theirs}),
        (s3.copy_object, theirs | {"CopySource": ours}),
        (s3.list_objects_v2, bucket),
        (s3.head_bucket, bucket),
        (s3.get_bucket_location, bucket),
        (s3.list_multipart_uploads, bucket),
        (s3.create_multipart_upload, theirs),
        (s3.upload_part, upload | {"PartNumber": 1}),
        (s3.upload_part_copy, own_upload | {"PartNumber": 1, "CopySource": theirs}),
        (s3.list_parts, upload),
        (
            s3.complete_multipart_upload,
            upload | {"MultipartUpload": {"Parts": [{"PartNumber": 1, "ETag": "e"}]}},
        ),
        (s3.abort_multipart_upload, upload),
    ]:
        with refused(403):
            call(**arguments)
    assert aws.read(other.s3, f"{other.location}/f") == b"theirs"
    assert aws.read(s3, f"{table.location}/f") == b"ours"


def test_the_bucket_itself_cannot_be_changed(server, table):
    settings = ["lifecycle", "versioning", "object-lock", "replication", "encryption", "policy", "acl"]
    for target in [f"/{table.bucket}", "/new--table-s3", *(f"/{table.bucket}?{name}" for name in settings)]:
        for method in ["PUT", "DELETE"]:
            assert Wire(server.access, method, target).send().error == (405, "MethodNotAllowed")
    assert aws.read(table.s3, table.first["metadata-location"])


def test_an_unsupported_operation_is_never_taken_for_another(server, s3, table):
    table.put("f", b"kept")
    for query in ["tagging", "acl", "retention", "renameObject", "partNumber=1", "location"]:
        for method in ["PUT", "DELETE"]:
            reply = Wire(server.access, method, f"/{table.bucket}/f?{query}").send()
            assert reply.error == (501, "NotImplemented")
    with refused(501, "NotImplemented"):
        s3.get_object_acl(Bucket=table.bucket, Key="f")
    with refused(501, "NotImplemented"):
        s3.list_buckets()
    with refused(501, "NotImplemented"):
        s3.list_object_versions(Bucket=table.bucket)
    with refused(400, "InvalidArgument"):
        s3.delete_object(Bucket=table.bucket, Key="f", VersionId="3")
    assert aws.read(s3, f"{table.location}/f") == b"kept"


@pytest.mark.parametrize(
    "option",
    [
        {"ServerSideEncryption": "aws:kms"},
        {"SSEKMSKeyId": "key"},
        {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32},
        {"ACL": "public-read"},
        {"Tagging": "a=b"},
        {"StorageClass": "GLACIER"},
        {"ObjectLockLegalHoldStatus": "ON"},
        {"WebsiteRedirectLocation": "/elsewhere"},
    ],
)
def test_options_that_would_not_be_honoured_are_refused(table, option):
    at = {"Bucket": table.bucket, "Key": "data/f"}
    for call in [table.s3.put_object, table.s3.create_multipart_upload]:
        with refused(400, "InvalidArgument", "not supported"):
            call(**at, **option)
    assert aws.keys(table.s3, table.bucket, "data/") == []
    table.s3.put_object(**at, ServerSideEncryption="AES256", ACL="private", StorageClass="STANDARD")
    assert table.s3.get_object_tagging(**at)["TagSet"] == []


def test_a_condition_that_is_not_enforced_deletes_nothing(table):
    at, when = {"Bucket": table.bucket, "Key": "f"}, datetime(2020, 1, 1, tzinfo=UTC)
    table.put("f", b"kept")
    for name, value in [("Size", 1), ("LastModifiedTime", when)]:
        with refused(400, "InvalidArgument", "no size or time"):
            table.s3.delete_object(**at, **{f"IfMatch{name}": value})
        with refused(400, "MalformedXML", "a size or a time"):
            table.s3.delete_objects(Bucket=table.bucket, Delete={"Objects": [{"Key": "f", name: value}]})
    upload = table.s3.create_multipart_upload(**at)["UploadId"]
    with refused(400, "InvalidArgument", "no size or time"):
        table.s3.abort_multipart_upload(**at, UploadId=upload, IfMatchInitiatedTime=when)
    assert aws.read(table.s3, f"{table.location}/f") == b"kept"


LONG_AGO = "Mon, 01 Jan 2001 00:00:00 GMT"


@pytest.mark.parametrize(
    ("method", "target", "header", "value"),
    [
        ("DELETE", "/f", "If-Unmodified-Since", LONG_AGO),
        ("DELETE", "/f", "If-Modified-Since", LONG_AGO),
        ("DELETE", "/f", "If-None-Match", "*"),
        ("POST", "?delete=", "If-Match", '"other"'),
        ("POST", "/f?uploads=", "If-None-Match", "*"),
        ("PUT", "/f", "If-Modified-Since", "Fri, 01 Jan 2100 00:00:00 GMT"),
        ("PUT", "/f", "If-Unmodified-Since", "2001-01-01T00:00:00Z"),
        ("PUT", "/f", "x-amz-copy-source-if-unmodified-since", "2001-01-01T00:00:00Z"),
        ("PUT", "/f", "Content-Range", "bytes 1-3/10"),
    ],
)
def test_a_change_with_a_header_that_would_be_ignored_is_refused(
    server, table, method, target, header, value
):
    table.put("f", b"kept")
    body = b"<Delete><Object><Key>f</Key></Object></Delete>" if "delete" in target else b""
    reply = Wire(server.access, method, f"/{table.bucket}{target}", {header: value}).send(body)
    assert reply.error == (400, "InvalidArgument") and header.lower().encode() in reply.body
    assert aws.read(table.s3, f"{table.location}/f") == b"kept"


def test_the_expected_owner_is_enforced(server, table):
    at, other = {"Bucket": table.bucket, "Key": "f"}, "999999999999"
    owner = aws.client(server.access, "sts").get_caller_identity()["Account"]
    table.s3.put_object(**at, Body=b"kept", ExpectedBucketOwner=owner)
    for call in [table.s3.put_object, table.s3.get_object, table.s3.delete_object]:
        with refused(403, "AccessDenied", "expected owner"):
            call(**at, ExpectedBucketOwner=other)
    copy = {"Bucket": table.bucket, "Key": "copy", "CopySource": at}
    with refused(403, "AccessDenied", "expected owner"):
        table.s3.copy_object(**copy, ExpectedSourceBucketOwner=other)
    table.s3.copy_object(**copy, ExpectedSourceBucketOwner=owner)
    assert aws.read(table.s3, f"{table.location}/copy") == b"kept"


def test_a_copy_onto_itself_must_change_something(table):
    at = {"Bucket": table.bucket, "Key": "f"}
    table.put("f", b"kept")
    with refused(400, "InvalidRequest", "onto itself"):
        table.s3.copy_object(**at, CopySource=at)
    table.s3.copy_object(**at, CopySource=at, MetadataDirective="REPLACE", ContentType="a/b")
    assert table.s3.head_object(**at)["ContentType"] == "a/b"


def test_a_post_form_is_not_supported(table):
    form = table.s3.generate_presigned_post(table.bucket, "f")
    reply = requests.post(form["url"], data=form["fields"], files={"file": b"x"}, timeout=30)
    assert reply.status_code == 501 and "presign a PUT" in reply.text


def test_acknowledged_bodies_survive_a_kill_and_none_is_on_disk_in_the_clear(start_server):
    server = start_server()
    rest = Rest(server.access)
    rest.create_namespace("n")
    marker = os.urandom(16).hex()
    table = rest.create_table("n", properties={"marker": marker})
    files = {table.put(f"data/{count}", marker.encode() * count): count for count in [1, 1000, 100_000]}
    server.kill()
    assert not [
        path for path in server.data.rglob("*") if path.is_file() and marker.encode() in path.read_bytes()
    ]
    s3 = aws.client(server.start().access)
    for location, count in files.items():
        assert aws.read(s3, location) == marker.encode() * count
