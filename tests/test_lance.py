"""The Lance namespace API, route by route."""

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import requests

from support import aws, unique
from support.identities import FIRST_ACCOUNT, WAREHOUSE, table_arn
from support.lance_api import SCHEMA, Lance, arrow_stream, new_namespace, refusal
from support.rest import error, ok, table_path

COLUMNS = {
    "id": (pa.int64(), 1),
    "flag": (pa.bool_(), True),
    "small": (pa.uint8(), 2),
    "text": (pa.string(), "é"),
    "blob": (pa.large_binary(), b"b"),
    "hash": (pa.binary(2), b"hh"),
    "price": (pa.decimal128(9, 2), Decimal("1.25")),
    "day": (pa.date32(), date(2020, 1, 2)),
    "clock": (pa.time64("us"), 5),
    "at": (pa.timestamp("us", "+01:00"), datetime(2020, 1, 2)),
    "took": (pa.duration("ms"), 5),
    "label": (pa.dictionary(pa.int32(), pa.string()), "x"),
    "vector": (pa.list_(pa.float32(), 2), [1.0, 2.0]),
    "tags": (pa.large_list(pa.string()), ["a"]),
    "points": (
        pa.list_(pa.struct([("x", pa.float64()), ("v", pa.list_(pa.int8(), 1))])),
        [{"x": 1, "v": [1]}],
    ),
}


@pytest.fixture
def space(server):
    return new_namespace(server.access, unique("ns"))


@pytest.mark.parametrize("more", [{}, {"map": (pa.map_(pa.string(), pa.int32()), [("k", 1)])}])
def test_create_writes_a_dataset_that_pylance_opens_and_appends_to(space, more):
    columns, table = COLUMNS | more, space.child("t")
    fields = [pa.field(name, kind, name != "id", {"of": name}) for name, (kind, _) in columns.items()]
    rows = pa.table({name: [value] for name, (_, value) in columns.items()}, pa.schema(fields, {"k": "v"}))
    created = ok(table.send("create", arrow_stream(rows.schema), properties=json.dumps({"team": "ml"})))
    assert (created["version"], created["properties"]) == (1, {"team": "ml"})
    assert table.open().schema.equals(rows.schema, check_metadata=True) and table.open().count_rows() == 0
    table.write(rows, "append")
    assert table.open().to_table().equals(rows)


def test_describe_opens_the_dataset_when_asked(space):
    table = space.child("t")
    table.write(pa.table({"id": [1, 2], "v": pa.array([[1.0], [2.0]], pa.list_(pa.float32(), 1))})).delete(
        "id = 1"
    )
    found = ok(table.send("describe", load_detailed_metadata="true", with_table_uri="true"))
    assert (found["table"], found["namespace"], found["version"]) == ("t", list(space.id), 2)
    assert found["stats"] == {"num_fragments": 1, "num_deleted_rows": 1} and not found["is_only_declared"]
    vector = found["schema"]["fields"][1]["type"]
    assert (vector["type"], vector["length"]) == ("fixed_size_list", 1)
    assert vector["fields"][0]["type"] == {"type": "float32"} and found["table_uri"] == found["location"]
    first = ok(table.send("describe", {"version": 1, "load_detailed_metadata": True}))
    assert first["stats"]["num_deleted_rows"] == 0
    refusal(table.send("exists", {"version": 3}), 404, 11)
    assert (
        "aws_access_key_id" not in ok(table.send("describe", {"vend_credentials": False}))["storage_options"]
    )


def test_a_body_that_cannot_be_written_changes_nothing(space):
    table, batch = space.child("t"), pa.record_batch({"s": [{"x": 1}, None]})
    table.write([7])
    for target in (table, space.child("new")):
        for body in (b"", b"not arrow", arrow_stream()[:30], arrow_stream() + b"more"):
            assert "not an Arrow IPC stream" in refusal(
                target.send("create", body, mode="overwrite"), 400, 13
            )
        rows = target.send("create", arrow_stream(batch.schema, [batch]), mode="overwrite")
        assert "write_dataset" in refusal(rows, 406, 0)
    url, key = f"{table.access.url}/lance/v1/table/{'$'.join(table.id)}/create", table.access.credential
    huge = {"x-api-key": key, "content-length": str(1 << 30)}
    request = requests.Request("POST", url, params={"mode": "overwrite"}).prepare()
    request.headers.update(huge)
    refusal(requests.Session().send(request, timeout=60), 413, 13)
    assert table.ids() == [7] and ok(space.send("table/list"))["tables"] == ["t"]


def test_modes_of_create(space):
    table, empty = space.child("t"), pa.record_batch([[]], SCHEMA)
    location = ok(table.send("create", arrow_stream(SCHEMA, [empty]), mode="ExistOk"))["location"]
    refusal(table.send("create", arrow_stream()), 409, 5)
    refusal(table.send("declare"), 409, 5)
    assert ok(table.send("create", arrow_stream(), mode="exist_ok"))["location"] == location
    assert "exist_ok" in refusal(table.send("create", arrow_stream(), mode="merge"), 400, 13)
    refusal(space.child("absent").child("t").send("declare"), 404, 1)


