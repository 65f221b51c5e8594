//! The calls that make up a backup.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use catalog::{Catalog, Error};
use http::StatusCode;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use serde_json::json;
use uuid::Uuid;

use crate::call::Call;
use crate::iceberg::{Failure, Result};
use crate::reply;

/// `route` is what follows `backup`.
pub(super) async fn dispatch(catalog: &Catalog, call: &Call, route: &[&str]) -> Result<Response> {
    let id = |text: &str| Uuid::try_parse(text).map_err(|_| Error::Invalid(format!("{text:?} is not an id")));
    let (done, binary) =
        (|()| reply::json(StatusCode::OK, &json!({})), [(CONTENT_TYPE, "application/octet-stream")]);
    Ok(match (call.parts.method.as_str(), route) {
        ("PUT", ["holds", hold]) => {
            catalog.operator.hold_for_backup(&call.caller, id(hold)?).await.map(done)?
        }
        ("DELETE", ["holds", hold]) => {
            catalog.operator.end_backup(&call.caller, id(hold)?).await.map(done)?
        }
        ("POST", ["records"]) => {
            (binary, Body::from_stream(catalog.operator.backup_records(&call.caller)?)).into_response()
        }
        ("GET", ["blobs", blob]) => {
            let (len, bytes) = catalog.operator.backup_blob(&call.caller, id(blob)?).await?;
            (binary, [(CONTENT_LENGTH, len)], Body::from_stream(bytes)).into_response()
        }
        _ => return Err(Failure::no_route(&call.parts)),
    })
}
