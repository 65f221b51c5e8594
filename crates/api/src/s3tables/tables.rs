//! Tables and their metadata pointers.

use axum::response::Response;
use catalog::access::REPLICATION_SERVICE;
use catalog::aws::{Described, Subject};
use catalog::{BucketName, Error, Expected, Kind, Namespace, Result, TableName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::configuration::options;
use super::layout::Layout;
use super::routes::table_name;
use super::{Scope, no_content, ok, page, time};
use crate::aws_json::account_of;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Format {
    Iceberg,
}

pub(super) async fn create(
    Scope { catalog, call, .. }: Scope<'_>,
    arn: &str,
    namespace: &str,
) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        name: String,
        format: Format,
        metadata: Option<Layout>,
    }
    let Body { name, format: Format::Iceberg, metadata } = call.json().await?;
    let (name, options) = (table_name(arn, namespace, &name)?, options(call).await?);
    let layout = metadata.map(|layout| layout.decode(&name.name)).transpose()?;
    let created =
        catalog.aws.create_aws_table(&call.sdk_request()?, &name, layout.as_ref(), &options).await?;
    Ok(ok(json!({"tableARN": created.arn, "versionToken": created.token})))
}

/// The table that the query of a GetTable names.
pub(super) fn queried(scope: Scope<'_>) -> Result<Subject> {
    match ["tableArn", "tableBucketARN", "namespace", "name"].map(|name| scope.call.query(name)) {
        [Some(arn), None, None, None] => Subject::from_arn(&arn),
        [None, Some(bucket), Some(namespace), Some(name)] => {
            table_name(&bucket, &namespace, &name).map(Subject::Table)
        }
        _ => Err(Error::Invalid("Give either tableArn, or tableBucketARN, namespace and name".into())),
    }
}

pub(super) async fn get(Scope { catalog, caller, .. }: Scope<'_>, subject: &Subject) -> Result<Response> {
    let described = catalog.aws.describe_aws_table(caller, subject).await?;
    let table = &described.table;
    let mut body = summary(&described);
    for (member, value) in [
        ("versionToken", json!(table.version_token())),
        ("metadataLocation", json!(table.metadata_location())),
        ("warehouseLocation", json!(table.location())),
        ("createdBy", json!(account_of(&table.created_by))),
        ("modifiedBy", json!(account_of(&table.modified_by))),
        ("ownerAccountId", json!(table.bucket.account)),
        ("format", json!(Format::Iceberg)),
    ] {
        body[member] = value;
    }
    if let Some(source) = &table.mirror_of {
        body["managedTableInformation"] = json!({"replicationInformation": {"sourceTableARN": source}});
    }
    Ok(ok(body))
}

pub(super) async fn list(scope: Scope<'_>, bucket: &BucketName) -> Result<Response> {
    let within = scope.call.query("namespace").map(|name| Namespace::top_level(&name)).transpose()?;
    let found =
        scope.catalog.aws.list_aws_tables(scope.caller, bucket, within, scope.paging("maxTables")?).await?;
    Ok(page("tables", &found, summary))
}

pub(super) async fn delete(Scope { catalog, call, .. }: Scope<'_>, name: &TableName) -> Result<Response> {
    let (purge, token) = (true, call.query("versionToken"));
    catalog
        .tables
        .drop_table(&call.sdk_request()?, name, Kind::Iceberg, purge, token.as_deref())
        .await
        .map(no_content)
}

pub(super) async fn rename(Scope { catalog, call, .. }: Scope<'_>, from: &TableName) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        new_namespace_name: Option<String>,
        new_name: Option<String>,
        version_token: Option<String>,
    }
    let body: Body = call.json().await?;
    let namespace = body.new_namespace_name.as_deref().map(Namespace::top_level).transpose()?;
    let to = (namespace.as_ref(), body.new_name.as_deref());
    catalog
        .aws
        .rename_aws_table(&call.sdk_request()?, from, to, body.version_token.as_deref())
        .await
        .map(no_content)
}

pub(super) async fn pointer(Scope { catalog, caller, .. }: Scope<'_>, name: &TableName) -> Result<Response> {
    let table = catalog.commits.pointer(caller, name).await?;
    Ok(ok(json!({
        "versionToken": table.version_token(),
        "metadataLocation": table.metadata_location(),
        "warehouseLocation": table.location(),
    })))
}

pub(super) async fn move_pointer(
    Scope { catalog, call, .. }: Scope<'_>,
    name: TableName,
) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        version_token: String,
        metadata_location: String,
    }
    let Body { version_token, metadata_location } = call.json().await?;
    let expected = Expected::Token(version_token);
    let moved = catalog
        .commits
        .move_pointer(call.sdk_request()?, name.clone(), expected, metadata_location.clone())
        .await?;
    Ok(ok(json!({
        "name": name.name,
        "namespace": name.namespace,
        "tableARN": moved.arn,
        "versionToken": moved.token,
        "metadataLocation": metadata_location,
    })))
}

fn summary(Described { table, namespace_id }: &Described) -> Value {
    json!({
        "namespace": table.namespace,
        "name": table.name,
        "type": "customer",
        "tableARN": table.arn(),
        "createdAt": time(table.created_at),
        "modifiedAt": time(table.modified_at),
        "namespaceId": namespace_id,
        "tableBucketId": table.bucket.id,
        "managedByService": table.mirror_of.as_ref().map(|_| REPLICATION_SERVICE),
    })
}
