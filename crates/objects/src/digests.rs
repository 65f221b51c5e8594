//! Holds a body to what its sender said of it.

use etag::Md5;
use uuid::Uuid;

use crate::checksum::Hasher;
use crate::{Algorithm, Checksum, Refusal};

/// What a request says of its body.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    /// The length that was announced, for finding room. HTTP holds the body to it.
    pub length: Option<u64>,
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
        self.verify(body, trailer).map(drop)
    }

    /// The same, giving its hashes.
    pub(crate) fn verify(&self, body: &[u8], trailer: Option<&Checksum>) -> Result<Verified, Refusal> {
        let mut checksums = Checksums::new(self);
        checksums.update(body);
        self.conclude(Md5::of(body), checksums, trailer)
    }

    /// Checks a body by its hashes.
    pub(crate) fn conclude(
        &self,
        md5: [u8; 16],
        checksums: Checksums,
        trailer: Option<&Checksum>,
    ) -> Result<Verified, Refusal> {
        let computed = checksums.finish();
        let of = |algorithm| computed.iter().find(|checksum| checksum.algorithm == algorithm);
        if self.sha256.is_some_and(|sent| of(Algorithm::Sha256).is_none_or(|found| found.digest != sent)) {
            return Err(Refusal::PayloadMismatch);
        }
        if self.md5.is_some_and(|sent| sent != md5) {
            return Err(Refusal::BadDigest("Content-MD5"));
        }
        if let Some(wrong) = self.checksum.iter().chain(trailer).find(|sent| !computed.contains(sent)) {
            return Err(Refusal::BadDigest(wrong.algorithm.name()));
        }
        let mut checksums: Vec<_> = self.kept().into_iter().filter_map(of).cloned().collect();
        checksums.dedup();
        Ok(Verified { etag: hex::encode(md5), checksums })
    }

    /// The algorithms whose checksums are kept, the client's choice first.
    fn kept(&self) -> Vec<Algorithm> {
        let named = self.checksum.iter().map(|checksum| checksum.algorithm);
        let kept: Vec<_> = named.chain(self.algorithms.iter().copied()).collect();
        if kept.is_empty() { vec![Algorithm::DEFAULT] } else { kept }
    }
}

/// The hashes of a body that is what its sender said.
pub(crate) struct Verified {
    pub(crate) etag: String,
    pub(crate) checksums: Vec<Checksum>,
}

/// Every hash but MD5 that one body needs, each computed once.
pub(crate) struct Checksums(Vec<Hasher>);

impl Checksums {
    pub(crate) fn new(expected: &Expected) -> Self {
        let mut needed = expected.kept();
        needed.extend(expected.sha256.map(|_| Algorithm::Sha256));
        let algorithms = Algorithm::ALL.into_iter().filter(|algorithm| needed.contains(algorithm));
        Self(algorithms.map(Hasher::new).collect())
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.0.iter_mut().for_each(|hasher| hasher.update(bytes));
    }

    pub(crate) fn finish(self) -> Vec<Checksum> {
        self.0.into_iter().map(Hasher::finish).collect()
    }
}

/// The ETag of an object whose MD5 is not worked out. It has the form of a multipart upload's, which no client takes for a
/// digest of the bytes.
pub(crate) fn opaque_etag(version: Uuid) -> String {
    format!("{}-1", version.simple())
}
