"""Background compaction leaves Spark able to publish an audit branch."""

import pytest

from support import aws, eventually, iceberg
from support.iceberg import ARROW_SCHEMA, data_files, rows, values

BUCKET = "arn:aws:s3tables:us-east-1:000000000000:bucket/warehouse"
TABLE = {"tableBucketARN": BUCKET, "namespace": "n", "name": "t"}


@pytest.fixture
def lake(start_server, spark):
    """A table of five small files with the branch `audit`, on a server that has not compacted it yet."""
    server = start_server()
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    t = catalog.create_table("n.t", ARROW_SCHEMA)
    for letter in "abcde":
        t.append(rows(letter))
    name = spark.add_catalog(server.access)
    spark.sql(f"ALTER TABLE {name}.n.t CREATE BRANCH audit RETAIN 7 DAYS")
    return server, t, name


def maintain_in_background(server):
    server.flags = ["--maintenance-quiet", "0s"]
    client = aws.client(server.restart().access, "s3tables")

    def states():
        return {job["status"] for job in client.get_table_maintenance_job_status(**TABLE)["status"].values()}

    eventually(lambda: states() == {"Successful"})


def test_compaction_waits_for_a_branch_that_is_ahead(lake, spark):
    server, t, name = lake
    spark.sql(f"INSERT INTO {name}.n.t.branch_audit VALUES (0, 'f')")
    maintain_in_background(server)
    spark.sql(f"CALL {name}.system.fast_forward('n.t', 'main', 'audit')")
    eventually(lambda: len(data_files(t.refresh())) == 1)
    assert values(t) == list("abcdef")


def test_compaction_takes_along_a_branch_that_is_level(lake, spark):
    server, t, name = lake
    maintain_in_background(server)
    spark.sql(f"INSERT INTO {name}.n.t.branch_audit VALUES (0, 'f')")
    spark.sql(f"CALL {name}.system.fast_forward('n.t', 'main', 'audit')")
    assert (values(t.refresh()), len(data_files(t))) == (list("abcdef"), 2)
    assert t.refs()["audit"].max_ref_age_ms == 7 * 86_400_000
