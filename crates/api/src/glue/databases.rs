//! Databases: top-level namespaces.

use catalog::{Bucket, Namespace, NamespaceRecord, Result};
use metadata::Properties;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Scope, catalog_id, done, page, time, unsupported};

/// The properties that stand for a database's description and location, as Iceberg's Java client maps them.
const DESCRIPTION: &str = "comment";
const LOCATION: &str = "location";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Change {
    name: Option<String>,
    database_input: DatabaseInput,
    tags: Option<Properties>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DatabaseInput {
    name: String,
    description: Option<String>,
    location_uri: Option<String>,
    parameters: Option<Properties>,
    target_database: Option<IgnoredAny>,
}

impl Change {
    /// The database's name and properties.
    fn decode(self) -> Result<(String, Properties)> {
        let DatabaseInput { name, description, location_uri, parameters, target_database } =
            self.database_input;
        if self.name.is_some_and(|old| old != name) {
            return Err(unsupported("Renaming a database"));
        }
        if target_database.is_some() || self.tags.is_some_and(|tags| !tags.is_empty()) {
            return Err(unsupported("A database with a TargetDatabase or Tags"));
        }
        let mut properties = parameters.unwrap_or_default();
        for (key, value) in [(DESCRIPTION, description), (LOCATION, location_uri)] {
            properties.extend(value.map(|value| (key.to_owned(), value)));
        }
        Ok((name, properties))
    }
}

pub(super) async fn create(Scope { catalog, call, bucket, .. }: Scope<'_>) -> Result<Value> {
    let (name, properties) = call.json::<Change>().await?.decode()?;
    catalog.aws.create_aws_namespace(&call.sdk_request()?, &bucket, &name, &properties).await.map(done)
}

pub(super) async fn get(Scope { catalog, caller, call, bucket, .. }: Scope<'_>) -> Result<Value> {
    let Named { name } = call.json().await?;
    let mut loaded =
        catalog.namespaces.load_namespace(caller, &bucket, &Namespace::top_level(&name)?).await?;
    let mut database = summary(&loaded.bucket, &loaded.record);
    database["Description"] = json!(loaded.properties.remove(DESCRIPTION));
    database["LocationUri"] = json!(loaded.properties.remove(LOCATION));
    database["Parameters"] = json!(loaded.properties);
    Ok(json!({"Database": database}))
}

pub(super) async fn list(scope: Scope<'_>) -> Result<Value> {
    let Scope { catalog, caller, bucket, .. } = &scope;
    let (bucket, found) =
        catalog.namespaces.list_namespaces(caller, bucket, &Namespace::default(), scope.paging("")?).await?;
    Ok(page("DatabaseList", &found, |record| summary(&bucket, record)))
}

pub(super) async fn update(Scope { catalog, call, bucket, .. }: Scope<'_>) -> Result<Value> {
    let (name, properties) = call.json::<Change>().await?.decode()?;
    let name = Namespace::top_level(&name)?;
    catalog
        .namespaces
        .replace_namespace_properties(&call.sdk_request()?, &bucket, &name, &properties)
        .await
        .map(done)
}

pub(super) async fn delete(Scope { catalog, call, bucket, .. }: Scope<'_>) -> Result<Value> {
    let Named { name } = call.json().await?;
    catalog
        .namespaces
        .drop_namespace(&call.sdk_request()?, &bucket, &Namespace::top_level(&name)?)
        .await
        .map(done)
}

/// PyIceberg tells by the connection type that it must let the server choose a table's location.
fn summary(bucket: &Bucket, record: &NamespaceRecord) -> Value {
    json!({
        "Name": record.namespace.to_string(),
        "CatalogId": catalog_id(bucket),
        "CreateTime": time(record.created_at),
        "FederatedDatabase": {
            "Identifier": bucket.arn(),
            "ConnectionName": "aws:s3tables",
            "ConnectionType": "aws:s3tables",
        },
    })
}
