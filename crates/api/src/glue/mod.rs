//! The part of AWS Glue's API that Iceberg's clients use, as Glue shows a table bucket: a federated
//! catalog whose databases are its top-level namespaces.

mod columns;
mod databases;
mod tables;

use axum::extract::Request;
use axum::response::Response;
use catalog::{Bucket, BucketName, Caller, Catalog, Error, Page, Paging, Result};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::aws_json::{self, Protocol};
use crate::call::Call;

const MAX_PAGE_SIZE: u32 = 100;

/// The operation of Glue that a request names, if it names one.
pub(crate) fn operation(headers: &HeaderMap) -> Option<&str> {
    headers.get("x-amz-target")?.to_str().ok()?.strip_prefix("AWSGlue.")
}

/// Answers a request to Glue.
pub(crate) async fn handle(catalog: &Catalog, request: Request) -> Response {
    let answer = async { dispatch(catalog, &Call::receive(catalog, request).await?).await };
    match answer.await {
        Ok(body) => Protocol::Glue.reply(StatusCode::OK, body),
        Err(error) => Protocol::Glue.failure(&error),
    }
}

async fn dispatch(catalog: &Catalog, call: &Call) -> Result<Value> {
    let scope = || Scope::of(catalog, call);
    match operation(&call.parts.headers).unwrap_or_default() {
        "CreateDatabase" => databases::create(scope().await?).await,
        "GetDatabase" => databases::get(scope().await?).await,
        "GetDatabases" => databases::list(scope().await?).await,
        "UpdateDatabase" => databases::update(scope().await?).await,
        "DeleteDatabase" => databases::delete(scope().await?).await,
        "CreateTable" => tables::create(scope().await?).await,
        "GetTable" => tables::get(scope().await?).await,
        "GetTables" => tables::list(scope().await?).await,
        "UpdateTable" => tables::update(scope().await?).await,
        "DeleteTable" => tables::delete(scope().await?).await,
        other => Err(unsupported(&format!("The Glue operation {other:?}"))),
    }
}

/// An authenticated call, and the table bucket that its `CatalogId` names.
struct Scope<'a> {
    catalog: &'a Catalog,
    caller: &'a Caller,
    call: &'a Call,
    bucket: BucketName,
    common: Common,
}

/// The members that several requests have.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Common {
    catalog_id: Option<String>,
    next_token: Option<String>,
    max_results: Option<i64>,
    transaction_id: Option<String>,
    query_as_of_time: Option<f64>,
}

impl<'a> Scope<'a> {
    async fn of(catalog: &'a Catalog, call: &'a Call) -> Result<Self> {
        let (caller, common) = (&call.caller, call.json::<Common>().await?);
        if common.transaction_id.is_some() || common.query_as_of_time.is_some() {
            return Err(unsupported("A TransactionId or QueryAsOfTime"));
        }
        let bucket =
            BucketName::from_catalog_id(common.catalog_id.as_deref(), catalog.resolver.region_of(caller))?;
        Ok(Self { catalog, caller, call, bucket, common })
    }

    fn paging(&self, prefix: &str) -> Result<Paging> {
        let limit = aws_json::page_size("MaxResults", self.common.max_results, MAX_PAGE_SIZE)?;
        Ok(Paging { prefix: prefix.into(), token: self.common.next_token.clone(), limit: Some(limit) })
    }
}

fn page<T>(field: &str, page: &Page<T>, item: impl Fn(&T) -> Value) -> Value {
    json!({field: page.items.iter().map(item).collect::<Value>(), "NextToken": page.next})
}

/// The result of an operation that has none.
fn done<T>(_: T) -> Value {
    json!({})
}

fn unsupported(what: &str) -> Error {
    Error::Unsupported(format!("{what} is not supported by Floeberg"))
}

fn catalog_id(bucket: &Bucket) -> String {
    format!("{}:s3tablescatalog/{}", bucket.account, bucket.name)
}

/// Milliseconds since the epoch, as seconds.
fn time(ms: i64) -> f64 {
    ms as f64 / 1000.0
}
