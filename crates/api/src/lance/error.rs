//! Errors in Lance's words. Its clients pick the exception by the numeric code alone.

use axum::response::Response;
use catalog::Error;
use http::StatusCode;
use serde_json::json;

use crate::{failure, reply};

/// What a route acts on, which decides the code for a name that is taken.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Namespace,
    Table,
}

pub(super) fn refusal(error: &Error, subject: Subject, path: &str) -> Response {
    let (status, code) = match (error, subject) {
        (Error::Unsupported(_), _) => (StatusCode::NOT_ACCEPTABLE, 0),
        (Error::NoBucket(_) | Error::NoNamespace(_), _) => (StatusCode::NOT_FOUND, 1),
        (Error::Exists(_), Subject::Namespace) => (StatusCode::CONFLICT, 2),
        (Error::NotEmpty(_), _) => (StatusCode::CONFLICT, 3),
        (Error::NoTable(_) | Error::NoView(_), _) => (StatusCode::NOT_FOUND, 4),
        (Error::Exists(_), Subject::Table) => (StatusCode::CONFLICT, 5),
        // Only a table's version can be missing in this way.
        (Error::NotFound(_), _) => (StatusCode::NOT_FOUND, 11),
        (Error::Invalid(_) | Error::MalformedPolicy(_) | Error::File(_), _) => (StatusCode::BAD_REQUEST, 13),
        (Error::TooLarge(_), _) => (StatusCode::PAYLOAD_TOO_LARGE, 13),
        (Error::Conflict(_) | Error::Stale(_), _) => (StatusCode::CONFLICT, 14),
        (Error::Denied(_), _) => (StatusCode::FORBIDDEN, 15),
        (Error::Unauthenticated(_), _) => (StatusCode::UNAUTHORIZED, 16),
        (Error::Unavailable(_), _) => (StatusCode::SERVICE_UNAVAILABLE, 17),
        (Error::Full | Error::OverQuota(_), _) => (StatusCode::INSUFFICIENT_STORAGE, 17),
        (Error::Unknown(_) | Error::Internal(_), _) => (StatusCode::INTERNAL_SERVER_ERROR, 18),
        (Error::Overloaded(_), _) => (StatusCode::TOO_MANY_REQUESTS, 21),
    };
    failure::log("lance", status, error);
    failure::advise(reply::json(status, &json!({"code": code, "error": error.to_string(), "instance": path})))
}
