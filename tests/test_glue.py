"""Glue, as PyIceberg and boto3 use it."""

import pytest
from pyiceberg.exceptions import (
    NamespaceAlreadyExistsError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)

from support import aws, iceberg, identities
from support.aws import refused
from support.iceberg import ARROW_SCHEMA, rows, values
from support.identities import allow, create_user
from support.proxy import FAULTS
from support.rest import ok, table_path
from support.table_bucket import NAMESPACE, TableBucket

T, U = (NAMESPACE, "t"), (NAMESPACE, "u")
SALES = {"DatabaseName": NAMESPACE}


@pytest.fixture
def glue(table_bucket):
    return table_bucket.glue_catalog()


def on(location, name):
    """The arguments of a CreateTable or UpdateTable that names this metadata."""
    return SALES | {"TableInput": {"Name": name, "Parameters": {"metadata_location": location}}}


def test_pyiceberg_creates_in_two_phases_and_shares_the_table_with_rest(table_bucket, glue):
    table = glue.create_table(T, ARROW_SCHEMA)
    assert table.location() == table_bucket.get()["warehouseLocation"]
    table.append(rows("a"))
    with table.update_schema() as update:
        update.rename_column("id", "number")

    over_rest = iceberg.catalog(table_bucket.access, properties={"warehouse": table_bucket.arn}).load_table(T)
    over_rest.append(rows("b").rename_columns(["number", "s"]))
    assert values(glue.load_table(T)) == ["a", "b"]
    assert glue.list_tables(NAMESPACE) == [T]


def test_pyiceberg_gets_the_errors_that_it_expects(table_bucket, glue):
    glue.create_table(T, ARROW_SCHEMA).append(rows("a"))
    with pytest.raises(TableAlreadyExistsError):
        glue.create_table(T, ARROW_SCHEMA)
    with pytest.raises(ValueError, match="Cannot specify a location"):
        glue.create_table(U, ARROW_SCHEMA, location="s3://mine/u")
    with pytest.raises(NamespaceAlreadyExistsError):
        glue.create_namespace(NAMESPACE)
    with pytest.raises(NoSuchNamespaceError):
        glue.list_tables("absent")
    for call in (glue.load_table, glue.drop_table):
        with pytest.raises(NoSuchTableError):
            call(U)
    with refused("InvalidInputException", "not empty"):
        table_bucket.glue.delete_database(Name=NAMESPACE)
    assert values(glue.load_table(T)) == ["a"]


def test_a_database_is_a_namespace_with_its_properties(table_bucket, glue):
    glue.create_namespace("db", {"Description": "Ours", "a": "1", "b": "2"})
    glue.update_namespace_properties("db", removals={"a"}, updates={"c": "3"})
    assert glue.load_namespace_properties("db") == {"Description": "Ours", "b": "2", "c": "3"}
    assert (
        ok(table_bucket.rest.get("namespaces/db"))["properties"].items()
        >= {"comment": "Ours", "c": "3"}.items()
    )
    glue.drop_namespace("db")
    assert glue.list_namespaces() == [(NAMESPACE,)]


def test_a_create_that_fails_half_way_leaves_nothing(table_bucket, glue):
    with refused("InvalidInputException", "write.data.path"):
        glue.create_table(T, ARROW_SCHEMA, properties={"write.data.path": "s3://elsewhere"})
    table_bucket.tables.delete_namespace()
    table_bucket.api.delete_table_bucket()


def test_a_drop_can_be_undone(server, table_bucket, glue):
    glue.create_table(T, ARROW_SCHEMA).append(rows("a"))
    glue.drop_table(T)
    assert not glue.table_exists(T)
    server.run("table", "undrop", f"{NAMESPACE}.t", "--bucket", table_bucket.name)
    assert values(glue.load_table(T)) == ["a"]


def test_a_dropped_table_can_be_registered(glue):
    table = glue.create_table(T, ARROW_SCHEMA)
    table.append(rows("a"))
    with pytest.raises(TableAlreadyExistsError):
        glue.register_table(T, table.metadata_location)
    glue.drop_table(T)
    assert values(glue.register_table(U, table.metadata_location)) == ["a"]


