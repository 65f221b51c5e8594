"""Rows without an engine, beside DuckLake and DuckDB. `docs/design/benchmark.md` gives the method."""

import re
import selectors
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa

from bench import cases
from bench.cases import Figures
from support import duck, required_env
from support.ingest import UPSERT, Channel, lines, schema
from support.lance_api import arrow_stream
from support.postgres import OwnPostgres
from support.rest import Rest, ok
from support.server import Server, environment

WIDE = {f"n{at}": "long" for at in range(12)} | {f"s{at}": "string" for at in range(11)}
BATCH = [{name: at if name[0] == "n" else f"text {at}" for name in WIDE} for at in range(10)]
EVENTS = """SELECT i AS id, timestamp '2026-01-01' + to_seconds(i) AS at, 'kind ' || i % 20 AS kind,
    round(random() * 1000, 2) AS amount, md5(i::text) AS note FROM range({}) ids(i)"""
EVENT_BYTES = 76


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def rate(work: Callable[[], object], count: int) -> float:
    return count / seconds(lambda: [work() for _ in range(count)])


def create(server: Server, name: str, **fields: object) -> Channel:
    return Channel(Rest(server.access).create_table("bench", name, **fields))


def flood(channel: Channel, clients: int, count: int) -> None:
    """Each client sends its next batch when it has the answer to the last. One thread serves them all."""
    body, address = lines(BATCH), urlsplit(channel.rest.access.url)
    head = f"POST {channel.route}/rows HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {len(body)}\r\n"
    request = f"{head}Authorization: Bearer {channel.rest.token}\r\n\r\n".encode() + body
    with selectors.DefaultSelector() as waiting:
        for _ in range(clients):
            client = socket.create_connection((address.hostname, address.port))
            client.sendall(request)
            waiting.register(client, selectors.EVENT_READ, client)
        count -= clients
        while waiting.get_map():
            for key, _ in waiting.select():
                reply = key.data.recv(4096)
                assert reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"}"), reply
                if count > 0:
                    count -= 1
                    key.data.sendall(request)
                else:
                    waiting.unregister(key.data).data.close()


def batches(server: Server, home: Path, count: int) -> Figures:
    channel, few, db = create(server, "wide", schema=schema(WIDE)), count // 30, duck.connect(server.access)
    ours = {
        "boto3, one client": rate(partial(channel.put_rows, lines(BATCH)), few),
        "plain HTTP, one client": 4 * few / seconds(lambda: flood(channel, 1, 4 * few)),
        "plain HTTP, 16 clients": 25 * few / seconds(lambda: flood(channel, 16, 25 * few)),
    }
    with closing(OwnPostgres()) as postgres:
        duck.load_extensions(db, "postgres_scanner", "ducklake")
        options = f"DATA_PATH '{home}/ducklake', DATA_INLINING_ROW_LIMIT 10"
        db.execute(f"ATTACH 'ducklake:postgres:{postgres.url}' AS rival ({options})")
        db.register("batch", pa.Table.from_pylist(BATCH))
        db.execute("CREATE TABLE rival.wide AS FROM batch LIMIT 0")
        theirs = rate(partial(db.execute, "INSERT INTO rival.wide FROM batch"), few)
        # The rest go into one Parquet file, which favours its query.
        db.execute(f"INSERT INTO rival.wide SELECT batch.* FROM batch, range({29 * few})")

        def query(table: str) -> None:
            found = db.execute(f"SELECT s0, count(*), sum(n0) FROM {table} GROUP BY ALL").fetchall()
            assert {it[1] for it in found} == {30 * few}, found

        times = [[seconds(partial(query, it)) for _ in range(4)] for it in ("lake.bench.wide", "rival.wide")]
    first = f"{times[0][0]:.2f} s at first, then {min(times[0]):.3f} s; DuckLake {min(times[1]):.3f} s"
    return [
        ("Batches into DuckLake", f"{theirs:,.0f}/s"),
        *((f"Batches from {how}", f"{own:,.0f}/s; {own / theirs:.1f}x") for how, own in ours.items()),
        (f"A query after {30 * few:,} batches", first),
    ]


