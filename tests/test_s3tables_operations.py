"""Every operation in botocore's models of s3tables and Glue is either driven here or refused clearly."""

import json
import re
from functools import cache

import botocore.session
import pytest
from awscli.clidriver import create_clidriver
from botocore import xform_name
from botocore.utils import ArgumentGenerator

from support import aws, eventually, identities, manual
from support.aws import refused
from support.copies import replica_status, replicate_to, replication_role
from support.table_bucket import COLUMNS, TableBucket, bucket_name

AES256 = {"sseAlgorithm": "AES256"}
TIERED = {"storageClass": "INTELLIGENT_TIERING"}


@cache
def model(service):
    return botocore.session.get_session().get_service_model(service)


def documented(heading):
    """The operations that a section of docs/reference/compatibility.md names in its table."""
    section = manual.section("compatibility", heading)
    rows = "\n".join(line for line in section.splitlines() if line.startswith("|"))
    return set(re.findall(r"`([A-Z][a-z]\w+)`", rows))


class Driver:
    """Calls operations by name, and remembers which it has called."""

    def __init__(self, service, send):
        self.service, self.send, self.called = service, send, set()

    def __call__(self, operation, **arguments):
        self.called.add(operation)
        answer = self.send(self.service, operation, arguments)
        answer.pop("ResponseMetadata", None)
        shape = model(self.service).operation_model(operation).output_shape
        assert not shape or set(shape.required_members) <= set(answer), operation
        return answer


@pytest.fixture(params=["boto3", "cli"])
def send(request, server, monkeypatch, capsys, tmp_path):
    def boto3(service, operation, arguments):
        return getattr(aws.client(server.access, service), xform_name(operation))(**arguments)

    def cli(service, operation, arguments):
        streamed = []
        if "payload" in arguments:
            (file := tmp_path / "payload").write_bytes(arguments.pop("payload"))
            streamed = ["--payload", f"fileb://{file}"]
        # In this process, because starting Python fifty times would take a minute.
        command = [service, xform_name(operation, "-"), "--cli-input-json", json.dumps(arguments)]
        status = create_clidriver().main(["--endpoint-url", server.url, *command, *streamed])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out or "{}")

    for name, value in (server.access.env() | {"AWS_DEFAULT_REGION": server.access.region}).items():
        monkeypatch.setenv(name, value)
    return {"boto3": boto3, "cli": cli}[request.param]


def configure_bucket(call, bucket):
    call("PutTableBucketEncryption", **bucket, encryptionConfiguration=AES256)
    call("DeleteTableBucketEncryption", **bucket)
    assert call("GetTableBucketEncryption", **bucket) == {"encryptionConfiguration": AES256}

    call("PutTableBucketStorageClass", **bucket, storageClassConfiguration=TIERED)
    assert call("GetTableBucketStorageClass", **bucket) == {"storageClassConfiguration": TIERED}

    call("PutTableBucketMetricsConfiguration", **bucket)
    assert call("GetTableBucketMetricsConfiguration", **bucket).items() > bucket.items()
    call("DeleteTableBucketMetricsConfiguration", **bucket)

    job = "icebergUnreferencedFileRemoval"
    value = {"status": "disabled", "settings": {job: {"unreferencedDays": 4, "nonCurrentDays": 5}}}
    call("PutTableBucketMaintenanceConfiguration", **bucket, type=job, value=value)
    assert call("GetTableBucketMaintenanceConfiguration", **bucket) == bucket | {
        "configuration": {job: value}
    }


