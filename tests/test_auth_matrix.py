"""Every route of every API, tried by callers with each level of rights.

Those who must be refused go first. Then one who may does the same, which shows that the request was good
and that the refused ones had changed nothing that it needs.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from urllib.parse import quote

import botocore.session
import pytest
from botocore import xform_name
from botocore.exceptions import ClientError
from botocore.utils import ArgumentGenerator

from support import aws, commits, unique
from support.access import Access
from support.copies import REPLICATION, replicate_to
from support.identities import (
    FIRST_ACCOUNT,
    allow,
    create_account,
    create_role,
    create_user,
    policy,
    table_arn,
    trust,
)
from support.lance_api import arrow_stream
from support.rest import Rest, ok

ANYONE, READER, WRITER, ADMIN = range(4)
READS = ["s3tables:Get*", "s3tables:List*"]
WRITES = ["s3tables:UpdateTableMetadataLocation", "s3tables:PutTableData", "s3tables:CreateTable"]
VIEW_VERSION = {
    "version-id": 1,
    "timestamp-ms": 1,
    "schema-id": 0,
    "summary": {},
    "default-namespace": ["n"],
    "representations": [{"type": "sql", "sql": "SELECT 1", "dialect": "spark"}],
}

client = cache(aws.client)


@dataclass
class Callers:
    root: Access
    reader: Access
    writer: Access
    # A user of another account, to whom both accounts allow reading.
    guest: Access
    guest_arn: str
    # A user without policies, another account's root, and what was vended for another table.
    strangers: list[Access]

    def split(self, level):
        """Those who must be refused, and those who must succeed."""
        return {
            ANYONE: (self.strangers[2:], [self.strangers[0], self.reader]),
            READER: (self.strangers, [self.reader, self.guest, self.writer]),
            WRITER: ([*self.strangers, self.reader, self.guest], [self.writer]),
            ADMIN: ([*self.strangers, self.reader, self.guest, self.writer], [self.root]),
        }[level]


@pytest.fixture(scope="module")
def callers(server):
    root, rest, namespace = server.access, Rest(server.access), unique("ns")
    rest.create_namespace(namespace)
    vended = Access.vended(rest.create_table(namespace).first["config"])
    _, foreign_root = create_account(server)
    guest = create_user(foreign_root, allow("s3tables:*"))
    reader, writer = create_user(root, allow(READS)), create_user(root, allow(READS + WRITES))
    strangers = [create_user(root).access, foreign_root, vended]
    return Callers(root, reader.access, writer.access, guest.access, guest.arn, strangers)


class World:
    """A table bucket with the table `n.t`. Whatever else a route needs is made when it is named."""

    def __init__(self, callers):
        self.root, self.name = callers.root, unique("matrix").replace("_", "-")
        self.api = client(self.root, "s3tables")
        self.arn = self.api.create_table_bucket(name=self.name)["arn"]
        self.policy = policy(allow(READS, Principal={"AWS": callers.guest_arn}))
        self.api.put_table_bucket_policy(tableBucketARN=self.arn, resourcePolicy=self.policy)
        self.rest = Rest(self.root, sigv4="s3tables", warehouse=self.arn)
        self.rest.create_namespace("n")
        self.table = self.rest.create_table("n")

    @cached_property
    def empty_namespace(self):
        self.rest.create_namespace("empty")
        return "empty"

    @cached_property
    def view(self):
        return ok(self.rest.post("namespaces/n/views", new_view("v")))

    def view_path(self):
        return self.view and "namespaces/n/views/v"

    def dropped(self, path, created):
        """Drops a table or view, and returns the request that registers it again."""
        ok(self.rest.delete(path), 204)
        return {"name": "again", "metadata-location": created["metadata-location"]}

    def dropped_table(self):
        ok(self.rest.delete(self.table.path), 204)
        return {"table": self.table.identifier}

    def token(self):
        return self.api.get_table(tableBucketARN=self.arn, namespace="n", name="t")["versionToken"]

    def next_document(self):
        return self.table.put("metadata/next.metadata.json", json.dumps(self.table.metadata()).encode())

    def file(self):
        self.table.put("data/f", b"f")
        return {"Key": "data/f"}

    def upload(self):
        file = {"Bucket": self.table.bucket, "Key": "data/parts"}
        self.upload_id = self.table.s3.create_multipart_upload(**file)["UploadId"]
        self.etag = self.table.s3.upload_part(**file, UploadId=self.upload_id, PartNumber=1, Body=b"p")[
            "ETag"
        ]
        return {"Key": file["Key"], "UploadId": self.upload_id}

    def own(self, route):
        return f"/floeberg/v1/{quote(self.arn, safe='')}/{route}"

    def by_id(self, operation):
        return f"table-ids/{table_arn(self.table.location).rpartition('/')[2]}/{operation}"

    def lance(self, kind, name, operation):
        return f"/lance/v1/{kind}/{quote(f'{self.arn}${name}', safe='')}/{operation}"

    @cached_property
    def dataset(self):
        return ok(self.rest.post(self.lance("table", "n$l", "create"), arrow_stream()))["location"]

    def on_dataset(self, operation):
        return self.dataset and self.lance("table", "n$l", operation)

    def deregistered(self):
        return {"location": ok(self.rest.post(self.on_dataset("deregister")))["location"]}

    def to_sign(self, method):
        uri = f"{self.root.url}/{self.table.bucket}/data/f"
        return {"region": "us-east-1", "method": method, "uri": uri, "headers": {}}

    def run(self):
        runs = self.own("tables/n/t/runs")
        return f"{runs}/{ok(self.rest.post(runs, {}), 202)['id']}"

    def with_rows(self):
        return ok(self.rest.post(self.own("tables/n/t/rows"), {"id": 1}))

    def mirror(self):
        """Returns its ARN."""
        return f"{self.arn}/table/{ok(self.rest.post(self.own('tables/n/t/mirror'), {'to': COPY}))['id']}"

    def replication(self):
        role = create_role(self.root, trust(REPLICATION))
        return {"configuration": replicate_to(role, f"{self.arn}-copy")}

    def replicated(self):
        table = {"tableArn": table_arn(self.table.location, self.arn)}
        self.api.put_table_bucket_replication(tableBucketARN=self.arn, **self.replication())
        return {"versionToken": self.api.put_table_replication(**table, **self.replication())["versionToken"]}

    def plan(self):
        self.table.append()
        return f"{T}/plan/{ok(self.rest.post(f'{T}/plan', {}))['plan-id']}"


@pytest.fixture
def world(callers):
    return World(callers)


def new_view(name):
    return {"name": name, "schema": commits.SCHEMA, "view-version": VIEW_VERSION, "properties": {}}


def renaming(name):
    return {"source": {"namespace": ["n"], "name": name}, "destination": {"namespace": ["n"], "name": "new"}}


N, T = "namespaces/n", "namespaces/n/tables/t"
NS, TABLE, VIEW = (f"namespaces/{{namespace}}{rest}" for rest in ("", "/tables/{table}", "/views/{view}"))
LOAD = "tables/n/t/loads/00000000-0000-4000-8000-000000000000"
COPY = {"namespace": ["n"], "name": "copy"}
CHANGE = {"requirements": [], "updates": [commits.set_properties({"k": "v"})]}
REPORT = {"report-type": "commit-report", "table-name": "t", "snapshot-id": 1, "sequence-number": 1}
REPORT |= {"operation": "append", "metrics": {}}

# Each gives the least level that may, and the path and body.
REST = {
    "GET config": (ANYONE, lambda w: (f"/v1/config?warehouse={quote(w.arn, safe='')}",)),
    "GET namespaces": (READER, lambda w: ("namespaces",)),
    "POST namespaces": (ADMIN, lambda w: ("namespaces", {"namespace": ["new"]})),
    f"GET {NS}": (READER, lambda w: (N,)),
    f"HEAD {NS}": (READER, lambda w: (N,)),
    f"DELETE {NS}": (ADMIN, lambda w: (f"namespaces/{w.empty_namespace}",)),
    f"POST {NS}/properties": (ADMIN, lambda w: (f"{N}/properties", {"updates": {"k": "v"}})),
    f"POST {NS}/register": (ADMIN, lambda w: (f"{N}/register", w.dropped(T, w.table.first))),
    f"POST {NS}/register-view": (ADMIN, lambda w: (f"{N}/register-view", w.dropped(w.view_path(), w.view))),
    f"GET {NS}/functions": (READER, lambda w: (f"{N}/functions",)),
    f"GET {NS}/functions/{{function}}": (READER, lambda w: (f"{N}/functions/f",)),
    f"GET {NS}/tables": (READER, lambda w: (f"{N}/tables",)),
    f"POST {NS}/tables": (WRITER, lambda w: (f"{N}/tables", {"name": "new", "schema": commits.SCHEMA})),
    f"GET {TABLE}": (READER, lambda w: (T,)),
    f"HEAD {TABLE}": (READER, lambda w: (T,)),
    f"POST {TABLE}": (WRITER, lambda w: (T, w.table.next_append())),
    f"DELETE {TABLE}": (ADMIN, lambda w: (T,)),
    f"GET {TABLE}/credentials": (READER, lambda w: (f"{T}/credentials",)),
    f"POST {TABLE}/metrics": (READER, lambda w: (f"{T}/metrics", REPORT)),
    f"POST {TABLE}/sign": (WRITER, lambda w: (f"{T}/sign", w.to_sign("PUT"))),
    f"POST {TABLE}/unregister": (ADMIN, lambda w: (f"{T}/unregister",)),
    f"POST {TABLE}/plan": (READER, lambda w: (f"{T}/plan", {})),
    f"GET {TABLE}/plan/{{plan-id}}": (READER, lambda w: (w.plan(),)),
    f"DELETE {TABLE}/plan/{{plan-id}}": (READER, lambda w: (w.plan(),)),
    f"POST {TABLE}/tasks": (READER, lambda w: (f"{T}/tasks", {"plan-task": "none"})),
    f"GET {NS}/views": (READER, lambda w: (f"{N}/views",)),
    f"POST {NS}/views": (WRITER, lambda w: (f"{N}/views", new_view("new"))),
    f"GET {VIEW}": (READER, lambda w: (w.view_path(),)),
    f"HEAD {VIEW}": (READER, lambda w: (w.view_path(),)),
    f"POST {VIEW}": (WRITER, lambda w: (w.view_path(), CHANGE)),
    f"DELETE {VIEW}": (ADMIN, lambda w: (w.view_path(),)),
    "POST tables/rename": (ADMIN, lambda w: ("tables/rename", renaming("t"))),
    "POST views/rename": (ADMIN, lambda w: ("views/rename", w.view and renaming("v"))),
    "POST transactions/commit": (
        WRITER,
        lambda w: ("transactions/commit", {"table-changes": [CHANGE | {"identifier": w.table.identifier}]}),
    ),
    "GET credentials by id": (READER, lambda w: (w.by_id("credentials"),)),
    "POST sign by id": (READER, lambda w: (w.by_id("sign"), w.to_sign("GET"))),
    "GET inventory": (READER, lambda w: (w.own("tables"),)),
    "GET record": (READER, lambda w: (w.own("tables/n/t"),)),
    "POST rename": (ADMIN, lambda w: (w.own("tables/n/t/rename"), {"namespace": ["n"], "name": "new"})),
    "DELETE any kind": (ADMIN, lambda w: (w.own("tables/n/t"),)),
    "POST undrop": (ADMIN, lambda w: (w.own("tables/undrop"), w.dropped_table())),
    "POST purge": (ADMIN, lambda w: (w.own("tables/purge"), w.dropped_table())),
    "GET owner": (READER, lambda w: (w.own("tables/n/t/owner"),)),
    "PUT owner": (
        ADMIN,
        lambda w: (w.own("tables/n/t/owner"), {"owner": f"arn:aws:iam::{FIRST_ACCOUNT}:root"}),
    ),
    "POST maintenance run": (ADMIN, lambda w: (w.own("tables/n/t/runs"), {})),
    "GET maintenance run": (ADMIN, lambda w: (w.run(),)),
    "POST import": (WRITER, lambda w: (w.own("tables/n/new/import"), {"origin": "x"})),
    "GET links": (READER, lambda w: (w.own("tables/n/t/links"),)),
    "GET rows": (READER, lambda w: (w.own("tables/n/t/rows"),)),
    "POST rows": (WRITER, lambda w: (w.own("tables/n/t/rows"), {"id": 1})),
    "GET channel": (READER, lambda w: (w.with_rows() and w.own("tables/n/t/channel"),)),
    "PUT part of a load": (WRITER, lambda w: (w.own(f"{LOAD}/0"), {"id": 1})),
    "POST load": (WRITER, lambda w: (w.own(LOAD), {"parts": 0, "replace": True})),
    "DELETE load": (WRITER, lambda w: (w.own(LOAD),)),
    "GET history": (READER, lambda w: (w.own("tables/n/t/history?all=true"),)),
    "GET health": (READER, lambda w: (w.own("tables/n/t/health"),)),
    "POST rollback": (WRITER, lambda w: (w.own("tables/n/t/rollback"), {"to": str(w.table.append())})),
    "GET trash": (READER, lambda w: (w.own("tables/n/t/trash"),)),
    "POST restore": (WRITER, lambda w: (w.own("tables/n/t/trash/restore"), {"files": [{"key": "f"}]})),
    "POST clone": (WRITER, lambda w: (w.own("tables/n/t/clone"), {"to": COPY})),
    "POST mirror": (WRITER, lambda w: (w.own("tables/n/t/mirror"), {"to": COPY})),
    "POST erase": (ADMIN, lambda w: (w.own("tables/n/t/erase"), {"where": "id = 1", "dry-run": True})),
    "POST detach": (ADMIN, lambda w: (w.mirror() and w.own("tables/n/copy/detach"),)),
    "POST namespace clone": (ADMIN, lambda w: (w.own("namespaces/n/clone"), {"to": {"namespace": ["new"]}})),
    "POST check": (ADMIN, lambda w: ("/floeberg/v1/check", {"table": "f" * 32, "stage": "snapshots"})),
    "POST Lance namespace create": (ADMIN, lambda w: (w.lance("namespace", "new", "create"),)),
    "POST Lance namespace overwrite": (
        ADMIN,
        lambda w: (w.lance("namespace", w.empty_namespace, "create"), {"mode": "overwrite"}),
    ),
    "POST Lance namespace describe": (READER, lambda w: (w.lance("namespace", "n", "describe"),)),
    "POST Lance namespace exists": (READER, lambda w: (w.lance("namespace", "n", "exists"),)),
    "POST Lance namespace drop": (ADMIN, lambda w: (w.lance("namespace", w.empty_namespace, "drop"),)),
    "POST Lance namespace cascade": (
        ADMIN,
        lambda w: (w.lance("namespace", w.empty_namespace, "drop"), {"behavior": "cascade"}),
    ),
    "GET Lance namespaces": (READER, lambda w: (w.lance("namespace", "n", "list"),)),
    "GET Lance tables": (READER, lambda w: (w.lance("namespace", "n", "table/list"),)),
    "POST Lance declare": (WRITER, lambda w: (w.lance("table", "n$new", "declare"),)),
    "POST Lance create": (WRITER, lambda w: (w.lance("table", "n$new", "create"), arrow_stream())),
    "POST Lance create, keeping": (READER, lambda w: (w.on_dataset("create?mode=exist_ok"), arrow_stream())),
    "POST Lance create, overwriting": (
        WRITER,
        lambda w: (w.on_dataset("create?mode=overwrite"), arrow_stream()),
    ),
    "POST Lance register": (ADMIN, lambda w: (w.on_dataset("register"), w.deregistered())),
    "POST Lance register, overwriting": (
        WRITER,
        lambda w: (w.on_dataset("register"), {"location": w.dataset, "mode": "overwrite"}),
    ),
    "POST Lance describe": (READER, lambda w: (w.on_dataset("describe"),)),
    "POST Lance exists": (READER, lambda w: (w.on_dataset("exists"),)),
    "POST Lance rename": (ADMIN, lambda w: (w.on_dataset("rename"), {"new_table_name": "new"})),
    "POST Lance deregister": (ADMIN, lambda w: (w.on_dataset("deregister"),)),
    "POST Lance drop": (ADMIN, lambda w: (w.on_dataset("drop"),)),
    "GET accounts": (ADMIN, lambda w: ("/floeberg/v1/accounts",)),
}
# These name something that is not there, which only a caller with the right may learn.
NOT_FOUND = {f"GET {NS}/functions/{{function}}", f"POST {TABLE}/tasks"}


def test_no_advertised_route_is_left_out(rest):
    advertised = {it.replace("/v1/{prefix}/", "") for it in ok(rest.get("/v1/config"))["endpoints"]}
    assert advertised - {"POST /v1/oauth/tokens"} <= REST.keys()


@pytest.mark.parametrize("route", REST)
def test_rest(callers, world, route):
    level, make = REST[route]
    request, (refused, allowed) = (route.split()[0], *make(world)), callers.split(level)

    def send(access):
        return Rest(access, sigv4="s3tables", warehouse=world.arn).request(*request)

    assert [send(access).status_code for access in refused] == [403] * len(refused)
    for reply in map(send, allowed):
        assert reply.status_code in ((404,) if route in NOT_FOUND else (200, 202, 204)), reply.text


def attempt(access, service, operation, parameters):
    """Returns `None`, or the error's code and message."""
    try:
        answer = getattr(client(access, service), xform_name(operation))(**parameters)
    except ClientError as failure:
        return failure.response["Error"]["Code"], failure.response["Error"].get("Message")
    return next(((it["Code"], it["Message"]) for it in answer.get("Errors", [])), None)


