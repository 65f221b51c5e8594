use std::collections::BTreeMap;
use std::ops::Range;

use store::{Cell, Column, Row};
use uuid::Uuid;

use crate::Checksum;
use crate::blobs::NewBlob;
use crate::content::{Content, Extent};

/// The headers that are stored with an object and served with it, by lower-case name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers(pub BTreeMap<String, String>);

impl Headers {
    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&self.0).unwrap_or_default()
    }
}

impl Column for Headers {
    fn from_cell(cell: Cell) -> Option<Self> {
        serde_json::from_slice(&Vec::from_cell(cell)?).ok().map(Self)
    }
}

impl Column for Checksum {
    fn from_cell(cell: Cell) -> Option<Self> {
        Self::decode(&String::from_cell(cell)?)
    }
}

/// What a key holds. It never changes: a write makes another, with another version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub version: Uuid,
    pub size: u64,
    /// Without quotes.
    pub etag: String,
    /// Milliseconds since the epoch.
    pub modified_at: i64,
    pub checksum: Option<Checksum>,
    pub headers: Headers,
    pub(crate) content: Content,
}

/// The columns that [`Object::from_row`] reads, as a literal for `concat!`.
macro_rules! object_columns {
    () => {
        "version, size, etag, modified_at, checksum, headers, content"
    };
}
pub(crate) use object_columns;

impl Object {
    pub(crate) fn from_row(row: &mut Row) -> Result<Self, store::Error> {
        Ok(Self {
            version: row.take()?,
            size: row.take()?,
            etag: row.take()?,
            modified_at: row.take()?,
            checksum: row.take()?,
            headers: row.take()?,
            content: row.take()?,
        })
    }

    /// Whether the catalog wrote it, as a metadata document.
    pub fn is_document(&self) -> bool {
        self.content.is_document()
    }

    /// The offsets of each part that it was uploaded in. An object that came whole has one.
    pub fn parts(&self) -> Vec<Range<u64>> {
        if self.is_link() || self.content.is_document() {
            return std::iter::once(0..self.size).collect();
        }
        let mut end = 0;
        let offsets = |extent: &Extent| {
            let start = end;
            end += extent.len;
            start..end
        };
        self.content.extents.iter().map(offsets).collect()
    }

    /// The checksum of the part with this number, counting from 1, if that is known.
    pub fn checksum_of_part(&self, number: usize) -> Option<Checksum> {
        let is_whole = self.is_link() || self.content.is_document();
        let count = if is_whole { 1 } else { self.content.extents.len() };
        self.checksum.as_ref()?.of_part(number.checked_sub(1)?, count)
    }

    /// The id and length of each blob that holds its bytes.
    pub fn blobs(&self) -> impl Iterator<Item = (Uuid, u64)> {
        self.content.extents.iter().map(|extent| (extent.blob, extent.len))
    }

    /// The same bytes, ready to be put under another key. They are shared, not copied.
    pub fn copy(&self) -> Staged {
        Staged {
            version: Uuid::now_v7(),
            size: self.size,
            etag: self.etag.clone(),
            checksums: self.checksum.iter().cloned().collect(),
            headers: self.headers.clone(),
            content: self.content.clone(),
            new_blob: None,
        }
    }
}

/// An object that no key names yet. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Staged {
    /// The version that the object will have.
    pub version: Uuid,
    pub size: u64,
    pub etag: String,
    /// An object keeps the first, and a part keeps all.
    pub checksums: Vec<Checksum>,
    pub headers: Headers,
    pub(crate) content: Content,
    /// The blob, if the store does not know of it yet.
    pub(crate) new_blob: Option<NewBlob>,
}

impl Staged {
    /// What it adds to its table's [usage](crate::usage).
    pub fn stored_size(&self) -> u64 {
        self.content.own_len()
    }

    pub(crate) fn to_object(&self, now: i64) -> Object {
        Object {
            version: self.version,
            size: self.size,
            etag: self.etag.clone(),
            modified_at: now,
            checksum: self.checksums.first().cloned(),
            headers: self.headers.clone(),
            content: self.content.clone(),
        }
    }
}
