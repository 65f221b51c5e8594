//! A request for a change, and what tells a resend of it.

use auth::sigv4::sha256;
use records::log::Receipt;

use crate::{Caller, Error, Result};

const MAX_KEY_BYTES: usize = 255;

type Hash = [u8; 32];

/// A request for a change: who sent it, and what tells a resend of it.
#[derive(Debug, Clone)]
pub struct Request {
    pub caller: Caller,
    key: Option<Hash>,
    digest: Hash,
}

impl Request {
    /// `content` is all that the request says: its operation, its target and its body, or the body's hash.
    pub fn new(caller: Caller, idempotency_key: Option<&[u8]>, content: &[&[u8]]) -> Result<Self> {
        if idempotency_key.is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
            return Err(Error::Invalid(format!("An Idempotency-Key has 1 to {MAX_KEY_BYTES} bytes")));
        }
        let key = idempotency_key.map(|key| hash(&[b"key", caller.principal().as_bytes(), key]));
        Ok(Self { caller, key, digest: hash(content) })
    }

    /// For a change that a client may mean twice, such as setting a property: only a key marks a resend.
    pub(crate) fn receipt(&self) -> Receipt {
        Receipt { key: self.key, content: None, digest: self.digest }
    }

    /// For a change with something unique in it, such as a new snapshot: its content marks a resend too.
    pub(crate) fn unique_receipt(&self) -> Receipt {
        let content = hash(&[b"content", self.caller.principal().as_bytes(), &self.digest]);
        Receipt { content: Some(content), ..self.receipt() }
    }
}

fn hash(parts: &[&[u8]]) -> Hash {
    let mut joined = Vec::with_capacity(256);
    for part in parts {
        joined.extend((part.len() as u64).to_be_bytes());
        joined.extend(*part);
    }
    sha256(&joined)
}
