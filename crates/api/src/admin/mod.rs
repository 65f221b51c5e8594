//! Floeberg's own calls, at `/floeberg/v1/{bucket}`, which the command line makes. Callers authenticate,
//! and errors read, as in the Iceberg API.

mod tables;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use catalog::{BucketName, Catalog};

use crate::App;
use crate::call::Call;
use crate::iceberg::{Failure, Result, segments};

pub(crate) async fn handle(app: &App, request: Request) -> Response {
    let answer = async { dispatch(&app.catalog, &Call::receive(&app.catalog, request).await?).await };
    answer.await.unwrap_or_else(IntoResponse::into_response)
}

async fn dispatch(catalog: &Catalog, call: &Call) -> Result<Response> {
    let segments = segments(call.parts.uri.path())?;
    let route: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    let bucket = BucketName::parse;
    match (call.parts.method.as_str(), route.strip_prefix(&["floeberg", "v1"]).unwrap_or_default()) {
        ("GET", [name, "tables"]) => tables::list(catalog, call, bucket(name)).await,
        ("POST", [name, "tables", "undrop"]) => tables::undrop(catalog, call, bucket(name)).await,
        ("POST", [name, "tables", "purge"]) => tables::purge(catalog, call, bucket(name)).await,
        _ => Err(Failure::no_route(&call.parts)),
    }
}
