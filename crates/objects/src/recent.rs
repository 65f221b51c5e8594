//! The bytes of the small objects that were read lately. Every query of a table reads the same manifests again.
//!
//! A blob never changes, so an entry is never out of date. Whether its object still exists, and who may read it,
//! are asked of the store each time.

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use store::Tx;
use uuid::Uuid;

use crate::content::Form;
use crate::index::Existing;
use crate::read::Known;
use crate::stage::INLINE_BODY;
use crate::{Error, Objects, Readable, blobs};

const CAPACITY_BYTES: u64 = 8 << 20;
const TYPICAL_BYTES: u64 = 8 << 10;
/// About what an entry takes beside its bytes.
const ENTRY_BYTES: u64 = 128;

pub(crate) struct Recent(Cache<Uuid, Bytes, ByLength>);

#[derive(Clone)]
struct ByLength;

impl Weighter<Uuid, Bytes> for ByLength {
    fn weight(&self, _: &Uuid, plain: &Bytes) -> u64 {
        ENTRY_BYTES + plain.len() as u64
    }
}

impl Recent {
    pub(crate) fn new() -> Self {
        Self(Cache::with_weighter((CAPACITY_BYTES / TYPICAL_BYTES) as usize, CAPACITY_BYTES, ByLength))
    }

    pub(crate) fn keep(&self, blob: Uuid, plain: Bytes) {
        self.0.insert(blob, plain);
    }
}

impl Objects {
    /// Readies the current object for a client, in the transaction that found it. A small one may come from memory, so this is
    /// not for checking what is stored.
    pub fn offer(&self, tx: &mut Tx, existing: &Existing) -> Result<Option<Readable>, Error> {
        let (Some(object), located) = (&existing.current, existing.located.clone()) else { return Ok(None) };
        let known = match (object.content.form, object.content.extents.as_slice()) {
            (Form::Plain, [only]) if only.len <= INLINE_BODY as u64 => match self.recent.0.get(&only.blob) {
                Some(plain) => Known::Plain(plain),
                None => Known::ToKeep(located.map_or_else(|| blobs::locate(tx, only.blob), Ok)?),
            },
            _ => located.map_or(Known::Nothing, Known::Place),
        };
        Ok(Some(Readable { known, ..object.into() }))
    }
}
