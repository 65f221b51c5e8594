//! One call of a check of the whole server.

use axum::response::Response;
use catalog::Catalog;
use http::StatusCode;
use serde_json::json;

use crate::call::Call;
use crate::iceberg::Result;
use crate::reply;

pub(super) async fn go_on(catalog: &Catalog, call: &Call) -> Result<Response> {
    let report = catalog.checker.check(&call.caller, call.flag("deep")?, call.json().await?).await?;
    Ok(reply::json(StatusCode::OK, &json!(report)))
}
