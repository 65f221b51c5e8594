//! What the protocols do alike when a request fails.

use std::fmt::Display;

use axum::response::Response;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};

pub(crate) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

/// Logs a failure that is the server's. The cause may quote a caller, so it is escaped.
pub(crate) fn log(api: &'static str, status: StatusCode, cause: &impl Display) {
    if status.is_server_error() {
        tracing::error!(api, status = status.as_u16(), cause = ?cause.to_string(), "a request failed");
    }
}

/// Adds the header that tells a client what to do next.
pub(crate) fn advise(mut response: Response) -> Response {
    let (name, value) = match response.status() {
        // Never on a 5xx: there it would have Java resend a commit that may have applied.
        StatusCode::TOO_MANY_REQUESTS => (RETRY_AFTER, "1"),
        StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
        _ => return response,
    };
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
