//! Imports, and the links that they make.

use axum::response::Response;
use catalog::{Catalog, TableName};
use http::StatusCode;
use serde_json::json;

use crate::call::Call;
use crate::iceberg::Result;
use crate::reply;

pub(super) async fn step(catalog: &Catalog, call: &Call, name: &TableName) -> Result<Response> {
    let (table, location) = catalog.iceberg.import(&call.caller, name, call.json().await?).await?;
    Ok(reply::json(StatusCode::OK, &json!({"id": table.id, "location": location})))
}

pub(super) async fn update(catalog: &Catalog, call: &Call, name: &TableName) -> Result<Response> {
    catalog.iceberg.update_imported(&call.request()?, name, &call.json().await?).await?;
    Ok(reply::json(StatusCode::OK, &json!({})))
}

pub(super) async fn links(catalog: &Catalog, call: &Call, name: &TableName) -> Result<Response> {
    Ok(reply::json(StatusCode::OK, &json!({"links": catalog.iceberg.count_links(&call.caller, name).await?})))
}
