//! The quota of a table bucket.

use axum::response::Response;
use catalog::{BucketName, Catalog, Quota};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use crate::call::Call;
use crate::iceberg::Result;
use crate::reply;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Limit {
    quota_bytes: u64,
}

pub(super) async fn get(catalog: &Catalog, call: &Call, bucket: BucketName) -> Result<Response> {
    Ok(encode(catalog.quotas.quota(&call.caller, &bucket).await?))
}

pub(super) async fn put(catalog: &Catalog, call: &Call, bucket: BucketName) -> Result<Response> {
    let Limit { quota_bytes } = call.json().await?;
    Ok(encode(catalog.quotas.set_quota(&call.caller, &bucket, Some(quota_bytes)).await?))
}

pub(super) async fn delete(catalog: &Catalog, call: &Call, bucket: BucketName) -> Result<Response> {
    Ok(encode(catalog.quotas.set_quota(&call.caller, &bucket, None).await?))
}

fn encode(Quota { limit, usage }: Quota) -> Response {
    let body = json!({"quota-bytes": limit, "stored-bytes": usage.stored, "trash-bytes": usage.trashed});
    reply::json(StatusCode::OK, &body)
}
