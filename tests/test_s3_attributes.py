"""GetObjectAttributes, the checksums of parts, and the id in an error."""

import base64
import hashlib
import os

import pytest
from botocore.exceptions import ClientError

from support.s3wire import Wire, refused

ALL = ["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"]


def digest(algorithm, data):
    return base64.b64encode(hashlib.new(algorithm, data).digest()).decode()


@pytest.mark.parametrize("algorithm", ["SHA512", "MD5"])
def test_a_checksum_is_checked_kept_and_returned(server, s3, table, algorithm):
    header, right = f"x-amz-checksum-{algorithm.lower()}", digest(algorithm, b"hello")

    def put(value):
        return Wire(server.access, "PUT", f"/{table.bucket}/f", {header: value}).send(b"hello")

    assert put(digest(algorithm, b"other")).error == (400, "BadDigest")
    assert put(right).status == 200
    head = s3.head_object(Bucket=table.bucket, Key="f", ChecksumMode="ENABLED")
    assert head["ResponseMetadata"]["HTTPHeaders"][header] == right


def test_the_attributes_of_a_whole_file(s3, table):
    file = {"Bucket": table.bucket, "Key": "f"}
    put = s3.put_object(**file, Body=b"hello", ChecksumAlgorithm="SHA256")
    found = s3.get_object_attributes(**file, ObjectAttributes=ALL)
    assert (found["ETag"], found["ObjectSize"], found["StorageClass"]) == (
        put["ETag"].strip('"'),
        5,
        "STANDARD",
    )
    assert found["Checksum"] == {"ChecksumSHA256": digest("sha256", b"hello"), "ChecksumType": "FULL_OBJECT"}
    assert "ObjectParts" not in found and found["LastModified"] == s3.head_object(**file)["LastModified"]
    assert "ETag" not in s3.get_object_attributes(**file, ObjectAttributes=["ObjectSize"])
    with refused(400, "InvalidArgument"):
        s3.get_object_attributes(**file, ObjectAttributes=["Colour"])
    with refused(404, "NoSuchKey"):
        s3.get_object_attributes(Bucket=table.bucket, Key="none", ObjectAttributes=ALL)


@pytest.mark.parametrize("algorithm", ["SHA256", "CRC64NVME"])
def test_each_part_keeps_its_checksum(s3, table, algorithm):
    file, field = {"Bucket": table.bucket, "Key": "m"}, f"Checksum{algorithm}"
    upload = file | {"UploadId": s3.create_multipart_upload(**file, ChecksumAlgorithm=algorithm)["UploadId"]}
    bodies, parts = [os.urandom(5 << 20), b"last"], []
    for number, body in enumerate(bodies, 1):
        sent = s3.upload_part(**upload, PartNumber=number, Body=body, ChecksumAlgorithm=algorithm)
        parts.append({"PartNumber": number, "ETag": sent["ETag"], field: sent[field]})
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})

    for part, body in zip(parts, bodies, strict=True):
        read = s3.get_object(**file, PartNumber=part["PartNumber"], ChecksumMode="ENABLED")
        assert (read[field], read["Body"].read()) == (part[field], body)
    assert field not in s3.get_object(**file, Range="bytes=0-3", ChecksumMode="ENABLED")
    first = s3.get_object_attributes(**file, ObjectAttributes=ALL, MaxParts=1)["ObjectParts"]
    assert (first["TotalPartsCount"], first["IsTruncated"], first["NextPartNumberMarker"]) == (2, True, 1)
    rest = s3.get_object_attributes(**file, ObjectAttributes=ALL, PartNumberMarker=1)["ObjectParts"]
    assert rest["Parts"] == [{"PartNumber": 2, "Size": 4, field: parts[1][field]}] and not rest["IsTruncated"]


def test_an_error_has_the_id_of_its_request(server, s3, table):
    reply = Wire(server.access, "GET", f"/{table.bucket}/none").send()
    assert f"<RequestId>{reply.headers['x-amz-request-id']}</RequestId>" in reply.body.decode()
    with pytest.raises(ClientError) as caught:
        s3.get_object(Bucket=table.bucket, Key="none")
    assert caught.value.response["ResponseMetadata"]["RequestId"]
