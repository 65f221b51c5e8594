"""Served plans for values at the edges: nulls and NaNs under `not`, and years outside 0 to 9999."""

import math

import pyarrow as pa
import pytest
from pyiceberg.expressions import GreaterThanOrEqual, LessThan, Not

from support import iceberg, plans


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_negated_comparison_keeps_the_files_with_nulls_and_nans(catalog, rest, namespace, partitioned):
    t = catalog.create_table(f"{namespace}.t", pa.schema([("x", pa.float64())]))
    if partitioned:
        t.update_spec().add_identity("x").commit()
    files = {}
    # PyIceberg cannot write a NaN partition. It counts no NaNs,
    # so only a partition shows that a file has none.
    last = {"low": 1.0} if partitioned else {"nan": math.nan}
    for name, value in ({"high": 9.0, "null": None} | last).items():
        t.append(pa.table({"x": [value]}, t.schema().as_arrow()))
        [path] = iceberg.data_files(t) - files.keys()
        files[path] = name

    def planned(expression):
        request = {"filter": expression.model_dump(mode="json", by_alias=True)}
        return {files[path] for path in plans.served(rest.table(namespace), request)}

    assert planned(Not(LessThan("x", 5.0))) == set(files.values()) - {"low"}
    assert planned(GreaterThanOrEqual("x", 5.0)) - {"nan"} == {"high"}


def test_spark_reads_partitions_of_any_year_through_a_served_plan(spark, server, rest, namespace):
    own = f"{spark.add_catalog(server.access)}.{namespace}.t"
    served = f"{spark.add_catalog(server.access, properties=plans.SERVER_SIDE)}.{namespace}.t"
    days = ["-12000-02-29", "-0001-12-31", "0000-01-01", "9999-12-31", "+10000-01-01", "+250000-02-29"]
    spark.sql(f"CREATE TABLE {own} (id INT, day DATE, at TIMESTAMP) USING iceberg PARTITIONED BY (day, at)")
    rows = (f"({at}, DATE '{day}', TIMESTAMP '{day} 01:02:03')" for at, day in enumerate(days))
    spark.sql(f"INSERT INTO {own} VALUES {', '.join(rows)}")

    for condition, count in [
        ("true", 6),
        ("day > DATE '+10000-01-01'", 1),
        ("at < TIMESTAMP '-0001-01-01'", 1),
    ]:
        query = f"SELECT id, string(day), string(at) FROM {{}} WHERE {condition} ORDER BY id"
        found = spark.sql(query.format(served))
        assert len(found) == count and found == spark.sql(query.format(own))
    for day in days:
        [page] = plans.pages(rest.table(namespace), {"filter": {"type": "eq", "term": "day", "value": day}})
        [task] = page["file-scan-tasks"]
        assert task["data-file"]["partition"] == [day, f"{day}T01:02:03.000000+00:00"]
