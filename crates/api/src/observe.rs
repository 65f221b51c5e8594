//! What happens around every request: its id, its metrics, its line in the log and in the audit log.

use std::time::Instant;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use catalog::AuditScope;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use tracing::Instrument;
use uuid::Uuid;

use crate::App;
use crate::audit::{Arrival, AuditLog};
use crate::router::Api;

/// The id of a request, among its extensions.
#[derive(Clone, Copy)]
pub(crate) struct RequestId(pub Uuid);

/// Answers one request. The peer's `SocketAddr` is expected among its extensions, and on a connection
/// with TLS, [`crate::Secure`].
pub async fn handle(app: App, mut request: Request) -> Response {
    let (began, id) = (Instant::now(), Uuid::new_v4());
    let (api, method) = (Api::of(&request), method_label(request.method()));
    let mut buffer = Uuid::encode_buffer();
    let text: &str = id.hyphenated().encode_lower(&mut buffer);
    // At the level of errors, so that each line has it whatever is logged.
    let span = tracing::error_span!("request", id = text);
    // The query is left out, since it may hold a signature.
    let path = tracing::enabled!(tracing::Level::DEBUG).then(|| request.uri().path().to_owned());
    request.extensions_mut().insert(RequestId(id));
    let mut response = match app.audit.clone() {
        None => api.answer(&app, request).instrument(span.clone()).await,
        Some(log) => audited(app.clone(), log, api, id, request).instrument(span.clone()).await,
    };
    let (status, elapsed) = (response.status().as_u16(), began.elapsed());
    app.catalog.metrics.count_request(api.name(), method, status, elapsed);
    tracing::debug!(parent: &span, api = api.name(), method, path, status, ?elapsed, "answered");
    if let Ok(value) = HeaderValue::from_str(text) {
        if let Some(name) = api.request_id_header() {
            response.headers_mut().insert(name, value.clone());
        }
        response.headers_mut().insert(const { HeaderName::from_static("x-request-id") }, value);
    }
    response
}

/// A request that may change something runs detached, so that a client cannot avoid its entry by hanging up.
async fn audited(app: App, log: AuditLog, api: Api, id: Uuid, request: Request) -> Response {
    // IAM and STS take any action by GET.
    let is_safe = request.method().is_safe() && api != Api::Query;
    let arrival = Arrival::of(id, api, &request);
    let work = Box::pin(async move {
        let (response, notes) = AuditScope::follow(api.answer(&app, request)).await;
        log.record(app.catalog.now(), &arrival, response.status(), &notes);
        response
    });
    if is_safe {
        return work.await;
    }
    let ended = tokio::spawn(work.in_current_span()).await;
    ended.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// A client may make a method up, and must not be able to make a label up with it.
fn method_label(method: &Method) -> &'static str {
    ["GET", "HEAD", "PUT", "POST", "DELETE"].into_iter().find(|known| method == known).unwrap_or("other")
}
