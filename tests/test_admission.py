"""Limits on what a request may cost: sizes, depths, deadlines and the memory budget."""

import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import eventually
from support.cluster import metrics
from support.commits import set_properties
from support.hogs import reserved
from support.rest import Rest, error, ok

MIB = 2**20


def table_on(server):
    rest = Rest(server.access)
    rest.create_namespace("n")
    return rest.create_table("n")


def begin_commit(server, table, length, token=None):
    """A connection on which the head of a commit has been sent, asking for leave to send the body."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = (
        f"POST /v1/{table.path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token or table.rest.token}\r\n"
        f"Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
    )
    connection.sendall(head.encode())
    return connection


@pytest.mark.parametrize(("length", "token", "status"), [(65 * MIB, None, b"413"), (MIB, "forged", b"401")])
def test_a_body_is_refused_before_it_is_sent(server, table, length, token, status):
    with begin_commit(server, table, length, token) as connection:
        assert connection.recv(1000).split()[1] == status


def test_a_body_of_unknown_length_is_cut_off_at_the_limit(table):
    url, headers = f"{table.rest.base}/{table.path}", {"Authorization": f"Bearer {table.rest.token}"}
    reply = table.rest.session.post(url, data=(b" " * MIB for _ in range(66)), headers=headers)
    assert "over the limit" in error(reply, 413)


def test_a_body_of_too_many_values_is_refused_unparsed(table):
    def commit(values):
        return table.rest.post(table.path, {"requirements": [], "updates": [], "unknown": [0] * values})

    ok(commit(1_999_000))
    assert "2000000 values" in error(commit(2_000_001), 413)


def test_a_body_is_charged_for_its_values_until_it_is_answered(start_server):
    server = start_server()
    table = table_on(server)
    dense = {"requirements": [], "updates": [], "unknown": [0] * 1_000_000}
    charge, charges = 'admission_reserved_bytes{budget="parsing"}', set()
    with ThreadPoolExecutor(1) as pool:
        for _ in range(10):
            reply = pool.submit(table.rest.post, table.path, dense)
            while not reply.done():
                charges.add(metrics(server)[charge])
            ok(reply.result())
    assert max(charges) == 112 * MIB, "all of the lane for large charges, though the body has 3 MB"
    assert metrics(server)[charge] == 0


def test_a_slow_sender_is_given_up_on(start_server):
    server = start_server("--body-timeout", "1s")
    with begin_commit(server, table_on(server), 100) as connection:
        assert b"did not arrive" in connection.makefile("rb").read()


def test_the_size_cap_refuses_growth_but_never_shrinking(start_server):
    server = start_server()
    table = table_on(server)
    ok(table.commit([], [set_properties({"a": "x" * 50_000, "b": "x" * 50_000})]))
    server.flags = ["--max-metadata-size", "32KiB"]
    server.restart()
    assert "max-metadata-size" in error(table.commit([], [set_properties({"c": "1"})]), 400)
    ok(table.commit([], [{"action": "remove-properties", "removals": ["a"]}]))


def test_inflation_is_bounded(start_server):
    table = table_on(start_server("--max-metadata-size", "1MiB"))
    honest = gzip.compress(json.dumps(table.metadata()).encode() + b" " * 50 * MIB)
    for name, file, named in (("honest", honest, "limit"), ("liar", honest[:-4] + b"\x09\0\0\0", "inflate")):
        body = {"name": "t", "metadata-location": table.put(name, file), "overwrite": True}
        assert named in error(table.rest.post("namespaces/n/register", body), 400)


def test_without_room_a_commit_gets_429_and_a_resend_its_first_answer(start_server):
    server = start_server("--memory-budget", "1MiB")
    table = table_on(server)

    def large_append():
        body = table.next_append()
        return body | {"updates": [*body["updates"], set_properties({"pad": "x" * 70_000})]}

    applied = large_append()
    ok(table.rest.post(table.path, applied))
    new = large_append()
    with begin_commit(server, table, MIB) as hog, ThreadPoolExecutor(2) as pool:
        assert hog.recv(1000).split()[1] == b"100"
        hog.sendall(b" " * 100_000)
        eventually(lambda: reserved(server, "bodies") > 0)
        shed, resent = pool.map(lambda body: Rest(server.access).post(table.path, body), (new, applied))
        ok(table.commit([], [set_properties({"small": "commits need no room"})]))
    error(shed, 429)
    assert shed.headers["Retry-After"] == "1"
    assert len(ok(resent)["metadata"]["snapshots"]) == 1
    ok(table.rest.post(table.path, new))
