"""Engines that are set up as for AWS, with another endpoint."""

import subprocess
from contextlib import closing

import pytest

from support import duck, iceberg, manual, unique
from support.clickhouse import ClickHouse
from support.iceberg import ARROW_SCHEMA, rows, values
from support.table_bucket import NAMESPACE

T = (NAMESPACE, "t")


@pytest.fixture
def signed(table_bucket):
    """PyIceberg over REST, with SigV4 and the bucket's ARN."""
    return iceberg.catalog(table_bucket.access, sigv4="s3tables", properties={"warehouse": table_bucket.arn})


@pytest.fixture
def add_java_catalog(spark, server):
    """Adds a catalog that finds its key as the AWS SDK does. No other test may find that key."""
    key = {"aws.accessKeyId": server.access.access_key, "aws.secretAccessKey": server.access.secret_key}
    system = spark.session._jvm.System

    def add(implementation, url, properties):
        name = unique("aws")
        storage = {"s3.endpoint": url, "s3.path-style-access": "true", "client.region": server.access.region}
        settings = {"catalog-impl": implementation, "cache-enabled": "false"} | storage | properties
        spark.session.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        for setting, value in settings.items():
            spark.session.conf.set(f"spark.sql.catalog.{name}.{setting}", value)
        return name

    for name, value in key.items():
        system.setProperty(name, value)
    yield add
    for name in key:
        system.clearProperty(name)


@pytest.fixture
def awslabs(add_java_catalog, table_bucket, proxy):
    """The name of a Spark catalog that is awslabs' S3TablesCatalog, behind `proxy`."""
    properties = {
        "warehouse": table_bucket.arn,
        "s3tables.endpoint": proxy.url,
        "http-client.type": "urlconnection",
    }
    return add_java_catalog("software.amazon.s3tables.iceberg.S3TablesCatalog", proxy.url, properties)


def test_pyiceberg_over_rest(table_bucket, signed):
    signed.create_table(T, ARROW_SCHEMA).append(rows("a"))
    renamed = signed.rename_table(T, (NAMESPACE, "u"))
    assert values(renamed) == ["a"]
    assert table_bucket.get("u")["metadataLocation"] == renamed.metadata_location
    signed.purge_table((NAMESPACE, "u"))
    assert table_bucket.names() == []


def test_duckdb(table_bucket, signed):
    table_bucket.create_table()
    with duck.connect(table_bucket.access, sigv4="s3tables", warehouse=table_bucket.arn) as db:
        db.execute(f"INSERT INTO lake.{NAMESPACE}.t VALUES (1, 'a'), (2, 'b')")
        db.execute(f"DELETE FROM lake.{NAMESPACE}.t WHERE id = 1")
        db.execute(f"CREATE TABLE lake.{NAMESPACE}.copy AS FROM lake.{NAMESPACE}.t")
        assert db.sql(f"FROM lake.{NAMESPACE}.copy").fetchall() == [(2, "b")]
    assert values(signed.load_table(T)) == ["b"]


def test_clickhouse(table_bucket, signed):
    signed.create_table(T, ARROW_SCHEMA).append(rows("a"))
    with closing(ClickHouse(table_bucket.access, sigv4=True, warehouse=table_bucket.arn)) as clickhouse:
        clickhouse.sql(f"INSERT INTO {clickhouse.table(NAMESPACE)} VALUES (1, 'b')")
        assert clickhouse.sql(f"SELECT s FROM {clickhouse.table(NAMESPACE)} ORDER BY s") == [("a",), ("b",)]
    assert values(signed.load_table(T)) == ["a", "b"]


def test_spark_with_the_catalog_of_awslabs(spark, awslabs, table_bucket, signed):
    spark.sql(f"CREATE NAMESPACE {awslabs}.db")
    spark.sql(f"CREATE TABLE {awslabs}.db.t (id bigint, s string) USING iceberg")
    spark.sql(f"INSERT INTO {awslabs}.db.t VALUES (1, 'a'), (2, 'b')")
    spark.sql(f"DELETE FROM {awslabs}.db.t WHERE id = 1")
    signed.load_table("db.t").append(rows("c"))
    spark.sql(f"ALTER TABLE {awslabs}.db.t RENAME TO db.u")
    spark.sql(f"CREATE TABLE {awslabs}.db.copy USING iceberg AS SELECT * FROM {awslabs}.db.u")

    assert spark.sql(f"SELECT s FROM {awslabs}.db.copy ORDER BY s") == [("b",), ("c",)]
    assert values(signed.load_table("db.u")) == ["b", "c"]
    # Spark never passes PURGE on to a catalog, and this one drops nothing without it.
    for name in ("u", "copy"):
        table_bucket.api.delete_table(namespace="db", name=name)
    spark.sql(f"DROP NAMESPACE {awslabs}.db")
    assert spark.sql(f"SHOW NAMESPACES IN {awslabs}") == [(NAMESPACE,)]


@pytest.mark.timeout(120)
def test_the_catalog_of_awslabs_lists_more_than_it_can_page(spark, awslabs, table_bucket):
    for number in range(101):
        table_bucket.tables.create_table(name=f"t{number}", format="ICEBERG")
    assert len(spark.sql(f"SHOW TABLES IN {awslabs}.{NAMESPACE}")) == 101


def test_the_catalog_of_awslabs_commits_once_when_a_reply_is_lost(
    spark, awslabs, table_bucket, proxy, signed
):
    table_bucket.create_table()
    proxy.lose_replies(
        "reset", matches=lambda it: it.method == "PUT" and it.path.endswith("/metadata-location")
    )
    spark.sql(f"INSERT INTO {awslabs}.{NAMESPACE}.t VALUES (1, 'a')")
    assert sum(exchange.lost for exchange in proxy.exchanges) == 1
    assert values(signed.load_table(T)) == ["a"]


def test_spark_with_the_glue_catalog_of_iceberg(spark, add_java_catalog, table_bucket, signed):
    arn, url = table_bucket.create_table()["tableARN"], table_bucket.access.url
    properties = {"glue.id": table_bucket.catalog_id, "glue.endpoint": url}
    glue = add_java_catalog("org.apache.iceberg.aws.glue.GlueCatalog", url, properties)
    spark.sql(f"INSERT INTO {glue}.{NAMESPACE}.t VALUES (1, 'a')")
    spark.sql(f"ALTER TABLE {glue}.{NAMESPACE}.t RENAME TO {NAMESPACE}.u")
    assert spark.sql(f"SELECT s FROM {glue}.{NAMESPACE}.u") == [("a",)]
    assert table_bucket.get("u")["tableARN"] == arn


def test_the_snippets_in_the_docs(start_server, monkeypatch):
    access = start_server().access
    for name, value in access.env().items():
        monkeypatch.setenv(name, value)
    page = manual.section("clients", "As on AWS")
    (script,) = manual.snippets(page, "sh")
    subprocess.run(["bash", "-ec", script], check=True, timeout=300)

    scope = {}
    for snippet in manual.snippets(page, "python"):
        exec(snippet, scope)
    assert sorted(scope["sold"]["item"].to_pylist()) == ["Glue", "REST"]
