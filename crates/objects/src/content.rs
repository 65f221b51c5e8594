//! Which blobs hold an object's bytes.

use store::{Cell, Column};
use uuid::Uuid;

/// One blob, and the length of its plaintext.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) blob: Uuid,
    pub(crate) len: u64,
}

/// Blobs end to end. Stored as one byte that says whether they hold a Zstandard frame, then each
/// blob's id and big-endian length.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Content {
    pub(crate) compressed: bool,
    pub(crate) extents: Vec<Extent>,
}

impl Content {
    /// The length of the blobs' plaintext, before any decompression.
    pub(crate) fn len(&self) -> u64 {
        self.extents.iter().map(|extent| extent.len).sum()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![u8::from(self.compressed)];
        for extent in &self.extents {
            bytes.extend_from_slice(extent.blob.as_bytes());
            bytes.extend_from_slice(&extent.len.to_be_bytes());
        }
        bytes
    }
}

impl Column for Content {
    fn from_cell(cell: Cell) -> Option<Self> {
        let bytes = Vec::<u8>::from_cell(cell)?;
        let (&form @ (0 | 1), mut rest) = bytes.split_first()? else { return None };
        let mut extents = Vec::new();
        while !rest.is_empty() {
            let (blob, after_blob) = rest.split_first_chunk()?;
            let (len, after_len) = after_blob.split_first_chunk()?;
            extents.push(Extent { blob: Uuid::from_bytes(*blob), len: u64::from_be_bytes(*len) });
            rest = after_len;
        }
        Some(Self { compressed: form == 1, extents })
    }
}
