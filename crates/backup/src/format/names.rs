//! What the files at a location are called. Numbers are padded, so that names sort in their order.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The continuous backup is a folder of its own, so that pruning it cannot touch a one-off backup.
pub(crate) const CONTINUOUS: &str = "continuous";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const CHUNKS: &str = "chunks";
pub(crate) const KEYS: &str = "keys";
pub(crate) const BASES: &str = "bases";
pub(crate) const EPOCHS: &str = "epochs";
pub(crate) const LOG: &str = "log";
/// Whose one-off backups these are.
pub(crate) const OWNER: &str = "blobs/identity";
/// Before the time of a one-off backup.
pub(crate) const RECORDS: &str = "records-";

/// Sixteen bytes of a keyed hash of a chunk's content.
pub(crate) type ChunkId = Uuid;

/// A place in the continuous backup. Each server that takes it over starts an epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) epoch: u64,
    pub(crate) number: u64,
}

impl Position {
    pub(crate) fn next(self) -> Self {
        Self { number: self.number + 1, ..self }
    }

    pub(crate) fn segment(self) -> String {
        format!("{LOG}/{:06}/{:06}-{:012}", self.epoch, self.epoch, self.number)
    }

    /// Reads the last part of a segment's path.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (epoch, number) = name.split_once('-')?;
        Some(Self { epoch: epoch.parse().ok()?, number: number.parse().ok()? })
    }
}

/// A base holds the whole state at its position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BaseName {
    pub(crate) position: Position,
    pub(crate) time: i64,
}

impl BaseName {
    pub(crate) fn path(self) -> String {
        format!("{BASES}/{:06}-{:012}-{}", self.position.epoch, self.position.number, stamp(self.time))
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (position, time) = name.rsplit_once('-')?;
        Some(Self { position: Position::parse(position)?, time: parse_stamp(time)? })
    }
}

pub(crate) fn blob(id: Uuid) -> String {
    format!("{BLOBS}/{:02x}/{}", id.as_bytes()[15], id.simple())
}

pub(crate) fn chunk(id: ChunkId) -> String {
    format!("{CHUNKS}/{:02x}/{}", id.as_bytes()[15], id.simple())
}

/// Reads the last part of a blob's or a chunk's path.
pub(crate) fn parse_id(name: &str) -> Option<Uuid> {
    Uuid::try_parse(name).ok()
}

pub(crate) fn epoch(number: u64) -> String {
    format!("{EPOCHS}/{number:06}")
}

pub(crate) fn one_off(time: i64) -> String {
    format!("{RECORDS}{}", stamp(time))
}

pub(crate) fn parse_one_off(name: &str) -> Option<i64> {
    parse_stamp(name.strip_prefix(RECORDS)?)
}

/// What a file's encryption is bound to: its path, unless it is a one-off backup, which people may rename.
pub(super) fn role(name: &str) -> &str {
    if name.contains('/') { name } else { RECORDS }
}

fn stamp(millis: i64) -> String {
    Timestamp::from_millisecond(millis).unwrap_or_default().strftime("%Y%m%dT%H%M%S%.3fZ").to_string()
}

fn parse_stamp(text: &str) -> Option<i64> {
    let time = DateTime::strptime("%Y%m%dT%H%M%S%.fZ", text).ok()?;
    Some(TimeZone::UTC.to_timestamp(time).ok()?.as_millisecond())
}
