//! The feed of changes.

use std::time::Duration;

use axum::response::Response;
use catalog::feed::{MAX_LIMIT, Query, Start};
use catalog::{Catalog, DEFAULT_BUCKET, Error};
use http::StatusCode;
use serde_json::json;

use super::{parsed, table_name};
use crate::call::Call;
use crate::iceberg::Result;
use crate::reply;

pub(super) async fn read(catalog: &Catalog, call: &Call) -> Result<Response> {
    let start = match call.query("after").as_deref() {
        None | Some("") => Start::Oldest,
        Some("now") => Start::Now,
        Some(cursor) => Start::After(parsed(cursor, "a cursor")?),
    };
    let table = match ["bucket", "namespace", "table"].map(|name| call.query(name)) {
        [None, None, None] => None,
        [bucket, Some(namespace), Some(table)] => {
            Some(table_name([bucket.as_deref().unwrap_or(DEFAULT_BUCKET), &namespace, &table]))
        }
        _ => return Err(Error::Invalid("To follow one table, give both namespace and table".into()).into()),
    };
    let limit = call.query("limit").map_or(Ok(MAX_LIMIT), |text| parsed(&text, "a number of changes"))?;
    let wait = call.query("wait").map_or(Ok(0), |text| parsed(&text, "a whole number of seconds"))?;
    let query = Query { start, limit, table, wait: Duration::from_secs(wait) };
    Ok(reply::json(StatusCode::OK, &json!(catalog.feed.changes(&call.caller, query).await?)))
}
