"""Format version 3, and writers whose clocks are wrong, over raw REST. Java reads each result."""

import json
import time

import pytest

from support import aws, commits
from support.random_commits import update
from support.rest import error, namespace_path, ok

V3 = {"format-version": "3"}
HOUR_MS = 3_600_000


@pytest.fixture
def v3(rest, namespace):
    return rest.create_table(namespace, "v", properties=V3)


def append(table, **fields):
    """Commits a snapshot to `main`, with these fields changed."""
    request = table.next_append()
    request["updates"][0]["snapshot"] |= commits.dashed(fields)
    return table.rest.post(table.path, request)


def schema_of(*columns):
    fields = [{"id": id_, "name": f"c{id_}", "required": False} | each for id_, each in enumerate(columns, 1)]
    return {"type": "struct", "schema-id": 0, "fields": fields}


def test_a_new_table_has_row_lineage_and_no_snapshot(v3, reference):
    metadata = v3.metadata()
    assert (metadata["format-version"], metadata["next-row-id"]) == (3, 0)
    assert metadata["current-snapshot-id"] is None
    assert "format-version" not in metadata["properties"]
    assert reference.read(metadata) == metadata


def test_row_ids_are_exact_beyond_two_to_the_53(v3, reference):
    ok(append(v3, added_rows=2**53 + 1))
    committed = ok(append(v3, added_rows=2))

    stored = v3.s3.get_object(Bucket=v3.bucket, Key=aws.split(committed["metadata-location"])[1])
    for metadata in (json.load(stored["Body"]), reference.read(v3.metadata())):
        assert metadata["next-row-id"] == 2**53 + 3
        assert [snapshot["first-row-id"] for snapshot in metadata["snapshots"]] == [0, 2**53 + 1]


def test_row_ids_that_a_writer_skipped_are_not_given_out_again(v3):
    assert ok(append(v3, first_row_id=100, added_rows=5))["metadata"]["next-row-id"] == 105


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"first_row_id": 4}, 409, "first-row-id is behind table next-row-id: 4 < 5"),
        ({"first_row_id": None, "added_rows": None}, 400, "first-row-id is null"),
        ({"added_rows": None}, 400, "added-rows"),
        ({"added_rows": -1}, 400, "cannot be negative"),
        ({"added_rows": 2**63 - 5}, 400, "overflow"),
        ({"first_row_id": 2**63}, 400, "64-bit"),
        ({"first_row_id": 5.5}, 400, "64-bit"),
    ],
)
def test_bad_row_lineage_changes_nothing(v3, fields, status, cause):
    before = ok(append(v3, added_rows=5))
    assert cause in error(append(v3, **fields), status)
    assert v3.load()["metadata-location"] == before["metadata-location"]


@pytest.mark.parametrize("version", [1, 2])
def test_an_upgrade_starts_row_lineage_and_is_final(rest, namespace, reference, version):
    table = rest.create_table(namespace, properties={"format-version": str(version)})
    old = table.append()

    upgraded = ok(table.commit([], [update("upgrade-format-version", format_version=3)]))["metadata"]
    assert (upgraded["format-version"], upgraded["next-row-id"], upgraded["current-snapshot-id"]) == (
        3,
        0,
        old,
    )
    assert "schema" not in upgraded and "partition-spec" not in upgraded

    ok(append(table, added_rows=7))
    assert reference.read(table.metadata())["next-row-id"] == 7
    downgrade = table.commit([], [update("upgrade-format-version", format_version=version)])
    assert f"Cannot downgrade v3 table to v{version}" in error(downgrade, 400)


@pytest.mark.parametrize(
    "column",
    [
        {"type": "variant"},
        {"type": "unknown"},
        {"type": "timestamp_ns"},
        {"type": "timestamptz_ns"},
        {"type": "geometry(srid:3857)"},
        {"type": "geography(srid:4269, karney)"},
        {"type": "long", "initial-default": 2**63 - 1, "write-default": -(2**53) - 1},
        {"type": "decimal(38, 2)", "initial-default": "123456789012345678901234567890123456.70"},
        {"type": "timestamp_ns", "initial-default": "2017-11-16T22:31:08.123456789"},
    ],
    ids=str,
)
def test_a_column_of_version_3_is_kept_there_and_refused_before(rest, namespace, table, reference, column):
    schema = schema_of(column)
    created = rest.create_table(namespace, "v", schema=schema, properties=V3)
    assert created.metadata()["schemas"] == reference.read(created.metadata())["schemas"] == [schema]

    too_early = rest.post(f"{namespace_path(namespace)}/tables", {"name": "old", "schema": schema})
    assert "not supported until v3" in error(too_early, 400)
    add = update("add-schema", schema=schema)
    assert "not supported until v3" in error(table.commit([], [add]), 400)
    ok(table.commit([], [update("upgrade-format-version", format_version=3), add]))


def test_a_default_that_java_could_not_read_is_refused(v3):
    add = update("add-schema", schema=schema_of({"type": "date", "write-default": "2023-02-29"}))
    assert "Invalid default value for c1" in error(v3.commit([], [add]), 400)


def test_encryption_keys_come_and_go(v3, reference):
    key = {
        "key-id": "k1",
        "encrypted-key-metadata": "a2V5",
        "encrypted-by-id": "kms",
        "properties": {"a": "b"},
    }
    ok(v3.commit([], [update("add-encryption-key", encryption_key=key)]))
    metadata = reference.read(ok(append(v3, key_id="k1"))["metadata"])
    assert (metadata["encryption-keys"], metadata["snapshots"][0]["key-id"]) == ([key], "k1")

    assert (
        "encryption-keys" not in ok(v3.commit([], [update("remove-encryption-key", key_id="k1")]))["metadata"]
    )


@pytest.mark.parametrize("error_ms", [-(2**63), -HOUR_MS, -59_000, 59_000, HOUR_MS, 2**62])
@pytest.mark.parametrize("earlier_commits", [0, 1])
def test_a_wrong_clock_does_not_block_the_next_commit(table, reference, error_ms, earlier_commits):
    for _ in range(earlier_commits):
        table.append()
    claimed = int(time.time() * 1000) + error_ms
    before = ok(append(table, timestamp_ms=claimed))
    assert before["metadata"]["snapshots"][-1]["timestamp-ms"] == claimed

    # Java's client applies its commit to the loaded document before it sends it.
    request = table.next_append()
    base = {"base": before["metadata"], "location": before["metadata-location"]}
    answer = reference.ask("commit-table", request=request, **base)
    assert answer["verdict"] == "changed", answer
    after = reference.read(ok(table.rest.post(table.path, request))["metadata"])
    assert len(after["snapshot-log"]) == earlier_commits + 2
    assert abs(after["last-updated-ms"] - time.time() * 1000) < 60_000


def test_a_document_from_the_future_cannot_be_registered(rest, namespace, table):
    metadata = table.metadata()
    metadata["last-updated-ms"] += HOUR_MS
    location = table.put("metadata/00001-future.metadata.json", json.dumps(metadata).encode())
    ok(rest.delete(table.path), 204)

    reply = rest.post(f"{namespace_path(namespace)}/register", {"name": "t", "metadata-location": location})
    assert "check the writer's clock" in error(reply, 400)
