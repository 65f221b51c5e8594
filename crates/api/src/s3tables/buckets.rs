//! Table buckets.

use axum::response::Response;
use catalog::{BucketName, BucketRecord, Error, Page, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::configuration::options;
use super::{Scope, no_content, ok, page, time};

pub(super) async fn create(Scope { catalog, call, .. }: Scope<'_>) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        name: String,
    }
    let Body { name } = call.json().await?;
    let arn = catalog.buckets.create_bucket(&call.sdk_request()?, &name, &options(call).await?).await?;
    Ok(ok(json!({"arn": arn})))
}

pub(super) async fn get(Scope { catalog, caller, .. }: Scope<'_>, name: &BucketName) -> Result<Response> {
    Ok(ok(summary(&catalog.buckets.load_bucket(caller, name).await?)))
}

pub(super) async fn list(scope: Scope<'_>) -> Result<Response> {
    let all = scope.catalog.buckets.list_buckets(scope.caller, scope.paging("maxBuckets")?).await?;
    let chosen = match scope.call.query("type").as_deref() {
        None | Some("customer") => all,
        // Those that an AWS service manages.
        Some("aws") => Page { items: Vec::new(), next: None },
        Some(other) => return Err(Error::Invalid(format!("type must be customer or aws, not {other:?}"))),
    };
    Ok(page("tableBuckets", &chosen, summary))
}

pub(super) async fn delete(Scope { catalog, call, .. }: Scope<'_>, name: &BucketName) -> Result<Response> {
    catalog.buckets.delete_bucket(&call.sdk_request()?, name).await.map(no_content)
}

fn summary(BucketRecord { bucket, created_at }: &BucketRecord) -> Value {
    json!({
        "arn": bucket.arn(),
        "name": bucket.name,
        "ownerAccountId": bucket.account,
        "createdAt": time(*created_at),
        "tableBucketId": bucket.id,
        "type": "customer",
    })
}
