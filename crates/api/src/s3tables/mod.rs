//! AWS's `s3tables` API, in its REST-JSON protocol.

mod buckets;
mod configuration;
mod layout;
mod namespaces;
mod replication;
mod routes;
mod rows;
mod tables;

use axum::extract::Request;
use axum::response::Response;
use catalog::{Caller, Catalog, Page, Paging, Result};
use http::StatusCode;
use serde_json::{Value, json};

use crate::aws_json::{self, Protocol};
use crate::call::Call;
use crate::iceberg::segments;

const MAX_PAGE_SIZE: u32 = 1000;
/// The user agent of awslabs' catalog for Iceberg. It asks again for as long as a reply has a continuation
/// token, but never sends one back, so it is given whole listings.
const CANNOT_PAGE: &str = "s3tables-iceberg-catalog/";

/// Answers a request that is signed for `s3tables`.
pub(crate) async fn handle(catalog: &Catalog, request: Request) -> Response {
    let answer = async {
        let call = Call::receive(catalog, request).await?;
        let segments = segments(call.parts.uri.path())?;
        let route: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        routes::dispatch(Scope { catalog, caller: &call.caller, call: &call }, &route).await
    };
    answer.await.unwrap_or_else(|error| Protocol::S3Tables.failure(&error))
}

/// An authenticated call.
#[derive(Clone, Copy)]
struct Scope<'a> {
    catalog: &'a Catalog,
    caller: &'a Caller,
    call: &'a Call,
}

impl Scope<'_> {
    /// `size` is this listing's name for the size of a page.
    fn paging(self, size: &str) -> Result<Paging> {
        let wish = self.call.query(size).map(|text| text.parse().unwrap_or_default());
        let limit = aws_json::page_size(size, wish, MAX_PAGE_SIZE)?;
        Ok(Paging {
            prefix: self.call.query("prefix").unwrap_or_default().into(),
            token: self.call.query("continuationToken").map(Into::into),
            limit: (!self.call.user_agent().contains(CANNOT_PAGE)).then_some(limit),
        })
    }
}

fn ok(body: Value) -> Response {
    Protocol::S3Tables.reply(StatusCode::OK, body)
}

fn empty((): ()) -> Response {
    ok(json!({}))
}

fn no_content((): ()) -> Response {
    Protocol::S3Tables.reply(StatusCode::NO_CONTENT, Value::Null)
}

fn page<T>(field: &str, page: &Page<T>, item: impl Fn(&T) -> Value) -> Response {
    ok(json!({field: page.items.iter().map(item).collect::<Value>(), "continuationToken": page.next}))
}

/// Milliseconds since the epoch, in ISO 8601.
fn time(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms).unwrap_or_default().to_string()
}
