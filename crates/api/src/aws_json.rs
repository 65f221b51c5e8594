//! What AWS's two JSON protocols share: `s3tables` speaks one, and Glue the other.

use auth::sigv4;
use axum::response::{IntoResponse, Response};
use catalog::{AuthFailure, Error, Result};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::Value;

/// The status of an error, and the exception that an SDK is to raise for it.
pub(crate) type Exception = (u16, &'static str);

/// A reply. Members that are null are left out, as AWS leaves them.
pub(crate) fn reply(status: StatusCode, content_type: &'static str, mut body: Value) -> Response {
    drop_nulls(&mut body);
    match body {
        Value::Null => status.into_response(),
        body => (status, [(CONTENT_TYPE, content_type)], body.to_string()).into_response(),
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The reply for `error`, which the protocol has worded as `body`.
pub(crate) fn failure(
    error: &Error,
    (status, name): Exception,
    content_type: &'static str,
    body: Value,
) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if status.is_server_error() {
        tracing::error!(status = status.as_u16(), cause = ?error.to_string(), "an s3tables or Glue request failed");
    }
    ([("x-amzn-errortype", name)], reply(status, content_type, body)).into_response()
}

/// SDKs refresh their credentials, or correct their clock, by these names.
pub(crate) fn unauthenticated(failure: &AuthFailure) -> &'static str {
    match failure {
        AuthFailure::Missing => "MissingAuthenticationTokenException",
        AuthFailure::UnknownKey | AuthFailure::InvalidToken(_) => "UnrecognizedClientException",
        AuthFailure::Signature(sigv4::Error::Malformed(_)) => "IncompleteSignatureException",
        AuthFailure::WrongSecret | AuthFailure::Signature(_) => "InvalidSignatureException",
        AuthFailure::ExpiredToken => "ExpiredTokenException",
    }
}

/// The size of a page: what the parameter `name` asks for, or else the most that it may.
pub(crate) fn page_size(name: &str, wish: Option<i64>, most: u32) -> Result<u32> {
    let size =
        wish.map_or(Some(most), |wish| u32::try_from(wish).ok().filter(|size| (1..=most).contains(size)));
    size.ok_or_else(|| Error::Invalid(format!("{name} must be a number from 1 to {most}")))
}

/// The account in a principal's ARN.
pub(crate) fn account_of(principal: &str) -> &str {
    principal.split(':').nth(4).unwrap_or(principal)
}