def try_all(callers, level, *call):
    refused, allowed = callers.split(level)
    for access in refused:
        outcome = attempt(access, *call)
        assert outcome and outcome[0] in ("AccessDenied", "AccessDeniedException", "403"), outcome
    assert [attempt(access, *call) for access in allowed] == [None] * len(allowed)


S3 = {
    "HeadBucket": (READER, lambda w: {}),
    "GetBucketLocation": (READER, lambda w: {}),
    "ListObjects": (READER, lambda w: {}),
    "ListObjectsV2": (READER, lambda w: {}),
    "GetObject": (READER, World.file),
    "HeadObject": (READER, World.file),
    "PutObject": (WRITER, lambda w: {"Key": "data/new", "Body": b"new", "IfNoneMatch": "*"}),
    "CopyObject": (WRITER, lambda w: {"Key": "copy", "CopySource": {"Bucket": w.table.bucket} | w.file()}),
    "DeleteObject": (WRITER, World.file),
    "DeleteObjects": (WRITER, lambda w: {"Delete": {"Objects": [w.file()]}}),
    "CreateMultipartUpload": (WRITER, lambda w: {"Key": "data/new"}),
    "ListMultipartUploads": (WRITER, lambda w: {}),
    "ListParts": (WRITER, World.upload),
    "UploadPart": (WRITER, lambda w: w.upload() | {"PartNumber": 2, "Body": b"p"}),
    "UploadPartCopy": (
        WRITER,
        lambda w: w.upload() | {"PartNumber": 2, "CopySource": {"Bucket": w.table.bucket} | w.file()},
    ),
    "CompleteMultipartUpload": (
        WRITER,
        lambda w: w.upload() | {"MultipartUpload": {"Parts": [{"PartNumber": 1, "ETag": w.etag}]}},
    ),
    "AbortMultipartUpload": (WRITER, World.upload),
}