def bulk(server: Server, home: Path, size: int) -> Figures:
    db, csv, jsonl, rows = duck.with_extensions(), home / "in.csv", home / "in.json", size // EVENT_BYTES
    db.execute(f"COPY ({EVENTS.format(rows)}) TO '{csv}'; COPY ({EVENTS.format(rows // 4)}) TO '{jsonl}'")
    copy = "COPY (FROM '{}') TO '" + str(home / "out.parquet") + "' (COMPRESSION zstd)"
    theirs = [seconds(partial(db.execute, copy.format(file))) for file in (csv, jsonl)]

    began, command = time.perf_counter(), [required_env("FLOEBERG_BIN"), "load", "bench.bulk", str(csv)]
    child = subprocess.Popen(command, env=environment(server.access.env()), stdout=subprocess.DEVNULL)
    peaks = dict.fromkeys([child.pid, server.process.pid], 0)
    while child.poll() is None:
        for pid in peaks:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            peaks[pid] = int(found[1]) // 1000 if found else peaks[pid]
        time.sleep(0.05)
    loaded, channel = time.perf_counter() - began, Channel(Rest(server.access).table("bench", "bulk"))

    def send() -> None:
        with jsonl.open("rb") as file:
            while piece := file.read(8 << 20) + file.readline():
                channel.put_rows(piece)
        assert channel.table.metadata()["snapshots"][-1]["summary"]["total-records"] == str(rows + rows // 4)

    sent, (own, served) = seconds(send), peaks.values()
    beside = "{0:.1f} s; DuckDB {1:.1f} s; {2:.0%} of its speed".format
    return [
        (
            f"`floeberg load` of {csv.stat().st_size / 1e6:,.0f} MB",
            beside(loaded, theirs[0], theirs[0] / loaded),
        ),
        ("Its peak memory", f"{own} MB in the command, {served} MB in the server"),
        (f"`PutRows` of {jsonl.stat().st_size / 1e6:,.0f} MB", beside(sent, theirs[1], theirs[1] / sent)),
    ]


def upserts(server: Server, rows: int, keys: int) -> Figures:
    columns = schema({"id": "long", "version": "long", "note": "string"}, key=["id"])
    channel = create(server, f"ours{rows}", schema=columns, properties=UPSERT)
    rival, db = create(server, f"theirs{rows}", schema=columns), duck.connect(server.access)
    for table in (channel, rival):
        db.execute(f"INSERT INTO lake.{table.name} SELECT i, 0, md5(i::text) FROM range({rows}) ids(i)")
        server.run("maintain", table.name, "--only", "compaction")
    merge = f"MERGE INTO lake.{rival.name} t USING new ON t.id = new.id WHEN MATCHED THEN UPDATE"

    def upsert(new: pa.Table) -> None:
        ok(channel.post(arrow_stream(new.schema, new.to_batches()), "application/vnd.apache.arrow.stream"))
        channel.table.load()

    ours, theirs = [], []
    for version in range(1, 4):
        ids = np.random.default_rng(version).choice(rows, keys, replace=False)
        new = pa.table({"id": ids, "version": np.full(keys, version), "note": ids.astype(str)})
        db.register("new", new)
        theirs.append(seconds(partial(db.execute, f"{merge} WHEN NOT MATCHED THEN INSERT")))
        time.sleep(1)
        ours.append(seconds(partial(upsert, new)))
    totals = [
        db.sql(f"SELECT count(*), sum(version) FROM lake.{it.name}").fetchall() for it in (channel, rival)
    ]
    assert totals[0] == totals[1], totals
    result = (
        f"{min(ours):.2f} s; DuckDB's `MERGE` {min(theirs):.2f} s; {min(ours) / min(theirs):.1f}x as long"
    )
    return [(f"Upserts of {keys:,} keys into {rows:,} rows", result)]


def parts(home: Path, shrink: int) -> cases.Parts:
    million = 10**6 // shrink
    return {
        "batches": lambda it: batches(it, home, million * 3 // 100),
        "bulk": lambda it: bulk(it, home, 1000 * million),
        "upserts": lambda it: [row for n in (1, 10) for row in upserts(it, n * million, million // 10)],
    }


if __name__ == "__main__":
    cases.main(__doc__, parts)
