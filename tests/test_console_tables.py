"""A table's rows, history and settings, in the console."""

import json
import time

import pytest
from playwright.sync_api import expect

from support import aws, iceberg
from support.console import Visitor, path
from support.identities import WAREHOUSE, create_user
from support.rest import Rest


@pytest.fixture
def at(console, server, namespace, orders):
    """Opens a tab of `orders`, as root."""
    console.sign_in(server.access)
    return lambda tab="": console.open(path(namespace, table="orders", tab=tab))


def test_rows_are_filtered_and_shown_as_they_were(console, at, orders):
    at("rows")
    assert sorted(row[1] for row in console.rows()) == list("abcde")
    console.field("Where").fill("id >= 1 AND s <> 'd'")
    console.press("Show")
    assert sorted(row[1] for row in console.rows()) == list("bce")
    console.field("As of").fill(str(orders.snapshots()[0].snapshot_id))
    console.press("Show")
    assert console.rows() == [["1", "b"]]
    for when in ("now", time.strftime("%F %T UTC", time.gmtime(time.time() + 2))):
        console.field("As of").fill(when)
        console.press("Show")
        assert len(console.rows()) == 3
    console.field("Where").fill("nope = 1")
    console.press("Show")
    assert "nope" in console.refusal() and console.field("Where").input_value() == "nope = 1"


def test_deleted_rows_are_not_counted_and_a_rollback_brings_them_back(console, at, duckdb, namespace, orders):
    good = str(orders.current_snapshot().snapshot_id)
    duckdb.sql(f"DELETE FROM lake.{namespace}.orders WHERE id IN (0, 2, 3)")
    at()
    assert console.page.locator(".totals dd").first.inner_text() == "2"
    assert console.page.locator("main svg").first.get_attribute("aria-label") == "Rows over time: from 2 to 2"
    at("snapshots")
    assert console.rows("History")[0][3:6] == ["", "3", "2"]

    console.press("Roll back", row=good)
    assert "This undoes 1 snapshot. Its rows go from 2 to 5." in console.text()
    duckdb.sql(f"INSERT INTO lake.{namespace}.orders VALUES (9, 'late')")
    console.press("Roll it back")
    assert "Someone has written" in console.refusal() and "from 3 to 5" in console.text()
    console.press("Roll it back")
    assert console.said().startswith(f"Rolled back to the snapshot {good}.")
    assert iceberg.values(orders.refresh()) == list("abcde")
    history = console.rows("History")
    assert history[0][1] == "root" and history[0][2].startswith("Rolled back from")
    assert ["Not on main" in row[2] for row in history[1:4]] == [True, True, False]


def test_upkeep_is_its_own_change_and_leaves_the_writers_time(console, at, server, namespace, orders):
    for value in "fgh":
        orders.append(iceberg.rows(value))

    def modified():
        return json.loads(server.run("table", "show", f"{namespace}.orders", "--json").stdout)[
            "modified-at-ms"
        ]

    before = modified()
    server.run("maintain", f"{namespace}.orders", "--only", "compaction")
    assert modified() == before
    at("snapshots")
    assert [row[1:3] for row in console.rows("History")[:2]] == [
        ["maintenance for root", "Compaction main"],
        ["root", "Append"],
    ]


def test_expiry_says_first_what_will_go(console, at, orders):
    orders.transaction().set_properties({"history.expire.max-snapshot-age-ms": "1"}).commit_transaction()
    at("maintenance")
    console.press("Run snapshot expiry")
    assert "snapshots 2 → 1" in console.text() and len(orders.refresh().snapshots()) == 2
    console.press("Run it")
    expect(console.page.get_by_text("Done", exact=True)).to_have_count(2, timeout=120_000)
    assert len(orders.refresh().snapshots()) == 1

    orders.transaction().set_properties({"history.expire.max-snapshot-age-ms": "x"}).commit_transaction()
    console.press("Run snapshot expiry")
    console.press("Run it")
    expect(console.page.get_by_text("Skipped", exact=True)).to_have_count(3, timeout=120_000)
    assert "Failed" not in console.text()


def test_a_table_is_cloned_renamed_dropped_found_and_purged(console, at, catalog, namespace, orders):
    at("snapshots")
    console.follow("Clone", row=str(orders.snapshots()[0].snapshot_id))
    console.press("Clone")
    assert iceberg.values(catalog.load_table((namespace, "orders_copy"))) == ["a", "b"]
    console.follow("Settings")
    console.field("New name").fill("orders")
    console.press("Rename")
    assert "already exists" in console.refusal() and console.field("New name").input_value() == "orders"
    console.field("New name").fill("early")
    console.press("Rename")
    console.follow("Settings")
    console.press("Drop")
    assert "Rows: 2." in console.text() and catalog.table_exists((namespace, "early"))
    console.press("Drop it")
    assert not catalog.table_exists((namespace, "early"))

    console.open(f"/console/search?q={namespace}.ear")
    assert console.rows() == [[f"{namespace}.early", "Dropped", "warehouse"]]
    console.follow(f"{namespace}.early")
    [[_, _, rows, size, dropped, kept, _]] = console.rows()
    assert (rows, size[-1], dropped[-7:], kept) == ("2", "B", "by root", "Someone purges it")
    console.press("Purge")
    console.press("Purge for good")
    assert console.said().startswith("Purged") and console.rows() == []


