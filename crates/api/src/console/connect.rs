//! Snippets that connect each tested client to a bucket or table. None holds a secret.

use catalog::{BucketName, Kind, Table};
use maud::{Markup, html};
use serde_json::Value;

use super::Visit;
use super::widgets::{section, snippet};

const KEY: &str = r#"key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]"#;
const PYICEBERG_DEMO: &str = r#"
import pyarrow

rows = pyarrow.table({"id": [1]})
catalog.create_namespace_if_not_exists("demo")
table = catalog.create_table_if_not_exists("demo.from_pyiceberg", rows.schema)
table.append(rows)
print(table.scan().to_arrow())"#;
const ICEBERG_VERSION: &str = "1.12.0";

/// What a client is to open.
struct Target<'a> {
    uri: String,
    warehouse: String,
    table: Option<&'a Table>,
}

pub(super) fn snippets(visit: &Visit, bucket: &BucketName, table: Option<&Table>) -> Markup {
    let account = bucket.account.as_deref().unwrap_or(visit.caller.account());
    let region = bucket.region.as_deref().unwrap_or(visit.catalog.region());
    let arn = format!("arn:aws:s3tables:{region}:{account}:bucket/{}", bucket.name);
    let warehouse =
        if (&bucket.account, &bucket.region) == (&None, &None) { bucket.name.clone() } else { arn.clone() };
    let target = Target { uri: format!("{}/iceberg", visit.endpoint), warehouse, table };
    let clients = match table {
        Some(table) if table.kind == Kind::Lance => target.lance(&visit.endpoint, table).into(),
        Some(table) if table.kind == Kind::View => vec![("Spark", target.spark())],
        _ => {
            let mut clients = vec![
                ("PyIceberg", target.pyiceberg("", "print(table.scan(limit=10).to_arrow())")),
                ("DuckDB", target.duckdb()),
                ("Spark", target.spark()),
                ("ClickHouse", target.clickhouse()),
            ];
            let polars = "print(polars.scan_iceberg(table).head(10).collect())";
            clients.extend(table.map(|_| ("Polars", target.pyiceberg("import polars\n", polars))));
            clients.push(("AWS CLI", aws_cli(&visit.endpoint, region, &arn, table)));
            clients.extend([("Flink", target.flink()), ("Trino", target.trino(&visit.endpoint, region))]);
            clients
        }
    };
    html! {
        p.hint {
            "These take your key from " code { "AWS_ACCESS_KEY_ID" } " and " code { "AWS_SECRET_ACCESS_KEY" }
            ". On the server's machine, " code { "eval \"$(" (visit.env_command) ")\"" } " sets both to the root key. "
            "Where one says " code { "KEY" } " and " code { "SECRET" } ", fill them in."
            @if table.is_none() { " The first three each make a small table in the namespace " code { "demo" } "." }
        }
        @for (client, text) in &clients { (section(client, snippet(text))) }
    }
}

