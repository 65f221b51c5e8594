"""The console's guards and long listings, which need no browser."""

import json
import re
import sqlite3
import uuid
from contextlib import closing

import pytest
import requests

from support import aws
from support.console import Visitor, path, sign_in
from support.identities import allow, create_account, create_user, in_namespace
from support.rest import Rest


def test_the_cookie_and_the_headers_are_strict(server):
    reply = sign_in(server.access)
    assert {"HttpOnly", "SameSite=Lax", "Path=/console"} <= set(reply.headers["set-cookie"].split("; "))
    assert server.access.secret_key not in reply.headers["set-cookie"]
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert "unsafe" not in reply.headers["content-security-policy"]
    assert reply.headers["cache-control"] == "no-store"

    wrong = sign_in(server.access, secret="wrong")
    assert (wrong.status_code, wrong.headers.get("set-cookie")) == (401, None)
    assert "secret is wrong" in wrong.text


@pytest.mark.parametrize(
    "target", ["//elsewhere.invalid", "https://elsewhere.invalid/console/", "/console/\r\nx: y"]
)
def test_signing_in_leads_only_into_the_console(server, target):
    assert sign_in(server.access, next=target).headers["location"] == "/console"


def test_a_form_needs_its_origin_its_token_and_the_right(server):
    root, at = Visitor(server.access), "/console/access/users"
    name = f"user{uuid.uuid4().hex}"
    nobody = Visitor(create_user(server.access).access)
    for refused in (
        root.post(at, name=name, token=""),
        root.post(at, name=name, token=nobody.token),
        root.post(at, {"Origin": "http://127.0.0.1:1"}, name=name),
        root.post(at, {"Sec-Fetch-Site": "same-site"}, name=name),
        nobody.post(at, name=name),
    ):
        assert refused.status_code == 403
    assert root.get(f"{at}/{name}").status_code == 404
    assert root.post(at, {"Origin": server.url}, name=name).ok
    assert aws.client(server.access, "iam").get_user(UserName=name)["User"]["UserName"] == name


def test_signing_out_revokes_that_session_alone(start_server, backend):
    server = start_server(backend=backend)
    leaving, staying, later = (Visitor(server.access) for _ in range(3))
    [token] = leaving.cookies.values()
    exchange = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": token,
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
    }
    renewed = requests.post(f"{server.url}/iceberg/v1/oauth/tokens", exchange).json()["access_token"]

    def statuses():
        url = f"{server.url}/iceberg/v1/warehouse/namespaces"
        return [
            requests.get(url, headers={"Authorization": f"Bearer {it}"}).status_code
            for it in (token, renewed)
        ]

    assert statuses() == [200, 200]
    for visitor in (leaving, later):
        assert visitor.post("/console/sign-out").ok
    server.restart()

    assert statuses() == [401, 401]
    assert "/console/sign-in" in leaving.get("/console/jobs").url
    assert staying.get("/console/jobs").url.endswith("/console/jobs")


def test_every_page_answers_on_both_stores(start_server, backend):
    server = start_server(backend=backend)
    rest = Rest(server.access)
    for namespace in ("open", "shut"):
        rest.create_namespace(namespace)
        rest.create_table(namespace)
    root = Visitor(server.access)
    assert root.post(path("open", table="t", tab="maintenance"), action="run", job="compaction").ok

    pages = [path(tab=tab) for tab in ("", "dropped", "policy", "connect")]
    tabs = ("", "rows", "schema", "snapshots", "maintenance", "settings", "access", "policy", "connect")
    pages += [path("open", table="t", tab=tab) for tab in tabs] + [path("open", tab="access")]
    pages += [f"/console/{page}" for page in ("", "space", "upload", "audit", "audit/requests")]
    pages += [f"/console/{page}" for page in ("keys", "access/groups", "access/roles", "access/policies")]
    pages += re.findall(r'href="(/console/access/policies/[^"]+)"', root.get(pages[-1]).text)
    for at in pages:
        page = root.get(at)
        assert page.ok and 'role="alert"' not in page.text, at
    assert root.names("/console/jobs") == ["open.t"]
    assert root.names(path("open")) == ["t"]
    assert root.names("/console/search", q="O") == ["warehouse", "open", "open.t"]
    for at in (
        "/console/nothing",
        path("none"),
        path("open", table="none"),
        path("open", table="t", tab="x"),
    ):
        assert root.get(at).status_code == 404, at

    lister = create_user(server.access, allow("s3tables:ListTables", Condition=in_namespace("open")))
    assert Visitor(lister.access).names("/console/search", q=".t") == ["open.t"]
    assert Visitor(lister.access).names("/console/jobs") == []
    stranger = Visitor(create_account(server)[1])
    for bucket in ("warehouse", "missing"):
        arn = f"arn:aws:s3tables:us-east-1:000000000000:bucket/{bucket}"
        assert stranger.names("/console/search", q="open.t", bucket=arn) == []


def test_100_000_tables_are_paged_and_searched(start_server):
    server = start_server()
    rest = Rest(server.access)
    rest.create_namespace("big")
    rest.create_table("big")
    server.stop()
    # Copies of one record: through the API, they would take minutes.
    with closing(sqlite3.connect(server.data / "catalog.db")) as db, db:
        columns = [row[1] for row in db.execute("PRAGMA table_info(tables)")]
        fresh = {"id": "CAST(printf('%016d', n) AS BLOB)", "name": "CAST(printf('copy%06d', n) AS BLOB)"}
        db.execute(
            "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000) "
            f"INSERT INTO tables SELECT {', '.join(fresh.get(it, it) for it in columns)} FROM numbers, tables"
        )
    root = Visitor(server.start().access)

    assert root.names(path("big")) == [f"copy{n:06}" for n in range(1, 101)]
    token = re.search(r'href="[^"]*\?page=([\w-]+)"', root.get(path("big")).text)[1]
    assert root.names(path("big"), page=token)[0] == "copy000101"
    assert root.names("/console/search", q="y09999") == [f"big.copy09999{n}" for n in range(10)]
    assert len(root.names("/console/search", q="copy")) == 100


def test_the_operator_alone_sees_the_refusals(start_server, tmp_path):
    server = start_server("--audit-log", str(tmp_path / "audit"))
    root, ana = Visitor(server.access), Visitor(create_user(server.access, name="ana").access)
    assert root.post("/console/access/users/ana", action="create-key").ok
    assert ana.get("/console/audit/requests").status_code == 403
    assert "No change matches" in ana.get("/console/audit").text

    page = root.get("/console/audit/requests").text
    rows = [re.sub("<.*?>", " ", row).split() for row in page.split("<tr>")[2:4]]
    assert [row[3:6] for row in rows] == [
        ["refused", "user/ana", "floeberg:Operate"],
        ["done", "root", "iam:CreateAccessKey"],
    ]
    assert "The last 200 changes and refusals on this node" in page
    made = json.loads((tmp_path / "audit").read_text().splitlines()[-2])
    assert [check["action"] for check in made["checks"]] == ["iam:CreateAccessKey"]
