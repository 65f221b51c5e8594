//! The routes of namespaces. The root holds the table buckets.

use catalog::{BucketName, Error, Namespace, Result};
use metadata::Properties;
use serde::Deserialize;
use serde_json::{Value, json};

use super::scope::{Scope, choice, create_mode};

#[derive(Default, Deserialize)]
struct Change {
    mode: Option<String>,
    behavior: Option<String>,
    properties: Option<Properties>,
}

pub(super) async fn create(scope: &Scope<'_>) -> Result<Value> {
    let Change { mode, properties, .. } = scope.body().await?;
    let ((bucket, name), mode) = (below_root(scope)?, create_mode(mode.as_deref())?);
    let (request, properties) = (scope.call.request()?, properties.unwrap_or_default());
    let properties =
        scope.catalog.lance.create_lance_namespace(&request, (&bucket, &name), mode, &properties).await?;
    Ok(json!({"properties": properties}))
}

pub(super) async fn describe(scope: &Scope<'_>) -> Result<Value> {
    scope.check_body().await?;
    let properties = match scope.namespace() {
        Some((bucket, name)) => {
            scope.catalog.lance.lance_namespace(&scope.call.caller, &bucket, &name).await?
        }
        None => Properties::new(),
    };
    Ok(json!({"properties": properties}))
}

pub(super) async fn drop(scope: &Scope<'_>) -> Result<Value> {
    let Change { mode, behavior, .. } = scope.body().await?;
    let missing_ok = choice(mode.as_deref(), [("fail", false), ("skip", true)])?;
    let cascade = choice(behavior.as_deref(), [("restrict", false), ("cascade", true)])?;
    let (bucket, name) = below_root(scope)?;
    scope
        .catalog
        .lance
        .drop_lance_namespace(&scope.call.request()?, (&bucket, &name), cascade, missing_ok)
        .await?;
    Ok(json!({}))
}

pub(super) async fn list(scope: &Scope<'_>) -> Result<Value> {
    let (caller, paging) = (&scope.call.caller, scope.paging()?);
    let (names, next): (Vec<String>, _) = match scope.namespace() {
        Some((bucket, parent)) => {
            let (_, page) =
                scope.catalog.namespaces.list_namespaces(caller, &bucket, &parent, paging).await?;
            (page.items.into_iter().filter_map(|mut record| record.namespace.0.pop()).collect(), page.next)
        }
        None => {
            let page = scope.catalog.buckets.list_buckets(caller, paging).await?;
            (page.items.into_iter().map(|record| record.bucket.name).collect(), page.next)
        }
    };
    Ok(json!({"namespaces": names, "page_token": next}))
}

fn below_root(scope: &Scope) -> Result<(BucketName, Namespace)> {
    scope.namespace().ok_or_else(|| Error::Invalid("The root namespace cannot be created or dropped".into()))
}
