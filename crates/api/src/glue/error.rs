//! The catalog's errors in Glue's words. Its protocol gives 400 for every fault of the caller's.

use axum::response::Response;
use catalog::Error;
use serde_json::json;

use super::CONTENT_TYPE;
use crate::aws_json::{self, Exception};

pub(super) fn encode(error: &Error) -> Response {
    let exception @ (_, name) = exception(error);
    aws_json::failure(error, exception, CONTENT_TYPE, json!({"__type": name, "Message": error.to_string()}))
}

fn exception(error: &Error) -> Exception {
    match error {
        Error::Invalid(_)
        | Error::MalformedPolicy(_)
        | Error::File(_)
        | Error::TooLarge(_)
        | Error::NotEmpty(_) => (400, "InvalidInputException"),
        Error::Unsupported(_) => (400, "OperationNotSupportedException"),
        Error::Unauthenticated(failure) => (400, aws_json::unauthenticated(failure)),
        Error::Denied(_) => (400, "AccessDeniedException"),
        Error::NoBucket(_)
        | Error::NoNamespace(_)
        | Error::NoTable(_)
        | Error::NoView(_)
        | Error::NotFound(_) => (400, "EntityNotFoundException"),
        Error::Exists(_) => (400, "AlreadyExistsException"),
        Error::Conflict(_) | Error::Stale(_) => (400, "ConcurrentModificationException"),
        Error::Overloaded(_) => (400, "ThrottlingException"),
        Error::Unknown(_) | Error::Internal(_) => (500, "InternalServiceException"),
        Error::Unavailable(_) => (503, "InternalServiceException"),
        Error::Full => (507, "InternalServiceException"),
    }
}
