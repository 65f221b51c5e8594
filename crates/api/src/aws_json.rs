//! What AWS's two JSON protocols share: `s3tables` speaks one, and Glue the other.

use auth::sigv4;
use axum::response::{IntoResponse, Response};
use catalog::{AuthFailure, Error, Result};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::failure;

/// One of the two protocols.
#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    S3Tables,
    Glue,
}

impl Protocol {
    /// A reply. Members that are null are left out, as AWS leaves them.
    pub(crate) fn reply(self, status: StatusCode, mut body: Value) -> Response {
        let content_type = match self {
            Self::S3Tables => "application/json",
            Self::Glue => "application/x-amz-json-1.1",
        };
        drop_nulls(&mut body);
        match body {
            Value::Null => status.into_response(),
            body => (status, [(CONTENT_TYPE, content_type)], body.to_string()).into_response(),
        }
    }

    /// The reply for `error`. Glue gives 400 for every fault of the caller's.
    pub(crate) fn failure(self, error: &Error) -> Response {
        let ((code, s3tables, glue), message) = (exceptions(error), error.to_string());
        let (api, code, name, body) = match self {
            Self::S3Tables => ("s3tables", code, s3tables, json!({"message": message})),
            Self::Glue => (
                "glue",
                if code < 500 { 400 } else { code },
                glue,
                json!({"__type": glue, "Message": message}),
            ),
        };
        let status = failure::status(code);
        failure::log(api, status, error);
        failure::advise(([("x-amzn-errortype", name)], self.reply(status, body)).into_response())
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

/// The status, and the exceptions that the SDKs of `s3tables` and of Glue are to raise.
fn exceptions(error: &Error) -> (u16, &'static str, &'static str) {
    match error {
        Error::Invalid(_) | Error::MalformedPolicy(_) | Error::File(_) | Error::TooLarge(_) => {
            (400, "BadRequestException", "InvalidInputException")
        }
        Error::Unsupported(_) => (400, "BadRequestException", "OperationNotSupportedException"),
        Error::Unauthenticated(failure) => (403, unauthenticated(failure), unauthenticated(failure)),
        Error::Denied(_) => (403, "AccessDeniedException", "AccessDeniedException"),
        Error::NoBucket(_)
        | Error::NoNamespace(_)
        | Error::NoTable(_)
        | Error::NoView(_)
        | Error::NotFound(_) => (404, "NotFoundException", "EntityNotFoundException"),
        Error::Exists(_) => (409, "ConflictException", "AlreadyExistsException"),
        Error::NotEmpty(_) => (409, "ConflictException", "InvalidInputException"),
        Error::Conflict(_) | Error::Stale(_) => (409, "ConflictException", "ConcurrentModificationException"),
        Error::Overloaded(_) => (429, "TooManyRequestsException", "ThrottlingException"),
        Error::Unknown(_) | Error::Internal(_) => {
            (500, "InternalServerErrorException", "InternalServiceException")
        }
        Error::Unavailable(_) => (503, "ServiceUnavailableException", "InternalServiceException"),
        Error::Full | Error::OverQuota(_) => {
            (507, "InternalServerErrorException", "InternalServiceException")
        }
    }
}

/// SDKs refresh their credentials, or correct their clock, by these names.
fn unauthenticated(failure: &AuthFailure) -> &'static str {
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
