"""Every form of a body, and every way in which one can be wrong. A wrong one leaves no object."""

import base64
import hashlib
import os
import select
import socket
import zlib

import pytest

from support import aws
from support.rest import Rest
from support.s3wire import SIGNED_CHUNKS, SIGNED_CHUNKS_AND_TRAILER, UNSIGNED, UNSIGNED_CHUNKS, Wire

OF_HELLO = {
    "crc32": "NhCmhg==",
    "crc32c": "mnG7TA==",
    "crc64nvme": "M3eFcAZSQlc=",
    "sha1": "qvTGHdzF6KLavt4PO0gs2a6pQ00=",
    "sha256": "LPJNul+wow4m6DsqxbninhsWHlwfp0JecwQzYpOLmCQ=",
}
CHUNKED_FORMS = [UNSIGNED, UNSIGNED_CHUNKS, SIGNED_CHUNKS, SIGNED_CHUNKS_AND_TRAILER]


@pytest.fixture
def put(server, table):
    """Starts a PUT of `data/f`."""
    return lambda headers=None, claim=UNSIGNED, query="": Wire(
        server.access, "PUT", f"/{table.bucket}/data/f{query}", headers, claim
    )


def stored(table) -> bytes | None:
    return (
        aws.read(table.s3, f"{table.location}/data/f") if aws.keys(table.s3, table.bucket, "data/") else None
    )


def chunked(put, form: str, chunks: list[bytes]) -> tuple[Wire, list[bytes]]:
    data = b"".join(chunks)
    headers = {"Content-Encoding": "aws-chunked", "x-amz-decoded-content-length": str(len(data))}
    trailer = ""
    if form != SIGNED_CHUNKS:
        headers["x-amz-trailer"] = "x-amz-checksum-crc32"
        trailer = f"x-amz-checksum-crc32:{base64.b64encode(zlib.crc32(data).to_bytes(4)).decode()}"
    request = put(headers, form)
    return request, request.frames(chunks, trailer)


@pytest.mark.parametrize("form", CHUNKED_FORMS)
@pytest.mark.parametrize("sizes", [[], [5], [70_000, 1, 900_000]])
@pytest.mark.parametrize("http_chunks", [False, True])
def test_framing_is_not_stored(table, put, form, sizes, http_chunks):
    chunks = [os.urandom(size) for size in sizes]
    request, frames = chunked(put, form, chunks)
    assert request.send(*frames, http_chunks=http_chunks).status == 200
    assert stored(table) == b"".join(chunks)
    assert "ContentEncoding" not in table.s3.head_object(Bucket=table.bucket, Key="data/f")


@pytest.mark.parametrize("form", CHUNKED_FORMS)
def test_a_body_cut_at_a_chunk_boundary_is_incomplete(table, put, form):
    request, frames = chunked(put, form, [os.urandom(70_000), b"last"])
    for count in range(len(frames)):
        assert request.send(*frames[:count], http_chunks=True).error == (400, "IncompleteBody")
    assert stored(table) is None


def test_signed_chunks_cannot_be_changed_moved_or_stripped(table, put):
    request, (one, two, end, trailers) = chunked(put, SIGNED_CHUNKS_AND_TRAILER, [b"one!", b"two!"])
    for frames in [
        [one.replace(b"one!", b"uno!"), two, end, trailers],
        [two, one, end, trailers],
        [one, end, trailers],
        [b"4\r\none!\r\n", two, end, trailers],
        [one, two, end, b"x-amz-checksum-crc32:AAAAAA==" + trailers[trailers.index(b"\r\n") :]],
        [one, two, end, trailers.split(b"\r\n")[0] + b"\r\n\r\n"],
    ]:
        assert request.send(*frames).error == (403, "SignatureDoesNotMatch")
    assert stored(table) is None


@pytest.mark.parametrize("algorithm", OF_HELLO)
@pytest.mark.parametrize("as_trailer", [False, True])
@pytest.mark.parametrize("as_part", [False, True])
def test_checksums_are_verified(table, put, algorithm, as_trailer, as_part):
    at = {"Bucket": table.bucket, "Key": "data/f"}
    name, value = f"x-amz-checksum-{algorithm}", OF_HELLO[algorithm]
    upload = table.s3.create_multipart_upload(**at)["UploadId"]
    query = f"?partNumber=1&uploadId={upload}" if as_part else ""

    def send(data: bytes):
        if not as_trailer:
            return put({name: value}, query=query).send(data)
        request = put({"x-amz-trailer": name, "x-amz-decoded-content-length": "5"}, UNSIGNED_CHUNKS, query)
        return request.send(*request.frames([data], f"{name}:{value}"), http_chunks=True)

    assert send(b"jello").error == (400, "BadDigest")
    assert stored(table) is None and "Parts" not in table.s3.list_parts(**at, UploadId=upload)
    reply = send(b"hello")
    assert (reply.status, reply.headers[name]) == (200, value)
    if as_part:
        parts = [{"PartNumber": 1, "ETag": reply.headers["etag"]}]
        table.s3.complete_multipart_upload(**at, UploadId=upload, MultipartUpload={"Parts": parts})
    else:
        assert table.s3.head_object(**at, ChecksumMode="ENABLED")[f"Checksum{algorithm.upper()}"] == value
    assert stored(table) == b"hello"