@pytest.mark.parametrize("operation", S3)
def test_s3(callers, world, operation):
    level, make = S3[operation]
    try_all(callers, level, "s3", operation, {"Bucket": world.table.bucket} | make(world))


def glue_update(world):
    parameters = {"table_type": "ICEBERG", "metadata_location": world.next_document()}
    return {
        "DatabaseName": "n",
        "VersionId": world.token(),
        "TableInput": {"Name": "t", "Parameters": parameters},
    }


def glue_rename(world):
    parameters = {"table_type": "ICEBERG", "metadata_location": world.table.first["metadata-location"]}
    return {"DatabaseName": "n", "TableInput": {"Name": "new", "Parameters": parameters}}


GLUE = {
    "CreateDatabase": (ADMIN, lambda w: {"DatabaseInput": {"Name": "new"}}),
    "GetDatabase": (READER, lambda w: {"Name": "n"}),
    "GetDatabases": (READER, lambda w: {}),
    "UpdateDatabase": (ADMIN, lambda w: {"Name": "n", "DatabaseInput": {"Name": "n", "Description": "d"}}),
    "DeleteDatabase": (ADMIN, lambda w: {"Name": w.empty_namespace}),
    "CreateTable": (
        WRITER,
        lambda w: {"DatabaseName": "n", "TableInput": {"Name": "new", "Parameters": {"format": "ICEBERG"}}},
    ),
    "CreateTable as a rename": (ADMIN, glue_rename),
    "GetTable": (READER, lambda w: {"DatabaseName": "n", "Name": "t"}),
    "GetTables": (READER, lambda w: {"DatabaseName": "n"}),
    "UpdateTable": (WRITER, glue_update),
    "DeleteTable": (ADMIN, lambda w: {"DatabaseName": "n", "Name": "t"}),
}


