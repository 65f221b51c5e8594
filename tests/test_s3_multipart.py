"""Multipart uploads, with boto3."""

import base64
import hashlib
import io
import os

import pytest
from boto3.s3.transfer import TransferConfig

from support import aws
from support.access import Access
from support.s3wire import refused

MIB = 1 << 20
HELLO_CRC64NVME = "M3eFcAZSQlc="


class Upload:
    def __init__(self, s3, bucket: str, key: str = "data/m", **options) -> None:
        self.s3, self.file = s3, {"Bucket": bucket, "Key": key}
        self.at = self.file | {"UploadId": s3.create_multipart_upload(**self.file, **options)["UploadId"]}

    def part(self, number: int, data: bytes, **options) -> dict:
        etag = self.s3.upload_part(**self.at, PartNumber=number, Body=data, **options)["ETag"]
        return {"PartNumber": number, "ETag": etag}

    def complete(self, *parts: dict, **options) -> dict:
        return self.s3.complete_multipart_upload(**self.at, MultipartUpload={"Parts": parts}, **options)

    def read(self) -> bytes:
        return self.s3.get_object(**self.file)["Body"].read()


def test_managed_transfers(table):
    data = os.urandom(11 * MIB)
    config = TransferConfig(multipart_threshold=5 * MIB, multipart_chunksize=5 * MIB)
    table.s3.upload_fileobj(io.BytesIO(data), table.bucket, "up", {"Metadata": {"k": "v"}}, Config=config)
    head = table.s3.head_object(Bucket=table.bucket, Key="up")
    md5s = b"".join(hashlib.md5(data[at : at + 5 * MIB]).digest() for at in range(0, len(data), 5 * MIB))
    assert (head["ETag"], head["Metadata"]) == (f'"{hashlib.md5(md5s).hexdigest()}-3"', {"k": "v"})

    second = table.s3.get_object(Bucket=table.bucket, Key="up", PartNumber=2)
    assert (second["PartsCount"], second["Body"].read()) == (3, data[5 * MIB : 10 * MIB])
    with refused(416):
        table.s3.get_object(Bucket=table.bucket, Key="up", PartNumber=4)

    table.s3.copy({"Bucket": table.bucket, "Key": "up"}, table.bucket, "copy", Config=config)
    copied = io.BytesIO()
    table.s3.download_fileobj(table.bucket, "copy", copied, Config=config)
    assert copied.getvalue() == data


@pytest.mark.parametrize("sent", [{"ChecksumCRC64NVME": HELLO_CRC64NVME}, {}])
def test_crc64nvme_covers_the_whole_object_when_only_etags_are_listed(table, sent):
    s3 = aws.client(Access.vended(table.first["config"]), request_checksum_calculation="when_required")
    upload = Upload(s3, table.bucket, ChecksumAlgorithm="CRC64NVME")
    upload.complete(upload.part(1, b"hello", **sent))
    head = s3.head_object(**upload.file, ChecksumMode="ENABLED")
    assert (head["ChecksumCRC64NVME"], head["ChecksumType"]) == (HELLO_CRC64NVME, "FULL_OBJECT")


def test_sha256_is_a_checksum_of_the_parts_checksums(table):
    upload = Upload(table.s3, table.bucket, ChecksumAlgorithm="SHA256")
    digest = hashlib.sha256(b"hello").digest()
    part = upload.part(1, b"hello", ChecksumAlgorithm="SHA256")
    done = upload.complete(part | {"ChecksumSHA256": base64.b64encode(digest).decode()})
    composite = base64.b64encode(hashlib.sha256(digest).digest()).decode()
    assert (done["ChecksumSHA256"], done["ChecksumType"]) == (f"{composite}-1", "COMPOSITE")
    for algorithm, kind in [("SHA256", "FULL_OBJECT"), ("CRC64NVME", "COMPOSITE")]:
        with refused(400, "InvalidArgument", algorithm):
            Upload(table.s3, table.bucket, ChecksumAlgorithm=algorithm, ChecksumType=kind)


