"""What real clients were told is stored stays stored: among rivals, and after `kill -9`."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import duckdb
import pytest
from botocore.exceptions import BotoCoreError
from pyiceberg.exceptions import CommitFailedException

from support import aws, duck, iceberg
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, values
from support.rest import Rest
from support.server import ROOT_SECRET_KEY

WRITERS = 8


@pytest.fixture
def own_server(start_server, backend):
    """A server of each kind, with the empty table `n.t`."""
    server = start_server(backend=backend)
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    quick_retries = {"commit.retry.min-wait-ms": "5", "commit.retry.max-wait-ms": "50"}
    catalog.create_table("n.t", ARROW_SCHEMA, properties=quick_retries)
    return server


def pyiceberg_appender(access):
    catalog = iceberg.catalog(access)
    return lambda value: catalog.load_table("n.t").append(rows(value))


def duckdb_appender(access):
    db = duck.connect_among_writers(access)
    return lambda value: db.execute(f"INSERT INTO lake.n.t VALUES (0, '{value}')")


def append_until_acknowledged(append, value):
    while True:
        try:
            with suppress(CommitFailedException):
                return append(value)
        except duckdb.Error as refusal:
            if "409" not in str(refusal):
                raise


def test_eight_writers_each_land_exactly_once(own_server):
    access, ready = own_server.access, threading.Barrier(WRITERS, timeout=60)
    wanted = [[f"{writer}-{turn}" for turn in range(3)] for writer in range(WRITERS)]

    def write(appender, own_values):
        append = appender(access)
        ready.wait()
        for value in own_values:
            append_until_acknowledged(append, value)

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, itertools.cycle([pyiceberg_appender, duckdb_appender]), wanted))

    table = iceberg.catalog(access).load_table("n.t")
    assert values(table) == sorted(itertools.chain(*wanted))
    assert [snapshot.sequence_number for snapshot in table.snapshots()] == list(range(1, 3 * WRITERS + 1))
    assert_whole(access, "n.t")


def test_acknowledged_appends_survive_a_kill(own_server):
    access, expected = own_server.access, []
    for turn, appender in enumerate([pyiceberg_appender, duckdb_appender] * 2):
        appender(access)(str(turn))
        own_server.kill()
        own_server.start()
        expected.append(str(turn))
        assert values(iceberg.catalog(access).load_table("n.t")) == expected


def test_a_kill_among_busy_writers_loses_nothing_acknowledged(own_server):
    access = own_server.access
    table, s3 = Rest(access).table("n"), aws.client(access)
    snapshots, objects, enough = [], {}, [threading.Event() for _ in range(3)]

    def commit():
        snapshots.append(table.append())

    def upload(size):
        key, body = f"data/{os.urandom(8).hex()}", os.urandom(size)
        s3.put_object(Bucket=table.bucket, Key=key, Body=body)
        objects[key] = body

    def until_killed(write, progress):
        with suppress(OSError, BotoCoreError):
            for count in itertools.count(1):
                write()
                if count == 10:
                    progress.set()

    with ThreadPoolExecutor() as pool:
        writers = pool.map(until_killed, [commit, lambda: upload(1000), lambda: upload(300_000)], enough)
        busy = all(progress.wait(60) for progress in enough)
        own_server.kill()
        list(writers)
    assert busy
    own_server.start()

    held = [snapshot["snapshot-id"] for snapshot in table.metadata()["snapshots"]]
    # One more commit may have been stored, with its reply cut off.
    assert snapshots in (held, held[:-1])
    assert all(aws.read(s3, f"{table.location}/{key}") == body for key, body in objects.items())


def test_no_plaintext_is_on_disk(start_server):
    server = start_server()
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    # Random, so that compression would leave it as it is.
    secret = os.urandom(32)
    properties = {"note": secret.hex(), "write.parquet.compression-codec": "uncompressed"}
    table = catalog.create_table("n.t", ARROW_SCHEMA, properties=properties)
    table.append(rows(secret.hex()))
    s3, (bucket, _) = aws.client(server.access), aws.split(table.location())
    for size in (1000, 1_000_000):
        s3.put_object(Bucket=bucket, Key=f"raw/{size}", Body=os.urandom(size) + secret)
    server.kill()

    on_disk = b"".join(path.read_bytes() for path in server.data.rglob("*") if path.is_file())
    assert len(on_disk) > 1_000_000
    for needle in (secret, secret.hex().encode(), ROOT_SECRET_KEY.encode(), b"avro.schema", b"table-uuid"):
        assert needle not in on_disk
