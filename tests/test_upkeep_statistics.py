"""The statistics that compaction writes let every engine find the rows that it found before."""

import pyarrow as pa
import pytest
from pyiceberg.transforms import IdentityTransform

from support import files, plans
from support.iceberg import ARROW_SCHEMA, rows
from support.maintenance import maintain

# Java orders UUIDs by two signed halves, and the other engines by their bytes.
ACROSS_THE_HIGH_SIGN = [f"{first}0000000-0000-4000-8000-000000000000" for first in "179f"]
ACROSS_THE_LOW_SIGN = [f"10000000-0000-4000-{first}000-000000000000" for first in "179f"]


@pytest.mark.parametrize("partitioned", [True, False], ids=["partitioned", "unpartitioned"])
@pytest.mark.parametrize("keys", [ACROSS_THE_HIGH_SIGN, ACROSS_THE_LOW_SIGN], ids=["high", "low"])
def test_every_uuid_is_found_in_signed_and_in_unsigned_order(lake, rest, namespace, keys, partitioned):
    fields = [{"id": 1, "name": "u", "type": "uuid", "required": False}]
    spec = {"fields": [{"source-id": 1, "name": "u", "transform": "identity"}] * partitioned}
    table = rest.create_table(namespace, schema={"type": "struct", "fields": fields}, partition_spec=spec)
    # A partitioned table's summaries are put to the test when its manifests are merged.
    for key in keys:
        lake.run(f"INSERT INTO $t VALUES ('{key}')")
    java = lake.spark.session._jvm

    def found_by_java(key):
        wanted = java.org.apache.iceberg.expressions.Expressions.equal(
            "u", java.java.util.UUID.fromString(key)
        )
        return lake.load_in_java().newScan().filter(wanted).planFiles().iterator().hasNext()

    def found(key):
        return (
            found_by_java(key),
            lake.spark.sql(f"SELECT count(*) FROM {lake.in_spark} WHERE u = '{key}'")[0][0],
            lake.duckdb.execute(f"SELECT count(*) FROM {lake.in_duckdb} WHERE u = '{key}'").fetchone()[0],
            bool(plans.served(table, {"filter": {"type": "eq", "term": "u", "value": key}})),
        )

    expected = dict.fromkeys(keys, (True, 1, 1, True))
    assert {key: found(key) for key in keys} == expected
    assert maintain(lake.server, lake.name)["manifests"] == (4, 1)
    assert {key: found(key) for key in keys} == expected


NAN_FILTERS = ("x = 'nan'::double", "isnan(x)", "x > 2", "x != 1.5", "x = 1.5", "x < 2", "x IS NULL")


@pytest.mark.parametrize(
    ("partitioning", "inserts"),
    [
        ("PARTITIONED BY (x)", ["('nan'), ('nan'), ('1.5'), (NULL)"] * 2),
        ("", ["('nan'), ('nan')", "('1.5'), (NULL)"]),
    ],
    ids=["a partition of NaN", "a file of NaN"],
)
def test_duckdb_finds_nan_as_before(server, duckdb, namespace, partitioning, inserts):
    """DuckDB puts NaN above every number, and prunes by bounds without asking whether there are NaNs."""
    name = f"lake.{namespace}.t"
    duckdb.execute(f"CREATE TABLE {name} (x double, id int) {partitioning}")
    for values in inserts:
        duckdb.execute(f"INSERT INTO {name} SELECT x::double, 1 FROM (VALUES {values}) v(x)")

    def found():
        return {
            it: duckdb.execute(f"SELECT count(*) FROM {name} WHERE {it}").fetchone() for it in NAN_FILTERS
        }

    before = found()
    assert (0,) not in before.values()
    assert maintain(server, f"{namespace}.t")["manifests"] == (2, 1)
    assert found() == before


@pytest.mark.parametrize("writer", ["spark", "duckdb", "pyiceberg", "clickhouse"])
def test_every_engine_writes_on_top_of_a_compacted_partition_of_nan(lake, writer):
    lake.run(
        "CREATE TABLE $t (id bigint, x double) USING iceberg PARTITIONED BY (x)",
        "INSERT INTO $t VALUES (1, double('NaN')), (2, 1.5)",
        "INSERT INTO $t VALUES (3, double('NaN')), (4, 1.5)",
    )
    assert maintain(lake.server, lake.name)["manifests"] == (2, 1)
    assert len(lake.spark.sql(f"SELECT * FROM {lake.in_spark}.manifests")) == 1

    if writer == "spark":
        lake.run("INSERT INTO $t VALUES (5, 2.5)")
    elif writer == "duckdb":
        lake.duckdb.execute(f"INSERT INTO {lake.in_duckdb} VALUES (5, 2.5)")
    elif writer == "clickhouse":
        lake.clickhouse.sql(f"INSERT INTO {lake.in_clickhouse} VALUES (5, 2.5)")
    else:
        lake.load().append(pa.table({"id": [5], "x": [2.5]}))

    for wanted, keys in [("true", [1, 2, 3, 4, 5]), ("x = 1.5", [2, 4]), ("isNaN(x)", [1, 3])]:
        query, expected = f"SELECT id FROM {{}} WHERE {wanted} ORDER BY id", [(key,) for key in keys]
        assert lake.spark.sql(query.format(lake.in_spark)) == expected
        assert lake.duckdb.execute(query.format(lake.in_duckdb)).fetchall() == expected
        assert lake.clickhouse.sql(query.format(lake.in_clickhouse)) == expected
    assert sorted(lake.load().scan("x = 1.5").to_arrow()["id"].to_pylist()) == [2, 4]


def compacted(server, table, *appends):
    """The one file that the appends become."""
    for it in appends:
        table.append(it)
    maintain(server, ".".join(table.name()), "--only", "compaction")
    (file,) = files.live_files(table)
    return file


def test_an_unsorted_file_has_the_sort_order_zero(server, catalog, namespace):
    t = catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)
    assert compacted(server, t, rows("a"), rows("b")).sort_order_id == 0


@pytest.mark.parametrize("mode", ["counts", "none"])
def test_sort_columns_get_bounds_unless_the_table_names_their_mode(server, catalog, namespace, mode):
    schema = pa.schema([(name, pa.string()) for name in ("sorted", "named", "other")])
    properties = {"write.metadata.metrics.default": mode, "write.metadata.metrics.column.named": mode}
    t = catalog.create_table(f"{namespace}.t", schema, properties=properties)
    with t.update_sort_order() as order:
        order.asc("sorted", IdentityTransform()).asc("named", IdentityTransform())
    file = compacted(server, t, *(pa.table([[letter * 20]] * 3, schema) for letter in "ba"))
    assert (file.lower_bounds, file.upper_bounds) == ({1: b"a" * 16}, {1: b"b" * 15 + b"c"})


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({}, range(1, 101)),
        ({"max-inferred-column-defaults": "2", "column.c102": "full"}, [1, 2, 102]),
        ({"max-inferred-column-defaults": "2", "default": "full"}, range(1, 103)),
    ],
    ids=["unset", "set", "with a default mode"],
)
def test_only_the_first_columns_get_statistics_by_default(server, catalog, namespace, properties, expected):
    schema = pa.schema([(f"c{at}", pa.int64()) for at in range(1, 103)])
    properties = {f"write.metadata.metrics.{key}": value for key, value in properties.items()}
    t = catalog.create_table(f"{namespace}.t", schema, properties=properties)
    file = compacted(server, t, *[pa.table([[1]] * len(schema), schema)] * 2)
    assert sorted(file.lower_bounds) == sorted(file.value_counts) == list(expected)
