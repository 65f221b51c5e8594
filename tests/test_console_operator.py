"""The operator's first page, and the audit page."""

import re

from support import iceberg
from support.cluster import new_key
from support.console import Visitor
from support.identities import create_user
from support.rest import Rest


def test_the_operator_sees_what_needs_attention_and_what_fills_the_disk(open_console, start_server, backend):
    server = start_server(backend=backend)
    catalog = iceberg.catalog(server.access)
    for namespace in ("big", "small"):
        catalog.create_namespace(namespace)
    crumbs = catalog.create_table("big.crumbs", iceberg.ARROW_SCHEMA)
    server.run("table", "set", "big.crumbs", "--disable", "compaction")
    for number in range(55):
        crumbs.append(iceberg.rows(str(number)))
    odd = catalog.create_table(
        "small.odd", iceberg.ARROW_SCHEMA, properties={"history.expire.max-snapshot-age-ms": "x"}
    )
    odd.append(iceberg.rows("a"))
    server.run("maintain", "small.odd", check=False)
    catalog.create_table("small.source", iceberg.ARROW_SCHEMA)
    server.run("table", "mirror", "small.source", "small.mirror")
    catalog.drop_table("small.source")

    console = open_console(server.url)
    console.sign_in(server.access)
    wanted = [
        ["No backup", "This server"],
        ["Job in trouble", "small.odd"],
        ["Mirror stopped", "small.mirror"],
        ["Unhealthy table", "big.crumbs"],
    ]
    assert [row[:2] for row in console.rows("Needs attention")] == wanted
    console.follow("small.mirror")
    assert "It has stopped following: The source was dropped" in console.text()
    server.run("table", "set", "big.crumbs", "--enable", "compaction")
    console.open("/console")
    assert "Unhealthy table" not in console.text()
    console.open("/console/space")
    by_namespace, by_table = (
        chart.locator("a").all_inner_texts() for chart in console.page.locator(".bars").all()
    )
    assert by_namespace == ["big", "small"] and by_table[:2] == ["big.crumbs", "small.odd"]
    assert "Needs attention" not in Visitor(create_user(server.access).access).get("/console").text


def test_a_backup_in_step_is_no_concern_and_a_full_disk_is(start_server, tmp_path):
    server = start_server(
        "--backup", str(tmp_path / "backup"), "--master-key-file", str(new_key(tmp_path / "key"))
    )
    assert "ackup" not in Visitor(server.access).get("/console").text
    server.flags += ["--disk-reserve", "1000TiB"]
    assert "Little disk" in Visitor(server.restart().access).get("/console").text


def test_the_audit_page_outlasts_a_restart_and_is_filtered_and_paged(open_console, start_server, backend):
    server = start_server(backend=backend)
    writer, rest = create_user(server.access, name="writer"), Rest(server.access)
    rest.create_namespace("open")
    server.run("grant", "write", "writer", "--namespace", "open")
    Rest(writer.access).create_table("open")
    for number in range(105):
        rest.create_namespace(f"n{number}")
    console = open_console(server.restart().url)
    console.sign_in(server.access, "/console/audit")

    console.field("Who").fill("WRIT")
    console.press("Filter")
    assert [row[1:4] for row in console.rows()] == [["user/writer", "table.create", "warehouse/open.t"]]
    console.field("Who").fill("")
    console.field("Type").fill("put-policy")
    console.press("Filter")
    assert console.rows()[0][4].startswith("grant: write namespace open in warehouse;")
    console.field("Type").fill("namespace.")
    console.press("Filter")
    names = [row[3] for row in console.rows()]
    console.follow("Next page")
    names += [row[3] for row in console.rows()]
    assert names == [f"warehouse/n{number}" for number in reversed(range(105))] + ["warehouse/open"]
    console.field("Before (UTC)").fill("2001-01-01T00:00")
    console.press("Filter")
    assert console.rows() == []
    assert re.findall(r">(warehouse/[\w.]+)", Visitor(writer.access).get("/console/audit").text) == [
        "warehouse/open.t",
        "warehouse/open",
    ]
