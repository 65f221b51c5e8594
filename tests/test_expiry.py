"""What expiry keeps for writers and planners, and how it treats a table with a file that cannot be read."""

import json

import pytest
from botocore.exceptions import ClientError
from pyiceberg.table.statistics import BlobMetadata, StatisticsFile

from support import aws, commits, iceberg
from support.iceberg import ARROW_SCHEMA, assert_whole, data_files, rows, stored_files, values
from support.maintenance import maintain
from support.rest import ok

NOW = ("--older-than", "0s")
EXPIRE = ("--only", "expiry", *NOW)


@pytest.fixture
def name(namespace):
    return f"{namespace}.t"


@pytest.fixture
def t(catalog, name):
    return catalog.create_table(name, ARROW_SCHEMA)


def put(s3, table, key):
    s3.put_object(Bucket=aws.split(table.location())[0], Key=key, Body=b"neither Avro nor Parquet")
    return f"{table.location()}/{key}"


def test_the_chain_back_to_each_connectors_offsets_is_kept_until_the_table_says_otherwise(server, t, name):
    for letter, group in zip("abcd", ["one", "one", "two", "two"], strict=True):
        t.append(rows(letter), snapshot_properties={f"kafka.connect.offsets.control.{group}": '{"0":1}'})
    t.append(rows("e"))
    ids = [snapshot.snapshot_id for snapshot in t.snapshots()]
    assert maintain(server, name, *NOW)["snapshots"] == (6, 5)
    assert [snapshot.snapshot_id for snapshot in t.refresh().snapshots()][:4] == ids[1:]

    t.transaction().set_properties({"floeberg.history.max-writer-age-ms": "0"}).commit_transaction()
    assert maintain(server, name, *NOW)["snapshots"] == (5, 1)
    assert values(t.refresh()) == list("abcde")


def test_statistics_outlast_a_compaction_but_not_a_change_of_rows(server, s3, t, name):
    for letter in "ab":
        t.append(rows(letter))
    head, path = t.current_snapshot(), put(s3, t, "metadata/table.stats")
    source = {"snapshot_id": head.snapshot_id, "sequence_number": head.sequence_number}
    blob = BlobMetadata(type="apache-datasketches-theta-v1", fields=[2], properties={"ndv": "2"}, **source)
    sizes = {"file_size_in_bytes": 24, "file_footer_size_in_bytes": 8}
    statistics = StatisticsFile(
        snapshot_id=head.snapshot_id, statistics_path=path, blob_metadata=[blob], **sizes
    )
    t.update_statistics().set_statistics(statistics).commit()

    assert maintain(server, name, *NOW)["snapshots"] == (3, 1)
    heir = t.refresh().current_snapshot().snapshot_id
    assert t.metadata.statistics == [statistics.model_copy(update={"snapshot_id": heir})]
    assert path in stored_files(server.access, t)

    t.append(rows("c"))
    maintain(server, name, *EXPIRE)
    assert t.refresh().metadata.statistics == [] and path not in stored_files(server.access, t)


def add_unreadable_snapshot(rest, s3, t):
    """Puts a snapshot on `main` whose manifest list is not Avro, and gives that list."""
    remote, path = rest.table(*t.name()), put(s3, t, "metadata/unreadable.avro")
    parent = t.current_snapshot()
    added = commits.add_snapshot(7, parent.sequence_number + 1, path, parent.snapshot_id)
    ok(remote.commit([], [added, commits.set_ref("main", 7)]))
    return path


def test_expiry_cures_a_table_whose_old_manifest_list_is_unreadable(server, rest, s3, t, name):
    t.append(rows("old"))
    [old] = data_files(t)
    t.overwrite(rows("new"))
    unreadable = add_unreadable_snapshot(rest, s3, t)
    ok(rest.table(*t.name()).commit([], [commits.set_ref("main", t.current_snapshot().snapshot_id)]))
    stray, doomed = put(s3, t, "data/stray"), put(s3, t, "data/doomed")
    bucket, key = aws.split(doomed)
    with pytest.raises(ClientError, match="Cannot tell which files are live"):
        aws.client(server.access).delete_object(Bucket=bucket, Key=key)

    foretold = maintain(server, name, "--dry-run", *EXPIRE)
    stored = stored_files(server.access, t)
    assert maintain(server, name, *EXPIRE)["snapshots"] == foretold["snapshots"] == (4, 1)
    freed = stored - stored_files(server.access, t)
    assert {old, unreadable} <= freed and not {stray, doomed} & freed
    assert len(freed) == foretold["stored files"][0] - foretold["stored files"][1]

    s3.delete_object(Bucket=bucket, Key=key)
    maintain(server, name, *NOW)
    assert not {stray, doomed} & stored_files(server.access, t)
    assert values(t.refresh()) == ["new"]
    assert_whole(server.access, name)


def test_expiry_keeps_the_way_back_from_a_snapshot_that_is_unreadable_and_stays(server, rest, s3, t, name):
    t.append(rows("a"))
    unreadable = add_unreadable_snapshot(rest, s3, t)
    put(s3, t, "data/perhaps-live")
    stored = stored_files(server.access, t)
    done = server.run("maintain", name, "--json", *EXPIRE, check=False)
    assert done.returncode == 1 and unreadable in json.loads(done.stdout)["jobs"][0]["outcome"]["failed"]
    assert len(iceberg.catalog(server.access).load_table(name).snapshots()) == 2
    assert stored_files(server.access, t) == stored
