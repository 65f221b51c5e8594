"""The console, as a person uses it in a browser."""

import json
import os
import re
import subprocess

import duckdb
import pyarrow as pa
import pytest
from playwright.sync_api import expect
from pyiceberg.exceptions import OAuthError
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import DoubleType

from support import aws, duck, iceberg, lance_api, manual, unique
from support.console import path
from support.identities import READ, allow, create_user, policy, table_arn, with_key
from support.server import floeberg

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;</title>/%2F"


def test_a_table_is_found_and_shown(console, server, namespace, orders):
    orders.manage_snapshots().create_tag(orders.snapshots()[0].snapshot_id, "first").commit()
    with orders.update_schema() as schema:
        schema.add_column("price", DoubleType()).rename_column("s", "item")
    with orders.update_spec() as spec:
        spec.add_field("id", BucketTransform(4), "shard")

    console.sign_in(server.access)
    console.page.keyboard.press("/")
    console.page.keyboard.insert_text(f"{namespace}.ORD")
    with console.page.expect_navigation():
        console.page.keyboard.press("Enter")
    console.follow(f"{namespace}.orders")

    totals = console.page.locator(".totals dd").all_inner_texts()
    assert [totals[0], *totals[2:]] == ["5", "2", "0", "2", "2"]
    rows, size, files = (
        chart.get_attribute("aria-label") for chart in console.page.locator("main svg").all()
    )
    assert rows == "Rows over time: from 2 to 5"
    assert size.endswith(f"to {totals[1]}")
    assert files.startswith("Data files by size: 2 <64KiB, 0 <1MiB")
    assert console.rows("Partitioning") == [["id", "bucket[4]", "shard"]]

    console.follow("Schema")
    assert [row[:2] for row in console.rows()[:3]] == [
        ["id", "long"],
        ["item", "string"],
        ["price", "double"],
    ]
    assert console.rows("History")[0][1].splitlines() == ["Renamed s to item", "Added price (double)"]
    console.follow("History")
    assert [row[:2] for row in console.rows("Branches and tags")] == [["first", "Tag"], ["main", "Branch"]]
    assert [row[1:6] for row in console.rows("History") if row[2].startswith("Append")] == [
        ["root", "Append main", "3", "", "5"],
        ["root", "Append first", "2", "", "2"],
    ]


def test_markup_stays_text_and_fits_a_narrow_screen(console, server, catalog, namespace):
    catalog.create_namespace((namespace, MARKUP), {MARKUP: MARKUP})
    schema = pa.schema([(MARKUP, pa.string())])
    catalog.create_table((namespace, MARKUP, MARKUP), schema, properties={MARKUP: MARKUP})
    console.page.set_viewport_size({"width": 360, "height": 700})

    def check():
        assert console.text("h1") == MARKUP
        assert console.page.title() == f"{MARKUP} · Floeberg"
        assert console.page.locator("main img").count() == 0
        assert console.page.evaluate("document.documentElement.scrollWidth") <= 360

    console.sign_in(server.access, path(namespace))
    for _ in ("namespace", "table"):
        console.follow(MARKUP)
        check()
        assert console.rows("Properties").count([MARKUP, MARKUP]) == 1
    for tab in ("Rows", "History", "Schema", "Maintenance", "Settings", "Access", "Policy", "Connect"):
        console.follow(tab)
        check()


def test_a_narrow_screen_shows_a_users_buttons_and_grants(console, server, namespace):
    user = create_user(server.access)
    server.run("grant", "read", user.name, "--namespace", namespace)
    console.page.set_viewport_size({"width": 360, "height": 700})
    console.sign_in(server.access, f"/console/access/users/{user.name}")
    expect(console.button("Delete")).to_be_in_viewport(ratio=1)
    assert console.rows("Grants") == [["Read", f"namespace {namespace} in warehouse", "Revoke"]]
    console.press("Create key")
    assert console.page.locator("[role=status] pre").evaluate("it => it.scrollWidth <= it.clientWidth")
    assert console.fits()


