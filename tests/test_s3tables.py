"""Table buckets, namespaces and tables through the s3tables API."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

import pytest
from botocore.exceptions import ClientError

from support import aws, identities
from support.aws import refused
from support.rest import Rest, error, ok, table_path
from support.table_bucket import NAMESPACE, TableBucket, bucket_name


@pytest.fixture
def own_bucket(start_server, backend):
    """A bucket on a server of its own, for each store."""
    return TableBucket.create(start_server(backend=backend).access)


def pages(client, operation, field, **arguments):
    """The listing in pages of two."""
    found = client.get_paginator(operation).paginate(**arguments, PaginationConfig={"PageSize": 2})
    return [page[field] for page in found]


def test_a_table_is_the_same_in_every_api(table_bucket):
    made_here = table_bucket.create_table("here")
    made_there = table_bucket.rest.create_table(NAMESPACE, "there")

    loaded = table_bucket.rest.table(NAMESPACE, "here").first
    in_glue = table_bucket.glue.get_table(DatabaseName=NAMESPACE, Name="here")["Table"]
    assert (
        made_here["metadataLocation"]
        == loaded["metadata-location"]
        == in_glue["Parameters"]["metadata_location"]
    )
    assert made_here["tableARN"] == identities.table_arn(loaded["metadata"]["location"], table_bucket.arn)

    before = table_bucket.get("there")
    made_there.append()
    after = table_bucket.get("there")
    assert after["metadataLocation"] == made_there.load()["metadata-location"]
    assert after["versionToken"] != before["versionToken"]


def test_get_table_is_served_on_its_old_route_too(table_bucket):
    arn = table_bucket.create_table()["tableARN"]
    signed = Rest(table_bucket.access, sigv4="s3tables")
    old = ok(signed.get(f"/tables/{quote(table_bucket.arn, safe='')}/{NAMESPACE}/t"))
    assert old == ok(signed.get(f"/get-table?tableArn={quote(arn, safe='')}"))
    assert old["createdBy"] == old["ownerAccountId"] == identities.FIRST_ACCOUNT


def test_a_table_takes_its_whole_layout(table_bucket):
    tags = {"type": "list", "element-id": 9, "element": "string", "element-required": False}
    fields = [
        {"id": 7, "name": "at", "type": "timestamptz", "required": True, "doc": "When"},
        {"id": 8, "name": "tags", "type": tags, "required": False},
    ]
    by_time = {"sourceId": 7, "transform": "identity", "direction": "desc", "nullOrder": "nulls-last"}
    layout = {
        "schemaV2": {"type": "struct", "fields": fields, "identifierFieldIds": [7]},
        "partitionSpec": {"fields": [{"sourceId": 7, "transform": "day", "name": "day"}]},
        "writeOrder": {"orderId": 1, "fields": [by_time]},
        "properties": {"format-version": "3", "owner": "us"},
    }
    table_bucket.create_table(metadata={"iceberg": layout})

    document = table_bucket.document()
    (schema,), (spec,) = document["schemas"], document["partition-specs"]
    assert schema["fields"] == [
        fields[0] | {"id": 1},
        fields[1] | {"id": 2, "type": tags | {"element-id": 3}},
    ]
    assert schema["identifier-field-ids"] == [1]
    assert spec["fields"] == [{"source-id": 1, "field-id": 1000, "transform": "day", "name": "day"}]
    assert document["sort-orders"][-1]["fields"][0]["direction"] == "desc"
    assert (document["format-version"], document["properties"]["owner"]) == (3, "us")


def test_columns_without_ids_take_the_free_ones(table_bucket):
    fields = [{"name": "a", "type": "int"}, {"id": 1, "name": "b", "type": "decimal(9,2)", "required": True}]
    spec = {"fields": [{"sourceId": 1, "transform": "identity", "name": "b"}]}
    table_bucket.create_table(metadata={"iceberg": {"schema": {"fields": fields}, "partitionSpec": spec}})
    document = table_bucket.document()
    assert [field["required"] for field in document["schemas"][0]["fields"]] == [False, True]
    assert document["partition-specs"][0]["fields"][0]["source-id"] == 2


@pytest.mark.parametrize(
    ("layout", "saying"),
    [
        ({}, "schema or schemaV2"),
        ({"schema": {"fields": [{"name": "a", "type": "varchar"}]}}, "varchar"),
        ({"schema": {"fields": [{"name": "a", "type": "int"}, {"name": "a", "type": "int"}]}}, "name a"),
        (
            {
                "schema": {"fields": []},
                "partitionSpec": {"fields": [{"sourceId": 4, "transform": "day", "name": "d"}]},
            },
            "source column",
        ),
    ],
)
def test_a_bad_layout_creates_nothing(table_bucket, layout, saying):
    with refused("BadRequestException", saying):
        table_bucket.create_table(metadata={"iceberg": layout})
    assert table_bucket.names() == []


def test_a_table_without_a_schema_explains_itself_and_can_be_dropped(table_bucket):
    table_bucket.tables.create_table(name="bare", format="ICEBERG")
    table_bucket.create_table("no_columns", metadata={"iceberg": {"schema": {"fields": []}}})
    rest, bare = table_bucket.rest, table_path(NAMESPACE, "bare")

    assert "metadataLocation" not in table_bucket.get("bare")
    assert rest.table(NAMESPACE, "no_columns").metadata()["schemas"][0]["fields"] == []
    assert "has no metadata yet" in error(rest.get(bare), 400)
    ok(rest.delete(f"{bare}?purgeRequested=true"), 204)
    assert table_bucket.names() == ["no_columns"]


def test_names_are_held_to_the_rules_of_aws_only_when_they_are_made(table_bucket):
    table_bucket.rest.create_table(NAMESPACE, "Odd name")
    with refused("BadRequestException", "reserved"):
        table_bucket.client.create_table_bucket(name="mine--table-s3")
    with refused("BadRequestException", "reserved"):
        table_bucket.api.create_namespace(namespace=["aws_logs"])
    with refused("BadRequestException", "lower-case"):
        table_bucket.create_table("Orders")
    with refused("BadRequestException", "begin and end"):
        table_bucket.tables.rename_table(name="Odd name", newName="_t")

    with refused("NotFoundException"):
        table_bucket.get("No such")
    table_bucket.tables.rename_table(name="Odd name", newName="plain")
    assert table_bucket.names() == ["plain"]


def test_nested_namespaces_and_their_tables_are_not_shown(table_bucket):
    table_bucket.rest.create_namespace([NAMESPACE, "inner"])
    table_bucket.rest.create_table([NAMESPACE, "inner"])
    assert [it["namespace"] for it in table_bucket.api.list_namespaces()["namespaces"]] == [[NAMESPACE]]
    assert table_bucket.api.list_tables()["tables"] == []
    with refused("NotFoundException"):
        table_bucket.api.get_table(namespace=f"{NAMESPACE}\x1finner", name="t")


def test_listings_come_in_pages(own_bucket):
    client, bucket = own_bucket.client, {"tableBucketARN": own_bucket.arn}
    for name in ("b-3", "b-1", "b-2"):
        client.create_table_bucket(name=name)
    for namespace in ("a_b", "a"):
        own_bucket.api.create_namespace(namespace=[namespace])
        for name in ("y", "x2", "x1"):
            own_bucket.api.create_table(namespace=namespace, name=name, format="ICEBERG")

    def tables(**arguments):
        found = pages(client, "list_tables", "tables", **bucket, **arguments)
        return [[f"{it['namespace'][0]}.{it['name']}" for it in page] for page in found]

    buckets = pages(client, "list_table_buckets", "tableBuckets", prefix="b-")
    assert [[it["name"] for it in page] for page in buckets] == [["b-1", "b-2"], ["b-3"]]
    namespaces = pages(client, "list_namespaces", "namespaces", **bucket)
    assert [[it["namespace"][0] for it in page] for page in namespaces] == [["a", "a_b"], [NAMESPACE]]
    assert tables() == [["a.x1", "a.x2"], ["a.y", "a_b.x1"], ["a_b.x2", "a_b.y"]]
    assert tables(prefix="x") == [["a.x1", "a.x2"], ["a_b.x1", "a_b.x2"]]
    assert tables(namespace="a_b") == [["a_b.x1", "a_b.x2"], ["a_b.y"]]
    assert client.list_table_buckets(type="aws")["tableBuckets"] == []


def test_bad_requests_name_their_fault(table_bucket):
    unchecked = table_bucket.through(table_bucket.access, parameter_validation=False)
    arn = table_bucket.create_table()["tableARN"]
    for call, arguments, saying in [
        (unchecked.client.get_table_bucket, {"tableBucketARN": table_bucket.name}, "not a table bucket ARN"),
        (unchecked.client.get_table, {"tableArn": table_bucket.arn}, "not of a table"),
        (unchecked.client.get_table, {"tableArn": arn, "name": "t"}, "either tableArn"),
        (unchecked.api.list_tables, {"maxTables": 1001}, "maxTables"),
        (unchecked.api.list_tables, {"continuationToken": "?"}, "page token"),
        (unchecked.api.create_namespace, {"namespace": ["a", "b"]}, "one level"),
        (unchecked.tables.create_table, {"name": "u", "format": "DELTA"}, "DELTA"),
        (unchecked.tables.create_table, {"format": "ICEBERG"}, "name"),
        (unchecked.tables.rename_table, {"name": "t"}, "needs a new name"),
    ]:
        with refused("BadRequestException", saying):
            call(**arguments)
    assert "not supported" in ok(Rest(table_bucket.access, sigv4="s3tables").get("/nothing"), 400)["message"]


def test_bad_keys_get_the_exceptions_that_sdks_know(table_bucket):
    for wrong, code in [
        ({"access_key": "NOBODY"}, "UnrecognizedClientException"),
        ({"secret_key": "wrong"}, "InvalidSignatureException"),
    ]:
        stranger = table_bucket.through(replace(table_bucket.access, **wrong))
        for call in (stranger.api.get_table_bucket, stranger.glue.get_databases):
            with refused(code):
                call()


def test_a_taken_name_is_a_conflict(table_bucket):
    table_bucket.create_table("t")
    table_bucket.create_table("u")
    for call, arguments in [
        (table_bucket.client.create_table_bucket, {"name": table_bucket.name}),
        (table_bucket.api.create_namespace, {"namespace": [NAMESPACE]}),
        (table_bucket.create_table, {"name": "t"}),
        (table_bucket.tables.rename_table, {"name": "u", "newName": "t"}),
    ]:
        with refused("ConflictException", "already exists"):
            call(**arguments)


def test_an_arn_survives_a_rename_and_is_never_reused(table_bucket):
    before = table_bucket.create_table(tags={"k": "v"})
    table_bucket.api.create_namespace(namespace=["archive"])
    table_bucket.tables.rename_table(
        name="t", newNamespaceName="archive", versionToken=before["versionToken"]
    )

    after = table_bucket.client.get_table(tableArn=before["tableARN"])
    assert (after["namespace"], after["metadataLocation"]) == (["archive"], before["metadataLocation"])
    successor = table_bucket.create_table()["tableARN"]
    assert table_bucket.client.list_tags_for_resource(resourceArn=before["tableARN"])["tags"] == {"k": "v"}
    assert table_bucket.client.list_tags_for_resource(resourceArn=successor)["tags"] == {}

    table_bucket.api.delete_table(namespace="archive", name="t")
    elsewhere = successor.replace(table_bucket.name, "warehouse")
    for arn in (before["tableARN"], elsewhere, f"{table_bucket.arn}/table/t"):
        with refused("NotFoundException"):
            table_bucket.client.get_table(tableArn=arn)


def test_a_stale_token_stops_a_rename_and_a_delete(table_bucket):
    stale = table_bucket.create_table()["versionToken"]
    table_bucket.rest.table(NAMESPACE).append()
    with refused("ConflictException", "version token"):
        table_bucket.tables.rename_table(name="t", newName="u", versionToken=stale)
    with refused("ConflictException", "version token"):
        table_bucket.tables.delete_table(name="t", versionToken=stale)
    assert table_bucket.names() == ["t"]


def test_a_deleted_table_can_be_restored(server, table_bucket):
    before = table_bucket.create_table()
    table_bucket.tables.delete_table(name="t")
    assert table_bucket.names() == []
    server.run("table", "undrop", f"{NAMESPACE}.t", "--bucket", table_bucket.name)
    assert table_bucket.get()["tableARN"] == before["tableARN"]


def test_a_teardown_runs_through_and_leaves_nothing_to_inherit(own_bucket):
    file = own_bucket.create_table()["metadataLocation"]
    own_bucket.client.tag_resource(resourceArn=own_bucket.arn, tags={"k": "v"})
    with refused("ConflictException", "holds namespaces"):
        own_bucket.api.delete_table_bucket()
    with refused("ConflictException", "not empty"):
        own_bucket.tables.delete_namespace()

    own_bucket.tables.delete_table(name="t")
    own_bucket.tables.delete_namespace()
    own_bucket.api.delete_table_bucket()

    with refused("NotFoundException"):
        own_bucket.api.get_table_bucket()
    again = TableBucket.create(own_bucket.access, own_bucket.name)
    assert again.client.list_tags_for_resource(resourceArn=again.arn)["tags"] == {}
    with pytest.raises(ClientError, match=r"NoSuchBucket|AccessDenied"):
        aws.read(again.s3, file)


def test_a_table_dropped_without_purge_keeps_its_bucket(server, table_bucket):
    table_bucket.create_table()
    ok(table_bucket.rest.delete(table_path(NAMESPACE, "t")), 204)
    table_bucket.tables.delete_namespace()
    with refused("ConflictException", "dropped tables that are not purged"):
        table_bucket.api.delete_table_bucket()
    server.run("table", "purge", f"{NAMESPACE}.t", "--yes", "--bucket", table_bucket.name)
    table_bucket.api.delete_table_bucket()


def test_of_a_delete_and_a_create_inside_the_bucket_exactly_one_wins(own_bucket):
    client = own_bucket.client

    def outcome(call, **arguments):
        try:
            call(**arguments)
        except ClientError as refusal:
            return refusal.response["Error"]["Code"]
        return "done"

    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            bucket = {"tableBucketARN": client.create_table_bucket(name=bucket_name())["arn"]}
            delete = pool.submit(outcome, client.delete_table_bucket, **bucket)
            create = pool.submit(outcome, client.create_namespace, **bucket, namespace=["n"])
            assert (
                delete.result(),
                create.result(),
                outcome(client.get_namespace, **bucket, namespace="n"),
            ) in [
                ("done", "NotFoundException", "NotFoundException"),
                ("ConflictException", "done", "done"),
            ]


def test_buckets_of_one_name_share_nothing_across_accounts_and_regions(server, table_bucket):
    _, other_root = identities.create_account(server)
    abroad = replace(server.access, region="eu-west-1")
    buckets = [
        table_bucket,
        *(TableBucket.create(access, table_bucket.name) for access in (other_root, abroad)),
    ]
    for number, bucket in enumerate(buckets):
        bucket.create_table(f"t{number}")

    assert len({bucket.arn for bucket in buckets}) == 3
    for number, bucket in enumerate(buckets):
        assert [it["arn"] for it in bucket.client.list_table_buckets(prefix=bucket.name)["tableBuckets"]] == [
            bucket.arn
        ]
        assert bucket.names() == [f"t{number}"]
        assert bucket.glue_catalog().list_tables(NAMESPACE) == [(NAMESPACE, f"t{number}")]
        assert [
            it["name"] for it in ok(bucket.rest.get(f"namespaces/{NAMESPACE}/tables"))["identifiers"]
        ] == [f"t{number}"]
    with refused("AccessDeniedException"):
        table_bucket.through(other_root).names()

    for bucket, name in zip(buckets[1:], ("t1", "t2"), strict=True):
        bucket.tables.delete_table(name=name)
        bucket.tables.delete_namespace()
        bucket.api.delete_table_bucket()
    assert table_bucket.rest.table(NAMESPACE, "t0").metadata() == table_bucket.document("t0")
