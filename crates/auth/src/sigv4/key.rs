//! Signing keys, and a cache of them: deriving one costs four HMACs.

use std::fmt;
use std::sync::Arc;

use ring::{digest, hmac};
use zeroize::Zeroizing;

use super::{Error, to_array};
use crate::Secret;

/// Signing keys kept, about 300 bytes each. A client uses one a day for each service.
const CACHED_KEYS: usize = 1024;

/// The day, region and service that a signature is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scope {
    /// `YYYYMMDD`.
    pub date: String,
    pub region: String,
    pub service: String,
}

impl Scope {
    pub(super) fn parts(&self) -> [&str; 4] {
        [&self.date, &self.region, &self.service, "aws4_request"]
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().join("/"))
    }
}

/// A secret key narrowed to one [`Scope`]. Cheap to clone.
#[derive(Clone)]
pub struct SigningKey(Arc<hmac::Key>);

impl SigningKey {
    /// Derives the key.
    pub fn derive(secret: &Secret, scope: &Scope) -> Self {
        let seed = Zeroizing::new(format!("AWS4{}", secret.expose()));
        let mut key = hmac::Key::new(hmac::HMAC_SHA256, seed.as_bytes());
        for part in scope.parts() {
            key = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&key, part.as_bytes()).as_ref());
        }
        Self(Arc::new(key))
    }

    pub(super) fn sign(&self, text: &str) -> [u8; 32] {
        to_array(hmac::sign(&self.0, text.as_bytes()).as_ref())
    }

    pub(super) fn check(&self, text: &str, signature: &[u8; 32]) -> Result<(), Error> {
        hmac::verify(&self.0, text.as_bytes(), signature).map_err(|_| Error::Mismatch)
    }
}

/// Remembers derived keys. An entry is found by its secret, so it cannot outlive a change of secret.
pub struct SigningKeys(quick_cache::sync::Cache<[u8; 32], SigningKey>);

impl Default for SigningKeys {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(CACHED_KEYS))
    }
}

impl SigningKeys {
    /// The key of `secret` for `scope`.
    pub fn get(&self, secret: &Secret, scope: &Scope) -> SigningKey {
        // No part of a scope holds a slash, so this names the pair unambiguously.
        let mut name = digest::Context::new(&digest::SHA256);
        for part in [&scope.date, "/", &scope.region, "/", &scope.service, "/", secret.expose()] {
            name.update(part.as_bytes());
        }
        let name = to_array(name.finish().as_ref());
        self.0.get(&name).unwrap_or_else(|| {
            let key = SigningKey::derive(secret, scope);
            self.0.insert(name, key.clone());
            key
        })
    }
}