@pytest.mark.parametrize("operation", GLUE)
def test_glue(callers, world, operation):
    level, make = GLUE[operation]
    catalog = {"CatalogId": f"{FIRST_ACCOUNT}:s3tablescatalog/{world.name}"}
    try_all(callers, level, "glue", operation.split()[0], catalog | make(world))


def with_table_policy(world):
    world.api.put_table_policy(tableBucketARN=world.arn, namespace="n", name="t", resourcePolicy=world.policy)
    return {}


def with_metrics(world):
    world.api.put_table_bucket_metrics_configuration(tableBucketARN=world.arn)
    return {}


def emptied(world):
    world.api.delete_table(tableBucketARN=world.arn, namespace="n", name="t")
    world.api.delete_namespace(tableBucketARN=world.arn, namespace="n")
    return {}


MODEL = botocore.session.get_session().get_service_model("s3tables")
DISABLED = {"status": "disabled"}
# What an operation needs beyond the names of the bucket, the namespace and the table.
S3TABLES = {
    "CreateNamespace": lambda w: {"namespace": ["new"]},
    "CreateTable": lambda w: {"name": "new", "format": "ICEBERG"},
    "DeleteNamespace": lambda w: {"namespace": w.empty_namespace},
    "DeleteTableBucket": emptied,
    "DeleteTableBucketReplication": lambda w: w.replicated() and {},
    "DeleteTableReplication": World.replicated,
    "DisassociateTableReplication": lambda w: {"tableArn": w.mirror()},
    "GetTableBucketReplication": lambda w: w.replicated() and {},
    "GetTableReplication": lambda w: w.replicated() and {},
    "GetTableReplicationStatus": lambda w: w.replicated() and {},
    "PutTableBucketReplication": World.replication,
    "PutTableReplication": World.replication,
    "GetChannel": lambda w: w.with_rows() and {},
    "GetTable": lambda w: {"tableArn": table_arn(w.table.location, w.arn)},
    "GetTableBucketMetricsConfiguration": with_metrics,
    "GetTablePolicy": with_table_policy,
    "PutTableBucketEncryption": lambda w: {"encryptionConfiguration": {"sseAlgorithm": "AES256"}},
    "PutTableBucketMaintenanceConfiguration": lambda w: {
        "type": "icebergUnreferencedFileRemoval",
        "value": DISABLED,
    },
    "PutTableBucketStorageClass": lambda w: {"storageClassConfiguration": {"storageClass": "STANDARD"}},
    "PutTableMaintenanceConfiguration": lambda w: {"type": "icebergCompaction", "value": DISABLED},
    "PutRows": lambda w: {"payload": b'{"id": 1}', "payloadFormat": "JSON"},
    "PutTableRecordExpirationConfiguration": lambda w: {"value": DISABLED},
    "RenameTable": lambda w: {"newName": "new"},
    "TagResource": lambda w: {"tags": {"k": "v"}},
    "UntagResource": lambda w: {"tagKeys": ["k"]},
    "UpdateTableMetadataLocation": lambda w: {
        "metadataLocation": w.next_document(),
        "versionToken": w.token(),
    },
}
# These act on the caller's own account, so another account's callers have nothing to be refused.
OF_AN_ACCOUNT = {"CreateTableBucket", "ListTableBuckets"}


