//! AWS Signature Version 4: verifying what clients send, and signing.
//!
//! A server calls [`Signature::parse`], looks the key up, and then calls [`Signature::verify_s3`] or, once it
//! has the body, [`Signature::verify_api`].

mod canonical;
mod chunks;
mod key;
mod parse;
mod query;
mod sign;
mod verify;

pub use chunks::ChunkVerifier;
pub use key::{Scope, SigningKey, SigningKeys};
pub use parse::{Signature, signing_name};
pub use query::query_fields;
pub use sign::Signer;
pub use verify::Payload;

/// How far a request's time may be from the server's, as on AWS.
pub const MAX_SKEW_SECONDS: i64 = 15 * 60;
/// The longest life of a presigned URL, as on AWS.
pub const MAX_PRESIGNED_SECONDS: u32 = 7 * 24 * 3600;
/// Stands for the body's hash when the signature does not cover the body.
pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
/// The SHA-256 of no bytes.
pub const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const CONTENT_SHA256: &str = "x-amz-content-sha256";
const DATE: &str = "x-amz-date";
const SECURITY_TOKEN: &str = "x-amz-security-token";

/// Why a signature was not accepted, or could not be made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the request's signature is malformed: {0}")]
    Malformed(&'static str),
    #[error("the header {0} is present but not signed")]
    UnsignedHeader(String),
    #[error("the request's time is {0} seconds from the server's; at most {MAX_SKEW_SECONDS} are allowed")]
    Skewed(i64),
    #[error("the presigned request has expired")]
    Expired,
    #[error("the signature does not match the request; check the secret key and the signing method")]
    Mismatch,
    #[error("the body does not match x-amz-content-sha256")]
    BodyMismatch,
}

/// The parts of a request that a signature covers, as they are on the wire.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a http::Method,
    pub uri: &'a http::Uri,
    pub headers: &'a http::HeaderMap,
}

impl<'a> From<&'a http::request::Parts> for Request<'a> {
    fn from(parts: &'a http::request::Parts) -> Self {
        Self { method: &parts.method, uri: &parts.uri, headers: &parts.headers }
    }
}

/// The SHA-256 of `bytes`.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    to_array(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}

/// The SHA-256 of `bytes`, in the form that signatures use.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(sha256(bytes))
}

fn to_array(digest: &[u8]) -> [u8; 32] {
    digest.first_chunk().copied().unwrap_or_default()
}

fn from_hex(text: &str) -> Option<[u8; 32]> {
    let mut bytes = [0; 32];
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}