def test_a_wrong_completion_makes_no_object(table):
    upload = Upload(table.s3, table.bucket)
    one, two = upload.part(1, b"small"), upload.part(2, b"hello")
    for code, parts, options in [
        ("MalformedXML", [], {}),
        ("InvalidPartOrder", [two, one], {}),
        ("EntityTooSmall", [one, two], {}),
        ("InvalidPart", [two | {"ETag": one["ETag"]}], {}),
        ("BadDigest", [one], {"ChecksumCRC64NVME": HELLO_CRC64NVME}),
        ("InvalidRequest", [two], {"MpuObjectSize": 6}),
    ]:
        with refused(400, code):
            upload.complete(*parts, **options)
    for number in [0, 10_001]:
        with refused(400, "InvalidArgument"):
            upload.part(number, b"x")
    assert aws.keys(table.s3, table.bucket, "data/") == []
    upload.complete(two, ChecksumCRC64NVME=HELLO_CRC64NVME, MpuObjectSize=5)
    assert upload.read() == b"hello"


def test_a_resent_completion_gets_the_first_answer_and_a_rival_does_not(table):
    winner, rival = Upload(table.s3, table.bucket), Upload(table.s3, table.bucket)
    part = winner.part(1, b"winner")
    first = winner.complete(part, IfNoneMatch="*")
    assert winner.complete(part, IfNoneMatch="*")["ETag"] == first["ETag"]
    with refused(412, "PreconditionFailed"):
        rival.complete(rival.part(1, b"rival"), IfNoneMatch="*")
    assert winner.read() == b"winner"


def test_parts_and_uploads_are_listed_until_aborted(table):
    uploads = [Upload(table.s3, table.bucket, key) for key in ["data/a", "data/a", "data/b", "other"]]
    parts = [uploads[0].part(number, b"x" * number) for number in [1, 4, 9]]
    paging = {"PaginationConfig": {"PageSize": 1}}

    def listed() -> list[str]:
        pages = table.s3.get_paginator("list_multipart_uploads").paginate(
            Bucket=table.bucket, Prefix="data/", **paging
        )
        return [entry["UploadId"] for entry in pages.build_full_result().get("Uploads", [])]

    found = table.s3.get_paginator("list_parts").paginate(**uploads[0].at, **paging).build_full_result()
    assert [(part["Size"], part["ETag"]) for part in found["Parts"]] == [
        tuple(part.values()) for part in parts
    ]
    assert listed() == [upload.at["UploadId"] for upload in uploads[:3]]

    table.s3.abort_multipart_upload(**uploads[0].at)
    assert listed() == [upload.at["UploadId"] for upload in uploads[1:3]]
    with refused(404, "NoSuchUpload"):
        uploads[0].complete(parts[0])


def test_an_upload_is_bound_to_its_table_and_key(s3, rest, namespace, table):
    upload = Upload(s3, table.bucket)
    other = rest.create_table(namespace, "other")
    for moved in [{"Key": "data/other"}, {"Bucket": other.bucket}, {"UploadId": "none"}]:
        with refused(404, "NoSuchUpload"):
            s3.upload_part(**upload.at | moved, PartNumber=1, Body=b"x")
        with refused(404, "NoSuchUpload"):
            s3.abort_multipart_upload(**upload.at | moved)


def test_a_part_is_copied_from_a_range_inside_its_source(table):
    table.put("source", b"0123456789")
    upload = Upload(table.s3, table.bucket)
    copy = upload.at | {"PartNumber": 1, "CopySource": f"{table.bucket}/source"}
    with refused(416, "InvalidRange"):
        table.s3.upload_part_copy(**copy, CopySourceRange="bytes=2-10")
    with refused(400, "InvalidArgument"):
        table.s3.upload_part_copy(**copy, CopySourceRange="bytes=2-")
    etag = table.s3.upload_part_copy(**copy, CopySourceRange="bytes=2-4")["CopyPartResult"]["ETag"]
    upload.complete({"PartNumber": 1, "ETag": etag})
    assert upload.read() == b"234"
