//! Namespaces, of one level.

use axum::response::Response;
use catalog::{Bucket, BucketName, Error, Namespace, NamespaceRecord, Result};
use metadata::Properties;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Scope, no_content, ok, page, time};
use crate::aws_json::account_of;

pub(super) async fn create(Scope { catalog, call, .. }: Scope<'_>, arn: &str) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        namespace: Vec<String>,
    }
    let Body { namespace } = call.json().await?;
    let [name] = namespace.as_slice() else {
        return Err(Error::Invalid(format!("A namespace has one level, not {}", namespace.len())));
    };
    catalog
        .aws
        .create_aws_namespace(&call.sdk_request()?, &BucketName::from_arn(arn)?, name, &Properties::new())
        .await?;
    Ok(ok(json!({"tableBucketARN": arn, "namespace": namespace})))
}

pub(super) async fn get(scope: Scope<'_>, bucket: &BucketName, name: &str) -> Result<Response> {
    let loaded =
        scope.catalog.namespaces.load_namespace(scope.caller, bucket, &Namespace::top_level(name)?).await?;
    Ok(ok(summary(&loaded.bucket, &loaded.record)))
}

pub(super) async fn list(scope: Scope<'_>, bucket: &BucketName) -> Result<Response> {
    let paging = scope.paging("maxNamespaces")?;
    let (bucket, found) =
        scope.catalog.namespaces.list_namespaces(scope.caller, bucket, &Namespace::default(), paging).await?;
    Ok(page("namespaces", &found, |record| summary(&bucket, record)))
}

pub(super) async fn delete(
    Scope { catalog, call, .. }: Scope<'_>,
    bucket: &BucketName,
    name: &str,
) -> Result<Response> {
    catalog
        .namespaces
        .drop_namespace(&call.sdk_request()?, bucket, &Namespace::top_level(name)?)
        .await
        .map(no_content)
}

fn summary(bucket: &Bucket, record: &NamespaceRecord) -> Value {
    json!({
        "namespace": record.namespace,
        "createdAt": time(record.created_at),
        "createdBy": account_of(&record.created_by),
        "ownerAccountId": bucket.account,
        "namespaceId": record.id,
        "tableBucketId": bucket.id,
    })
}
