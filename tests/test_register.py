"""Documents that clients bring: register, with and without overwrite, and unregister."""

import gzip
import json
import uuid

import pytest

from support import aws, iceberg
from support.rest import error, ok


def register(table, location, name="t", **more):
    body = {"name": name, "metadata-location": location, **more}
    return table.rest.post(f"namespaces/{table.namespace[0]}/register", body)


@pytest.mark.parametrize(
    "suffix", [".gz.metadata.json", ".metadata.json.gz", ".gzip.metadata.json", ".metadata.json"]
)
def test_gzip_is_known_by_its_content(catalog, namespace, suffix):
    table = catalog.create_table(f"{namespace}.t", iceberg.ARROW_SCHEMA)
    table.append(iceberg.rows("a"))
    location = f"{table.location()}/metadata/00009-{uuid.uuid4()}{suffix}"
    with table.io.new_output(location).create() as file:
        file.write(gzip.compress(table.metadata.model_dump_json().encode()))
    catalog.drop_table(f"{namespace}.t")

    registered = catalog.register_table(f"{namespace}.u", location)
    assert registered.metadata_location == location
    registered.append(iceberg.rows("b"))
    assert iceberg.values(registered) == ["a", "b"]
    assert "/00010-" in registered.metadata_location


def test_a_location_has_one_owner(rest, namespace, table):
    location = table.first["metadata-location"]
    assert "already exists" in error(register(table, location), 409)
    assert f"{namespace}.t" in error(register(table, location, "twin"), 409)
    other = rest.create_table(namespace, "other")
    assert "not inside" in error(register(other, location, "other", overwrite=True), 400)
    assert "not in the storage" in error(register(table, "s3://elsewhere/v1.metadata.json", "new"), 400)


def test_overwrite_goes_back_to_an_earlier_document(table):
    table.append()
    earlier = table.load()
    table.append()
    assert (
        ok(register(table, earlier["metadata-location"], overwrite=True))["metadata"] == earlier["metadata"]
    )
    table.append()
    assert len(table.metadata()["snapshots"]) == 2


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({"table-uuid": str(uuid.UUID(int=1))}, "UUID"),
        ({"location": "s3://elsewhere"}, "location"),
        ({"properties": {"write.data.path": "s3://elsewhere/data"}}, "write.data.path"),
        ({"format-version": 9}, "version"),
        ({"current-schema-id": 5}, "schema"),
    ],
)
def test_a_brought_document_is_validated(table, changed, named):
    location = table.put("brought.metadata.json", json.dumps(table.metadata() | changed).encode())
    assert named in error(register(table, location, overwrite=True), 400)
    assert table.load()["metadata-location"] == table.first["metadata-location"]


@pytest.mark.parametrize(
    ("content", "named"),
    [(None, "does not exist"), (b"", "not valid table metadata"), (b"\x1f\x8b\0\0\0\0", "inflate")],
)
def test_a_file_that_is_no_document_is_refused(table, content, named):
    location = f"{table.location}/absent" if content is None else table.put("junk", content)
    assert named in error(register(table, location, overwrite=True), 400)


def test_a_document_whose_files_are_gone_is_refused(table):
    table.append()
    metadata = table.metadata()
    metadata["snapshots"][0]["manifest-list"] = f"{table.location}/metadata/gone.avro"
    location = table.put("brought.metadata.json", json.dumps(metadata).encode())
    assert "gone.avro" in error(register(table, location, overwrite=True), 400)


def test_unregister_gives_the_last_document_and_leaves_the_files(table):
    table.append()
    last, late = table.load(), table.next_append()
    unregistered = ok(table.rest.post(f"{table.path}/unregister"))
    assert (unregistered["metadata-location"], unregistered["metadata"]) == (
        last["metadata-location"],
        last["metadata"],
    )
    error(table.rest.post(table.path, late), 404, "NoSuchTableException")
    assert json.loads(aws.read(table.s3, last["metadata-location"])) == last["metadata"]
    assert ok(register(table, last["metadata-location"]))["metadata"] == last["metadata"]
