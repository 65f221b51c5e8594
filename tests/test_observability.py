"""Metrics, request ids, the log and the audit log."""

import json
import re
import signal
import sqlite3
from contextlib import closing

import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import aws, eventually
from support.cluster import metrics
from support.identities import READ, WAREHOUSE, allow, create_user, table_arn
from support.rest import Rest, ok
from support.server import ROOT_SECRET_KEY

ROOT = "arn:aws:iam::000000000000:root"


@pytest.fixture
def audit_file(tmp_path):
    return tmp_path / "audit.log"


@pytest.fixture
def watched(start_server, audit_file):
    return start_server("--log=debug", "--log-format=json", f"--audit-log={audit_file}")


@pytest.fixture
def salaries(watched):
    rest = Rest(watched.access)
    rest.create_namespace("payroll")
    return rest.create_table("payroll", "salaries")


def entries(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def test_metrics_count_what_happened_and_name_nothing(watched, salaries):
    stale, commit = salaries.next_append(), salaries.next_append()
    assert [salaries.rest.post(salaries.path, it).status_code for it in (commit, commit, stale)] == [
        200,
        200,
        409,
    ]
    with aws.refused("AccessDenied"):
        salaries.s3.delete_object(Bucket=salaries.bucket, Key=aws.split(salaries.manifest_list)[1])
    salaries.put("metadata/v9.metadata.json", b"{}")
    requests.request("PAYROLL", f"{watched.url}/salaries")

    found = metrics(watched)
    for name in ("commit_conflicts", "replays", "live_file_refusals", "metadata_uploads"):
        assert found[f"{name}_total"] == 1, name
    assert found["unknown_outcomes_total"] == found["metadata_adoptions_total"] == 0
    assert found['requests_total{api="iceberg",method="POST",status="409"}'] == 1
    assert found['requests_total{api="s3",method="other",status="403"}'] == 1
    assert found['request_duration_seconds_count{api="s3",method="DELETE"}'] == 1
    assert found["document_cache_hits_total"] > 0 and found['admission_refusals_total{budget="bodies"}'] == 0
    assert not any(
        word in name.lower() for name in found for word in ("payroll", "salaries", salaries.bucket)
    )


def test_a_metadata_file_that_is_committed_is_not_orphaned(watched, salaries):
    s3tables = aws.client(watched.access, "s3tables")
    name = {"tableBucketARN": WAREHOUSE, "namespace": "payroll", "name": "salaries"}
    location = salaries.put("metadata/own.metadata.json", json.dumps(salaries.metadata()).encode())
    token = s3tables.get_table_metadata_location(**name)["versionToken"]
    s3tables.update_table_metadata_location(**name, versionToken=token, metadataLocation=location)
    assert [metrics(watched)[f"metadata_{what}_total"] for what in ("uploads", "adoptions")] == [1, 1]


def test_a_reply_carries_the_id_of_its_line_in_the_log(watched, salaries):
    ids = {
        "iceberg": salaries.rest.get(salaries.path).headers["x-request-id"],
        "s3": salaries.s3.list_objects_v2(Bucket=salaries.bucket)["ResponseMetadata"]["RequestId"],
        "iam": aws.client(watched.access, "iam").list_users()["ResponseMetadata"]["RequestId"],
        "s3tables": aws.client(watched.access, "s3tables").list_table_buckets()["ResponseMetadata"][
            "RequestId"
        ],
    }
    lines = {line["span"]["id"]: line for line in entries(watched.log()) if line["message"] == "answered"}
    assert [(lines[id]["api"], lines[id]["status"]) for id in ids.values()] == [(api, 200) for api in ids]


def test_the_audit_log_has_changes_and_refusals_but_no_reads_and_no_secrets(watched, salaries, audit_file):
    user = create_user(watched.access, allow(READ), name="reader")
    salaries.put("scratch", b"x")
    commit, live = salaries.next_append(), aws.split(salaries.manifest_list)[1]
    earlier = entries(audit_file.read_text())
    assert [entry["checks"][0]["action"] for entry in earlier[:3]] == [
        "s3tables:CreateNamespace",
        "s3tables:CreateTable",
        "iam:CreateUser",
    ]

    Rest(user.access).table("payroll", "salaries")
    aws.client(watched.access, "glue").get_databases()
    ok(Rest(user.access).post(salaries.path, commit), 403)
    reply = salaries.rest.post(salaries.path, commit)
    salaries.s3.delete_objects(
        Bucket=salaries.bucket, Delete={"Objects": [{"Key": "scratch"}, {"Key": live}]}
    )
    requests.get(f"{watched.url}/{salaries.bucket}/scratch?X-Amz-Security-Token=hidden")

    refused, done, deleted, stranger = entries(audit_file.read_text())[len(earlier) :]
    check = {"action": "s3tables:UpdateTableMetadataLocation", "resource": table_arn(salaries.location)}
    check["name"] = "payroll.salaries"
    assert (refused["outcome"], refused["principal"]) == ("refused", user.arn)
    assert refused["checks"] == [check | {"allowed": False}]
    assert (done["outcome"], done["principal"], done["source"]) == ("done", ROOT, "127.0.0.1")
    assert check | {"allowed": True} in done["checks"] and done["request_id"] == reply.headers["x-request-id"]
    assert (deleted["principal"], deleted["deleted"], deleted["kept"]) == (ROOT, ["scratch"], [live])
    assert (stranger["outcome"], stranger["principal"]) == ("refused", None)
    for secret in ("hidden", ROOT_SECRET_KEY, user.access.secret_key, salaries.rest.token):
        assert secret not in audit_file.read_text() + watched.log()


def test_what_was_done_decides_an_entry_and_not_the_method(watched, salaries, audit_file):
    def iam_by_get(**params):
        request = AWSRequest("GET", f"{watched.url}/", params={"Version": "2010-05-08", **params})
        key = Credentials(watched.access.access_key, watched.access.secret_key)
        SigV4Auth(key, "iam", watched.access.region).add_auth(request)
        return requests.get(request.prepare().url, headers=dict(request.headers)).status_code

    earlier = len(entries(audit_file.read_text()))
    assert iam_by_get(Action="CreateUser", UserName="eve") == 200
    assert iam_by_get(Action="CreateAccessKey", UserName="eve") == 200
    assert iam_by_get(Action="PutUserPolicy", UserName="eve", PolicyName="p", PolicyDocument="x") == 400
    assert iam_by_get(Action="GetUser", UserName="eve") == 200
    # This read needs the right to write.
    salaries.s3.list_multipart_uploads(Bucket=salaries.bucket)

    new = entries(audit_file.read_text())[earlier:]
    assert [(entry["method"], entry["checks"][0]["action"], entry["outcome"]) for entry in new] == [
        ("GET", "iam:CreateUser", "done"),
        ("GET", "iam:CreateAccessKey", "done"),
        ("GET", "iam:PutUserPolicy", "failed"),
    ]


def test_the_audit_log_is_opened_again_on_sighup(watched, audit_file):
    rotated = audit_file.rename(audit_file.with_suffix(".1"))
    watched.process.send_signal(signal.SIGHUP)
    eventually(audit_file.exists)
    Rest(watched.access).create_namespace("n")
    assert (len(entries(rotated.read_text())), len(entries(audit_file.read_text()))) == (0, 1)


def test_a_huge_name_is_abridged_in_the_reply_the_audit_log_and_the_store(watched, salaries, audit_file):
    huge = {"namespace": ["é" * 500_000], "name": "t"}
    body, key = {"source": huge, "destination": huge}, {"Idempotency-Key": "once"}
    first, again = (salaries.rest.post("tables/rename", body, key) for _ in range(2))
    assert first.status_code == 404 and first.text == again.text and len(first.content) < 10_000
    assert "[...]" in first.text and first.json()["error"]["message"].endswith("é.t")
    assert Rest(create_user(watched.access).access).post("tables/rename", body).status_code == 403
    assert audit_file.stat().st_size < 100_000
    with closing(sqlite3.connect(f"file:{watched.data / 'catalog.db'}?mode=ro", uri=True)) as store:
        assert store.execute("SELECT max(length(outcome)) FROM commits").fetchone()[0] < 10_000


def test_every_api_logs_a_failure_of_its_own(start_server):
    server = start_server("--log-format=json")
    user = create_user(server.access, allow("*")).access
    server.stop()
    with closing(sqlite3.connect(server.data / "catalog.db")) as store, store:
        store.execute("UPDATE access_keys SET secret = x'00' WHERE id = ?", [user.access_key])
    server.start()
    form = {"grant_type": "client_credentials", "client_id": user.access_key, "client_secret": "any"}
    assert requests.post(user.token_uri, form).status_code == 500
    assert (
        requests.get(f"{user.url}/lance/v1/table", headers={"x-api-key": user.credential}).status_code == 500
    )
    for service, operation, code in [
        ("iam", "list_users", "ServiceFailure"),
        ("s3tables", "list_table_buckets", "InternalServerErrorException"),
        ("glue", "get_databases", "InternalServiceException"),
    ]:
        with aws.refused(code):
            getattr(aws.client(user, service), operation)()
    logged = [line for line in server.log().splitlines() if "does not open" in line]
    apis = [re.search(r'"api":"(\w+)"', line)[1] for line in logged]
    assert apis == ["iceberg", "lance", "iam", "s3tables", "glue"]
