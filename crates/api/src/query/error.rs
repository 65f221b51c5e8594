//! The catalog's errors in the words of IAM and STS.

use catalog::{AuthFailure, Error};
use http::StatusCode;

use super::Xml;
use crate::failure;
use crate::sts::WEB_IDENTITY;

pub(super) fn encode(error: &Error, action: &str, id: &str) -> (StatusCode, String) {
    let (status, code) = match (error, action) {
        (Error::Unauthenticated(AuthFailure::ExpiredToken), WEB_IDENTITY) => (400, "ExpiredTokenException"),
        (Error::Unauthenticated(_), WEB_IDENTITY) => (400, "InvalidIdentityToken"),
        (Error::TooLarge(_), WEB_IDENTITY | "AssumeRole") => (400, "PackedPolicyTooLarge"),
        _ => classify(error),
    };
    let status = failure::status(status);
    failure::log("iam", status, error);
    let fault = if status.is_client_error() { "Sender" } else { "Receiver" };
    let details = Xml::default().text("Type", fault).text("Code", code).text("Message", error);
    let body =
        Xml::default().nest("ErrorResponse", Xml::default().nest("Error", details).text("RequestId", id));
    (status, body.to_string())
}

fn classify(error: &Error) -> (u16, &'static str) {
    match error {
        Error::Unauthenticated(AuthFailure::Missing) => (403, "MissingAuthenticationToken"),
        Error::Unauthenticated(AuthFailure::UnknownKey | AuthFailure::InvalidToken(_)) => {
            (403, "InvalidClientTokenId")
        }
        Error::Unauthenticated(AuthFailure::WrongSecret | AuthFailure::Signature(_)) => {
            (403, "SignatureDoesNotMatch")
        }
        Error::Unauthenticated(AuthFailure::ExpiredToken) => (403, "ExpiredToken"),
        Error::Denied(_) => (403, "AccessDenied"),
        Error::Invalid(_) | Error::File(_) => (400, "ValidationError"),
        Error::MalformedPolicy(_) => (400, "MalformedPolicyDocument"),
        Error::Unsupported(_) => (400, "InvalidAction"),
        Error::TooLarge(_) => (409, "LimitExceeded"),
        Error::NoBucket(_)
        | Error::NoNamespace(_)
        | Error::NoTable(_)
        | Error::NoView(_)
        | Error::NotFound(_) => (404, "NoSuchEntity"),
        Error::Exists(_) => (409, "EntityAlreadyExists"),
        Error::NotEmpty(_) => (409, "DeleteConflict"),
        Error::Conflict(_) | Error::Stale(_) => (409, "ConcurrentModification"),
        Error::Overloaded(_) => (429, "Throttling"),
        Error::Unavailable(_) => (503, "ServiceUnavailable"),
        Error::Full | Error::OverQuota(_) => (507, "ServiceFailure"),
        Error::Unknown(_) | Error::Internal(_) => (500, "ServiceFailure"),
    }
}
