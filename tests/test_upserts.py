"""Upserts: the last row accepted for a key is the one that every engine reads."""

import random
import threading
from contextlib import closing
from uuid import uuid4

import pytest
import requests

from support import duck, iceberg
from support.clickhouse import ClickHouse
from support.ingest import UPSERT, Channel, lines, partitioned, schema
from support.lake import Lake
from support.maintenance import maintain
from support.rest import Rest, error, ok
from support.server import URGENT

SCHEMA = schema({"id": "long", "region": "string", "version": "long"}, key=["id"])
BY_REGION = partitioned(region=(2, "identity"))


def create(rest, namespace, version="2", **properties):
    properties |= UPSERT | {"format-version": version}
    return Channel(
        rest.create_table(namespace, schema=SCHEMA, partition_spec=BY_REGION, properties=properties)
    )


def row(key, region, version):
    return {"id": key, "region": region, "version": version}


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_row_replaces_the_one_with_its_key_in_any_partition(server, rest, namespace, duckdb, version):
    channel = create(rest, namespace, version)
    channel.send(*(row(key, "eu", 0) for key in range(6)))
    assert len(channel.rows()) == 6
    duckdb.execute(f"INSERT INTO lake.{channel.name} VALUES (6, 'us', 0), (7, 'us', 0), (7, 'eu', 0)")
    duckdb.execute(f"DELETE FROM lake.{channel.name} WHERE id = 5")
    channel.send(row(0, "us", 1), row(0, "asia", 2), {"id": 1, "__deleted": True}, row(7, "us", 1))
    channel.send(row(2, "eu", 1) | {"__deleted": "true"}, row(3, "eu", 1) | {"__deleted": "false"})
    channel.send({"id": 99, "__deleted": True}, row(1, "eu", 3), row(6, None, 1))
    expected = [(0, "asia", 2), (1, "eu", 3), (3, "eu", 1), (4, "eu", 0), (6, None, 1), (7, "us", 1)]
    for _ in range(2):
        assert duckdb.execute(f"FROM lake.{channel.name} ORDER BY id").fetchall() == expected
        assert channel.rows() == [row(*it) for it in expected]
        maintain(server, channel.name)


def test_upserts_need_a_key(server, rest, namespace):
    keyless = SCHEMA | {"identifier-field-ids": []}
    channel = Channel(rest.create_table(namespace, schema=keyless, properties=UPSERT))
    assert "table set --key" in error(channel.post(lines([{"id": 1}])), 400)
    server.run("table", "set", channel.name, "--key", "id")
    assert "column id" in error(channel.post(lines([{"region": "eu", "__deleted": True}])), 400)


def test_a_namespace_sets_the_mode_of_its_tables(rest, namespace):
    ok(rest.post(f"namespaces/{namespace}/properties", {"updates": UPSERT}))
    channel = Channel(rest.create_table(namespace, schema=SCHEMA))
    channel.send(row(1, "eu", 0), row(1, "eu", 1))
    assert channel.rows() == [row(1, "eu", 1)]


def send_until_acknowledged(server, channel, rows, kill_after):
    """Has the server killed while it takes or commits the rows, if `kill_after` gives the seconds."""
    body, key = lines(rows), str(uuid4())
    if kill_after is not None:
        (killer := threading.Timer(kill_after, server.kill)).start()
        try:
            ok(channel.post(body, Idempotency_Key=key))
            channel.table.load()
        except requests.RequestException:
            pass
        killer.join()
        server.start()
    assert ok(channel.post(body, Idempotency_Key=key)) == {"accepted-rows": len(rows)}


@pytest.mark.parametrize(("version", "count"), [("2", 100_000), ("3", 20_000)])
def test_random_upserts_and_deletes_through_kills(start_server, spark, version, count):
    server, source, model = start_server("--maintenance-quiet", "0s", env=URGENT), random.Random(count), {}
    (rest := Rest(server.access)).create_namespace("n")
    channel = create(rest, "n", version, **{"floeberg.ingest.max-delay": "1s"})
    for first in range(0, count, 1000):
        rows = []
        for serial in range(first, first + 1000):
            key = source.randrange(count // 5)
            if source.random() < 0.2:
                model.pop(key, None)
                rows.append({"id": key, "__deleted": True})
            else:
                model[key] = row(key, source.choice(["eu", "us", "asia"]), serial)
                rows.append(model[key])
        kill_after = source.choice([0.02, 0.2, 1]) * source.random() if first % 4000 == 0 else None
        send_until_acknowledged(server, channel, rows, kill_after)

    expected = sorted(model.values(), key=lambda it: it["id"])
    with duck.connect(server.access) as db, closing(ClickHouse(server.access)) as clickhouse:
        lake = Lake(server, "n", spark, db, iceberg.catalog(server.access), clickhouse)
        as_tuples = sorted(repr(tuple(it.values())) for it in expected)
        # ClickHouse does not read deletion vectors.
        for engine in ("spark", "clickhouse") if version == "2" else ("spark",):
            assert lake.read(engine, "id, region, version") == as_tuples, engine
        for engine in ("duckdb", "pyiceberg"):
            assert lake.read(engine, "*") == sorted(map(repr, expected)), engine
        table = lake.load()
    assert len([it for it in table.snapshots() if it.summary.operation.value != "replace"]) > count // 20_000
    assert all(it.summary["total-equality-deletes"] in (None, "0") for it in table.snapshots())
    server.run("check")
