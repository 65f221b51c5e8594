"""A job that keeps killing the server is parked, and no other is."""

import os
import random
import sqlite3
from contextlib import closing

from support import aws, eventually, iceberg
from support.cluster import metrics
from support.console import Visitor
from support.iceberg import ARROW_SCHEMA, data_files, rows
from support.maintenance import maintain

BUCKET = "arn:aws:s3tables:us-east-1:000000000000:bucket/warehouse"
COMPACTION, EXPIRY, ORPHANS = (
    "icebergCompaction",
    "icebergSnapshotManagement",
    "icebergUnreferencedFileRemoval",
)


def at_long_rewrites(fault):
    """A `wrapper` for a server. Only a compaction of 16 MiB or more makes this call, to run when idle."""
    call = "sched_setscheduler"
    return ["strace", "-f", "-qq", "-o", os.devnull, f"--trace={call}", f"--inject={call}:{fault}"]


def create(server, name, text_bytes):
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace_if_not_exists("n")
    table = catalog.create_table(
        f"n.{name}", ARROW_SCHEMA, properties={"write.parquet.compression-codec": "uncompressed"}
    )
    for _ in range(5):
        table.append(rows(*(random.randbytes(text_bytes // 200).hex() for _ in range(100))))
    return table


def query(server, statement):
    with closing(sqlite3.connect(server.data / "catalog.db")) as database, database:
        return database.execute(statement).fetchall()


def start_again(server):
    """Spares the test the 15 seconds for which the last server's leases would last."""
    query(server, "UPDATE upkeep SET leased_until = 0")
    try:
        server.start()
    except RuntimeError:
        assert server.process.returncode == -9, "only a job may end it this early"


def status(server, name):
    client = aws.client(server.access, "s3tables")
    return client.get_table_maintenance_job_status(tableBucketARN=BUCKET, namespace="n", name=name)["status"]


def parked(server):
    return [name for name in metrics(server) if name.startswith("parked_jobs")]


def log_lines(server, text, offset=0):
    return [line for line in server.log(offset).splitlines() if text in line]


def test_a_job_is_parked_after_three_deaths_and_released_by_a_run(start_server):
    server = start_server()
    guilty, innocent = create(server, "guilty", 3_600_000), create(server, "innocent", 200)
    server.stop()
    server.flags, server.wrapper = ["--maintenance-quiet", "0s"], at_long_rewrites("signal=KILL")
    for _ in range(3):
        start_again(server)
        assert server.process.wait(60) == -9
    assert not log_lines(server, "parked")

    start_again(server)
    for name in ("guilty", "innocent"):
        eventually(lambda name=name: status(server, name)[ORPHANS]["status"] == "Successful")
    jobs = status(server, "guilty")
    assert (jobs[COMPACTION]["status"], jobs[EXPIRY]["status"]) == ("Failed", "Successful")
    assert jobs[COMPACTION]["failureMessage"].startswith("Parked: ")
    assert (len(data_files(guilty.refresh())), len(data_files(innocent.refresh()))) == (5, 1)
    assert 'table="n.guilty"' in log_lines(server, "a job is parked")[0]
    eventually(lambda: parked(server))
    table_id = log_lines(server, "a job is parked")[0].partition("table_id=")[2].split()[0]
    assert parked(server) == [f'parked_jobs{{table_id="{table_id}",job_type="compaction"}}']
    assert "kept dying, and is parked" in Visitor(server.access).get("/console").text

    server.stop()
    server.wrapper, offset = [], server.log_file.stat().st_size
    server.start()
    eventually(lambda: log_lines(server, "a job is parked", offset))
    [line] = log_lines(server, "a job is parked", offset)
    assert 'table="n.guilty"' in line and COMPACTION in line and "floeberg maintain" in line

    maintain(server, "n.guilty", "--dry-run")
    assert query(server, "SELECT COUNT(*) FROM job_starts WHERE parked") == [(3,)]
    assert maintain(server, "n.guilty")["data files"] == (5, 1)
    assert status(server, "guilty")[COMPACTION]["status"] == "Successful"
    eventually(lambda: not parked(server))
    [line] = log_lines(server, "maintained", offset)
    assert 'table="n.guilty"' in line and 'changes="data files: 5 -> 1, manifests: 5 -> 1"' in line


def test_a_clean_shutdown_is_no_death(start_server):
    server = start_server()
    create(server, "t", 3_600_000)
    server.stop()
    # With -I4, strace itself ignores the signal to stop, and goes on holding the job up.
    server.flags = ["--maintenance-quiet", "0s"]
    server.wrapper = [*at_long_rewrites("delay_enter=15s"), "-I4"]
    start_again(server)
    eventually(lambda: query(server, "SELECT job FROM job_starts") == [("compaction",)])
    assert server.stop() == 0
    assert query(server, "SELECT COUNT(*) FROM upkeep WHERE lease IS NOT NULL") == [(1,)], "it was in work"
    assert query(server, "SELECT job FROM job_starts") == []