def test_a_view_shows_its_query(console, server, rest, namespace):
    query = {"type": "sql", "dialect": "spark", "sql": "SELECT 1 < 2 AS id"}
    version = {"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "summary": {}, "default-namespace": []}
    schema = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "boolean", "required": False}]}
    view = {"name": "v", "schema": schema, "view-version": version | {"representations": [query]}}
    assert rest.post(f"namespaces/{namespace}/views", view).ok

    console.sign_in(server.access, path(namespace))
    assert [row[:2] for row in console.rows()] == [["v", "View"]]
    console.follow("v")
    console.button("Copy").click()
    expect(console.button("Copied")).to_be_visible()
    assert console.page.evaluate("navigator.clipboard.readText()") == query["sql"]


def test_the_snippets_read_the_table(console, server, namespace, orders, monkeypatch, capfd):
    console.sign_in(server.access, path(namespace, table="orders", tab="connect"))
    clients = console.page.locator("h2").all_inner_texts()
    snippets = dict(zip(clients, console.page.locator("pre").all_inner_texts(), strict=True))
    assert list(snippets) == [
        "PyIceberg",
        "DuckDB",
        "Spark",
        "ClickHouse",
        "Polars",
        "AWS CLI",
        "Flink",
        "Trino",
    ]
    assert server.access.secret_key not in console.page.content()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.access.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.access.secret_key)
    db = duck.with_extensions()
    monkeypatch.setattr(duckdb, "connect", lambda: db)

    for client in ("PyIceberg", "DuckDB", "ClickHouse", "Polars"):
        exec(snippets[client], {})
        assert set("abcde") <= set(re.findall(r"\w+", capfd.readouterr().out)), client
    compile(snippets["Spark"], "Spark", "exec")
    # These two engines are slow to start, so their snippets are held to the manual's.
    for client, language in (("Flink", "sql"), ("Trino", "properties")):
        [documented] = manual.snippets(manual.section("clients", client), language)
        documented = documented.replace("http://127.0.0.1:8181", server.url).partition("INSERT")[0]
        assert set(documented.split()) <= set(snippets[client].split()), client
    described = subprocess.run(
        snippets["AWS CLI"], shell=True, env=os.environ, capture_output=True, check=True
    )
    assert json.loads(described.stdout)["name"] == "orders"


def test_the_snippets_of_a_bucket_make_tables(open_console, start_server, monkeypatch):
    server = start_server()
    console = open_console(server.url)
    console.sign_in(server.access)
    console.follow("Connect a client")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.access.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.access.secret_key)
    db = duck.with_extensions()
    monkeypatch.setattr(duckdb, "connect", lambda: db)
    for snippet in console.page.locator("pre").all_inner_texts()[:2]:
        exec(snippet, {})
    console.open(path("demo"))
    assert [row[0] for row in console.rows()] == ["from_duckdb", "from_pyiceberg"]


def test_a_lance_table_is_shown_and_its_snippets_read_it(console, server, monkeypatch, capfd):
    namespace = unique("ns")
    lance_api.new_namespace(server.access, namespace).child("vectors").write([4711])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.access.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.access.secret_key)

    console.sign_in(server.access, path(namespace))
    assert [row[:2] for row in console.rows()] == [["vectors", "Lance table"]]
    console.follow("vectors")
    assert console.page.locator(".totals dd").all_inner_texts() == ["1", "1", "1", "0"]
    assert console.rows("Columns") == [["id", "int64", "Optional"]]
    console.follow("Connect")
    for snippet in console.page.locator("pre").all_inner_texts():
        exec(snippet, {})
    assert capfd.readouterr().out.count("[[4711]]") == 2


def test_run_now_compacts_and_the_page_follows(console, server, namespace, orders):
    for value in "fgh":
        orders.append(iceberg.rows(value))
    console.sign_in(server.access, path(namespace, table="orders", tab="maintenance"))
    console.press("Run compaction")
    console.page.keyboard.press("Tab")
    expect(console.page.get_by_text("Done", exact=True)).to_be_visible(timeout=120_000)
    assert console.rows()[0][:2] == ["Compaction", "Successful"]
    assert len(iceberg.data_files(orders.refresh())) == 1
    console.open("/console/jobs")
    assert [row[2] for row in console.rows() if row[0] == f"{namespace}.orders"] == ["Done"]