def configure_table(call, table):
    assert call("GetTableEncryption", **table) == {"encryptionConfiguration": AES256}
    assert call("GetTableStorageClass", **table) == {"storageClassConfiguration": TIERED}

    job = "icebergCompaction"
    value = {"status": "enabled", "settings": {job: {"targetFileSizeMB": 64, "strategy": "z-order"}}}
    call("PutTableMaintenanceConfiguration", **table, type=job, value=value)
    assert call("GetTableMaintenanceConfiguration", **table)["configuration"][job] == value
    assert call("GetTableMaintenanceJobStatus", **table)["status"] == {
        "icebergCompaction": {"status": "Not_Yet_Run"},
        "icebergSnapshotManagement": {"status": "Not_Yet_Run"},
        "icebergUnreferencedFileRemoval": {"status": "Disabled"},
    }


def expire_rows(call, table):
    assert call("GetTableRecordExpirationConfiguration", **table) == {"configuration": {"status": "disabled"}}
    value = {"status": "disabled", "settings": {"days": 30}}
    call("PutTableRecordExpirationConfiguration", **table, value=value)
    assert call("GetTableRecordExpirationConfiguration", **table) == {"configuration": value}
    assert call("GetTableRecordExpirationJobStatus", **table) == {"status": "Disabled"}


def replicate(call, server, bucket, table):
    copy = call("CreateTableBucket", name=bucket_name())["arn"]
    configuration = replicate_to(replication_role(server), copy)
    for noun, names in (("TableBucket", bucket), ("Table", table)):
        token = {
            "versionToken": call(f"Put{noun}Replication", **names, configuration=configuration)[
                "versionToken"
            ]
        }
        assert call(f"Get{noun}Replication", **names) == token | {"configuration": configuration}
        eventually(lambda: replica_status(server, table["tableArn"])[0]["replicationStatus"] == "completed")
        (replica,) = call("GetTableReplicationStatus", **table)["destinations"]
        call(f"Delete{noun}Replication", **names, **token)
    call("DisassociateTableReplication", tableArn=replica["destinationTableArn"])


def protect(call, noun, names, arn):
    root = {"AWS": f"arn:aws:iam::{identities.FIRST_ACCOUNT}:root"}
    policy = identities.policy(identities.allow("s3tables:GetTable", arn, Principal=root))
    call(f"Put{noun}Policy", **names, resourcePolicy=policy)
    assert call(f"Get{noun}Policy", **names) == {"resourcePolicy": policy}
    call(f"Delete{noun}Policy", **names)

    call("TagResource", resourceArn=arn, tags={"team": "sales", "a b": "1", "c/d": ""})
    call("UntagResource", resourceArn=arn, tagKeys=["a b", "c/d"])
    assert call("ListTagsForResource", resourceArn=arn) == {"tags": {"team": "sales"}}


def test_every_supported_operation_of_s3tables(server, send):
    call, name = Driver("s3tables", send), bucket_name()
    arn = call("CreateTableBucket", name=name)["arn"]
    assert arn == f"arn:aws:s3tables:us-east-1:000000000000:bucket/{name}"
    bucket = {"tableBucketARN": arn}
    assert call("ListTableBuckets", prefix=name)["tableBuckets"] == [call("GetTableBucket", **bucket)]
    configure_bucket(call, bucket)
    protect(call, "TableBucket", bucket, arn)

    namespace = bucket | {"namespace": "sales"}
    assert call("CreateNamespace", **bucket, namespace=["sales"]) == bucket | {"namespace": ["sales"]}
    assert call("ListNamespaces", **bucket)["namespaces"] == [call("GetNamespace", **namespace)]

    table = namespace | {"name": "t"}
    created = call("CreateTable", **table, format="ICEBERG", metadata=COLUMNS)
    described = call("GetTable", **table)
    assert described == call("GetTable", tableArn=created["tableARN"])
    assert described.items() > created.items()
    assert described["namespaceId"] == call("GetNamespace", **namespace)["namespaceId"]
    (listed,) = call("ListTables", **namespace)["tables"]
    assert listed.items() < described.items()
    configure_table(call, table)
    protect(call, "Table", table, created["tableARN"])

    files = TableBucket(server.access, arn)
    moved = {"metadataLocation": files.upload(files.document())}
    updated = call("UpdateTableMetadataLocation", **table, **moved, versionToken=created["versionToken"])
    moved |= {"versionToken": updated["versionToken"], "warehouseLocation": described["warehouseLocation"]}
    assert call("GetTableMetadataLocation", **table) == moved

    expire_rows(call, {"tableArn": created["tableARN"]})
    replicate(call, server, bucket, {"tableArn": created["tableARN"]})
    rows = {"tableARN": created["tableARN"]}
    assert call("PutRows", **rows, payload=b'{"id": 1}', payloadFormat="JSON") == {"acceptedRows": 1}
    assert call("GetChannel", **rows) == {"state": "active", "approximateNumberOfBufferedRows": 1}

    call("RenameTable", **table, newName="u")
    call("DeleteTable", **namespace, name="u")
    call("DeleteNamespace", **namespace)
    call("DeleteTableBucket", **bucket)
    assert call("ListTableBuckets", prefix=name)["tableBuckets"] == []
    assert call.called == documented("Supported operations")


