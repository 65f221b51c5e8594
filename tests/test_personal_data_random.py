"""Seeded tables, rules, writers and kills: nothing hidden or erased is found, and no other row changes."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from random import Random

import pytest
import requests

from support import duck, markers, required_env
from support.identities import READ, allow, create_user, in_namespace
from support.ingest import Channel
from support.maintenance import maintain
from support.markers import COLUMNS, ID, Vault, definitions, people, person
from support.rest import Rest
from support.server import environment

FIRST_SENT = 100_000
REGIONS = ["NULL", "'eu'", "'us'"]


def with_person(first, names):
    """The person is in every region, so that each filter lets some of the markers reach the masks."""
    marked = (person("duckdb", names, region) for region in REGIONS)
    return " UNION ALL ".join([people("duckdb", first, first + 9, names), *marked])


def run(server, statement):
    with duck.connect_among_writers(server.access) as db:
        return db.execute(statement).fetchall()


def history(server, table):
    """The rows of each snapshot, as text, but for the person's."""
    snapshots = Rest(server.access).table(*table.split(".")).metadata()["snapshots"]
    query = f"SELECT t::text FROM lake.{table} t AT (VERSION => {{}}) WHERE id <> {ID} ORDER BY 1"
    with duck.connect_among_writers(server.access) as db:
        return {it["snapshot-id"]: db.execute(query.format(it["snapshot-id"])).fetchall() for it in snapshots}


def change(random, server, names, first):
    number, some = random.randrange(first), f"id % 5 = {random.randrange(5)}"
    match random.randrange(7):
        case 0:
            run(
                server,
                f"INSERT INTO lake.n.t {with_person(first, names)}",
            )
        case 1:
            run(server, f"DELETE FROM lake.n.t WHERE id = {number} OR ({some} AND id > {number})")
        case 2:
            run(
                server,
                f"UPDATE lake.n.t SET region = {random.choice(REGIONS)} WHERE {some}",
            )
        case 3:
            maintain(server, "n.t", *random.choice([(), ("--older-than", "0s")]))
        case 4:
            snapshot = random.choice(Rest(server.access).table("n").metadata()["snapshots"])
            server.run("table", "rollback", "n.t", "--to", str(snapshot["snapshot-id"]))
        case 5:
            Channel(Rest(server.access).table("n")).send(
                {"id": first, "region": "eu"}, {"id": ID, "region": "us"}
            )
        case _:
            maintain(server, "dev.m")


@pytest.mark.parametrize("seed", range(6))
def test_nothing_is_found_and_no_other_row_changes(start_server, seed):
    random, server = Random(seed), start_server(backend=["sqlite", "sqlite", "postgres"][seed % 3])
    for namespace in ("n", "dev"):
        Rest(server.access).create_namespace(namespace)
    names = ["name", *random.sample(sorted(set(COLUMNS) - {"name"}), 5)]
    parts = random.choice(
        [
            "",
            "PARTITIONED BY (region)",
            "PARTITIONED BY (bucket(2, id))",
            "PARTITIONED BY (truncate(4, name))",
        ]
    )
    run(
        server,
        f"CREATE TABLE lake.n.t ({definitions('duckdb', names)}) {parts} "
        f"WITH ('format-version' = '{2 + seed % 2}')",
    )
    run(server, f"INSERT INTO lake.n.t {with_person(0, names)}")

    rule, condition = (
        [],
        random.choice(["region = 'eu'", "region <> 'eu'", "region IS NULL OR name LIKE 'A1%'"]),
    )
    for name in names:
        masks = ["null"] if name in ("home", "tags", "notes") else ["null", "hash"]
        rule += random.choice([["--hide", name], ["--mask", f"{name}={random.choice(masks)}"]])
    server.run("table", "mirror", "n.t", "dev.m", "--where", condition, "--mask", "id=hash", *rule)
    server.run("table", "mirror", "n.t", "n.ids", "--where", condition, "--hide", ",".join(names))
    analyst, vault = create_user(server.access, allow(READ, Condition=in_namespace("dev"))), Vault(server)

    def assert_mirrors_follow():
        expected = run(server, f"SELECT id, region FROM lake.n.t WHERE {condition} ORDER BY ALL")
        assert run(server, "FROM lake.n.ids ORDER BY ALL") == expected
        assert run(server, "SELECT count(*), count(DISTINCT id) FROM lake.dev.m") == [
            (len(expected), len(dict(expected)))
        ]

    for step in range(1, 11):
        change(random, server, names, 10 * step)
        if step == 5:
            server.run("table", "clone", "n.t", "n.clone")
            server.kill()
            server.start()
        if random.random() < 0.5:
            assert_mirrors_follow()
    assert markers.marked(markers.fetched(analyst.access, "dev.m")) == [] != vault.search()

    before, sent, erased = {it: history(server, it) for it in ("n.t", "n.clone")}, [], []
    command = [required_env("FLOEBERG_BIN"), "erase", "n.t", "--where", f"id = {ID}", "--yes"]

    def send():
        channel = Channel(Rest(server.access).table("n"))
        for number in count(FIRST_SENT):
            if erased:
                return
            with suppress(requests.RequestException):
                channel.send({"id": number, "region": "eu"})
                sent.append(number)
                channel.get(limit=0)
            time.sleep(0.05)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(send)
        try:
            for _ in range(3):
                with subprocess.Popen(
                    command, env=environment(server.access.env()), stderr=subprocess.DEVNULL
                ):
                    time.sleep(random.uniform(0.3, 1.2))
                    server.kill()
                server.start()
            server.run(*command[1:])
        finally:
            erased.append(True)
        writer.result()

    assert_mirrors_follow()
    assert vault.search() == []
    for table, snapshots in before.items():
        assert snapshots.items() <= history(server, table).items()
    assert set(sent) <= {row[0] for row in run(server, "SELECT id FROM lake.n.t")}
    server.run("check", "--deep")
    server.run("check", "--rows", "n.t")
