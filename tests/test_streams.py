"""A table that is never quiet is looked after all the same, with default settings."""

import itertools
import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from support import duck, eventually, files, iceberg
from support.clickhouse import ClickHouse
from support.cluster import metrics
from support.iceberg import assert_whole, rows
from support.maintenance import maintain
from support.rest import Rest
from support.server import URGENT

CAP = "floeberg.history.max-snapshots"


def start(start_server, *flags, backend="sqlite", **properties):
    server = start_server(*flags, backend=backend, env=URGENT)
    Rest(server.access).create_namespace("n")
    return server, Rest(server.access).create_table("n", properties=properties)


def compactions(table):
    return [it for it in table.metadata().get("snapshots", []) if it["summary"]["operation"] == "replace"]


@pytest.mark.parametrize(("version", "backend"), [("2", "sqlite"), ("3", "postgres")])
def test_duckdb_inserts_and_updates_without_a_pause_and_never_fails(start_server, version, backend):
    server, table = start(start_server, backend=backend, **{"format-version": version})
    expected = {}
    with duck.connect(server.access) as db:
        for step in itertools.count():
            db.execute(f"INSERT INTO lake.n.t VALUES ({2 * step}, 'new'), ({2 * step + 1}, 'new')")
            expected |= {2 * step: "new", 2 * step + 1: "new"}
            if step % 3 == 2:
                db.execute(f"UPDATE lake.n.t SET s = 'at {step}' WHERE id = {step}")
                expected[step] = f"at {step}"
            if len([it for it in compactions(table) if "floeberg.undoes" not in it["summary"]]) >= 2:
                break
            assert step < 600, "compaction does not land"
        assert dict(db.execute("SELECT id, s FROM lake.n.t").fetchall()) == expected
    found = iceberg.catalog(server.access).load_table("n.t").scan().to_arrow().sort_by("id")
    assert found["s"].to_pylist() == [expected[key] for key in sorted(expected)]
    if version == "2":
        with closing(ClickHouse(server.access)) as clickhouse:
            assert sorted(clickhouse.sql(f"SELECT id, s FROM {clickhouse.table('n')}")) == sorted(
                expected.items()
            )
    assert_whole(server.access, "n.t")


def test_a_few_small_files_wait_for_quiet(start_server):
    server, table = start(start_server)
    other = Rest(server.access).create_table("n", "other")
    catalog = iceberg.catalog(server.access)
    files.append_small_files(catalog.load_table("n.t"), 20)
    files.append_small_files(catalog.load_table("n.other"), 60)
    eventually(lambda: compactions(other))
    assert not compactions(table)


def test_a_streaming_read_of_spark_goes_on_across_all_upkeep(start_server, spark, tmp_path):
    server, table = start(start_server)
    server.run("table", "set", "n.t", "--streaming", f"{CAP}=30")
    in_spark, seen = f"{spark.add_catalog(server.access)}.n.t", []

    def catch_up():
        skips = {"streaming-skip-overwrite-snapshots": "true", "streaming-skip-delete-snapshots": "true"}
        reader = spark.session.readStream.format("iceberg").options(**skips).load(in_spark)
        writer = reader.writeStream.foreachBatch(
            lambda batch, _: seen.extend(it.id for it in batch.collect())
        )
        query = writer.option("checkpointLocation", str(tmp_path)).start()
        query.processAllAvailable()
        query.stop()

    with duck.connect(server.access) as db:
        for step in range(80):
            db.execute(f"INSERT INTO lake.n.t VALUES ({step}, 'new')")
            if step % 16 == 8:
                db.execute(f"BEGIN; UPDATE lake.n.t SET s = 'changed' WHERE id = {step - 1}")
                maintain(server, "n.t", "--only", "compaction")
                db.execute("COMMIT")
            if step % 16 == 15:
                catch_up()
    assert sorted(seen) == list(range(80))
    # One in the background may have given way too.
    assert metrics(server)["undone_compactions_total"] >= 5
    eventually(lambda: len(table.metadata()["snapshots"]) < 42)


