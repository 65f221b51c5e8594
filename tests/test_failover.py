"""PostgreSQL fails over to a synchronous standby under two nodes, and nothing acknowledged is lost."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from requests import RequestException

from support import eventually
from support.postgres import OwnPostgres, PgBouncer, at_port, psql
from support.relay import Relay
from support.rest import Rest, ok
from support.traffic import traffic

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def primary():
    with closing(OwnPostgres()) as server:
        yield server


@pytest.fixture
def standby(primary):
    with closing(OwnPostgres(primary)) as server:
        yield server


@pytest.fixture
def both(primary, standby):
    hosts = f"127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
    return f"postgres://floeberg@{hosts}/postgres?target_session_attrs=read-write"


def start_nodes(cluster, database, *flags):
    return [replace(cluster, database=database).node(*flags) for _ in range(2)]


def promote(standby, all_make_progress):
    standby.promote()
    began = time.monotonic()
    all_make_progress()
    assert time.monotonic() - began < 15


@pytest.mark.parametrize("fail", [OwnPostgres.crash, OwnPostgres.freeze], ids=["killed", "frozen"])
def test_writes_go_on_at_the_second_host(cluster, primary, standby, both, fail):
    nodes = start_nodes(cluster, both)
    with traffic(nodes) as all_make_progress:
        fail(primary)
        time.sleep(3)
        promote(standby, all_make_progress)
        nodes[0].restart()
        all_make_progress()


@pytest.mark.parametrize("old", ["read-only", "frozen", "left running"])
def test_writes_go_on_behind_one_address(cluster, primary, standby, old):
    with closing(Relay(primary.port)) as address:
        nodes = start_nodes(cluster, at_port(primary.url, address.port))
        with traffic(nodes) as all_make_progress:
            if old == "read-only":
                primary.set("default_transaction_read_only", "on")
            elif old == "frozen":
                primary.freeze()
            address.target = standby.port
            promote(standby, all_make_progress)


def test_a_pooler_is_made_to_let_go_of_a_primary_that_was_made_read_only(cluster, primary, standby):
    with (
        closing(Relay(primary.port)) as address,
        closing(PgBouncer(at_port(primary.url, address.port))) as pooler,
        traffic(start_nodes(cluster, pooler.url)) as all_make_progress,
    ):
        primary.set("default_transaction_read_only", "on")
        address.target = standby.port
        promote(standby, all_make_progress)


def test_a_node_that_only_reads_leaves_a_primary_that_was_made_read_only(cluster, primary, standby):
    with closing(Relay(primary.port)) as address:
        reader, _ = start_nodes(cluster, at_port(primary.url, address.port), "--role=requests")
        Rest(reader.access).create_namespace("n")
        table = Rest(reader.access).create_table("n")
        primary.set("default_transaction_read_only", "on")
        address.target = standby.port
        standby.promote()
        snapshot = Rest(replace(cluster, database=standby.url).node().access).table("n").append()
        eventually(lambda: table.metadata()["current-snapshot-id"] == snapshot)


@pytest.mark.parametrize("cut", ["pg_terminate_backend", "pg_cancel_backend", "restart"])
def test_a_commit_that_the_standby_lacks_is_never_acknowledged(cluster, primary, standby, both, cut):
    nodes = start_nodes(cluster, both, "--role=requests")
    Rest(nodes[0].access).create_namespace("n")
    table = Rest(nodes[0].access).create_table("n")
    commit, clients = table.next_append(), [Rest(node.access) for node in nodes]
    assert all(client.token for client in clients)
    standby.crash()
    with ThreadPoolExecutor() as pool:
        sent = [pool.submit(clients[0].post, table.path, commit)]
        eventually(lambda: psql(primary.url, f"SELECT 1 {WAITING}"))
        if cut == "restart":
            primary.crash()
            primary.resume()
        else:
            psql(primary.url, f"SELECT {cut}(pid) {WAITING}")
        eventually(lambda: table.rest.get(table.path).json().get("metadata", {}).get("snapshots"))
        sent.append(pool.submit(clients[1].post, table.path, commit))
        assert all(reply.result().status_code >= 500 for reply in wait(sent, timeout=3).done)
        primary.crash()
        standby.resume()
        standby.promote()
        assert all(reply.result().status_code >= 500 for reply in sent)
    assert not table.metadata().get("snapshots")
    assert len(ok(table.rest.post(table.path, commit))["metadata"]["snapshots"]) == 1


def test_without_its_standby_a_node_keeps_to_its_connections_and_still_reads(cluster, primary, standby):
    node = replace(cluster, database=primary.url).node("--database-connections=4", "--role=requests")
    rest = Rest(node.access)
    rest.create_namespace("n")
    table = rest.create_table("n")
    standby.crash()

    def write(number):
        client = Rest(node.access)
        # Longer than a node waits for an answer.
        until = time.monotonic() + 42
        while time.monotonic() < until:
            with suppress(RequestException):
                client.post("namespaces", {"namespace": [f"n{number}-{time.time()}"]})

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, number) for number in range(6)]
        time.sleep(42)
        assert psql(primary.url, f"SELECT count(*) {WAITING}") == "3" and table.load()
        assert "waiting for a synchronous standby" in node.log()
        standby.resume()
    for writer in writers:
        writer.result()
    table.append()
