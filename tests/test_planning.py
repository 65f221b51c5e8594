"""Server-side scan planning, against PyIceberg's own planning and through real clients."""

import math
import os
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import chain

import pyarrow as pa
import pytest
from pyiceberg.manifest import ManifestFile
from pyiceberg.table import ManifestGroupPlanner
from pyiceberg.types import DoubleType, LongType

from support import aws, iceberg, plans, unique
from support.rest import Rest, error, ok

FILTERS = int(os.environ.get("FLOEBERG_TEST_FILTERS", "200"))
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LONG_TEXT = "a text longer than its bounds "
VALUES = {
    "id": [-(2**40), -101, -100, -1, 0, 1, 99, 100, 101, 2**40],
    "small": [-3, -1, 0, 1, 2, 7],
    "text": ["a", "ab", "abc", "abd", "b", "é", "éé😀", LONG_TEXT + "1", LONG_TEXT + "2"],
    "day": [date(1969, 12, 31) + timedelta(days) for days in (-365, -31, 0, 1, 31, 32, 366)],
    "at": [EPOCH + timedelta(hours=hours, microseconds=us) for hours in (-24, 0, 1, 744) for us in (-1, 0)],
    "clock": [time(0), time(12, 30), time(23, 59, 59, 999_999)],
    "price": [Decimal(text) for text in ("-1.29", "-0.01", "0.00", "0.49", "0.50", "1.28", "327.68")],
    "real": [-1.5, 0.0, 0.25, 1.0, 1e10],
    "flag": [False, True],
    "raw": [b"\x00", b"\x7f\x01", b"\x80", b"\xff\xfe"],
}
TYPES = {
    "id": pa.int64(),
    "small": pa.int32(),
    "text": pa.string(),
    "day": pa.date32(),
    "at": pa.timestamp("us", "UTC"),
    "clock": pa.time64("us"),
    "price": pa.decimal128(9, 2),
    "real": pa.float32(),
    "flag": pa.bool_(),
    "raw": pa.binary(),
}
SPECS = [
    {},
    {"small": "identity", "at": "hour"},
    {"id": "bucket[4]", "day": "month"},
    {"text": "truncate[2]", "at": "day"},
    {"id": "truncate[100]", "price": "bucket[3]"},
    {"text": "bucket[3]", "day": "year"},
    {"price": "identity", "flag": "identity", "at": "month"},
]


def random_rows(rng, types):
    """A few rows. Each column takes neighbouring values, so that its bounds are narrow."""
    columns = {}
    for name, values in VALUES.items():
        first = rng.randrange(len(values))
        odd = [None, math.nan] if name == "real" else [None]
        columns[name] = rng.choices(values[first : first + 2] * 3 + odd, k=6)
    return pa.table(columns, schema=pa.schema(types))


@pytest.fixture(scope="module")
def varied(server):
    """A table written under every transform in turn, with two columns promoted half way."""
    catalog, namespace, rng = iceberg.catalog(server.access), unique("ns"), random.Random(1)
    catalog.create_namespace(namespace)
    table, types = catalog.create_table(f"{namespace}.t", pa.schema(TYPES)), dict(TYPES)
    for number, spec in enumerate(SPECS):
        with table.update_spec() as update:
            for field in table.spec().fields:
                update.remove_field(field.name)
        with table.update_spec() as update:
            for column, transform in spec.items():
                update.add_field(column, transform, f"{column}_{number}")
        if number == 3:
            table.update_schema().update_column("small", LongType()).update_column(
                "real", DoubleType()
            ).commit()
            types |= {"small": pa.int64(), "real": pa.float64()}
        for _ in range(2):
            table.append(random_rows(rng, types))
    return table


@pytest.fixture
def planning_catalog(server):
    """PyIceberg, leaving its planning to the server."""
    return iceberg.catalog(server.access, properties=plans.SERVER_SIDE)


def wire(expression):
    return expression.model_dump(mode="json", by_alias=True)


def test_random_filters_give_the_files_of_pyicebergs_own_planning(varied, rest, monkeypatch):
    monkeypatch.setattr(ManifestFile, "fetch_manifest_entry", cache(ManifestFile.fetch_manifest_entry))
    remote, rng = rest.table(*varied.name()), random.Random(2)
    total, pruned = len(iceberg.data_files(varied)), 0
    for _ in range(FILTERS):
        expression, snapshot = plans.random_filter(rng, VALUES), rng.choice(varied.snapshots()[-3:])
        # One step short of `plan_files`, whose residuals fail on a null partition value.
        planner = ManifestGroupPlanner(
            varied.metadata, varied.io, plans.two_valued(expression, floating={"real"})
        )
        entries = chain.from_iterable(planner.plan_manifest_entries(snapshot.manifests(varied.io)))
        own = {entry.data_file.file_path for entry in entries}
        served = plans.served(remote, {"filter": wire(expression), "snapshot-id": snapshot.snapshot_id})
        assert set(served) == own, expression
        pruned += 0 < len(own) < total / 2
    assert pruned > FILTERS / 5