def test_a_drop_does_not_reach_a_table_that_has_taken_the_name(console, at, catalog, namespace):
    at("settings")
    console.press("Drop")
    catalog.drop_table((namespace, "orders"))
    catalog.create_table((namespace, "orders"), iceberg.ARROW_SCHEMA)
    console.press("Drop it")
    assert "Another table has taken the name" in console.refusal()
    assert catalog.table_exists((namespace, "orders"))


def test_retention_asks_before_it_keeps_less_and_notices_another_edit(console, at, server, namespace):
    def hours():
        which = {"tableBucketARN": WAREHOUSE, "namespace": namespace, "name": "orders"}
        jobs = aws.client(server.access, "s3tables").get_table_maintenance_configuration(**which)
        [settings] = jobs["configuration"]["icebergSnapshotManagement"]["settings"].values()
        return settings["maxSnapshotAgeHours"]

    save = "Save retention and upkeep"
    at("settings")
    console.field("Hours of history").fill("720")
    console.field("Target file size in MB").fill("1")
    console.press(save)
    assert "64 to 512" in console.refusal() and hours() == 120
    console.field("Target file size in MB").fill("")
    console.press(save)
    assert hours() == 720

    console.field("Hours of history").fill("24")
    server.run("table", "set", f"{namespace}.orders", "--disable", "compaction")
    console.press(save)
    assert "Someone else has changed" in console.refusal() and "Files are not compacted" in console.text()
    console.press(save)
    assert console.text("h1") == "Keep less than before?" and hours() == 720
    console.press("Save it")
    assert hours() == 24

    console.field("Days to keep rows").fill("30")
    console.press(save)
    assert "floeberg.retention.column" in console.refusal()


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_row_expiry_says_first_how_many_rows_will_go(console, server, duckdb, namespace, kind):
    duckdb.sql(f"CREATE TABLE lake.{namespace}.t (seen {kind})")
    duckdb.sql(f"INSERT INTO lake.{namespace}.t VALUES ('2001-01-01'), ('2002-01-01'), ('2999-01-01')")
    server.run("table", "set", f"{namespace}.t", "floeberg.retention.column=seen")
    console.sign_in(server.access, path(namespace, table="t", tab="settings"))
    console.field("Days to keep rows").fill("30")
    console.press("Save retention and upkeep")
    assert "whose seen is over 30 days old is deleted. Today that is 2 rows." in console.text()
    console.press("Save it")
    console.follow("Maintenance")
    assert "Row expiry" in [row[0] for row in console.rows()]


def test_a_mirror_shows_its_rule_and_its_source_names_it(console, at, server, namespace):
    server.run(
        "table", "mirror", f"{namespace}.orders", f"{namespace}.some", "--where", "id > 1", "--hide", "s"
    )
    at("access")
    console.follow(f"{namespace}.some")
    assert "It has only the rows where id > 1. It hides s." in console.text()


def test_properties_are_checked_set_and_removed(console, at, orders):
    at("settings")
    console.field("Property").fill("floeberg.ingest.mod")
    console.field("Value").fill("upsert")
    console.press("Add property")
    assert "did you mean floeberg.ingest.mode" in console.refusal()
    console.field("Property").fill("steward")
    console.press("Add property")
    orders.refresh().transaction().set_properties(steward="theirs").commit_transaction()
    console.field("Value of steward").fill("mine")
    console.press("Save", row="steward")
    assert "Someone else" in console.refusal() and orders.refresh().properties["steward"] == "theirs"
    console.press("Save", row="steward")
    assert orders.refresh().properties["steward"] == "mine"
    console.press("Remove", row="steward")
    console.press("Set up for a stream")
    assert "This gives up" in console.text()
    console.press("Set it up")
    properties = orders.refresh().properties
    assert "steward" not in properties and properties["floeberg.history.max-snapshots"] == "1000"


def test_a_namespaces_writer_brings_a_table_back(console, server, catalog, namespace, orders):
    user = create_user(server.access)
    server.run("grant", "write", user.name, "--namespace", namespace)
    catalog.drop_table(orders.name())
    console.sign_in(user.access, path(tab="dropped"))
    assert [row[0] for row in console.rows()] == [f"{namespace}.orders"]
    console.press("Undrop")
    assert catalog.table_exists(orders.name())


def test_dropped_tables_are_in_order_across_pages(start_server, backend):
    server = start_server(backend=backend)
    catalog, rest = iceberg.catalog(server.access), Rest(server.access)
    catalog.create_namespace("n")
    for number in range(30):
        rest.create_table("n", f"t{number:02}")
        catalog.drop_table(f"n.t{number:02}")
    root = Visitor(server.access)
    first = root.get(path(tab="dropped")).text
    second = root.get(path(tab="dropped"), page=first.split("?page=")[1].partition('"')[0]).text
    assert [row[4:9] for row in (first + second).split("<tr>") if row.startswith("<td>n.")] == [
        f"n.t{number:02}" for number in reversed(range(30))
    ]
    assert "someone purges it" in server.run("table", "list", "--dropped").stdout