@pytest.mark.parametrize("version", ["1", "2"])
def test_beyond_the_cap_a_restore_point_stays_and_no_snapshot_gets_another_parent(start_server, version):
    server = start_server(env=URGENT)
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n", {CAP: "10"})
    table = catalog.create_table("n.t", iceberg.ARROW_SCHEMA, properties={"format-version": version})
    parents, times = {}, []
    for step in range(24):
        table.append(rows(str(step)))
        parents[table.current_snapshot().snapshot_id] = table.current_snapshot().parent_snapshot_id
        times.append(datetime.fromtimestamp(table.current_snapshot().timestamp_ms / 1000, UTC).isoformat())
    # Upkeep looks at every eighth snapshot. The few after its last look wait for quiet.
    eventually(lambda: len(table.refresh().snapshots()) < 16)
    kept = {it.snapshot_id: it.parent_snapshot_id for it in table.snapshots()}
    assert kept.items() <= parents.items() and kept.keys() >= set(list(parents)[-10:])
    assert iceberg.values(table, next(iter(parents))) == ["0"]
    assert_whole(server.access, "n.t")

    lost = next(time for time, snapshot in zip(times, parents, strict=True) if snapshot not in kept)

    def assert_refused():
        for command in "table rollback n.t --to", "table clone n.t n.clone --at", "head n.t --at":
            refusal = server.run(*command.split(), lost, check=False).stderr
            assert "has expired" in refusal and any(str(it) in refusal for it in kept), refusal

    assert_refused()
    server.run("table", "rollback", "n.t", "--to", times[0])
    assert iceberg.values(table.refresh()) == ["0"]
    assert_refused()
    table.append(rows("after"))
    assert_refused()
    server.run("maintain", "n.t", "--only", "expiry")
    assert_refused()


@pytest.mark.parametrize("version", ["2", "3"])
def test_duckdb_gets_old_snapshots_of_a_capped_table_without_their_counters(start_server, version):
    server = start_server()
    rest, db = Rest(server.access), duck.connect(server.access)
    rest.create_namespace("n")
    table = rest.create_table("n", properties={"format-version": version})
    for step in range(103):
        db.execute(f"INSERT INTO lake.n.t VALUES ({step}, 'a')")
    stored = table.metadata()["snapshots"]

    def summaries_in_duckdb():
        [(text,)] = db.execute(
            "SELECT metadata::JSON FROM iceberg_load_table_response('lake.n.t')"
        ).fetchall()
        return [it["summary"] for it in json.loads(text)["snapshots"]]

    whole = [it["summary"] for it in stored]
    assert summaries_in_duckdb() == whole
    server.run("namespace", "set", "n", f"{CAP}=1000")
    assert summaries_in_duckdb() == 3 * [{"operation": "append"}] + whole[3:]
    assert table.metadata()["snapshots"] == stored

    old = stored[1]["snapshot-id"]
    count = "SELECT count(*) FROM lake.n.t"
    assert db.execute(f"{count} AT (VERSION => {old})").fetchall() == [(2,)]
    moment = f"make_timestamp_ms({stored[1]['timestamp-ms']})"
    assert db.execute(f"{count} AT (TIMESTAMP => {moment})").fetchall() == [(2,)]
    # DuckDB adds to the totals of the snapshot that is current, however old it is.
    iceberg.catalog(server.access).load_table("n.t").manage_snapshots().rollback_to_snapshot(old).commit()
    db.execute("INSERT INTO lake.n.t VALUES (1000, 'b')")
    assert table.metadata()["snapshots"][-1]["summary"]["total-records"] == "3"


def test_a_document_near_its_limit_loses_its_oldest_snapshots_after_a_warning(start_server):
    server, _ = start(start_server, "--max-metadata-size", "256KiB")
    table = iceberg.catalog(server.access).load_table("n.t")
    table.append(rows("tagged"))
    tagged = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(tagged, "first").commit()
    remote = Rest(server.access).table("n")
    for step in range(100):
        table.refresh().append(rows(str(step)), snapshot_properties={"note": "x" * 2500})
        # A real document has room for hours of commits past the mark, and this one for a few.
        eventually(lambda: len(str(remote.metadata())) < 260_000)
    ids = [it.snapshot_id for it in table.refresh().snapshots()]
    assert len(ids) < 90 and tagged in ids and len(iceberg.values(table)) == 101
    assert "nears its size limit" in server.log() and metrics(server)["large_documents_total"] > 0