def delete_with_duckdb(duckdb, name, version):
    """Three files of 100 rows, of which the first loses 11 in two commits, and the second 10."""
    duckdb.execute(f"CREATE TABLE lake.{name} (id BIGINT, s VARCHAR) WITH ('format-version' = {version})")
    for first in (0, 100, 200):
        duckdb.execute(f"INSERT INTO lake.{name} SELECT range, 'x' FROM range({first}, {first + 100})")
    for condition in ("id % 10 = 0 AND id < 200", "id = 1"):
        duckdb.execute(f"DELETE FROM lake.{name} WHERE {condition}")


def assert_reads_as_duckdb(duckdb, table):
    for condition in ("id >= 0", "id < 50", "id > 150"):
        expected = duckdb.sql(f"SELECT id FROM lake.{'.'.join(table.name())} WHERE {condition} ORDER BY id")
        assert sorted(table.scan(condition).to_arrow()["id"].to_pylist()) == [
            id_ for (id_,) in expected.fetchall()
        ]


def test_delete_files_go_with_the_data_files_that_they_name(duckdb, catalog, planning_catalog, namespace):
    delete_with_duckdb(duckdb, name := f"{namespace}.t", 2)
    duckdb.execute(f"INSERT INTO lake.{name} VALUES (0, 'again')")
    own, served = catalog.load_table(name), planning_catalog.load_table(name)
    plan = plans.of_tasks(served.scan().plan_files())
    # PyIceberg does not know under which field DuckDB gives the bounds of a path, and so lists more.
    candidates = plans.of_tasks(own.scan().plan_files())
    assert plan.keys() == candidates.keys() and all(plan[file] <= candidates[file] for file in plan)
    assert sorted(map(len, plan.values())) == [0, 0, 1, 2]
    assert_reads_as_duckdb(duckdb, served)


def test_each_deletion_vector_goes_with_its_one_data_file(duckdb, planning_catalog, rest, namespace):
    delete_with_duckdb(duckdb, name := f"{namespace}.t", 3)
    [page] = plans.pages(rest.table(namespace), {})
    deleted = {}
    for task in page["file-scan-tasks"]:
        vectors = [page["delete-files"][at] for at in task.get("delete-file-references", ())]
        for vector in vectors:
            assert vector["referenced-data-file"] == task["data-file"]["file-path"]
            assert (
                0 < vector["content-offset"] < vector["content-size-in-bytes"] < vector["file-size-in-bytes"]
            )
        deleted[task["data-file"]["first-row-id"]] = [vector["record-count"] for vector in vectors]
    assert deleted == {0: [11], 100: [10], 200: []}
    assert_reads_as_duckdb(duckdb, planning_catalog.load_table(name))


def test_pyiceberg_counts_only_the_rows_that_match(catalog, planning_catalog, namespace):
    catalog.create_table(f"{namespace}.t", iceberg.ARROW_SCHEMA).append(iceberg.rows("a", "b", "c"))
    table = planning_catalog.load_table(f"{namespace}.t")
    assert (table.scan().count(), table.scan("s > 'a'").count()) == (3, 2)


@pytest.mark.parametrize("version", [2, 3])
def test_spark_reads_and_rewrites_through_served_plans(spark, server, proxy, namespace, version):
    own = f"{spark.add_catalog(server.access)}.{namespace}.t"
    served = f"{spark.add_catalog(server.access.at(proxy.url), properties=plans.SERVER_SIDE)}.{namespace}.t"
    spark.sql(
        f"CREATE TABLE {own} USING iceberg PARTITIONED BY (days(at), price, bucket(2, s)) "
        f"TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read') AS "
        "SELECT id, 's' || id % 3 AS s, timestamp_seconds(id * 3600 - 86400) AS at, "
        "CAST(nullif(id % 2, 0) / 4 AS DECIMAL(9, 2)) AS price FROM range(48)"
    )
    assert len(spark.sql(f"SELECT * FROM {served} LIMIT 20 OFFSET 5")) == 20
    assert any(b'"min-rows-requested":25' in exchange.body for exchange in proxy.exchanges)
    spark.sql(f"DELETE FROM {served} WHERE id % 5 = 0")
    spark.sql(f"DELETE FROM {served} WHERE id % 7 = 0")
    spark.sql(f"UPDATE {served} SET s = 'new' WHERE id = 47")
    assert spark.sql(f"SELECT id FROM {own} ORDER BY id") == [(n,) for n in range(48) if n % 5 and n % 7]
    for condition in (
        "at < TIMESTAMP '1970-01-01 00:00:00'",
        "price = 0.25 OR s LIKE 'n%'",
        "price IS NULL AND id > 9",
    ):
        rows = spark.sql(f"SELECT * FROM {served} WHERE {condition} ORDER BY id")
        assert rows and rows == spark.sql(f"SELECT * FROM {own} WHERE {condition} ORDER BY id")
    assert {exchange.status for exchange in proxy.exchanges if exchange.target.endswith("/plan")} == {200}


