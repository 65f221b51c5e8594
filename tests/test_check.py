"""`floeberg check` names each file that is missing or damaged."""

import random
from dataclasses import dataclass
from pathlib import Path

import pytest
from pyiceberg.table import Table

from support import aws, iceberg
from support.access import Access
from support.rest import Rest
from support.server import Server, floeberg

# Too large to be kept in the database, so that each is a file of the storage.
BLOB_BYTES = 200_000


@dataclass
class Lake:
    server: Server
    table: Table

    def put(self, key: str) -> tuple[str, Path]:
        """Uploads an object, and returns its location and the file that holds its bytes."""
        before, (bucket, _) = self.blobs(), aws.split(self.table.location())
        aws.client(self.server.access).put_object(Bucket=bucket, Key=key, Body=random.randbytes(BLOB_BYTES))
        [blob] = self.blobs() - before
        return f"s3://{bucket}/{key}", blob

    def blobs(self) -> set[Path]:
        return set(self.server.data.glob("blobs/*/*"))

    def faults(self, *flags: str) -> dict[str, str]:
        """What `floeberg check` says of each location."""
        done = self.server.run("check", *flags, check=False)
        *lines, summary = done.stdout.splitlines()
        assert done.returncode == (1 if lines else 0), done.stderr
        assert f"{len(lines) or 'no'} fault" in summary
        return dict(line.split(": ", 1)[1].split(" ", 1) for line in lines)


@pytest.fixture
def lake(start_server, backend):
    server = start_server(backend=backend)
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", iceberg.ARROW_SCHEMA)
    table.append(iceberg.rows("a"))
    table.overwrite(iceberg.rows("b"))
    return Lake(server, table)


def test_removed_truncated_corrupt_and_swapped_blobs_are_each_named(lake):
    names = ("whole", "removed", "truncated", "corrupt", "left", "right")
    locations, blobs = zip(*(lake.put(f"data/{name}") for name in names), strict=True)
    assert lake.faults() == lake.faults("--deep") == {}

    _, removed, truncated, corrupt, left, right = blobs
    removed.unlink()
    truncated.write_bytes(truncated.read_bytes()[:-1])
    flipped = bytearray(corrupt.read_bytes())
    flipped[BLOB_BYTES // 2] ^= 1
    corrupt.write_bytes(flipped)
    left_bytes = left.read_bytes()
    left.write_bytes(right.read_bytes())
    right.write_bytes(left_bytes)

    quick = lake.faults()
    assert list(quick) == list(locations[1:3])
    assert "is missing from the storage" in quick[locations[1]] and "wrong length" in quick[locations[2]]
    assert set(lake.faults("--deep")) == set(locations[1:])


def test_files_that_any_retained_snapshot_lacks_are_named(lake):
    rest, s3 = Rest(lake.server.access), aws.client(lake.server.access)
    lacking = rest.create_table("n", "lacking")
    absent = f"{lacking.location}/data/absent.parquet"
    table = iceberg.catalog(lake.server.access).load_table("n.lacking")
    iceberg.append_paths(table, [absent, "s3://elsewhere/not-ours.parquet"])
    table.delete()
    assert not iceberg.data_files(table)
    lacking.manifest_list = lacking.put("metadata/junk.avro", b"junk")
    lacking.append("other")

    assert lake.faults() == {
        absent: "is missing",
        lacking.manifest_list: "cannot be read: not an Avro container file",
    }
    assert "000000000000/warehouse/n.lacking: " in lake.server.run("check", check=False).stdout
    s3.put_object(Bucket=lacking.bucket, Key="data/absent.parquet", Body=b"x")
    assert list(lake.faults()) == [lacking.manifest_list]


def test_a_dropped_table_may_lose_files_but_its_trash_must_be_whole(lake):
    s3, (location, blob) = aws.client(lake.server.access), lake.put("data/extra")
    stored = iceberg.stored_files(lake.server.access, lake.table)
    iceberg.catalog(lake.server.access).drop_table("n.t")
    for bucket, key in map(aws.split, stored):
        s3.delete_object(Bucket=bucket, Key=key)
    assert lake.faults("--deep") == {}
    blob.unlink()
    assert list(lake.faults()) == [location]


def test_every_object_is_counted_once_across_pages(start_server):
    server = start_server()
    rest = Rest(server.access)
    rest.create_namespace("n")
    rest.create_table("n", "staged", stage_create=True)
    table = rest.create_table("n")
    for number in range(120):
        table.put(f"data/{number}", b"x")
    assert "Checked 2 tables and 121 objects" in server.run("check", "--deep").stdout


def test_only_the_operator_may_check(server, table):
    refused = floeberg("check", env=Access.vended(table.first["config"]).env(), check=False)
    assert refused.returncode != 0 and not refused.stdout
    assert "only the files of one table" in refused.stderr
