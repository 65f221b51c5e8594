//! Bodies of type `application/x-www-form-urlencoded`.

use std::collections::HashMap;

use axum::body::Body;
use bytes::Bytes;
use catalog::{Catalog, Error, Result};

/// The largest body from a caller that is not known yet. It holds a web identity and a session policy.
pub(crate) const MAX_ANONYMOUS_BYTES: usize = 64 * 1024;

/// Reads a body of at most `limit` bytes, within the time that senders are given.
pub(crate) async fn read(catalog: &Catalog, body: Body, limit: usize) -> Result<Bytes> {
    match tokio::time::timeout(catalog.settings().body_timeout, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => Err(Error::Invalid(format!("The body was cut short, or is over {limit} bytes"))),
        Err(_) => Err(Error::Invalid("The body did not arrive in time".into())),
    }
}

/// The fields of a form.
pub(crate) struct Form(HashMap<String, String>);

impl Form {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        Self(form_urlencoded::parse(bytes).into_owned().collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn required(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::Invalid(format!("The parameter {name} is missing")))
    }
}
