//! Finds a request's credentials and has the catalog check them.

use std::net::SocketAddr;

use auth::sigv4::{Payload, Signature};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use catalog::access::{Origin, Signed};
use catalog::{AuthFailure, Caller, Catalog, Holder, Result};
use http::header::AUTHORIZATION;
use http::request::Parts;

/// Credentials that name a known key, while the body that a signature covers is still to be read.
pub(crate) enum Pending {
    Signed(Box<Signed>),
    Known(Caller),
}

/// Authenticates an S3 request, which must be signed.
pub(crate) async fn s3(catalog: &Catalog, parts: &Parts) -> Result<(Caller, Payload)> {
    let signature = signature(parts)?.ok_or(AuthFailure::Missing)?;
    catalog.sessions.check_signer(signature, origin(parts)).await?.verify_s3(parts.into())
}

/// Checks the key or token of a request to any other API, so that a stranger's body is never buffered.
pub(crate) async fn begin(catalog: &Catalog, parts: &Parts) -> Result<Pending> {
    if let Some(token) = authorization(parts, "Bearer") {
        return catalog.sessions.authenticate_bearer(token, origin(parts)).await.map(Pending::Known);
    }
    if let Some(key) = api_key(parts) {
        let (id, secret) = key.split_once(':').ok_or(AuthFailure::WrongSecret)?;
        return catalog.sessions.authenticate_key(id, secret, origin(parts)).await.map(Pending::Known);
    }
    if let Some((id, secret)) = basic(parts).filter(|_| sends_rows(parts)).transpose()? {
        return catalog.sessions.authenticate_key(&id, &secret, origin(parts)).await.map(Pending::Known);
    }
    let signature = signature(parts)?.ok_or(AuthFailure::Missing)?;
    Ok(Pending::Signed(catalog.sessions.check_signer(signature, origin(parts)).await?.into()))
}

impl Pending {
    /// Whose share of memory the body takes.
    pub(crate) fn holder(&self, parts: &Parts) -> Holder {
        match self {
            Self::Signed(signed) => Holder::unverified(signed.claimed_principal(), origin(parts).address),
            Self::Known(caller) => caller.into(),
        }
    }

    /// Completes the check, given the SHA-256 of the body as it was sent.
    pub(crate) fn finish(self, parts: &Parts, body_sha256: &[u8; 32]) -> Result<Caller> {
        match self {
            Self::Signed(signed) => signed.verify_api(parts.into(), body_sha256),
            Self::Known(caller) => Ok(caller),
        }
    }
}

/// What follows `scheme` in the `Authorization` header.
pub(crate) fn authorization<'a>(parts: &'a Parts, scheme: &str) -> Option<&'a str> {
    let (given, rest) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| rest.trim())
}

/// The two halves of HTTP Basic, if the request has that.
pub(crate) fn basic(parts: &Parts) -> Option<Result<(String, String), AuthFailure>> {
    let pair =
        STANDARD.decode(authorization(parts, "Basic")?).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let halves = pair.as_deref().and_then(|it| it.split_once(':'));
    Some(halves.map(|(id, secret)| (id.into(), secret.into())).ok_or(AuthFailure::WrongSecret))
}

/// A shipper of logs can neither sign nor renew a token. No reply asks a browser for this scheme, so none keeps it.
fn sends_rows(parts: &Parts) -> bool {
    let route: Vec<_> = parts.uri.path().split('/').collect();
    matches!(route[..], ["", "floeberg", "v1", _, "tables", _, _, "rows"])
}

/// `KEY:SECRET`, for Lance's clients alone: they can neither sign nor renew a token.
fn api_key(parts: &Parts) -> Option<&str> {
    parts.headers.get("x-api-key").filter(|_| parts.uri.path().starts_with("/lance/"))?.to_str().ok()
}

/// Taken from the connection alone: a header such as `X-Forwarded-For` is the caller's to choose.
pub(crate) fn origin(parts: &Parts) -> Origin {
    let address = parts.extensions.get::<SocketAddr>().map(SocketAddr::ip);
    Origin { address, secure: parts.extensions.get::<crate::Secure>().is_some() }
}

fn signature(parts: &Parts) -> Result<Option<Signature>, AuthFailure> {
    Ok(Signature::parse(parts.into())?)
}