def test_undrop_under_a_new_name(console, server, table_bucket):
    lake = iceberg.catalog(server.access, properties={"warehouse": table_bucket.name})
    lake.create_namespace("shop")
    lake.create_table("shop.t", iceberg.ARROW_SCHEMA).append(iceberg.rows("kept"))
    lake.drop_table("shop.t")
    lake.create_table("shop.t", iceberg.ARROW_SCHEMA)

    console.sign_in(server.access, f"/console/buckets/{table_bucket.name}/dropped")
    console.press("Undrop")
    assert "already exists" in console.text("[role=alert]")
    console.field("New name").fill(" ")
    console.press("Undrop")
    assert "no name for a table" in console.refusal()
    lake.create_namespace("logs")
    console.field("New name").fill("logs.back")
    console.press("Undrop")
    assert (console.text("h1"), console.said()) == ("back", "Brought back shop.t as logs.back.")
    assert iceberg.values(lake.load_table("logs.back")) == ["kept"]


def test_a_user_gets_a_key_and_rights_and_loses_them(console, server, namespace, orders):
    name, page = unique("user"), console.page
    console.sign_in(server.access, "/console/access/users")
    page.get_by_label("User name").fill(name)
    console.press("Create user")
    console.press("Create key")
    key, secret, _ = re.findall(r"=(\S+)", console.text("[role=status] pre"))
    access = with_key(server.access, {"AccessKeyId": key, "SecretAccessKey": secret})

    rights = policy(allow(READ, table_arn(orders.location())))
    page.get_by_text("Add a policy").click()
    page.get_by_label("Policy name").fill("rights")
    page.get_by_label("Policy document").fill(mistyped := rights.replace("GetTableData", "GetTabelData"))
    console.press("Save")
    assert "GetTabelData" in console.text("[role=alert]")
    assert page.get_by_label("Policy document").input_value() == mistyped
    page.get_by_label("Policy document").fill(rights)
    console.press("Save")
    assert secret not in page.content()
    assert iceberg.values(iceberg.catalog(access).load_table(orders.name())) == list("abcde")

    console.press("Deactivate")
    console.press("Deactivate the key")
    with pytest.raises(OAuthError):
        iceberg.catalog(access)


def test_a_tables_policy_is_saved_and_deleted(console, server, namespace, orders):
    user = create_user(server.access)
    document = policy(allow(READ, table_arn(orders.location()), Principal={"AWS": user.arn}))
    console.sign_in(server.access, path(namespace, table="orders", tab="policy"))
    console.page.get_by_label("Policy document").fill(document)
    console.press("Save")
    assert iceberg.catalog(user.access).table_exists(orders.name())
    assert json.loads(console.page.get_by_label("Policy document").input_value()) == json.loads(document)
    console.press("Delete")
    assert user.arn in console.text()
    console.press("Delete the policy")
    assert "no policy of its own" in console.text()


def test_a_reader_sees_one_table_and_is_offered_no_change(console, server, catalog, namespace, orders):
    catalog.create_table((namespace, "orders_secret"), iceberg.ARROW_SCHEMA)
    rights = [*READ, "s3tables:GetTableMaintenanceJobStatus"]
    user = create_user(server.access, allow(rights, table_arn(orders.location())))
    console.sign_in(user.access)
    for page in ("/console", "/console/search?q=orde", path(), path(namespace)):
        console.open(page)
        assert [row[0] for row in console.rows()] == [f"{namespace}.orders"], page
    listed = json.loads(floeberg("table", "list", "--json", env=user.access.env()).stdout)
    assert [it["name"] for it in listed] == ["orders"]
    console.follow(f"{namespace}.orders")
    console.follow("Maintenance")
    assert len(console.rows()) == 3
    assert console.page.locator("main button").count() == 0
    console.follow("History")
    assert console.page.locator("main button").count() == 0
    console.follow("Policy")
    assert "You may not see this" in console.text()
    assert console.open(path(namespace, table="orders_secret")) == 403

    aws.client(server.access, "iam").delete_access_key(UserName=user.name, AccessKeyId=user.access.access_key)
    console.open("/console")
    assert console.text("h1") == "Sign in"


def test_dark_and_sign_out(console, server):
    console.sign_in(server.access)
    shades = []
    for scheme in ("dark", "light"):
        console.page.emulate_media(color_scheme=scheme)
        colour = console.page.evaluate("getComputedStyle(document.body).backgroundColor")
        shades.append(max(map(int, re.findall(r"\d+", colour))))
    assert shades[0] < 64 < 192 < shades[1]
    assert console.page.evaluate("document.cookie") == ""
    console.press("Sign out")
    console.open("/console/jobs")
    assert console.text("h1") == "Sign in"
