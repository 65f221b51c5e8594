//! Maintenance on request.

use axum::response::Response;
use catalog::{Catalog, TableName};
use http::StatusCode;
use serde_json::json;

use crate::call::Call;
use crate::iceberg::Result;
use crate::reply;

pub(super) async fn request(catalog: &Catalog, call: &Call, table: &TableName) -> Result<Response> {
    let id = catalog.maintenance.request_run(&call.caller, table, call.json().await?).await?;
    Ok(reply::json(StatusCode::ACCEPTED, &json!({"id": id})))
}

pub(super) async fn report(catalog: &Catalog, call: &Call, table: &TableName, id: &str) -> Result<Response> {
    Ok(reply::json(StatusCode::OK, &json!(catalog.maintenance.run_report(&call.caller, table, id).await?)))
}
