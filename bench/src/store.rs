//! How requests reach an S3 store: by presigned URLs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use auth::sigv4::Signer;

use crate::peer::Properties;
use crate::wire::{Body, Endpoint, Request};

const PRESIGNED_SECONDS: u32 = 24 * 3600;

/// A store and a key for it.
pub struct Store {
    pub endpoint: Endpoint,
    signer: Signer,
}

impl Store {
    /// The store that the `s3.*` properties describe, if they hold an endpoint and a key.
    pub fn described(properties: &Properties, patience: Duration) -> Result<Option<Self>> {
        let get = |key: &str| properties.get(key).cloned();
        let (Some(url), Some(access_key_id)) = (get("s3.endpoint"), get("s3.access-key-id")) else {
            return Ok(None);
        };
        let signer = Signer {
            access_key_id,
            secret_access_key: get("s3.secret-access-key").context("s3.secret-access-key is missing")?.into(),
            session_token: get("s3.session-token").map(Into::into),
            region: get("s3.region").unwrap_or_else(|| "us-east-1".into()),
            service: "s3".into(),
        };
        Ok(Some(Self { endpoint: Endpoint::of(&url, patience)?.0, signer }))
    }

    /// Presigns a request. `target` is `/BUCKET/KEY`, with any query.
    pub fn presign(&self, method: &'static str, target: &str) -> Result<Presigned> {
        let origin = format!("http://{}", self.endpoint.host());
        let uri = format!("{origin}{target}").parse()?;
        let mut url = self.signer.presign(&method.parse()?, &uri, PRESIGNED_SECONDS, now_ms())?;
        Ok(Presigned { method, target: url.split_off(origin.len()) })
    }
}

/// An S3 request that can be made any number of times.
#[derive(Clone)]
pub struct Presigned {
    method: &'static str,
    target: String,
}

impl Presigned {
    /// The request, with this body.
    pub fn with<'a>(&'a self, body: impl Into<Body<'a>>) -> Request<'a> {
        Request { method: self.method, target: &self.target, headers: "", body: body.into() }
    }

    /// The request, without a body.
    pub fn bare(&self) -> Request<'_> {
        self.with(Body::default())
    }
}

/// Milliseconds since 1970.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
