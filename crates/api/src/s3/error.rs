//! S3's wording of each error.

use auth::sigv4;
use catalog::files::Refusal;
use catalog::{AuthFailure, Error};
use http::header::{CONTENT_RANGE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use uuid::Uuid;

use super::Response;
use super::xml::Xml;

pub(super) type Result<T, E = S3Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub(super) struct S3Error {
    status: u16,
    pub(super) code: &'static str,
    pub(super) message: String,
    /// The object's size, when a range missed it.
    size: Option<u64>,
}

impl S3Error {
    pub(super) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), size: None }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidArgument", message)
    }

    pub(super) fn not_implemented(message: impl Into<String>) -> Self {
        Self::new(501, "NotImplemented", message)
    }

    pub(super) fn malformed_xml(reason: String) -> Self {
        Self::new(400, "MalformedXML", format!("The XML body is not valid: {reason}"))
    }

    pub(super) fn into_response(self, request: Option<Uuid>) -> Response {
        if self.status >= 500 && self.status != 501 {
            tracing::warn!(code = self.code, cause = ?self.message, "an S3 request failed");
        }
        let mut xml = Xml::error();
        xml.leaf("Code", self.code).leaf("Message", &self.message).optional("RequestId", request);
        // AWS's CRT client tells an empty file by this.
        if let Some(size) = self.size {
            xml.leaf("ActualObjectSize", size);
        }
        let mut response = xml.into_response();
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        if self.status == 503 {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        let range = self.size.and_then(|size| HeaderValue::try_from(format!("bytes */{size}")).ok());
        response.headers_mut().extend(range.map(|range| (CONTENT_RANGE, range)));
        response
    }
}

impl From<Error> for S3Error {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::File(refusal) => return refusal.clone().into(),
            Error::NoBucket(name) => {
                let message =
                    format!("The bucket {name} does not exist; each table has one, named in its location");
                return Self::new(404, "NoSuchBucket", message);
            }
            Error::Unauthenticated(failure) => auth_code(failure),
            Error::Denied(_) => (403, "AccessDenied"),
            Error::Invalid(_) => (400, "InvalidArgument"),
            Error::MalformedPolicy(_) => (400, "MalformedPolicy"),
            Error::TooLarge(_) => (400, "EntityTooLarge"),
            Error::Unsupported(_) => (501, "NotImplemented"),
            Error::NoNamespace(_) | Error::NoTable(_) | Error::NoView(_) => (404, "NoSuchBucket"),
            Error::NotFound(_) => (404, "NoSuchKey"),
            Error::Exists(_) | Error::NotEmpty(_) | Error::Conflict(_) | Error::Stale(_) => {
                (409, "OperationAborted")
            }
            Error::Overloaded(_) | Error::Unavailable(_) => (503, "SlowDown"),
            Error::Full => (507, "InsufficientStorage"),
            Error::OverQuota(_) => (507, "QuotaExceeded"),
            Error::Unknown(_) | Error::Internal(_) => (500, "InternalError"),
        };
        Self::new(status, code, error.to_string())
    }
}

impl From<Refusal> for S3Error {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::InvalidRange(size) => {
                return Self { size: Some(size), ..Self::new(416, "InvalidRange", refusal.to_string()) };
            }
            Refusal::NoSuchKey(_) => (404, "NoSuchKey"),
            Refusal::KeyLength(_) => (400, "KeyTooLongError"),
            Refusal::NoSuchUpload => (404, "NoSuchUpload"),
            Refusal::PreconditionFailed(_) => (412, "PreconditionFailed"),
            Refusal::IncompleteBody => (400, "IncompleteBody"),
            Refusal::SlowBody => (400, "RequestTimeout"),
            Refusal::MalformedBody(_) | Refusal::WrongSize(_) => (400, "InvalidRequest"),
            Refusal::ChunkSignature => (403, "SignatureDoesNotMatch"),
            Refusal::PayloadMismatch => (400, "XAmzContentSHA256Mismatch"),
            Refusal::BadDigest(_) => (400, "BadDigest"),
            Refusal::TooLarge(_) => (400, "EntityTooLarge"),
            Refusal::InvalidPart(_) => (400, "InvalidPart"),
            Refusal::InvalidPartOrder => (400, "InvalidPartOrder"),
            Refusal::PartTooSmall(_) => (400, "EntityTooSmall"),
        };
        Self::new(status, code, refusal.to_string())
    }
}

impl From<catalog::files::StreamError> for S3Error {
    fn from(error: catalog::files::StreamError) -> Self {
        Error::from(error).into()
    }
}

impl From<http::Error> for S3Error {
    fn from(error: http::Error) -> Self {
        Self::invalid(format!("The reply cannot be written: {error}"))
    }
}

fn auth_code(failure: &AuthFailure) -> (u16, &'static str) {
    match failure {
        AuthFailure::Missing => (403, "AccessDenied"),
        AuthFailure::UnknownKey => (403, "InvalidAccessKeyId"),
        AuthFailure::WrongSecret => (403, "SignatureDoesNotMatch"),
        AuthFailure::InvalidToken(_) => (400, "InvalidToken"),
        AuthFailure::ExpiredToken => (400, "ExpiredToken"),
        AuthFailure::Signature(error) => match error {
            sigv4::Error::Malformed(_) => (400, "AuthorizationHeaderMalformed"),
            sigv4::Error::UnsignedHeader(_) | sigv4::Error::Expired => (403, "AccessDenied"),
            sigv4::Error::Skewed(_) => (403, "RequestTimeTooSkewed"),
            sigv4::Error::Mismatch => (403, "SignatureDoesNotMatch"),
            sigv4::Error::BodyMismatch => (400, "XAmzContentSHA256Mismatch"),
        },
    }
}
