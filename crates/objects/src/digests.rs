//! Holds a body to what its sender said of it.

use md5::{Digest, Md5};

use crate::checksum::Hasher;
use crate::{Algorithm, Checksum, Refusal};

/// What a request says of its body.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    /// From `Content-MD5`.
    pub md5: Option<[u8; 16]>,
    /// The hash that the request's signature covers.
    pub sha256: Option<[u8; 32]>,
    /// From an `x-amz-checksum-*` header.
    pub checksum: Option<Checksum>,
    /// Further checksums to compute and keep, such as the one that a trailer will bring.
    pub algorithms: Vec<Algorithm>,
}

impl Expected {
    /// Checks a body that is held whole, and the checksum that came after it.
    pub fn check(&self, body: &[u8], trailer: Option<&Checksum>) -> Result<(), Refusal> {
        let mut digests = Digests::new(self);
        digests.update(body);
        digests.finish(self, trailer).map(drop)
    }

    /// The algorithms whose checksums are kept, the client's choice first.
    fn kept(&self) -> Vec<Algorithm> {
        let named = self.checksum.iter().map(|checksum| checksum.algorithm);
        let kept: Vec<_> = named.chain(self.algorithms.iter().copied()).collect();
        if kept.is_empty() { vec![Algorithm::DEFAULT] } else { kept }
    }
}

/// Every hash that one body needs, each computed once.
pub(crate) struct Digests {
    md5: Md5,
    hashers: Vec<Hasher>,
}

/// The hashes of a body that is what its sender said.
pub(crate) struct Verified {
    pub(crate) etag: String,
    pub(crate) checksums: Vec<Checksum>,
}

impl Digests {
    pub(crate) fn new(expected: &Expected) -> Self {
        let mut needed = expected.kept();
        needed.extend(expected.sha256.map(|_| Algorithm::Sha256));
        let algorithms = Algorithm::ALL.into_iter().filter(|algorithm| needed.contains(algorithm));
        Self { md5: Md5::new(), hashers: algorithms.map(Hasher::new).collect() }
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.md5.update(bytes);
        self.hashers.iter_mut().for_each(|hasher| hasher.update(bytes));
    }

    pub(crate) fn finish(self, expected: &Expected, trailer: Option<&Checksum>) -> Result<Verified, Refusal> {
        let md5: [u8; 16] = self.md5.finalize().into();
        let computed: Vec<_> = self.hashers.into_iter().map(Hasher::finish).collect();
        let of = |algorithm| computed.iter().find(|checksum| checksum.algorithm == algorithm);
        if expected.sha256.is_some_and(|sent| of(Algorithm::Sha256).is_none_or(|found| found.digest != sent))
        {
            return Err(Refusal::PayloadMismatch);
        }
        if expected.md5.is_some_and(|sent| sent != md5) {
            return Err(Refusal::BadDigest("Content-MD5"));
        }
        if let Some(wrong) = expected.checksum.iter().chain(trailer).find(|sent| !computed.contains(sent)) {
            return Err(Refusal::BadDigest(wrong.algorithm.name()));
        }
        let mut checksums: Vec<_> = expected.kept().into_iter().filter_map(of).cloned().collect();
        checksums.dedup();
        Ok(Verified { etag: hex::encode(md5), checksums })
    }
}
