"""One user's stall or flood leaves the others served. `bench/fairness.py` says how fast."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from support import aws, eventually, hogs
from support.access import Access
from support.cluster import metrics
from support.commits import set_properties
from support.hogs import MIB, reserved
from support.identities import allow, create_user
from support.rest import Rest, RestTable, ok
from support.s3wire import Wire
from support.server import Server


@dataclass
class Scene:
    server: Server
    hog: Access
    other: Access
    table: RestTable

    def assert_other_is_served(self):
        """Each of these needs the budgets that a hog goes for, and no client here retries."""
        s3, bucket, body = aws.client(self.other), self.table.bucket, os.urandom(3 * MIB)
        s3.put_object(Bucket=bucket, Key="own", Body=body)
        assert aws.read(s3, f"s3://{bucket}/own") == body
        keys = [{"Key": f"{number:0200}"} for number in range(1000)]
        assert len(s3.delete_objects(Bucket=bucket, Delete={"Objects": keys})["Deleted"]) == 1000
        for rest in Rest(self.other), Rest(self.other, sigv4="s3tables"):
            ok(rest.table("n").commit([], [set_properties({"pad": os.urandom(50_000).hex()})]))


@pytest.fixture
def scene(start_server, backend):
    server = start_server("--memory-budget", "64MiB", backend=backend)
    hog, other = (create_user(server.access, allow("s3tables:*")).access for _ in range(2))
    rest = Rest(server.access)
    rest.create_namespace("n")
    return Scene(server, hog, other, rest.create_table("n"))


def test_a_body_that_is_only_announced_costs_nothing(scene):
    with hogs.held(16, lambda _: hogs.forged_body(scene.server, scene.other, sent=0)):
        scene.assert_other_is_served()
        assert reserved(scene.server, "bodies") == 0


def test_a_forger_does_not_get_the_share_of_the_key_that_it_names(scene):
    with hogs.held(16, lambda _: hogs.forged_body(scene.server, scene.hog, sent=100_000)):
        eventually(lambda: reserved(scene.server, "bodies") > 0)
        assert reserved(scene.server, "bodies") <= MIB // 2
        scene.assert_other_is_served()
        ok(Rest(scene.hog).table("n").commit([], [set_properties({"pad": "x" * 100_000})]))


def test_stalled_uploads_take_only_their_senders_share(scene):
    with hogs.held(100, lambda number: hogs.stalled_upload(scene.hog, scene.table.bucket, number)):
        eventually(lambda: reserved(scene.server, "uploads") == 16 * MIB)
        scene.assert_other_is_served()
        assert reserved(scene.server, "uploads") == 16 * MIB
    eventually(lambda: reserved(scene.server, "uploads") == 0)


def test_unread_downloads_take_only_their_readers_share(scene):
    body = os.urandom(16 * MIB)
    scene.table.put("large", body)
    with hogs.held(100, lambda _: hogs.unread_download(scene.hog, scene.table.bucket, "large")) as downloads:
        assert all(download.recv(1, socket.MSG_PEEK) for download in downloads)
        assert 100 * 2**16 < reserved(scene.server, "downloads") < 16 * MIB
        scene.assert_other_is_served()
        assert Wire(scene.hog, "GET", "/").reply(downloads[-1]).body == body
    eventually(lambda: reserved(scene.server, "downloads") == 0)


def test_many_large_bodies_of_one_sender_all_arrive(scene):
    def commit(number):
        table = Rest(scene.hog).create_table("n", f"t{number}")
        ok(table.rest.post(table.path, b'{"requirements": [], "updates": []}' + b" " * (number * MIB)))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(commit, range(16)))


def test_a_flood_of_large_commits_is_served_and_so_is_the_other_user(scene):
    with hogs.flood([hogs.large_table(scene.hog, "n", f"t{number}") for number in range(12)]):
        scene.assert_other_is_served()
    assert not any(count for name, count in metrics(scene.server).items() if "admission_refusals" in name)


def test_a_low_limit_on_open_files_is_raised(start_server):
    server = start_server(wrapper=["prlimit", "--nofile=256:4096"])
    with hogs.held(400, lambda _: hogs.idle(server)) as connections:
        Rest(server.access).create_namespace("n")
        connections[0].sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        assert connections[0].recv(100).startswith(b"HTTP/1.1 200")


def test_idle_connections_make_way_when_there_is_no_place_left(start_server):
    server = start_server(wrapper=["prlimit", "--nofile=400:400"])
    assert "allows only 72 connections" in server.log()
    with hogs.held(100, lambda _: hogs.idle(server)) as connections:
        Rest(server.access).create_namespace("n")
        assert connections[0].recv(1) == b""


@pytest.mark.parametrize(
    "key", ["metrics", "console", "floeberg/v1/accounts", "v1/warehouse/namespaces/{}/tables/t"]
)
def test_in_virtual_host_style_every_path_is_a_key(server, table, key):
    def send(method, *body):
        return Wire(server.access, method, f"/{key}", {"Host": f"{table.bucket}.lake.test"}).send(*body)

    key = key.format(*table.namespace)
    assert send("PUT", b"mine").status == 200
    assert send("GET").body == b"mine" == aws.read(table.s3, f"s3://{table.bucket}/{key}")
    assert (send("DELETE").status, send("GET").error) == (204, (404, "NoSuchKey"))
    table.load()
