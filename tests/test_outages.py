"""A node, the database or the upstream goes away under load, and nothing that was acknowledged is lost."""

import itertools
import math
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from botocore.exceptions import BotoCoreError, ClientError
from requests import RequestException

from support import aws, eventually
from support.cluster import readiness, upstream
from support.postgres import OwnPostgres
from support.proxy import Proxy
from support.rest import Rest

READY = (200, "ready")


@pytest.fixture
def faulty():
    """A proxy in front of the upstream."""
    with closing(Proxy(urlsplit(upstream().url).port)) as proxy:
        yield proxy


def behind(proxy):
    return {"AWS_ENDPOINT_URL": proxy.url, "AWS_READ_TIMEOUT": "3s"}


def anything(_):
    return True


class Writer:
    """Uploads and commits to `n.t`. A commit without a verdict is sent again, to the other node."""

    def __init__(self, nodes):
        self.tables = [Rest(node.access).table("n") for node in nodes]
        self.turns = itertools.cycle(self.tables)
        self.committed, self.uploaded = [], {}
        for table in self.tables:
            assert table.manifest_list

    def run(self, stop):
        while not stop.is_set():
            with suppress(AssertionError, RequestException, BotoCoreError, ClientError):
                table, body = next(self.turns), os.urandom(70_000)
                self.uploaded[table.put(f"data/{body[:8].hex()}", body)] = body
                self.commit(table.next_append())
            time.sleep(0.05)

    def commit(self, body):
        for table in itertools.islice(self.turns, 600):
            with suppress(RequestException):
                status = table.rest.post(table.path, body).status_code
                if status == 200:
                    self.committed.append(body["updates"][0]["snapshot"]["snapshot-id"])
                if status in (200, 409):
                    return
            time.sleep(0.1)
        raise RuntimeError("a commit never got a verdict")


def test_every_acknowledged_commit_is_there_once(cluster, faulty):
    with closing(OwnPostgres()) as database, ThreadPoolExecutor() as pool:
        nodes = [replace(cluster, database=database.url).node(env=behind(faulty)) for _ in range(2)]
        Rest(nodes[0].access).create_namespace("n")
        table = Rest(nodes[0].access).create_table("n")
        writers, stop = [Writer(nodes) for _ in range(3)], threading.Event()
        running = [pool.submit(writer.run, stop) for writer in writers]

        def all_make_progress():
            before = [len(writer.committed) for writer in writers]
            eventually(lambda: all(len(w.committed) > n for w, n in zip(writers, before, strict=True)))

        try:
            all_make_progress()
            nodes[0].kill()
            all_make_progress()
            nodes[0].start()
            database.crash()
            eventually(lambda: readiness(nodes[1]) == (503, "the database is unavailable"))
            assert table.rest.get(table.path).status_code == 503
            database.resume()
            all_make_progress()
            for fault in (503, "reset", "stall"):
                faulty.lose_replies(fault, 4, anything)
                eventually(lambda: sum(exchange.lost for exchange in faulty.exchanges) == 4)
                all_make_progress()
        finally:
            stop.set()
        for writer in running:
            writer.result()

        assert [readiness(node) for node in nodes] == [READY, READY]
        held = [snapshot["snapshot-id"] for snapshot in table.metadata()["snapshots"]]
        assert sorted(held) == sorted(id for writer in writers for id in writer.committed)
        for writer in writers:
            assert all(aws.read(table.s3, place) == body for place, body in writer.uploaded.items())
        nodes[1].run("check", "--deep")


def test_an_upstream_that_is_away_is_reported_and_never_gives_wrong_bytes(cluster, faulty):
    node = cluster.node(env=behind(faulty))
    Rest(node.access).create_namespace("n")
    table, body = Rest(node.access).create_table("n"), os.urandom(400_000)
    location = table.put("large", body)

    faulty.lose_replies("cut", 2, anything)
    assert aws.read(table.s3, location) == body
    for fault in ("cut", 503):
        faulty.lose_replies(fault, math.inf, anything)
        with aws.refused("SlowDown", "the storage could not"):
            aws.read(table.s3, location)
    with aws.refused("SlowDown", "the storage could not"):
        table.put("another", body)
    assert readiness(node) == (503, "the storage is unavailable")
    table.append()
    faulty.lose_replies("stall", math.inf, anything)
    time.sleep(1)
    assert readiness(node) == (503, "the storage is unavailable")

    faulty.lose_replies(None)
    eventually(lambda: readiness(node) == READY)
    assert aws.read(table.s3, location) == body and "another" not in aws.keys(table.s3, table.bucket)
