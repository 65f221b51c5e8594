//! The Lance namespace REST API, at `/lance/v1`.

mod error;
mod namespaces;
mod scope;
mod shapes;
mod tables;

use axum::extract::Request;
use axum::response::Response;
use catalog::{Error, Result};
use serde_json::Value;

use self::error::Subject;
use self::scope::Scope;
use crate::App;
use crate::call::Call;
use crate::iceberg::segments;
use crate::reply::Pieces;

pub(crate) async fn handle(app: &App, request: Request) -> Response {
    let path = request.uri().path().to_owned();
    let subject = if path.starts_with("/lance/v1/namespace/") { Subject::Namespace } else { Subject::Table };
    let answer = async {
        let call = Call::receive(&app.catalog, request).await?;
        let segments = segments(&path)?;
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let body = dispatch(app, &call, &segments).await?;
        Ok::<_, Error>(Pieces::from(body).reply(&call).await)
    };
    answer.await.unwrap_or_else(|error| error::refusal(&error, subject, &path))
}

async fn dispatch(app: &App, call: &Call, segments: &[&str]) -> Result<Value> {
    let (kind, id, operation) = match segments {
        ["lance", "v1", kind, id, operation @ ..] => (*kind, *id, operation),
        ["lance", "v1", kind] => (*kind, "", &[][..]),
        _ => ("", "", &[][..]),
    };
    let scope = &Scope::new(app, call, id)?;
    match (call.parts.method.as_str(), kind, operation) {
        ("POST", "namespace", ["create"]) => Box::pin(namespaces::create(scope)).await,
        ("POST", "namespace", ["describe" | "exists"]) => namespaces::describe(scope).await,
        ("POST", "namespace", ["drop"]) => Box::pin(namespaces::drop(scope)).await,
        ("GET", "namespace", ["list"]) => namespaces::list(scope).await,
        ("GET", "namespace", ["table", "list"]) => tables::list(scope).await,
        ("GET", "table", []) if id.is_empty() => tables::list_all(scope).await,
        ("POST", "table", ["declare"]) => Box::pin(tables::declare(scope)).await,
        ("POST", "table", ["create"]) => Box::pin(tables::create(scope)).await,
        ("POST", "table", ["register"]) => Box::pin(tables::register(scope)).await,
        ("POST", "table", ["describe"]) => tables::describe(scope).await,
        ("POST", "table", ["exists"]) => Box::pin(tables::exists(scope)).await,
        ("POST", "table", ["rename"]) => Box::pin(tables::rename(scope)).await,
        ("POST", "table", ["drop"]) => Box::pin(tables::drop(scope, true)).await,
        ("POST", "table", ["deregister"]) => Box::pin(tables::drop(scope, false)).await,
        (method, ..) => Err(Error::Unsupported(format!(
            "{method} {} is not supported. This server has no Lance engine: open the table with pylance or \
             LanceDB, which work on its files",
            call.parts.uri.path()
        ))),
    }
}
