//! The Iceberg REST catalog, at `/iceberg/v1` and `/v1`.

mod config;
mod error;
mod loaded;
mod namespaces;
mod path;
mod planning;
mod routes;
mod storage;
mod tables;
mod views;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use catalog::{BucketName, Catalog, Error, Namespace, Page, Paging, TableName};
use http::{Method, StatusCode};
use metadata::Identifier;
use serde_json::{Value, json};

pub(crate) use self::error::{Failure, Result};
pub(crate) use self::path::{encoded, fits, prefix, segments};
use crate::call::Call;
use crate::reply::Pieces;
use crate::{App, oauth};

/// The size of a page for a client that pages but names no size, and the most that it can ask for.
const PAGE_SIZE: u32 = 1000;

pub(crate) async fn handle(app: &App, request: Request) -> Response {
    let path = request.uri().path();
    let path = path.strip_prefix("/iceberg").unwrap_or(path).to_owned();
    if path == "/v1/oauth/tokens" && request.method() == Method::POST {
        return Box::pin(oauth::handle(&app.catalog, request)).await;
    }
    let answer = async {
        let call = Call::receive(&app.catalog, request).await?;
        let segments = segments(&path)?;
        let (bucket, route) = path::split(&segments);
        routes::dispatch(
            &Scope { catalog: &app.catalog, endpoint: app.endpoint(&call.parts)?, call, bucket },
            &route,
        )
        .await
    };
    answer.await.unwrap_or_else(IntoResponse::into_response)
}

/// A call, and the table bucket that its prefix names.
struct Scope<'a> {
    /// The server's address, for this caller.
    endpoint: String,
    catalog: &'a Catalog,
    call: Call,
    bucket: BucketName,
}

impl Scope<'_> {
    /// A name whose namespace comes from the path.
    fn name(&self, namespace: &str, name: &str) -> TableName {
        TableName {
            bucket: self.bucket.clone(),
            namespace: Namespace::from_path(namespace),
            name: name.into(),
        }
    }

    fn identified(&self, Identifier { namespace, name }: Identifier) -> TableName {
        TableName { bucket: self.bucket.clone(), namespace: Namespace(namespace), name }
    }

    /// A client that sends no page token gets everything, as the spec demands.
    fn paging(&self) -> Result<Paging> {
        let size =
            match self.call.query("pageSize") {
                None => PAGE_SIZE,
                Some(text) => text.parse().ok().filter(|size| *size > 0).ok_or_else(|| {
                    Error::Invalid(format!("pageSize must be a positive number, not {text:?}"))
                })?,
            };
        let token = self.call.query("pageToken").map(Into::into);
        Ok(Paging { limit: token.as_ref().map(|_| size.min(PAGE_SIZE)), token, ..Paging::default() })
    }

    async fn page<T>(&self, field: &str, page: Page<T>, item: impl Fn(&T) -> Value) -> Result<Response> {
        let items: Vec<Value> = page.items.iter().map(item).collect();
        self.ok(json!({field: items, "next-page-token": page.next})).await
    }

    async fn ok(&self, body: Value) -> Result<Response> {
        Ok(Pieces::from(body).reply(&self.call).await)
    }
}

fn no_content() -> Result<Response> {
    Ok(StatusCode::NO_CONTENT.into_response())
}
