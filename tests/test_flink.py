"""Flink, from the manual's SQL and in streaming jobs, beside upkeep."""

from contextlib import closing

import pyarrow as pa
import pytest
from pyiceberg.manifest import DataFileContent

from support import eventually, iceberg, manual
from support.files import live_files
from support.flink import Flink, UpsertJob, sql
from support.maintenance import maintain
from support.rest import Rest
from support.server import URGENT

pytestmark = pytest.mark.xdist_group("flink")


@pytest.fixture(scope="module")
def flink(server):
    with closing(Flink(server.access)) as running:
        yield running


def test_the_sql_of_the_manual_writes_and_upserts(start_server):
    access = start_server(env=URGENT).access
    catalog = iceberg.catalog(access)
    catalog.create_namespace("demo")
    visits = catalog.create_table("demo.visits", pa.schema([("writer", pa.string())]))
    [snippet] = manual.snippets(manual.section("clients", "Flink"), "sql")

    printed = sql(access, f"{snippet} SELECT * FROM lake.demo.visits; SELECT * FROM lake.demo.stock;")

    assert sorted(printed) == ["+I[Flink]", "+I[apples, 2]", "+I[pears, 5]"]
    assert visits.refresh().scan().to_arrow().to_pylist() == [{"writer": "Flink"}]
    stock = catalog.load_table("demo.stock")
    eventually(lambda: not live_files(stock.refresh(), DataFileContent.EQUALITY_DELETES))
    found = stock.scan().to_arrow().sort_by("item").to_pydict()
    assert found == {"item": ["apples", "pears"], "amount": [2, 5]}


@pytest.mark.parametrize(("sink", "version"), [("FlinkSink", 2), ("IcebergSink", 3)])
def test_upserts_resume_after_compaction_and_expiry(
    server, rest, catalog, duckdb, namespace, flink, tmp_path, sink, version
):
    name = f"{namespace}.t"
    table = rest.create_table(namespace, properties={"format-version": str(version)})
    job = UpsertJob(flink, sink, name, tmp_path)

    def writes():
        snapshots = sorted(table.metadata().get("snapshots", []), key=lambda it: it["sequence-number"])
        return [
            it["summary"]
            for it in snapshots
            if "flink.job-id" in it["summary"] and "added-records" in it["summary"]
        ]

    def upsert(rows):
        before = writes()
        job.feed(rows)
        job.run_until(lambda: writes() != before)

    job.start()
    upsert({1: "a", 2: "b", 3: "c"})
    upsert({2: "B", 4: "d"})
    job.cancel()
    # This checkpoint names files as pending. Only the table says that they were committed.
    last = writes()[-1]
    checkpoint = job.checkpoint(last["flink.job-id"], last["flink.max-committed-checkpoint-id"])

    assert maintain(server, name, "--only", "compaction")["delete files"][1] == 0
    duckdb.execute(f"INSERT INTO lake.{name} VALUES (9, 'from another writer')")
    before, after = maintain(server, name, "--older-than", "0s")["snapshots"]
    assert after < before

    job.start(checkpoint)
    upsert({3: "C", 5: "e"})
    job.cancel()
    maintain(server, name, "--older-than", "0s")
    found = catalog.load_table(name).scan().to_arrow().sort_by("id").to_pydict()
    assert found == {"id": [1, 2, 3, 4, 5, 9], "s": ["a", "B", "C", "d", "e", "from another writer"]}
    iceberg.assert_whole(server.access, name)


@pytest.mark.parametrize("version", [2, 3])
def test_pyiceberg_reads_a_table_of_upserts_soon_after_each_commit(start_server, tmp_path, version):
    """It cannot read equality deletes, and nobody asks for maintenance."""
    server = start_server(env=URGENT)
    rest = Rest(server.access)
    rest.create_namespace("n")
    rest.create_table("n", properties={"format-version": str(version)})
    table, expected = iceberg.catalog(server.access).load_table("n.t"), {}

    def is_readable():
        if not table.refresh().current_snapshot() or live_files(table, DataFileContent.EQUALITY_DELETES):
            return False
        found = table.scan().to_arrow().sort_by("id").to_pydict()
        return list(zip(found["id"], found["s"], strict=True)) == sorted(expected.items())

    with closing(Flink(server.access)) as flink:
        job = UpsertJob(flink, "IcebergSink", "n.t", tmp_path)
        job.start()
        for rows in (dict.fromkeys(range(100), "a"), {2: "B", 400: "d"}, {2: "C", 3: "C"}):
            expected |= rows
            job.feed(rows)
            job.run_until(is_readable)
        job.cancel()