@pytest.mark.parametrize("size", [5, 700_000])
def test_the_signed_hash_and_content_md5_are_verified(table, put, size):
    data, other = os.urandom(size), os.urandom(size)
    md5 = {"Content-MD5": base64.b64encode(hashlib.md5(data).digest()).decode()}
    sha256 = hashlib.sha256(data).hexdigest()
    assert put(claim=sha256).send(other).error == (400, "XAmzContentSHA256Mismatch")
    assert put(md5).send(other).error == (400, "BadDigest")
    assert stored(table) is None
    assert put(md5, sha256).send(data).status == 200
    assert stored(table) == data


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Content-MD5": "short"}, "InvalidDigest"),
        ({"x-amz-checksum-crc32": "AAAA"}, "InvalidRequest"),
        (
            {"x-amz-checksum-crc32": OF_HELLO["crc32"], "x-amz-checksum-sha1": OF_HELLO["sha1"]},
            "InvalidRequest",
        ),
        ({"x-amz-checksum-md4": "AAAA"}, "InvalidArgument"),
        ({"x-amz-trailer": "x-amz-meta-late"}, "InvalidArgument"),
    ],
)
def test_a_promise_that_cannot_be_checked_is_refused(table, put, headers, code):
    assert put(headers).send(b"hello").error == (400, code)
    assert stored(table) is None


def test_an_xml_body_is_held_to_its_hash_and_bounded(server, table):
    table.put("data/f", b"kept")
    xml = b"<Delete><Object><Key>data/f</Key></Object></Delete>"

    def delete(headers=None, claim=UNSIGNED) -> Wire:
        return Wire(server.access, "POST", f"/{table.bucket}?delete", headers, claim)

    assert delete(claim=hashlib.sha256(b"").hexdigest()).send(xml).error == (400, "XAmzContentSHA256Mismatch")
    assert delete({"x-amz-checksum-crc32": OF_HELLO["crc32"]}).send(xml).error == (400, "BadDigest")
    for http_chunks in [False, True]:
        assert delete().send(xml, b" " * (9 << 20), http_chunks=http_chunks).error == (400, "EntityTooLarge")
    assert stored(table) == b"kept"


@pytest.mark.parametrize("sent", [0, 10, 700_000])
def test_a_connection_that_ends_early_keeps_the_old_object(table, put, sent):
    table.put("data/f", b"old")
    request = put()
    with request.start(sent + 1) as connection:
        connection.sendall(b"x" * sent)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(4096):
            pass
    assert stored(table) == b"old"


def test_continue_is_sent_only_when_the_body_is_wanted(table, put):
    request = put({"Expect": "100-continue", "If-None-Match": "*"})
    with request.start(5) as connection:
        assert connection.recv(4096) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"hello")
        assert request.reply(connection).status == 200
    with request.start(5) as connection:
        refusal = connection.recv(4096)
        assert refusal.startswith(b"HTTP/1.1 412") and b"connection: close" in refusal
    request = put({"Expect": "100-continue"})
    with request.start((5 << 30) + 1) as connection:
        assert request.reply(connection).error == (400, "EntityTooLarge")


def test_a_refusal_reaches_a_client_that_sends_without_asking(table, put):
    table.put("data/f", b"old")
    assert put({"If-None-Match": "*"}).send(bytes(20 << 20)).error == (412, "PreconditionFailed")


@pytest.mark.parametrize("trickle", [b"", b"x"])
def test_a_slow_sender_is_cut_off(start_server, trickle):
    server = start_server("--body-timeout", "1s")
    rest = Rest(server.access)
    rest.create_namespace("n")
    table = rest.create_table("n")
    request = Wire(server.access, "PUT", f"/{table.bucket}/data/f")
    with request.start(1000) as connection:
        while not select.select([connection], [], [], 0.3)[0]:
            connection.sendall(trickle)
        assert request.reply(connection).error == (400, "RequestTimeout")
    assert stored(table) is None