def test_every_supported_operation_of_glue(table_bucket, send):
    call, catalog = Driver("glue", send), {"CatalogId": table_bucket.catalog_id}
    call("CreateDatabase", **catalog, DatabaseInput={"Name": "db", "Parameters": {"old": "1"}})
    changed = {"Name": "db", "Description": "Ours", "Parameters": {"new": "2"}}
    call("UpdateDatabase", **catalog, Name="db", DatabaseInput=changed)
    database = call("GetDatabase", **catalog, Name="db")["Database"]
    assert database.items() > (changed | catalog).items()
    assert database["FederatedDatabase"]["ConnectionType"] == "aws:s3tables"
    assert [it["Name"] for it in call("GetDatabases", **catalog)["DatabaseList"]] == ["db", "sales"]
    call("DeleteDatabase", **catalog, Name="db")

    sales = catalog | {"DatabaseName": "sales"}
    call("CreateTable", **sales, TableInput={"Name": "t", "Parameters": {"format": "ICEBERG"}})
    empty = call("GetTable", **sales, Name="t")["Table"]
    table_bucket.create_table("model")
    location = table_bucket.upload(
        table_bucket.document("model") | {"location": empty["StorageDescriptor"]["Location"]}
    )
    pointed = {"Name": "t", "Parameters": {"metadata_location": location}}
    call("UpdateTable", **sales, TableInput=pointed, VersionId=empty["VersionId"])
    call("DeleteTable", **sales, Name="model")
    (listed,) = call("GetTables", **sales)["TableList"]
    assert listed["Parameters"].items() > {"table_type": "ICEBERG", "metadata_location": location}.items()
    assert call.called == documented("Glue operations")


def placeholders(operation):
    """Enough arguments for botocore to fill the operation's path."""
    required = operation.input_shape.required_members if operation.input_shape else []
    made_up = (
        ArgumentGenerator(use_member_names=True).generate_skeleton(operation.input_shape) if required else {}
    )
    return {name: made_up[name] for name in required if isinstance(made_up[name], str)}


def test_every_other_operation_of_s3tables_is_refused_by_name(server):
    others = set(model("s3tables").operation_names) - documented("Supported operations")
    assert others == documented("Unsupported operations")
    client = aws.client(server.access, "s3tables", parameter_validation=False, inject_host_prefix=False)
    for name in others:
        with refused("BadRequestException", f"{name} is not supported"):
            getattr(client, xform_name(name))(**placeholders(client.meta.service_model.operation_model(name)))


def test_every_other_operation_of_glue_is_refused_by_name(server):
    client = aws.client(server.access, "glue", parameter_validation=False, inject_host_prefix=False)
    for name in set(model("glue").operation_names) - documented("Glue operations"):
        with refused("OperationNotSupportedException", f'"{name}" is not supported'):
            getattr(client, xform_name(name))()