def test_a_rename_keeps_the_id_and_the_policy(server, table_bucket, glue):
    glue.create_table(T, ARROW_SCHEMA).append(rows("a"))
    arn, reader = table_bucket.get()["tableARN"], create_user(server.access)
    grant = identities.policy(allow(identities.READ, arn, Principal={"AWS": reader.arn}))
    table_bucket.tables.put_table_policy(name="t", resourcePolicy=grant)

    # There and back and there again: the third create repeats the first, and is no resend.
    for old, new in [(T, U), (U, T), (T, U)]:
        glue.rename_table(old, new)
        assert glue.list_tables(NAMESPACE) == [new]

    assert table_bucket.get("u")["tableARN"] == arn
    assert values(table_bucket.through(reader.access).glue_catalog().load_table(U)) == ["a"]


def test_a_rename_to_a_taken_name_loses_nothing(glue):
    glue.create_table(T, ARROW_SCHEMA)
    glue.rename_table(T, U)
    glue.create_table((NAMESPACE, "v"), ARROW_SCHEMA)
    for taken in ("u", "v"):
        with pytest.raises(TableAlreadyExistsError):
            glue.rename_table(U, (NAMESPACE, taken))
    assert glue.list_tables(NAMESPACE) == [U, (NAMESPACE, "v")]


def test_the_old_name_can_be_deleted_until_it_is_reused(start_server, backend):
    bucket = TableBucket.create(start_server(backend=backend).access)
    location = bucket.create_table()["metadataLocation"]
    for _ in range(2):
        bucket.glue.create_table(**on(location, "u"))
        assert bucket.names() == ["u"]
    for _ in range(2):
        bucket.glue.delete_table(**SALES, Name="t")
        assert bucket.names() == ["u"]

    bucket.rest.create_table(NAMESPACE, "t")
    ok(bucket.rest.delete(table_path(NAMESPACE, "t")), 204)
    with refused("EntityNotFoundException"):
        bucket.glue.delete_table(**SALES, Name="t")


def test_a_rename_needs_the_right_to_rename_and_none_to_delete(server, table_bucket):
    table_bucket.create_table()
    user = create_user(server.access, allow([*identities.WRITE, "s3tables:CreateTable"]))
    limited = table_bucket.through(user.access).glue_catalog()
    with refused("AccessDeniedException", "RenameTable"):
        limited.rename_table(T, U)
    user.grant(allow([*identities.READ, "s3tables:CreateTable", "s3tables:RenameTable"]))
    limited.rename_table(T, U)
    assert table_bucket.names() == ["u"]
    with refused("AccessDeniedException"):
        table_bucket.through(create_user(server.access).access).glue.delete_table(**SALES, Name="t")


def test_only_current_metadata_of_the_same_bucket_renames(server, table_bucket):
    earlier = table_bucket.create_table()["metadataLocation"]
    table_bucket.rest.table(NAMESPACE).append()
    with refused("AlreadyExistsException", "belongs to sales.t"):
        table_bucket.glue.create_table(**on(earlier, "u"))
    with refused("InvalidInputException", "another table bucket"):
        TableBucket.create(server.access).glue.create_table(**on(table_bucket.get()["metadataLocation"], "u"))
    with refused("InvalidInputException", "not in the storage"):
        table_bucket.glue.create_table(**on("s3://elsewhere/1.metadata.json", "u"))
    assert table_bucket.names() == ["t"]


def test_without_a_version_the_previous_location_decides(table_bucket):
    first = table_bucket.create_table()["metadataLocation"]
    second, third = (table_bucket.upload(table_bucket.document()) for _ in range(2))

    def update(location, **previous):
        arguments = on(location, "t")
        arguments["TableInput"]["Parameters"] |= previous
        table_bucket.glue.update_table(**arguments)

    for _ in range(2):
        update(second, previous_metadata_location=first)
    for previous in ({"previous_metadata_location": first}, {}):
        with refused("ConcurrentModificationException"):
            update(third, **previous)
    assert table_bucket.get()["metadataLocation"] == second


@pytest.mark.parametrize("fault", FAULTS)
def test_pyiceberg_comes_through_when_the_first_reply_to_every_change_is_lost(table_bucket, proxy, fault):
    seen = set()

    def first_try_of_a_change(exchange):
        call = exchange.headers["amz-sdk-invocation-id"]
        is_change = exchange.headers.get("X-Amz-Target", "Get").removeprefix("AWSGlue.")[:3] != "Get"
        return is_change and call not in seen and not seen.add(call)

    proxy.lose_replies(fault, times=100, matches=first_try_of_a_change)
    glue = table_bucket.through(table_bucket.access.at(proxy.url)).glue_catalog()
    glue.create_table(T, ARROW_SCHEMA).append(rows("a"))
    table = glue.rename_table(T, U)

    lost = [it.headers["X-Amz-Target"].removeprefix("AWSGlue.") for it in proxy.exchanges if it.lost]
    assert lost == ["CreateTable", "UpdateTable", "UpdateTable", "CreateTable", "DeleteTable"]
    assert (values(table), len(table.snapshots()), table_bucket.names()) == (["a"], 1, ["u"])


