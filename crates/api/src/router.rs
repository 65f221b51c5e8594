//! One port serves every protocol: the path tells some apart, and the signature's service the rest.

use auth::sigv4::signing_name;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};

use crate::{App, admin, glue, iceberg, query, s3, s3tables};

/// Answers one request. The peer's `SocketAddr` is expected among its extensions.
pub async fn handle(app: App, request: Request) -> Response {
    let path = request.uri().path();
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    match path.split('/').nth(1).unwrap_or_default() {
        "iceberg" | "v1" => iceberg::handle(&app, request).await,
        "floeberg" => Box::pin(admin::handle(&app, request)).await,
        _ if reads && path == "/healthz" => "ok\n".into_response(),
        _ if reads && path == "/readyz" => ready(&app).await,
        _ => aws(app, request).await,
    }
}

/// The APIs of AWS, which all start at the root.
async fn aws(app: App, request: Request) -> Response {
    match signing_name(request.uri(), request.headers()) {
        Some("iam" | "sts") => Box::pin(query::handle(&app.catalog, request)).await,
        Some("s3tables") => Box::pin(s3tables::handle(&app.catalog, request)).await,
        name if name == Some("glue") || glue::operation(request.headers()).is_some() => {
            Box::pin(glue::handle(&app.catalog, request)).await
        }
        None if query::claims(&request) => Box::pin(query::handle(&app.catalog, request)).await,
        _ => s3::handle(&app.catalog, request).await,
    }
}

async fn ready(app: &App) -> Response {
    match app.catalog.ready().await {
        Ok(()) => "ready\n".into_response(),
        Err(error) => {
            tracing::warn!(error = ?error.to_string(), "not ready");
            (StatusCode::SERVICE_UNAVAILABLE, "the database is unavailable\n").into_response()
        }
    }
}
