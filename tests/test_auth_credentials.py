"""Authentication: signatures as each client makes them, bearer tokens, and vended credentials."""

import base64
import hashlib
import time
from contextlib import closing
from dataclasses import replace
from urllib.parse import quote

import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import aws, duck, iceberg, unique
from support.access import Access
from support.aws import refused
from support.identities import WAREHOUSE, allow, create_user
from support.rest import Rest, error, ok

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
CLIENT = {"grant_type": "client_credentials"}


def token_reply(access, form, **more):
    return requests.post(access.token_uri, data=form, timeout=60, **more)


def loads_with(access, token, table):
    return Rest(access).session.get(f"{access.uri}/v1/warehouse/{table.path}", headers=bearing(token))


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("name", ["s3tables", "glue", "s3", "execute-api"])
def test_pyiceberg_signs_an_arn_under_any_name(server, name):
    catalog = iceberg.catalog(server.access, sigv4=name, properties={"warehouse": WAREHOUSE})
    outer = unique("ns")
    catalog.create_namespace(outer)
    catalog.create_namespace((outer, "a b"))
    catalog.create_table((outer, "a b", "é/5%"), iceberg.ARROW_SCHEMA)
    assert catalog.list_tables((outer, "a b")) == [(outer, "a b", "é/5%")]
    assert catalog.table_exists((outer, "a b", "é/5%"))


def test_duckdb_signs_an_arn_and_an_escaped_name(server, rest):
    namespace = unique("a b")
    rest.create_namespace(namespace)
    with closing(duck.connect(server.access, sigv4="s3tables", warehouse=WAREHOUSE)) as db:
        db.execute(f'CREATE TABLE lake."{namespace}".t AS SELECT 7 AS x')
        assert db.execute(f'FROM lake."{namespace}".t').fetchall() == [(7,)]


def test_java_sends_a_base64_digest_and_signs_the_hex_one(server, rest):
    class Java(SigV4Auth):
        def payload(self, request):
            return hashlib.sha256(request.body).hexdigest()

        def canonical_request(self, request):
            return super().canonical_request(request).rpartition("\n")[0] + "\n" + self.payload(request)

    body = f'{{"namespace": ["{unique("java")}"]}}'.encode()
    digest = {"x-amz-content-sha256": base64.b64encode(hashlib.sha256(body).digest()).decode()}
    request = AWSRequest("POST", f"{rest.base}/namespaces", data=body, headers=digest)
    key = Credentials(server.access.access_key, server.access.secret_key)
    Java(key, "s3tables", "us-east-1").add_auth(request)
    altered = body.replace(b"java", b"lava")
    error(rest.session.post(request.url, data=altered, headers=dict(request.headers)), 401)
    # In chunks, as ClickHouse sends its bodies.
    ok(rest.session.post(request.url, data=iter([body[:5], body[5:]]), headers=dict(request.headers)))


def test_a_signing_client_gets_json_and_a_prefix(server, namespace):
    client = Rest(server.access, sigv4="s3tables")
    assert (
        "prefix" in ok(client.get(f"/iceberg/v1/config?warehouse={quote(WAREHOUSE, safe='')}"))["overrides"]
    )
    error(client.get(f"namespaces/{namespace}/tables/nope"), 404, "NoSuchTableException")


def test_bad_credentials_get_each_protocols_own_error(server, rest, table):
    error(rest.session.get(f"{rest.base}/{table.path}"), 401, "NotAuthorizedException")
    assert rest.session.get(f"{server.url}/{table.bucket}").status_code == 403
    vended = Access.vended(table.first["config"])
    for access, code in [
        (replace(server.access, access_key="NOSUCHKEY"), "InvalidAccessKeyId"),
        (replace(server.access, secret_key="wrong"), "SignatureDoesNotMatch"),
        (replace(vended, session_token=None), "InvalidAccessKeyId"),
        (replace(vended, session_token=rest.token), "InvalidToken"),
        (replace(server.access, session_token=vended.session_token), "InvalidToken"),
    ]:
        error(Rest(access, sigv4="s3tables").get(table.path), 401)
        with refused(code):
            aws.client(access).list_objects_v2(Bucket=table.bucket)
    for token in (vended.session_token, rest.token[:-2], "None"):
        error(loads_with(server.access, token, table), 401)