def test_columns_are_shown_in_hive_types_to_those_who_may_read(server, table_bucket):
    prices = {
        "type": "map",
        "key-id": 3,
        "key": "uuid",
        "value-id": 4,
        "value": "decimal(9, 2)",
        "value-required": True,
    }
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": True, "doc": "The key"},
        {"id": 2, "name": "prices", "type": prices, "required": False},
    ]
    table_bucket.create_table(metadata={"iceberg": {"schemaV2": {"type": "struct", "fields": fields}}})
    columns = table_bucket.glue.get_table(**SALES, Name="t")["Table"]["StorageDescriptor"]["Columns"]
    assert [(it["Name"], it["Type"], it.get("Comment")) for it in columns] == [
        ("id", "bigint", "The key"),
        ("prices", "map<string,decimal(9,2)>", None),
    ]
    outsider = table_bucket.through(create_user(server.access, allow("s3tables:GetTable")).access)
    assert "Columns" not in outsider.glue.get_table(**SALES, Name="t")["Table"]["StorageDescriptor"]


def test_tables_come_in_pages_and_by_prefix(table_bucket):
    for name in ("a1", "a2", "a3", "b"):
        table_bucket.create_table(name)
    first = table_bucket.glue.get_tables(**SALES, Expression="a.*", MaxResults=2)
    second = table_bucket.glue.get_tables(**SALES, Expression="a*", NextToken=first["NextToken"])
    assert [[it["Name"] for it in page["TableList"]] for page in (first, second)] == [["a1", "a2"], ["a3"]]
    assert "NextToken" not in second


def test_the_catalog_id_names_the_bucket(server, namespace, table_bucket):
    client = aws.client(server.access, "glue")
    for default in ({}, {"CatalogId": identities.FIRST_ACCOUNT}):
        assert client.get_database(**default, Name=namespace)["Database"]["CatalogId"].endswith("/warehouse")
    short = client.get_database(CatalogId=f"s3tablescatalog/{table_bucket.name}", Name=NAMESPACE)
    assert short["Database"]["CatalogId"] == table_bucket.catalog_id
    with refused("EntityNotFoundException", "Table bucket does not exist"):
        client.get_databases(CatalogId=f"{table_bucket.catalog_id}-absent")
    with refused("InvalidInputException", "s3tablescatalog"):
        client.get_databases(CatalogId=table_bucket.name)


def test_what_would_be_lost_is_refused(table_bucket):
    table_bucket.create_table()
    glue, unsupported, invalid = table_bucket.glue, "OperationNotSupportedException", "InvalidInputException"
    minimal = {"Name": "u", "Parameters": {"format": "ICEBERG"}}
    columns = {"StorageDescriptor": {"Columns": [{"Name": "id", "Type": "int"}]}}
    by_glue = {"OpenTableFormatInput": {"IcebergInput": {"MetadataOperation": "CREATE"}}}
    for call, arguments, code, saying in [
        (glue.create_table, SALES | {"TableInput": {"Name": "hive"}}, invalid, "Only Iceberg"),
        (glue.create_table, SALES | {"TableInput": minimal | {"Name": "Up"}}, invalid, "lower-case"),
        (glue.create_table, SALES | {"TableInput": minimal | columns}, unsupported, "Columns"),
        (glue.create_table, SALES | {"TableInput": minimal} | by_glue, unsupported, "OpenTableFormatInput"),
        (
            glue.update_table,
            SALES | {"TableInput": {"Name": "t", "Description": "?"}},
            invalid,
            "metadata_location",
        ),
        (glue.get_table, SALES | {"Name": "t", "QueryAsOfTime": 1}, unsupported, "QueryAsOfTime"),
        (glue.get_tables, SALES | {"Expression": "a|b"}, unsupported, "Expression"),
        (
            glue.update_database,
            {"Name": NAMESPACE, "DatabaseInput": {"Name": "new"}},
            unsupported,
            "Renaming",
        ),
    ]:
        with refused(code, saying):
            call(**arguments)
    assert table_bucket.names() == ["t"]
