"""Rows expire by a column of time."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest
from pyiceberg.manifest import DataFile

from support import aws, duck, eventually, files
from support.ingest import Channel, partitioned, schema
from support.rest import Rest

SCHEMA = schema({"id": "long", "at": "timestamptz"})
BY_YEAR = partitioned(year=(2, "year"))


def aged(key, days):
    return {"id": key, "at": days and (datetime.now(UTC) - timedelta(days)).isoformat()}


def ids(channel):
    return [row["id"] for row in channel.rows()]


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_old_rows_go_and_nulls_stay(server, rest, namespace, duckdb, version):
    properties = {"format-version": version, "floeberg.retention.column": "at"}
    channel = Channel(rest.create_table(namespace, schema=SCHEMA, properties=properties))
    for file in ([aged(0, 200), aged(1, 91)], [aged(2, 91), aged(3, 89), aged(4, None)], [aged(5, 1)]):
        channel.send(*file)
        channel.table.load()
    server.run("table", "set", channel.name, "--keep-rows", "90d")
    server.run("maintain", channel.name, "--dry-run")
    assert len(ids(channel)) == 6
    channel.send(aged(-1, 100))
    assert "expired rows: 4" in server.run("maintain", channel.name, "--older-than", "0s").stdout
    assert duckdb.execute(f"SELECT id FROM lake.{channel.name} ORDER BY id").fetchall() == [(3,), (4,), (5,)]
    status = channel.sdk.get_table_record_expiration_job_status(tableArn=channel.arn)
    assert (status["status"], status["metrics"]["deletedRecords"]) == ("Successful", 4)

    server.run("table", "set", channel.name, "--keep-rows", "forever")
    channel.send(aged(6, 200))
    server.run("maintain", channel.name)
    assert ids(channel) == [3, 4, 5, 6]


def test_bounds_that_lie_cost_no_row(server, rest, namespace, catalog):
    properties = {"floeberg.retention.column": "at"}
    channel = Channel(rest.create_table(namespace, schema=SCHEMA, properties=properties))
    channel.send(aged(0, 200), aged(1, 1))
    table = catalog.load_table(channel.name)
    (file,) = files.live_files(table)
    fields = ("content", "file_format", "partition", "record_count", "file_size_in_bytes", "lower_bounds")
    lying = DataFile.from_args(
        2,
        file_path=files.upload(table, table.io.new_input(file.file_path).open().read()),
        upper_bounds=dict(file.lower_bounds),
        null_value_counts={1: 0, 2: 0},
        **{name: getattr(file, name) for name in fields},
    )
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(lying)
    server.run("table", "set", channel.name, "--keep-rows", "90d")
    server.run("maintain", channel.name, "--only", "rows")
    assert ids(channel) == [1, 1]


def test_a_table_without_a_column_of_time_is_refused(server, table):
    channel, value = Channel(table), {"status": "enabled", "settings": {"days": 1}}
    with aws.refused("BadRequestException", "set floeberg.retention.column"):
        channel.sdk.put_table_record_expiration_configuration(tableArn=channel.arn, value=value)
    server.run("table", "set", channel.name, "floeberg.retention.column=s")
    refusal = server.run("table", "set", channel.name, "--keep-rows", "1d", check=False)
    assert "neither a date nor a timestamp" in refusal.stderr


def test_it_runs_in_the_background_beside_appenders(start_server):
    server = start_server("--maintenance-quiet", "1s", "--maintenance-patience", "2s")
    (rest := Rest(server.access)).create_namespace("n")
    channel = Channel(rest.create_table("n", schema=SCHEMA, partition_spec=BY_YEAR))
    channel.send(aged(-3, 2000), aged(-2, 3), aged(-1, 1))
    server.run("table", "set", "n.t", "--keep-rows", "2d")
    done, db = Event(), duck.connect(server.access)

    def append():
        count = 0
        while not done.is_set():
            db.execute(f"INSERT INTO lake.n.t VALUES ({count}, now())")
            count += 1
        return count

    with ThreadPoolExecutor(1) as pool:
        appended = pool.submit(append)
        try:
            eventually(lambda: channel.rows(where="id < 0", columns="id") == [{"id": -1}])
        finally:
            done.set()
    assert ids(channel) == list(range(-1, appended.result()))
