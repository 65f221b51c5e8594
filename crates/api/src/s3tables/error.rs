//! The catalog's errors in the words of `s3tables`.

use axum::response::Response;
use catalog::Error;
use serde_json::json;

use super::CONTENT_TYPE;
use crate::aws_json::{self, Exception};

pub(super) fn encode(error: &Error) -> Response {
    aws_json::failure(error, exception(error), CONTENT_TYPE, json!({"message": error.to_string()}))
}

fn exception(error: &Error) -> Exception {
    match error {
        Error::Invalid(_)
        | Error::MalformedPolicy(_)
        | Error::File(_)
        | Error::TooLarge(_)
        | Error::Unsupported(_) => (400, "BadRequestException"),
        Error::Unauthenticated(failure) => (403, aws_json::unauthenticated(failure)),
        Error::Denied(_) => (403, "AccessDeniedException"),
        Error::NoBucket(_)
        | Error::NoNamespace(_)
        | Error::NoTable(_)
        | Error::NoView(_)
        | Error::NotFound(_) => (404, "NotFoundException"),
        Error::Exists(_) | Error::NotEmpty(_) | Error::Conflict(_) | Error::Stale(_) => {
            (409, "ConflictException")
        }
        Error::Overloaded(_) => (429, "TooManyRequestsException"),
        Error::Unknown(_) | Error::Internal(_) => (500, "InternalServerErrorException"),
        Error::Unavailable(_) => (503, "ServiceUnavailableException"),
        Error::Full => (507, "InternalServerErrorException"),
    }
}
