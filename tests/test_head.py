"""`floeberg head` and `GET .../rows`."""

import json

import pytest

from support.ingest import Channel, schema
from support.rest import error

COLUMNS = {"id": "long", "s": "string", "day": "date"}


@pytest.fixture
def channel(rest, namespace):
    made = Channel(rest.create_table(namespace, schema=schema(COLUMNS)))
    made.send(*({"id": at, "s": f"s{at}" if at else None, "day": f"2026-01-{at + 1:02}"} for at in range(20)))
    return made


def head(server, channel, *flags):
    return server.run("head", channel.name, *flags).stdout


def test_the_three_styles(server, channel):
    assert len(head(server, channel).splitlines()) == 11
    assert head(server, channel, "-n", "2") == "id  s     day\n0   NULL  2026-01-01\n1   s1    2026-01-02\n"
    assert head(server, channel, "-n", "2", "--csv", "--columns", "s,ID") == "s,id\n,0\ns1,1\n"
    assert json.loads(head(server, channel, "-n", "1", "--json")) == {"id": 0, "s": None, "day": "2026-01-01"}


@pytest.mark.parametrize(
    "condition",
    [
        "id = 3",
        "5 >= id AND s IS NOT NULL",
        "NOT (s = 's1')",
        "s NOT IN ('s1', 's2') OR id = 0",
        "s LIKE 's1%' AND NOT id BETWEEN 12 AND 15",
        "day > DATE '2026-01-18' OR day < '2026-01-02'",
        "NOT (id < -1 OR s <> 's7')",
    ],
)
def test_a_filter_means_what_it_does_in_duckdb(channel, duckdb, condition):
    expected = duckdb.execute(f"SELECT id FROM lake.{channel.name} WHERE {condition} ORDER BY id").fetchall()
    assert expected and [(it["id"],) for it in channel.rows(where=condition, columns="id")] == expected


def test_deletes_apply_and_the_past_can_be_read(server, channel, duckdb, catalog):
    table = catalog.load_table(channel.name)
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "before").commit()
    duckdb.execute(f"DELETE FROM lake.{channel.name} WHERE id > 0")
    duckdb.execute(f"ALTER TABLE lake.{channel.name} DROP COLUMN day")
    assert channel.rows() == channel.rows(at="0s", columns="id,s") == [{"id": 0, "s": None}]
    for when in (first, "before"):
        assert channel.rows(at=when, where="id = 7") == [{"id": 7, "s": "s7", "day": "2026-01-08"}]
    assert "snapshot" in server.run("head", channel.name, "--at", "2h", check=False).stderr


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"limit": 10_001}, "At most 10000"),
        ({"columns": "nope"}, 'no column "nope"'),
        ({"where": "nope = 1"}, "no column nope"),
        ({"where": "id = 'x'"}, "not a value of type long"),
        ({"where": 's = "s1"'}, "single quotes"),
        ({"where": "id + 1 = 2"}, "compare columns with constants"),
        ({"where": "id = 1; DROP TABLE t"}, "Invalid filter"),
        ({"where": "(" * 500 + "id = 1" + ")" * 500}, "Invalid filter"),
        ({"at": "yesterday"}, "yesterday"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_mistake_is_named(channel, query, cause):
    assert cause in error(channel.get(**query), 400)


def test_text_stays_text_in_a_terminal_and_a_spreadsheet(server, channel):
    channel.send({"id": -1, "s": "=1+1"}, {"id": -2, "s": "\x1b[2J\x9b\n"})
    for flags in ((), ("--json",)):
        shown = head(server, channel, "--where", "id < 0", *flags)
        assert "[2J" in shown and not set(shown) & {"\x1b", "\x9b"}
    assert head(server, channel, "--where", "id = -1", "--csv") == "id,s,day\n-1,'=1+1,\n"