impl Target<'_> {
    fn pyiceberg(&self, import: &str, read: &str) -> String {
        let (uri, warehouse) = (python(&self.uri), python(&self.warehouse));
        let last = self.table.map_or(PYICEBERG_DEMO.into(), |table| {
            format!("table = catalog.load_table(({}))\n{read}", path(table, ", ", python))
        });
        format!(
            r#"import os
{import}from pyiceberg.catalog import load_catalog

{KEY}
uri = {uri}
oauth = {{"credential": f"{{key}}:{{secret}}", "oauth2-server-uri": f"{{uri}}/v1/oauth/tokens"}}
catalog = load_catalog("floeberg", uri=uri, warehouse={warehouse}, **oauth)
{last}"#
        )
    }

    fn duckdb(&self) -> String {
        let (make, read) = self.demo("db", "duckdb", "");
        let query = self.query(&read, |table| two_parts(table, '"'));
        format!(
            r#"import os
import duckdb

{KEY}
{place}
db = duckdb.connect()
db.sql(f"ATTACH '{{warehouse}}' AS lake (TYPE iceberg, ENDPOINT '{{uri}}', CLIENT_ID '{{key}}', CLIENT_SECRET '{{secret}}')")
{make}db.sql({query}).show()"#,
            place = self.place()
        )
    }

    fn spark(&self) -> String {
        let (make, read) = self.demo("spark", "spark", " USING iceberg");
        let query = self.query(&read, |table| path(table, ".", |part| quoted(part, '`')));
        format!(
            r#"import os
from pyspark.sql import SparkSession

{KEY}
{place}
spark = SparkSession.builder.config(map={{
    "spark.jars.packages": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:{ICEBERG_VERSION},"
                           "org.apache.iceberg:iceberg-aws-bundle:{ICEBERG_VERSION}",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "rest",
    "spark.sql.catalog.lake.uri": uri,
    "spark.sql.catalog.lake.warehouse": warehouse,
    "spark.sql.catalog.lake.credential": f"{{key}}:{{secret}}",
}}).getOrCreate()
{make}spark.sql({query}).show()"#,
            place = self.place()
        )
    }

    fn clickhouse(&self) -> String {
        let query = self.query("SHOW TABLES FROM lake", |table| {
            quoted(&table.full_name().to_string().replace('\\', r"\\"), '`')
        });
        format!(
            r#"import os
from chdb.session import Session

{KEY}
{place}
with Session() as clickhouse:
    clickhouse.query("SET allow_experimental_database_iceberg = 1")
    clickhouse.query(f"""
        CREATE DATABASE lake ENGINE = DataLakeCatalog('{{uri}}/v1')
        SETTINGS catalog_type = 'rest', warehouse = '{{warehouse}}', catalog_credential = '{{key}}:{{secret}}'
    """)
    print(clickhouse.query({query}))"#,
            place = self.place()
        )
    }

    fn flink(&self) -> String {
        let (uri, warehouse) = (quoted(&self.uri, '\''), quoted(&self.warehouse, '\''));
        let query = self.sql("USE CATALOG lake;\nSHOW DATABASES", |table| two_parts(table, '`'));
        format!(
            "CREATE CATALOG lake WITH (
    'type' = 'iceberg', 'catalog-type' = 'rest',
    'uri' = {uri}, 'warehouse' = {warehouse}, 'credential' = 'KEY:SECRET');
{query};"
        )
    }

    fn trino(&self, endpoint: &str, region: &str) -> String {
        let Self { uri, warehouse, .. } = self;
        format!(
            "# etc/catalog/lake.properties
connector.name=iceberg
iceberg.catalog.type=rest
iceberg.rest-catalog.uri={uri}
iceberg.rest-catalog.warehouse={warehouse}
iceberg.rest-catalog.security=OAUTH2
iceberg.rest-catalog.oauth2.credential=KEY:SECRET
iceberg.rest-catalog.vended-credentials-enabled=true
fs.s3.enabled=true
s3.endpoint={endpoint}
s3.region={region}
s3.path-style-access=true"
        )
    }

    fn lance(&self, endpoint: &str, table: &Table) -> [(&'static str, String); 2] {
        let (uri, warehouse) = (python(&format!("{endpoint}/lance")), python(&self.warehouse));
        let start = format!(
            r#"{KEY}
properties = {{"uri": {uri}, "header.x-api-key": f"{{key}}:{{secret}}"}}
*namespace, name = {warehouse}, {}"#,
            path(table, ", ", python)
        );
        let pylance = r#"client = lance_namespace.connect("rest", properties)
print(lance.dataset(namespace_client=client, table_id=[*namespace, name]).head(10))"#;
        let lancedb = r#"db = lancedb.connect_namespace("rest", properties)
print(db.open_table(name, namespace_path=namespace).head(10))"#;
        [
            ("Lance", format!("import os\nimport lance\nimport lance_namespace\n\n{start}\n{pylance}")),
            ("LanceDB", format!("import os\nimport lancedb\n\n{start}\n{lancedb}")),
        ]
    }

    /// Without a table, the lines with which `session` makes one. Then the query that reads it.
    fn demo(&self, session: &str, engine: &str, using: &str) -> (String, String) {
        let name = format!("lake.demo.from_{engine}");
        let statements = [
            "CREATE SCHEMA IF NOT EXISTS lake.demo".into(),
            format!("CREATE TABLE IF NOT EXISTS {name}{using} AS SELECT 1 AS id"),
        ];
        let lines = statements
            .iter()
            .filter(|_| self.table.is_none())
            .map(|sql| format!("{session}.sql({})\n", python(sql)));
        (lines.collect(), format!("SELECT * FROM {name}"))
    }

    fn place(&self) -> String {
        format!("uri, warehouse = {}, {}", python(&self.uri), python(&self.warehouse))
    }

    /// A query of the table's first rows, or else `listing`.
    fn sql(&self, listing: &str, name: impl Fn(&Table) -> String) -> String {
        self.table.map_or(listing.into(), |table| format!("SELECT * FROM lake.{} LIMIT 10", name(table)))
    }

    /// The same, as a string of Python.
    fn query(&self, listing: &str, name: impl Fn(&Table) -> String) -> String {
        python(&self.sql(listing, name))
    }
}

fn aws_cli(endpoint: &str, region: &str, arn: &str, table: Option<&Table>) -> String {
    let (operation, subject) = match table {
        Some(table) => ("get-table", format!("--table-arn {}", shell(&table.arn()))),
        None => ("list-tables", format!("--table-bucket-arn {}", shell(arn))),
    };
    format!(
        "aws s3tables {operation} --endpoint-url {} --region {} \\\n  {subject}",
        shell(endpoint),
        shell(region)
    )
}

fn path(table: &Table, separator: &str, quote: impl Fn(&str) -> String) -> String {
    table.namespace.0.iter().chain([&table.name]).map(|part| quote(part)).collect::<Vec<_>>().join(separator)
}

/// For engines that take a nested namespace as one name.
fn two_parts(table: &Table, quote: char) -> String {
    format!("{}.{}", quoted(&table.namespace.to_string(), quote), quoted(&table.name, quote))
}

/// A string of Python: in single quotes if that saves escapes, else as in JSON.
fn python(text: &str) -> String {
    let plain = text.contains('"') && !text.contains(['\'', '\\', '\n', '\r']);
    if plain { format!("'{text}'") } else { Value::from(text).to_string() }
}

fn shell(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// An identifier or a string of SQL.
fn quoted(name: &str, quote: char) -> String {
    format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
}
