//! Namespaces, and the functions that the spec lets them hold.

use std::collections::BTreeMap;

use axum::response::Response;
use catalog::{Error, Namespace};
use http::StatusCode;
use metadata::Properties;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::{Failure, Result, Scope, no_content};

/// Properties as clients send them.
type Nullable = Option<BTreeMap<String, Option<String>>>;

#[derive(Deserialize)]
struct Create {
    namespace: Namespace,
    properties: Nullable,
}

#[derive(Deserialize)]
struct Update {
    removals: Option<Vec<String>>,
    updates: Nullable,
}

/// An explicit null means absent.
fn present(properties: Nullable) -> Properties {
    properties.into_iter().flatten().filter_map(|(key, value)| Some((key, value?))).collect()
}

pub(super) async fn list(scope: &Scope<'_>) -> Result<Response> {
    let parent = scope.call.query("parent").unwrap_or_default();
    let list = async |parent: Namespace| {
        Ok::<_, Failure>(
            scope
                .catalog
                .namespaces
                .list_namespaces(&scope.call.caller, &scope.bucket, &parent, scope.paging()?)
                .await,
        )
    };
    let mut listed = list(Namespace::from_path(&parent)).await?;
    // PyIceberg encodes the parent twice.
    if matches!(listed, Err(Error::NoNamespace(_))) && parent.contains('%') {
        listed = list(Namespace::from_path(&percent_decode_str(&parent).decode_utf8_lossy())).await?;
    }
    scope.page("namespaces", listed?.1, |record| json!(record.namespace)).await
}

pub(super) async fn create(scope: &Scope<'_>) -> Result<Response> {
    let Create { namespace, properties } = scope.call.json().await?;
    let properties = present(properties);
    scope
        .catalog
        .namespaces
        .create_namespace(&scope.call.request()?, &scope.bucket, &namespace, &properties)
        .await?;
    scope.ok(json!({"namespace": namespace, "properties": properties})).await
}

pub(super) async fn load(scope: &Scope<'_>, namespace: &Namespace) -> Result<Response> {
    let mut loaded =
        scope.catalog.namespaces.load_namespace(&scope.call.caller, &scope.bucket, namespace).await?;
    // In a namespace without a location, Trino does not stage a CREATE TABLE AS, so one that fails leaves its table. Its
    // requests look like those of any user of Iceberg's Java library.
    if scope.call.header_items("x-client-version").any(|it| it.starts_with("Apache Iceberg")) {
        let location = format!("floeberg://{}/{}", loaded.bucket.name, loaded.record.id);
        loaded.properties.entry("location".into()).or_insert(location);
    }
    scope.ok(json!({"namespace": namespace, "properties": loaded.properties})).await
}

pub(super) async fn exists(scope: &Scope<'_>, namespace: &Namespace) -> Result<Response> {
    scope.catalog.namespaces.load_namespace(&scope.call.caller, &scope.bucket, namespace).await?;
    no_content()
}

pub(super) async fn drop(scope: &Scope<'_>, namespace: &Namespace) -> Result<Response> {
    scope.catalog.namespaces.drop_namespace(&scope.call.request()?, &scope.bucket, namespace).await?;
    no_content()
}

pub(super) async fn update(scope: &Scope<'_>, namespace: &Namespace) -> Result<Response> {
    let Update { removals, updates } = scope.call.json().await?;
    let (removals, updates) = (removals.unwrap_or_default(), present(updates));
    if let Some(key) = removals.iter().find(|key| updates.contains_key(*key)) {
        let message = format!("The property {key:.1024} is both removed and updated");
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "UnprocessableEntityException", message));
    }
    let request = scope.call.request()?;
    let changes = scope
        .catalog
        .namespaces
        .update_namespace(&request, &scope.bucket, namespace, &removals, &updates)
        .await?;
    scope.ok(json!(changes)).await
}

/// The spec has no call that creates a function, so a namespace that exists has none.
pub(super) async fn list_functions(scope: &Scope<'_>, namespace: &Namespace) -> Result<Response> {
    scope.catalog.namespaces.load_namespace(&scope.call.caller, &scope.bucket, namespace).await?;
    scope.ok(json!({"identifiers": []})).await
}

pub(super) async fn load_function(scope: &Scope<'_>, namespace: &Namespace, name: &str) -> Result<Response> {
    scope.catalog.namespaces.load_namespace(&scope.call.caller, &scope.bucket, namespace).await?;
    let message = format!("Function does not exist: {namespace}.{name}");
    Err(Failure::new(StatusCode::NOT_FOUND, "NoSuchFunctionException", message))
}