@pytest.mark.parametrize("operation", sorted(set(MODEL.operation_names) - OF_AN_ACCOUNT))
def test_s3tables(callers, world, operation):
    shape = MODEL.operation_model(operation).input_shape
    values = ArgumentGenerator(use_member_names=True).generate_skeleton(shape) | {
        "tableBucketARN": world.arn,
        "resourceArn": table_arn(world.table.location, world.arn),
        **dict.fromkeys(["tableArn", "tableARN"], table_arn(world.table.location, world.arn)),
        "namespace": "n",
        "name": "t",
        "resourcePolicy": world.policy,
    }
    parameters = {name: values[name] for name in shape.required_members}
    if operation in S3TABLES:
        parameters |= S3TABLES[operation](world)
    unchecked = client(callers.strangers[0], "s3tables", parameter_validation=False)
    with pytest.raises(ClientError) as refusal:
        getattr(unchecked, xform_name(operation))(**parameters)
    if "is not supported" not in str(refusal.value):
        reads, writes = (
            operation.startswith(("Get", "List")),
            operation == "PutRows" or f"s3tables:{operation}" in WRITES,
        )
        try_all(callers, READER if reads else WRITER if writes else ADMIN, "s3tables", operation, parameters)


def test_buckets_are_made_and_listed_only_in_the_callers_account(callers, world):
    stranger, foreign_root, vended = callers.strangers
    for access in (stranger, vended, callers.reader, callers.writer):
        assert attempt(access, "s3tables", "CreateTableBucket", {"name": "new"})[0] == "AccessDeniedException"
    for access in (stranger, vended):
        assert attempt(access, "s3tables", "ListTableBuckets", {})[0] == "AccessDeniedException"
    for access, count in ((callers.reader, 1), (foreign_root, 0), (callers.guest, 0)):
        assert len(client(access, "s3tables").list_table_buckets(prefix=world.name)["tableBuckets"]) == count


def test_all_lance_tables_are_only_those_that_the_caller_may_list(callers, world):
    def listing(access):
        return Rest(access, sigv4="s3tables").get("/lance/v1/table")

    assert world.dataset and listing(callers.strangers[0]).status_code == 403
    only_buckets = create_user(callers.root, allow("s3tables:ListTableBuckets")).access
    for access, sees in ((callers.reader, True), (only_buckets, False), (callers.strangers[1], False)):
        assert (f"{world.name}$n$l" in ok(listing(access))["tables"]) == sees


@pytest.mark.parametrize("method", ["GET", "DELETE", "POST"])
def test_a_stranger_cannot_tell_what_exists(callers, world, method):
    for access in callers.strangers:
        rest = Rest(access, sigv4="s3tables", warehouse=world.arn)
        paths = (T, f"{N}/tables/absent", "namespaces/absent/tables/t")
        answers = {rest.request(method, path, CHANGE if method == "POST" else None).text for path in paths}
        assert len(answers) == 1 and world.table.bucket[:8] not in answers.pop()
        assert rest.get(N).text == rest.get("namespaces/absent").text
        assert rest.get(f"{N}/tables").text == rest.get("namespaces/absent/tables").text