def test_a_key_is_traded_in_a_form_or_by_http_basic(start_server):
    key, secret = "root.key", "a+b/c%2B: é"
    server = start_server(env={"FLOEBERG_ROOT_ACCESS_KEY": key, "FLOEBERG_ROOT_SECRET_KEY": secret})
    for form, basic in [
        ({"client_id": key, "client_secret": secret, "scope": "catalog"}, None),
        ({"scope": "PRINCIPAL_ROLE:ALL"}, (key, secret.encode())),
        ({}, (key, quote(secret))),
    ]:
        reply = token_reply(server.access, CLIENT | form, auth=basic)
        issued = ok(reply)
        assert (issued["token_type"], issued["expires_in"]) == ("bearer", 3600)
        assert reply.headers["Cache-Control"] == "no-store"
        ok(
            Rest(server.access).session.get(
                f"{server.url}/v1/config", headers=bearing(issued["access_token"])
            )
        )


def test_the_token_route_answers_in_the_words_of_oauth(server):
    key = {"client_id": server.access.access_key}
    for form, status, code in [
        (CLIENT | key | {"client_secret": "wrong"}, 401, "invalid_client"),
        (CLIENT | {"client_id": "\0", "client_secret": ""}, 401, "invalid_client"),
        (CLIENT, 401, "invalid_client"),
        ({"grant_type": EXCHANGE, "subject_token": "junk"}, 401, "invalid_client"),
        ({"grant_type": "password"}, 400, "unsupported_grant_type"),
        (key, 400, "invalid_request"),
    ]:
        assert ok(token_reply(server.access, form), status)["error"] == code


def test_a_refreshed_token_still_dies_with_its_key(server, table):
    user = create_user(server.access, allow("s3tables:*"))
    form = {"grant_type": EXCHANGE, "subject_token": Rest(user.access).token}
    refreshed = ok(token_reply(server.access, form))["access_token"]
    ok(loads_with(server.access, refreshed, table))
    user.iam.delete_access_key(UserName=user.name, AccessKeyId=user.access.access_key)
    error(loads_with(server.access, refreshed, table), 401)
    ok(token_reply(server.access, form), 401)


def test_tokens_survive_a_restart_and_secrets_are_never_written_down(start_server):
    server = start_server("--log", "debug")
    user = create_user(server.access, allow("s3tables:*"))
    client = Rest(user.access)
    client.create_namespace("n")
    table = client.create_table("n")
    server.kill()
    written = server.log().encode() + b"".join(
        it.read_bytes() for it in server.data.rglob("*") if it.is_file()
    )
    for secret in (server.access.secret_key, user.access.secret_key, client.token):
        assert secret.encode() not in written
    server.start()
    ok(loads_with(server.access, client.token, table))
    assert aws.read(table.s3, table.first["metadata-location"])


def test_vended_settings_are_complete_and_refresh(server, rest, table):
    config = ok(rest.get(table.path, {"X-Iceberg-Access-Delegation": "vended-credentials"}))["config"]
    assert (config["s3.endpoint"], config["s3.path-style-access"]) == (f"{server.url}/", "true")
    assert config["s3.region"] == config["client.region"] == "us-east-1"
    assert 3500 < int(config["s3.session-token-expires-at-ms"]) / 1000 - time.time() <= 3600
    for route in (f"{table.path}/credentials", f"/iceberg/{config['client.refresh-credentials-endpoint']}"):
        [fresh] = ok(rest.get(route))["storage-credentials"]
        assert fresh["prefix"] == table.location
        assert fresh["config"]["s3.access-key-id"] != config["s3.access-key-id"]
        assert aws.read(aws.client(Access.vended(fresh["config"])), table.first["metadata-location"])


def test_vended_credentials_open_one_tables_files_and_cannot_renew_themselves(rest, table):
    other, vended = rest.create_table(table.namespace, "other"), Access.vended(table.first["config"])
    with refused("AccessDenied"):
        aws.read(table.s3, other.first["metadata-location"])
    with refused("AccessDenied"):
        table.s3.copy_object(Bucket=table.bucket, Key="x", CopySource=other.first["metadata-location"][5:])
    with refused("AccessDenied"):
        aws.client(vended, "iam").create_access_key()
    refresh = "/iceberg/" + table.first["config"]["client.refresh-credentials-endpoint"]
    for route in (table.path, f"{table.path}/credentials", refresh, "/floeberg/v1/accounts"):
        error(Rest(vended, sigv4="s3").get(route), 403)
    ok(token_reply(vended, CLIENT, auth=(vended.access_key, vended.secret_key)), 401)
    ok(token_reply(vended, {"grant_type": EXCHANGE, "subject_token": vended.session_token}), 401)


def test_tokens_and_vended_credentials_expire(start_server):
    server = start_server("--credential-lifetime", "1s")
    client = Rest(server.access, sigv4="s3tables")
    client.create_namespace("n")
    table, token = client.create_table("n"), Rest(server.access).token
    time.sleep(1)
    assert "expired" in error(loads_with(server.access, token, table), 401)
    with refused("ExpiredToken"):
        table.put("data/x", b"x")
