//! Which blobs hold an object's bytes.

use std::sync::Arc;

use store::{Cell, Column};
use uuid::Uuid;

use crate::Link;

/// The first byte of a stored link.
pub(crate) const LINK_FORM: u8 = 2;

/// One blob, and the length of its plaintext.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) blob: Uuid,
    pub(crate) len: u64,
}

/// How an object's bytes come from its blobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// End to end.
    Plain = 0,
    /// They hold one Zstandard frame.
    Compressed = 1,
    /// The first is a compressed document, and the second a patch on it.
    Patched = 3,
}

/// Stored as one byte for the form, then each blob's id and big-endian length. A link has no blobs, and is stored
/// as [`LINK_FORM`] and then itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Content {
    pub(crate) form: Form,
    pub(crate) extents: Vec<Extent>,
    pub(crate) link: Option<Arc<Link>>,
}

impl Content {
    /// Whether the catalog wrote it, as a metadata document.
    pub(crate) fn is_document(&self) -> bool {
        self.form != Form::Plain
    }

    /// The length of the blobs' plaintext, before any decompression.
    pub(crate) fn len(&self) -> u64 {
        self.link
            .as_ref()
            .map_or_else(|| self.extents.iter().map(|extent| extent.len).sum(), |link| link.size)
    }

    /// The bytes that are stored for it alone: a patch rests on another document's.
    pub(crate) fn own_len(&self) -> u64 {
        self.extents.iter().skip(usize::from(self.form == Form::Patched)).map(|extent| extent.len).sum()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        if let Some(link) = &self.link {
            return [vec![LINK_FORM], link.encode()].concat();
        }
        let mut bytes = vec![self.form as u8];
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
        if let [LINK_FORM, link @ ..] = bytes.as_slice() {
            let link = Some(Arc::new(Link::decode(link)?));
            return Some(Self { form: Form::Plain, extents: Vec::new(), link });
        }
        let (&form, mut rest) = bytes.split_first()?;
        let form =
            [Form::Plain, Form::Compressed, Form::Patched].into_iter().find(|known| *known as u8 == form)?;
        let mut extents = Vec::new();
        while !rest.is_empty() {
            let (blob, after_blob) = rest.split_first_chunk()?;
            let (len, after_len) = after_blob.split_first_chunk()?;
            extents.push(Extent { blob: Uuid::from_bytes(*blob), len: u64::from_be_bytes(*len) });
            rest = after_len;
        }
        Some(Self { form, extents, link: None })
    }
}
