//! Tables. Of what a client says about one, only its metadata location is kept: the rest is shown as the
//! table's record and document have it.

use catalog::aws::{Existing, Options};
use catalog::{Error, Expected, Kind, Namespace, Result, Table, TableName};
use metadata::{Properties, Schema};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Scope, catalog_id, columns, done, page, time, unsupported};

const METADATA_LOCATION: &str = "metadata_location";
/// Clients copy a table's parameters when they rename it, so this tells which version they read.
const VERSION_TOKEN: &str = "version_token";
const ICEBERG: &str = "ICEBERG";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Named {
    database_name: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Change {
    database_name: String,
    name: Option<String>,
    table_input: Option<TableInput>,
    version_id: Option<String>,
    #[serde(alias = "UpdateOpenTableFormatInput")]
    open_table_format_input: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TableInput {
    name: String,
    #[serde(default)]
    parameters: Properties,
    storage_descriptor: Option<StorageDescriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StorageDescriptor {
    #[serde(default)]
    columns: Vec<IgnoredAny>,
}

impl Scope<'_> {
    fn name(&self, database: &str, name: &str) -> Result<TableName> {
        Ok(TableName {
            bucket: self.bucket.clone(),
            namespace: Namespace::top_level(database)?,
            name: name.into(),
        })
    }

    async fn named(&self) -> Result<TableName> {
        let Named { database_name, name } = self.call.json().await?;
        self.name(&database_name, &name)
    }

    /// The table that a create or update is for, what it says of that, and its `VersionId`.
    async fn change(&self) -> Result<(TableName, TableInput, Option<String>)> {
        let change: Change = self.call.json().await?;
        if change.open_table_format_input.is_some() {
            return Err(unsupported("Having Glue write a table's metadata (OpenTableFormatInput)"));
        }
        let input =
            change.table_input.ok_or_else(|| Error::Invalid("The request has no TableInput".into()))?;
        if change.name.is_some_and(|name| name != input.name) {
            return Err(Error::Invalid("Name differs from the Name in TableInput".into()));
        }
        Ok((self.name(&change.database_name, &input.name)?, input, change.version_id))
    }
}

impl TableInput {
    fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// Refuses whatever an empty Iceberg table would not be.
    fn check_minimal(&self) -> Result<()> {
        let format = self.parameter("table_type").or(self.parameter("format"));
        if !format.is_some_and(|format| format.eq_ignore_ascii_case(ICEBERG)) {
            return Err(Error::Invalid(format!(
                "Only Iceberg tables can be created: set the parameter format to {ICEBERG}"
            )));
        }
        if self.storage_descriptor.as_ref().is_some_and(|it| !it.columns.is_empty()) {
            return Err(unsupported("Creating a table from Columns, with no metadata_location,"));
        }
        Ok(())
    }
}

pub(super) async fn create(scope: Scope<'_>) -> Result<Value> {
    let (name, input, _) = scope.change().await?;
    let (catalog, request) = (scope.catalog, scope.call.sdk_request()?);
    let Some(location) = input.parameter(METADATA_LOCATION) else {
        input.check_minimal()?;
        return catalog.aws.create_aws_table(&request, &name, None, &Options::default()).await.map(done);
    };
    let metadata = Existing { location, copied_token: input.parameter(VERSION_TOKEN) };
    catalog.aws.name_glue_table(&request, &name, metadata).await.map(done)
}

pub(super) async fn get(scope: Scope<'_>) -> Result<Value> {
    let (table, schema) = scope.catalog.aws.glue_table(scope.caller, &scope.named().await?).await?;
    Ok(json!({"Table": encode(&table, schema.as_ref())}))
}

pub(super) async fn list(scope: Scope<'_>) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Body {
        database_name: String,
        expression: Option<String>,
    }
    let Body { database_name, expression } = scope.call.json().await?;
    let paging = scope.paging(expression.as_deref().map_or(Ok(""), prefix_of)?)?;
    let name = Namespace::top_level(&database_name)?;
    let found =
        scope.catalog.tables.list_tables(scope.caller, &scope.bucket, &name, Kind::Iceberg, paging).await?;
    Ok(page("TableList", &found, |table| encode(table, None)))
}

/// Java's client sends no `VersionId` when it has a lock manager, and then the previous location decides.
pub(super) async fn update(scope: Scope<'_>) -> Result<Value> {
    let (name, mut input, version) = scope.change().await?;
    let absent = || {
        Error::Invalid(format!("An update needs the parameter {METADATA_LOCATION}: nothing else is stored"))
    };
    let location = input.parameters.remove(METADATA_LOCATION).ok_or_else(absent)?;
    let previous = input.parameters.remove("previous_metadata_location");
    let expected = version.map_or(Expected::Location(previous), Expected::Token);
    scope.catalog.commits.move_pointer(scope.call.sdk_request()?, name, expected, location).await.map(done)
}

pub(super) async fn delete(scope: Scope<'_>) -> Result<Value> {
    scope.catalog.aws.drop_glue_table(&scope.call.sdk_request()?, &scope.named().await?).await.map(done)
}

/// What names must start with to match a pattern of the form `prefix*` or `prefix.*`.
fn prefix_of(expression: &str) -> Result<&str> {
    let is_plain = |prefix: &&str| prefix.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    let prefix = expression.strip_suffix(".*").or(expression.strip_suffix('*')).filter(is_plain);
    let all = expression.is_empty().then_some("");
    prefix.or(all).ok_or_else(|| unsupported("An Expression other than a prefix followed by * or .*"))
}

/// An empty table has no `table_type`, so clients leave it out of their listings.
fn encode(table: &Table, schema: Option<&Schema>) -> Value {
    json!({
        "Name": table.name,
        "DatabaseName": table.namespace.to_string(),
        "CatalogId": catalog_id(&table.bucket),
        "Owner": table.owner,
        "CreatedBy": table.created_by,
        "CreateTime": time(table.created_at),
        "UpdateTime": time(table.modified_at),
        "TableType": "EXTERNAL_TABLE",
        "VersionId": table.version_token(),
        "StorageDescriptor": {"Location": table.location(), "Columns": schema.map(columns::encode)},
        "Parameters": {
            "format": ICEBERG,
            "table_type": table.document.as_ref().map(|_| ICEBERG),
            METADATA_LOCATION: table.metadata_location(),
            VERSION_TOKEN: table.version_token(),
            "s3TableArn": table.arn(),
        },
    })
}
