//! The file that makes a state of the database restorable. It is written after everything that it names.

use store::{Cell, Row};
use uuid::Uuid;

use super::{Block, ChunkId, STORED_BLOBS};
use crate::Result;

const TIME: &str = "point time";
const CHAIN_START: &str = "chain start";
const CHUNKS: &str = "point chunks";
const LOG_START: &str = "log start";
const LOG_BLOBS: &str = "log blobs";
const LOG_CHUNKS: &str = "log chunks";

/// A base, a one-off backup, or a segment of the log. A segment has rows of its own too.
#[derive(Default)]
pub(crate) struct Point {
    /// When the snapshot was taken, in milliseconds since the epoch.
    pub(crate) time: i64,
    /// Marks a segment without rows: what changed before it is not known, and a base with its number follows.
    pub(crate) starts_chain: bool,
    pub(crate) chunks: Vec<ChunkRef>,
    /// A segment's new blobs. A base lists its blobs in chunks.
    pub(crate) blobs: Vec<Uuid>,
    pub(crate) log: Option<LogSummary>,
}

#[derive(Clone)]
pub(crate) struct ChunkRef {
    pub(crate) id: ChunkId,
    /// The one section of a base's chunk. Empty for a segment's, which has several.
    pub(crate) section: String,
    /// The id of its first small blob, by which a repair finds the chunk.
    pub(crate) first: Option<Uuid>,
}

/// What the segments from `start` up to a base's own number name, so that pruning need not read them.
#[derive(Clone, Default)]
pub(crate) struct LogSummary {
    pub(crate) start: u64,
    pub(crate) blobs: Vec<Uuid>,
    pub(crate) chunks: Vec<ChunkId>,
}

impl Point {
    pub(crate) fn add_to(&self, block: &mut Block) {
        block.push(TIME, vec![Cell::Int(self.time)]);
        if self.starts_chain {
            block.push(CHAIN_START, Vec::new());
        }
        for ChunkRef { id, section, first } in &self.chunks {
            let first = first.map_or(Cell::Null, Into::into);
            block.push(CHUNKS, vec![(*id).into(), Cell::Bytes(section.clone().into()), first]);
        }
        self.blobs.iter().for_each(|id| block.push_id(STORED_BLOBS, *id));
        if let Some(log) = &self.log {
            block.push(LOG_START, vec![Cell::Int(log.start as i64)]);
            log.blobs.iter().for_each(|id| block.push_id(LOG_BLOBS, *id));
            log.chunks.iter().for_each(|id| block.push_id(LOG_CHUNKS, *id));
        }
    }

    pub(crate) fn take_from(block: &mut Block) -> Result<Self> {
        let time = block.take(TIME, Row::take)?.pop();
        let chunk =
            |row: &mut Row| Ok(ChunkRef { id: row.take()?, section: row.take()?, first: row.take()? });
        let (blobs, chunks) = (block.take(LOG_BLOBS, Row::take)?, block.take(LOG_CHUNKS, Row::take)?);
        Ok(Self {
            time: time.ok_or_else(|| store::Error::Dump("a point of the backup has no time".into()))?,
            starts_chain: !block.take(CHAIN_START, |_| Ok(()))?.is_empty(),
            chunks: block.take(CHUNKS, chunk)?,
            blobs: block.take(STORED_BLOBS, Row::take)?,
            log: block.take(LOG_START, Row::take)?.pop().map(|start| LogSummary { start, blobs, chunks }),
        })
    }
}
