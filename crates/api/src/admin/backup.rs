//! The calls that make up a backup, a repair and a promotion.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use catalog::Error;
use catalog::access::authorize_operator;
use http::StatusCode;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::call::Call;
use crate::iceberg::{Failure, Result};
use crate::{App, reply};

/// `route` is what follows `backup`.
pub(super) async fn dispatch(app: &App, call: &Call, route: &[&str]) -> Result<Response> {
    // What format 2 gives out is encrypted, so that right can be granted. Format 1 shows every account's names.
    match route {
        ["v2", ..] => app.catalog.authorizer.authorize_backup(&call.caller)?,
        _ => authorize_operator(&call.caller)?,
    }
    let id = |text: &str| Uuid::try_parse(text).map_err(|_| Error::Invalid(format!("{text:?} is not an id")));
    let (one_off, binary) = (app.backup.one_off(), [(CONTENT_TYPE, "application/octet-stream")]);
    let as_json = |value: Value| reply::json(StatusCode::OK, &value);
    let streamed = |chunks| (binary.clone(), Body::from_stream(chunks)).into_response();
    let answer = match (call.parts.method.as_str(), route) {
        (method @ ("PUT" | "DELETE"), ["holds", hold] | ["v2", "holds", hold]) => {
            one_off.hold(id(hold)?, method == "PUT").await.map(|()| as_json(json!({})))
        }
        ("POST", ["v2", "snapshot"]) => Ok(streamed(one_off.snapshot())),
        ("GET", ["v2", "blobs", blob]) => one_off.blob(id(blob)?).await.map(streamed),
        ("POST", ["v2", "faults"]) => {
            one_off.name(call.json().await?).await.map(|faults| as_json(json!(faults)))
        }
        ("POST", ["records"]) => Ok(streamed(one_off.plain_records())),
        ("GET", ["blobs", blob]) => {
            let found = one_off.plain_blob(id(blob)?).await;
            found.map(|(len, chunks)| ([(CONTENT_LENGTH, len)], streamed(chunks)).into_response())
        }
        ("POST", ["repair", after]) => {
            app.backup.repair(id(after)?).await.map(|report| as_json(json!(report)))
        }
        ("POST", ["integrity"]) => app.backup.check_database().await.map(|faults| as_json(json!(faults))),
        ("POST", ["promote"]) => app.backup.promote().await.map(|epoch| as_json(json!({"epoch": epoch}))),
        _ => return Err(Failure::no_route(&call.parts)),
    };
    Ok(answer.map_err(worded)?)
}

fn worded(error: backup::Error) -> Error {
    match error {
        backup::Error::Refused(text) => Error::Invalid(text),
        backup::Error::Store(error) => error.into(),
        error if error.is_missing_blob() => Error::NotFound(error.to_string()),
        error => Error::Unavailable(error.to_string()),
    }
}
