"""The statistics that compaction writes let every engine find the rows that it found before."""

import pytest

from support import plans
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