def test_an_incremental_plan_holds_what_was_appended_after_its_start(varied, rest):
    start, end = (varied.snapshots()[at].snapshot_id for at in (2, 6))
    own = varied.incremental_append_scan(from_snapshot_id_exclusive=start, to_snapshot_id_inclusive=end)
    remote = rest.table(*varied.name())
    served = plans.served(remote, {"start-snapshot-id": start, "end-snapshot-id": end})
    assert served and served == plans.of_tasks(own.plan_files())
    backwards = {"start-snapshot-id": end, "end-snapshot-id": start}
    assert "not an ancestor" in error(rest.post(f"{remote.path}/plan", backwards), 400)


def test_a_large_plan_comes_in_tasks_that_outlast_commits_and_restarts(start_server):
    server = start_server()
    catalog, rest = iceberg.catalog(server.access), Rest(server.access)
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", iceberg.ARROW_SCHEMA)
    paths = {f"{table.location()}/data/{number}.parquet" for number in range(10_050)}
    iceberg.append_paths(table, paths)
    planning = iceberg.catalog(server.access, properties=plans.SERVER_SIDE)
    assert iceberg.data_files(planning.load_table("n.t")) == paths

    remote = rest.table("n")
    first = ok(rest.post(f"{remote.path}/plan", {}))
    table.append(iceberg.rows("later"))
    server.restart()
    [task] = first["plan-tasks"]
    last = ok(rest.post(f"{remote.path}/tasks", {"plan-task": task}))
    assert first["status"] == "completed" and "plan-tasks" not in last
    planned = [task["data-file"]["file-path"] for task in first["file-scan-tasks"] + last["file-scan-tasks"]]
    assert sorted(planned) == sorted(paths)

    table.maintenance.expire_snapshots().by_id(table.snapshots()[0].snapshot_id).commit()
    assert "out of date" in error(
        rest.post(f"{remote.path}/tasks", {"plan-task": task}), 404, "NoSuchPlanTaskException"
    )


def test_a_plan_id_serves_its_own_table_only(varied, rest, table):
    path = rest.table(*varied.name()).path
    first = ok(rest.post(f"{path}/plan", {"filter": {"type": "gt", "term": "id", "value": 100}}))
    plan_id = first.pop("plan-id")
    assert first["file-scan-tasks"] and ok(rest.get(f"{path}/plan/{plan_id}")) == first
    ok(rest.delete(f"{path}/plan/{plan_id}"), 204)
    for wrong in (f"{table.path}/plan/{plan_id}", f"{path}/plan/{plan_id[:-4]}", f"{path}/plan/x"):
        error(rest.get(wrong), 404, "NoSuchPlanIdException")
        error(rest.delete(wrong), 404, "NoSuchPlanIdException")
    error(rest.post(f"{path}/tasks", {"plan-task": "x"}), 404, "NoSuchPlanTaskException")
    error(rest.post(f"{path}x/plan", {}), 404, "NoSuchTableException")


def test_the_id_of_a_plan_with_a_long_filter_leaves_filtering_to_the_client(varied, rest):
    path = rest.table(*varied.name()).path
    long = {"type": "in", "term": "id", "values": list(range(1000, 20_000))}
    plan_id = ok(rest.post(f"{path}/plan", {"filter": long}))["plan-id"]
    tasks = ok(rest.get(f"{path}/plan/{plan_id}"))["file-scan-tasks"]
    assert {task["data-file"]["file-path"] for task in tasks} == iceberg.data_files(varied)
    assert not any("residual-filter" in task for task in tasks)


@pytest.mark.parametrize(
    "body, cause",
    [
        ({"snapshot-id": 5}, "Cannot find snapshot with ID 5"),
        ({"filter": {"type": "eq", "term": "nope", "value": 1}}, "Cannot find field 'nope'"),
        ({"stats-fields": ["nope"]}, "Cannot find field 'nope'"),
        (b'{"filter":' + b'{"type":"not","child":' * 5000 + b"true" + b"}" * 5001, "deep"),
    ],
    ids=["snapshot", "column", "statistics", "depth"],
)
def test_a_bad_request_is_refused_with_its_cause(rest, table, body, cause):
    assert cause in error(rest.post(f"{table.path}/plan", body), 400)


def test_a_manifest_of_another_table_is_never_opened(varied, s3, rest, table):
    bucket, key = aws.split(varied.snapshots()[0].manifest_list)
    table.manifest_list = table.put(
        "metadata/copy.avro", s3.get_object(Bucket=bucket, Key=key)["Body"].read()
    )
    table.append()
    assert "lies outside the table" in error(rest.post(f"{table.path}/plan", {}), 400)
