//! Errors in Iceberg's words. Clients decide by these whether to retry, and whether to delete files.

use axum::response::{IntoResponse, Response};
use catalog::Error;
use http::StatusCode;
use serde_json::json;

use crate::{failure, reply};

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) struct Failure {
    status: StatusCode,
    kind: &'static str,
    message: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, kind: &'static str, message: String) -> Self {
        Self { status, kind, message }
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn no_route(parts: &http::request::Parts) -> Self {
        let message = format!("There is no route {} {}", parts.method, parts.uri.path());
        Self::new(StatusCode::NOT_FOUND, "NotFoundException", message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, kind) = match &error {
            Error::Invalid(_) | Error::MalformedPolicy(_) | Error::File(_) => (400, "BadRequestException"),
            Error::Unauthenticated(_) => (401, "NotAuthorizedException"),
            Error::Denied(_) => (403, "ForbiddenException"),
            Error::NoBucket(_) => (404, "NoSuchWarehouseException"),
            Error::NoNamespace(_) => (404, "NoSuchNamespaceException"),
            Error::NoTable(_) => (404, "NoSuchTableException"),
            Error::NoView(_) => (404, "NoSuchViewException"),
            Error::NotFound(_) => (404, "NotFoundException"),
            Error::Unsupported(_) => (406, "UnsupportedOperationException"),
            Error::Exists(_) => (409, "AlreadyExistsException"),
            Error::NotEmpty(_) => (409, "NamespaceNotEmptyException"),
            Error::Conflict(_) | Error::Stale(_) => (409, "CommitFailedException"),
            Error::TooLarge(_) => (413, "RequestTooLargeException"),
            Error::Overloaded(_) => (429, "TooManyRequestsException"),
            Error::Unknown(_) => (500, "CommitStateUnknownException"),
            Error::Internal(_) => (500, "ServiceFailureException"),
            Error::Unavailable(_) => (503, "ServiceUnavailableException"),
            Error::Full => (507, "InsufficientStorageException"),
            Error::OverQuota(_) => (507, "QuotaExceededException"),
        };
        Self::new(failure::status(status), kind, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self { status, kind, message } = self;
        failure::log("iceberg", status, &message);
        let body = json!({"error": {"message": message, "type": kind, "code": status.as_u16()}});
        failure::advise(reply::json(status, &body))
    }
}
