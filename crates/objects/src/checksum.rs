//! S3's checksums of whole objects and of parts.

use std::fmt;

use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc_fast::CrcAlgorithm;
use etag::Md5;

/// A way to compute a checksum.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Crc32,
    Crc32c,
    Crc64Nvme,
    Sha1,
    Sha256,
    Sha512,
    Md5,
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: [Self; 7] =
        [Self::Crc32, Self::Crc32c, Self::Crc64Nvme, Self::Sha1, Self::Sha256, Self::Sha512, Self::Md5];
    /// What is kept when a client names none, as on AWS.
    pub const DEFAULT: Self = Self::Crc64Nvme;

    /// S3's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Crc32 => "CRC32",
            Self::Crc32c => "CRC32C",
            Self::Crc64Nvme => "CRC64NVME",
            Self::Sha1 => "SHA1",
            Self::Sha256 => "SHA256",
            Self::Sha512 => "SHA512",
            Self::Md5 => "MD5",
        }
    }

    /// The algorithm of this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|algorithm| algorithm.name().eq_ignore_ascii_case(name))
    }

    /// Whether the checksum of a whole object follows from those of its parts.
    pub fn combines(self) -> bool {
        self.crc().is_some()
    }

    /// The checksum of `bytes`.
    pub fn checksum(self, bytes: &[u8]) -> Checksum {
        let mut hasher = Hasher::new(self);
        hasher.update(bytes);
        hasher.finish()
    }

    fn width(self) -> usize {
        match self {
            Self::Crc32 | Self::Crc32c => 4,
            Self::Crc64Nvme => 8,
            Self::Sha1 => 20,
            Self::Sha256 => 32,
            Self::Sha512 => 64,
            Self::Md5 => 16,
        }
    }

    fn crc(self) -> Option<CrcAlgorithm> {
        match self {
            Self::Crc32 => Some(CrcAlgorithm::Crc32IsoHdlc),
            Self::Crc32c => Some(CrcAlgorithm::Crc32Iscsi),
            Self::Crc64Nvme => Some(CrcAlgorithm::Crc64Nvme),
            Self::Sha1 | Self::Sha256 | Self::Sha512 | Self::Md5 => None,
        }
    }
}

/// A checksum. It displays as S3 writes it: base64, then `-N` if it is a checksum of N parts' checksums.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checksum {
    pub algorithm: Algorithm,
    pub digest: Vec<u8>,
    /// The number of parts, if this is a composite checksum.
    pub parts: Option<usize>,
    /// The digests of the parts that the object was uploaded in, end to end, if they were kept.
    of_parts: Vec<u8>,
}

impl Checksum {
    /// Reads the displayed form.
    pub fn parse(algorithm: Algorithm, text: &str) -> Option<Self> {
        let (text, parts) = match text.split_once('-') {
            Some((text, parts)) => (text, Some(parts.parse().ok()?)),
            None => (text, None),
        };
        let digest = STANDARD.decode(text).ok().filter(|digest| digest.len() == algorithm.width())?;
        Some(Self { algorithm, digest, parts, of_parts: Vec::new() })
    }

    /// The checksum of the part at `index`, of an object that has `count` parts.
    pub(crate) fn of_part(&self, index: usize, count: usize) -> Option<Self> {
        let (algorithm, is_alone) = (self.algorithm, count == 1 && self.parts.is_none());
        let all = if is_alone { &self.digest } else { &self.of_parts };
        let digest =
            all.chunks(algorithm.width()).nth(index).filter(|_| all.len() == count * algorithm.width())?;
        Some(Self::whole(algorithm, digest.to_vec()))
    }

    /// Keeps the checksums of the parts with this one.
    pub(crate) fn with_parts(self, parts: &[(&Self, u64)]) -> Self {
        if parts.len() == 1 && self.parts.is_none() {
            return self;
        }
        Self { of_parts: parts.iter().flat_map(|(part, _)| &part.digest).copied().collect(), ..self }
    }

    fn whole(algorithm: Algorithm, digest: Vec<u8>) -> Self {
        Self { algorithm, digest, parts: None, of_parts: Vec::new() }
    }

    /// The checksum of the parts' checksums.
    pub(crate) fn composite(algorithm: Algorithm, parts: &[(&Self, u64)]) -> Self {
        let mut hasher = Hasher::new(algorithm);
        parts.iter().for_each(|(part, _)| hasher.update(&part.digest));
        Self { parts: Some(parts.len()), ..hasher.finish() }
    }

    /// The checksum of the parts' bytes end to end, given their checksums and sizes.
    pub(crate) fn combined(algorithm: Algorithm, parts: &[(&Self, u64)]) -> Option<Self> {
        let crc = algorithm.crc()?;
        let whole = parts.iter().fold(0, |whole, (part, size)| {
            let part = part.digest.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
            crc_fast::checksum_combine(crc, whole, part, *size)
        });
        Some(Self::of_crc(algorithm, whole))
    }

    fn of_crc(algorithm: Algorithm, crc: u64) -> Self {
        Self::whole(algorithm, crc.to_be_bytes().into_iter().skip(8 - algorithm.width()).collect())
    }

    /// The algorithm, the displayed form, and any digests of parts in base64, with colons between them.
    pub(crate) fn encode(&self) -> String {
        let colon = if self.of_parts.is_empty() { "" } else { ":" };
        format!("{}:{self}{colon}{}", self.algorithm.name(), STANDARD.encode(&self.of_parts))
    }

    pub(crate) fn decode(text: &str) -> Option<Self> {
        let (name, value) = text.split_once(':')?;
        let (value, of_parts) = value.split_once(':').unwrap_or((value, ""));
        Some(Self {
            of_parts: STANDARD.decode(of_parts).ok()?,
            ..Self::parse(Algorithm::named(name)?, value)?
        })
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(&self.digest))?;
        self.parts.map_or(Ok(()), |parts| write!(f, "-{parts}"))
    }
}

/// A checksum in the making.
pub(crate) struct Hasher {
    algorithm: Algorithm,
    state: State,
}

enum State {
    Crc(Box<crc_fast::Digest>),
    Sha(digest::Context),
    Md5(Md5),
}

impl Hasher {
    pub(crate) fn new(algorithm: Algorithm) -> Self {
        let state = match (algorithm.crc(), algorithm) {
            (Some(crc), _) => State::Crc(Box::new(crc_fast::Digest::new(crc))),
            (None, Algorithm::Sha1) => State::Sha(digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY)),
            (None, Algorithm::Sha512) => State::Sha(digest::Context::new(&digest::SHA512)),
            (None, Algorithm::Md5) => State::Md5(Md5::default()),
            (None, _) => State::Sha(digest::Context::new(&digest::SHA256)),
        };
        Self { algorithm, state }
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::Crc(crc) => crc.update(bytes),
            State::Sha(sha) => sha.update(bytes),
            State::Md5(md5) => md5.update(bytes),
        }
    }

    pub(crate) fn finish(self) -> Checksum {
        let algorithm = self.algorithm;
        match self.state {
            State::Crc(crc) => Checksum::of_crc(algorithm, crc.finalize()),
            State::Sha(sha) => Checksum::whole(algorithm, sha.finish().as_ref().to_vec()),
            State::Md5(md5) => Checksum::whole(algorithm, md5.finish().to_vec()),
        }
    }
}
