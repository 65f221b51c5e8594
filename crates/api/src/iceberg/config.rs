//! `GET /v1/config`.

use axum::response::Response;
use catalog::BucketName;
use serde_json::json;

use super::routes::ENDPOINTS;
use super::{Result, Scope, path};

/// Half of the time that outcomes are kept, so that nodes' clocks need not agree closely.
const IDEMPOTENCY_KEY_LIFETIME: &str = "PT12H";

pub(super) async fn get(scope: &Scope<'_>) -> Result<Response> {
    let warehouse = scope.call.query("warehouse").filter(|name| !name.is_empty());
    let bucket = warehouse.map_or_else(|| scope.bucket.clone(), |name| BucketName::parse(&name));
    scope.catalog.buckets.probe_bucket(&scope.call.caller, &bucket).await?;
    let endpoints = ENDPOINTS.iter().flat_map(|(route, methods)| {
        methods.iter().map(move |method| format!("{method} /v1/{{prefix}}/{route}"))
    });
    let config = json!({
        "defaults": {},
        "overrides": {"prefix": path::prefix(&bucket)},
        "endpoints": Vec::from_iter(endpoints),
        "idempotency-key-lifetime": IDEMPOTENCY_KEY_LIFETIME,
    });
    scope.ok(config).await
}
