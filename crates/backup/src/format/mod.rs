//! The files at a backup location, as `docs/reference/backup-format.md` describes them.

mod block;
mod envelope;
pub(crate) mod names;
mod point;

pub(crate) use self::block::{Block, DELETED, SMALL_BLOBS, STORED_BLOBS};
pub(crate) use self::envelope::{Keys, is_envelope, is_intact};
pub(crate) use self::names::{BaseName, ChunkId, Position};
pub(crate) use self::point::{ChunkRef, LogSummary, Point};

/// Reads `bytes` in each way that a file of a backup is read, for the fuzzer: as they are, and as the content of an
/// authentic file.
#[doc(hidden)]
pub fn parse_any(bytes: &[u8]) {
    if let Ok(keys) = blob::MasterKey::from_hex(&"0".repeat(64))
        .map_err(Into::into)
        .and_then(|key| Keys::new(key, Vec::new()))
    {
        drop(keys.open("fuzz", &bytes.to_vec().into()));
    }
    drop(Block::decode(bytes, bytes).and_then(|mut block| Point::take_from(&mut block)));
}