def test_listing_pages_and_can_leave_out_declared_tables(server, space):
    ok(space.child("a").send("declare"))
    for name in "bc":
        ok(space.child(name).overwrite())
    first = ok(space.send("table/list", limit=2))
    rest = ok(space.send("table/list", limit=2, page_token=first["page_token"]))
    assert (first["tables"], rest["tables"], rest["page_token"]) == (["a", "b"], ["c"], None)
    assert ok(space.send("table/list", include_declared="false"))["tables"] == ["b", "c"]
    assert ok(space.child("a").send("describe", check_declared="true"))["is_only_declared"]
    everything, query = [], {"limit": 2, "delimiter": "/", "page_token": ""}
    while query["page_token"] is not None:
        key = {"x-api-key": server.access.credential}
        page = ok(requests.get(f"{server.url}/lance/v1/table", query, headers=key, timeout=60))
        everything, query["page_token"] = everything + page["tables"], page["page_token"]
    assert sorted(it for it in everything if space.id[1] in it) == ["/".join([*space.id, it]) for it in "abc"]


def test_namespaces_and_their_modes(server):
    root = Lance(server.access, (), "namespace")
    bucket = root.child(unique("lake").replace("_", "-"), "namespace")
    outer = bucket.child("outer", "namespace")
    inner = outer.child("inner", "namespace")
    for namespace in (bucket, outer, inner):
        refusal(namespace.send("exists"), 404, 1)
        ok(namespace.send("create"))
        refusal(namespace.send("create"), 409, 2)
    assert bucket.id[0] in ok(root.send("list"))["namespaces"]
    assert ok(outer.send("list"))["namespaces"] == ["inner"] and ok(bucket.send("table/list"))["tables"] == []
    assert ok(inner.send("create", {"mode": "EXIST_OK", "properties": {"k": "v"}}))["properties"] == {}
    ok(inner.send("create", {"mode": "Overwrite", "properties": {"k": "v"}}))
    assert ok(inner.send("describe"))["properties"] == {"k": "v"}
    ok(inner.child("t").overwrite())
    refusal(inner.send("create", {"mode": "overwrite"}), 409, 3)
    refusal(outer.send("drop"), 409, 3)
    ok(outer.send("drop", {"behavior": "Cascade"}))
    refusal(outer.send("drop"), 404, 1)
    ok(outer.send("drop", {"mode": "skip"}))
    ok(bucket.send("drop"))
    refusal(bucket.send("describe"), 404, 1)


def test_names_are_shared_and_each_format_sees_only_its_own(server, rest, space):
    name, table = space.id[1], space.child("vectors")
    location = ok(table.overwrite())["location"]
    rest.create_table(name, "iceberg")
    refusal(space.child("iceberg").overwrite(), 409, 5)
    refusal(space.child("iceberg").send("describe"), 404, 4)
    refusal(space.send("drop", {"behavior": "cascade"}), 409, 3)
    assert ok(space.send("table/list"))["tables"] == ["vectors"]
    error(rest.get(table_path(name, "vectors")), 404)
    assert [it["name"] for it in ok(rest.get(f"namespaces/{name}/tables"))["identifiers"]] == ["iceberg"]
    s3tables, glue = aws.client(server.access, "s3tables"), aws.client(server.access, "glue")
    assert len(s3tables.list_tables(tableBucketARN=WAREHOUSE, namespace=name)["tables"]) == 1
    with aws.refused("NotFoundException"):
        s3tables.get_table(tableArn=table_arn(location))
    with aws.refused("EntityNotFoundException"):
        glue.get_table(
            CatalogId=f"{FIRST_ACCOUNT}:s3tablescatalog/warehouse", DatabaseName=name, Name="vectors"
        )


def test_rename_deregister_register_drop_and_undrop_keep_the_dataset(server, space):
    table, other = space.child("t"), new_namespace(server.access, unique("ns"))
    table.write([1])
    location, moved = table.location(), other.child("moved")
    ok(table.send("rename", {"new_table_name": "moved", "new_namespace_id": other.id}))
    refusal(table.send("exists"), 404, 4)
    refusal(table.send("register", {"location": location}), 409, 5)
    assert ok(moved.send("deregister"))["location"] == location
    assert ok(table.send("register", {"location": location}))["location"] == location
    ok(table.send("drop"))
    refusal(table.send("drop"), 404, 4)
    server.run("table", "undrop", f"{space.id[1]}.t")
    assert (table.ids(), table.location()) == ([1], location)


def test_bad_requests_get_lances_codes(server, rest, space):
    table = space.child("t")
    ok(table.send("declare"))
    for operation in ("query", "insert", "count_rows", "index/list", "version/list", "tags/create"):
        refusal(table.send(operation), 406, 0)
    refusal(table.send("describe", {"id": ["other"]}), 400, 13)
    refusal(Lance(server.access, ("t",)).send("declare"), 400, 13)
    refusal(space.send("list", limit=0), 400, 13)
    assert "delimiter" in refusal(space.send("list", delimiter="-" * 65), 400, 13)
    path = f"/lance/v1/table/{'.'.join(table.id)}/exists?delimiter=."
    ok(rest.post(path))
    for headers in ({}, {"x-api-key": "no colon"}, {"x-api-key": f"{server.access.access_key}:wrong"}):
        refusal(requests.post(server.url + path, headers=headers, timeout=60), 401, 16)


def test_check_finds_a_missing_file(start_server):
    server = start_server()
    table, s3 = new_namespace(server.access, "n").child("t"), aws.client(server.access)
    table.write([1, 2]).delete("id = 1")
    server.run("check", "--deep")
    bucket, prefix = aws.split(table.location())
    files = aws.keys(s3, bucket, f"{prefix}/data/") + aws.keys(s3, bucket, f"{prefix}/_deletions/")
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in files]})
    report = server.run("check", check=False)
    assert report.returncode == 1 and len(files) == 2 and all(key in report.stdout for key in files)
