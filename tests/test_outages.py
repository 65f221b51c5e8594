"""A node, the database or the upstream goes away under load, and nothing that was acknowledged is lost."""

import math
import os
import ssl
import time
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit
from uuid import UUID

import pytest

from support import aws, eventually
from support.certificates import Authority
from support.cluster import BUCKET, readiness, upstream
from support.postgres import OwnPostgres
from support.proxy import Proxy
from support.relay import Relay
from support.rest import Rest
from support.traffic import traffic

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


def test_every_acknowledged_commit_is_there_once(cluster, faulty):
    with closing(OwnPostgres()) as database:
        nodes = [replace(cluster, database=database.url).node(env=behind(faulty)) for _ in range(2)]
        with traffic(nodes) as all_make_progress:
            table = Rest(nodes[1].access).table("n")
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
        assert [readiness(node) for node in nodes] == [READY, READY]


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


def new_table(node):
    Rest(node.access).create_namespace("n")
    return Rest(node.access).create_table("n")


def test_a_download_outlasts_cuts_a_stall_and_some_seconds_of_slow_down(cluster, faulty):
    table, body = new_table(cluster.node(env=behind(faulty))), os.urandom(20 << 20)
    location = table.put("large", body)
    for fault, times in [("stall", 1), (503, 5)]:
        faulty.lose_replies(fault, times, anything)
        assert aws.read(table.s3, location) == body
    with closing(Relay(urlsplit(upstream().url).port, cut_after=1 << 20)) as cutting:
        node = cluster.node(env={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{cutting.port}"})
        assert aws.read(aws.client(node.access), location) == body


def test_an_upstream_may_lack_conditional_writes_or_be_full(cluster, faulty):
    faulty.lose_replies(501, math.inf, lambda exchange: "If-None-Match" in exchange.headers)
    table = new_table(cluster.node(env=behind(faulty)))
    assert [it.lost for it in faulty.exchanges if it.method == "PUT"] == [True, False]
    faulty.lose_replies(507, math.inf, anything)
    with pytest.raises(table.s3.exceptions.ClientError, match="no room") as refusal:
        table.put("large", os.urandom(100_000))
    assert refusal.value.response["ResponseMetadata"]["HTTPStatusCode"] == 507 and len(faulty.exchanges) == 1


def test_an_upstream_may_have_a_private_authority(cluster, tmp_path):
    authority, tls = Authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue())
    with closing(Relay(urlsplit(upstream().url).port, tls=tls)) as secured:
        env = {"AWS_ENDPOINT_URL": f"https://127.0.0.1:{secured.port}"}
        with pytest.raises(RuntimeError, match="cannot read AWS_CA_BUNDLE"):
            cluster.node(env=env | {"AWS_CA_BUNDLE": str(tmp_path / "missing")})
        table = new_table(cluster.node(env=env | {"AWS_CA_BUNDLE": str(authority.certificate)}))
        assert aws.read(table.s3, table.put("large", body := os.urandom(100_000))) == body


def test_strays_are_found_on_both_sides_of_a_foreign_key(cluster):
    cluster.node().stop()
    store, old = (
        aws.client(upstream()),
        [UUID(f"01700000-0000-7000-8000-0000000000{it}") for it in ("01", "fe")],
    )
    foreign = [f"{cluster.prefix}/{name}" for name in ("7\t", "8\x7f/notes")]
    for key in [*foreign, *(f"{cluster.prefix}/{it.hex[-2:]}/{it.hex}" for it in old)]:
        store.put_object(Bucket=BUCKET, Key=key, Body=b"x")
    cluster.node("--reclaim-interval=200ms", "--stray-interval=0")
    eventually(lambda: cluster.blobs() == foreign)
