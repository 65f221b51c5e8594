"""What format v3 adds to schemas, partition specs and sort orders, and Java does not write yet."""

import json

import pytest

from support import aws, commits
from support.rest import error, namespace_path, ok

V3 = {"format-version": "3"}
# A new table's columns are numbered anew, from 1.
COLUMNS = [{"id": at, "name": name, "type": "long", "required": False} for at, name in [(7, "a"), (8, "b")]]
SCHEMA = {"type": "struct", "fields": COLUMNS}
ORDER = {"direction": "asc", "null-order": "nulls-first"}


def create(rest, namespace, sources, transform="zorder", properties=V3):
    field = {"transform": transform} | sources
    layout = {
        "partition-spec": {"fields": [field | {"name": "p"}]},
        "write-order": {"fields": [field | ORDER]},
    }
    body = {"name": "t", "schema": SCHEMA, "properties": properties} | layout
    return rest.post(f"{namespace_path(namespace)}/tables", body)


def fields(metadata):
    return metadata["partition-specs"][-1]["fields"] + metadata["sort-orders"][-1]["fields"]


@pytest.mark.parametrize(
    ("given", "transform", "stored"),
    [
        ({"source-ids": [8, 7]}, "zorder", (2, [2, 1])),
        ({"source-ids": [8]}, "identity", (2, None)),
        ({"source-id": 8, "source-ids": [8]}, "identity", (2, None)),
    ],
)
def test_source_ids_are_renumbered_and_stay_readable(
    rest, catalog, reference, namespace, given, transform, stored
):
    metadata = ok(create(rest, namespace, given, transform))["metadata"]
    assert [(it["source-id"], it.get("source-ids")) for it in fields(metadata)] == [stored] * 2
    reference.read(metadata)
    assert catalog.load_table(f"{namespace}.t").spec().fields[0].source_id == 2


@pytest.mark.parametrize(
    ("given", "transform", "version", "cause"),
    [
        ({"source-ids": [7, 8]}, "zorder", "2", "not supported until v3"),
        ({"source-ids": [7, 8]}, "bucket[4]", "3", "takes one column"),
        ({"source-ids": [7, 9]}, "zorder", "3", "Cannot find source column"),
        ({"source-ids": []}, "zorder", "3", "it is empty"),
        ({"source-id": 7, "source-ids": [8]}, "identity", "3", "does not start with the source-id"),
    ],
)
def test_bad_source_ids_are_refused(rest, namespace, given, transform, version, cause):
    assert cause in error(create(rest, namespace, given, transform, {"format-version": version}), 400)


def test_a_document_with_only_source_ids_is_registered(rest, namespace):
    document = ok(create(rest, namespace, {"source-ids": [7, 8]}))["metadata"]
    for field in fields(document):
        del field["source-id"]
    table = rest.table(namespace)
    location = table.put("metadata/own.metadata.json", json.dumps(document).encode())
    request = {"name": "t", "metadata-location": location, "overwrite": True}
    ok(rest.post(f"{namespace_path(namespace)}/register", request))
    changed = ok(table.commit([], [commits.set_properties({"a": "b"})]))["metadata"]
    assert [field["source-ids"] for field in fields(changed)] == [[1, 2]] * 2


def add_point(table, **defaults):
    x = {"id": 4, "name": "x", "type": "long", "required": False}
    x |= {"initial-default": 7} if "initial_default" in defaults else {}
    point = {"id": 3, "name": "point", "type": {"type": "struct", "fields": [x]}, "required": False}
    schema = commits.SCHEMA | {"fields": [*commits.SCHEMA["fields"], point | commits.dashed(defaults)]}
    return table.commit(
        [], [{"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}]
    )


def test_a_struct_defaults_to_an_empty_object_in_v3_only(rest, reference, namespace, table):
    assert "not supported until v3" in error(add_point(table, write_default={}), 400)
    ok(table.commit([], [{"action": "upgrade-format-version", "format-version": 3}]))
    assert "null or {}" in error(add_point(table, initial_default={"4": 1}), 400)
    ok(add_point(table, initial_default={}, write_default={}))
    point = table.metadata()["schemas"][-1]["fields"][-1]
    assert point["initial-default"] == point["write-default"] == {}
    # docs/reference/compatibility.md warns of this.
    assert "document" not in reference.ask("read-table", base=table.metadata())


def test_compaction_never_writes_null_for_a_struct_with_a_default(server, rest, duckdb, s3, namespace):
    table = rest.create_table(namespace, properties=V3)
    for at in range(2):
        duckdb.execute(f"INSERT INTO lake.{namespace}.t VALUES ({at}, 'a')")
    ok(add_point(table, initial_default={}))
    before = set(aws.keys(s3, table.bucket))
    said = server.run("maintain", f"{namespace}.t", "--only", "compaction").stdout
    written = [key for key in set(aws.keys(s3, table.bucket)) - before if key.endswith(".parquet")]
    assert "point is missing, and has a nested default" in said and not written
