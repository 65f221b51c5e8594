//! The chain of signatures in an `aws-chunked` body.

use std::fmt;

use super::{ALGORITHM, EMPTY_SHA256, Error, Signature, SigningKey, from_hex, sha256_hex};

/// Verifies a body's chunks in order. Each signature covers the one before it, so no chunk can be dropped
/// or moved; but only the final, empty chunk proves that the body is whole, so the reader must demand it.
pub struct ChunkVerifier {
    key: SigningKey,
    /// The request's time and scope, as the two lines that every signed text repeats.
    context: String,
    previous: [u8; 32],
}

impl ChunkVerifier {
    pub(super) fn new(seed: &Signature, key: &SigningKey) -> Self {
        let context = format!("{}\n{}", seed.timestamp, seed.scope);
        Self { key: key.clone(), context, previous: seed.bytes }
    }

    /// Checks the next chunk, given the SHA-256 of its data and the hex value of `chunk-signature`.
    pub fn chunk(&mut self, data_sha256: &[u8], signature: &str) -> Result<(), Error> {
        self.link("PAYLOAD", &format!("{EMPTY_SHA256}\n{}", hex::encode(data_sha256)), signature)
    }

    /// Checks the trailers (names and values, without the signature) after the final chunk, given the value
    /// of `x-amz-trailer-signature`.
    pub fn trailers(&mut self, trailers: &[(&str, &str)], signature: &str) -> Result<(), Error> {
        let mut sorted: Vec<_> = trailers.iter().map(|(n, v)| (n.to_ascii_lowercase(), v.trim())).collect();
        sorted.sort();
        let lines: String = sorted.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        self.link("TRAILER", &sha256_hex(lines.as_bytes()), signature)
    }

    fn link(&mut self, kind: &str, hashes: &str, signature: &str) -> Result<(), Error> {
        let signature = from_hex(signature.trim()).ok_or(Error::Mismatch)?;
        let text = format!("{ALGORITHM}-{kind}\n{}\n{}\n{hashes}", self.context, hex::encode(self.previous));
        self.key.check(&text, &signature)?;
        self.previous = signature;
        Ok(())
    }
}

impl fmt::Debug for ChunkVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChunkVerifier").finish_non_exhaustive()
    }
}
