//! The snapshot log and the metadata log.
//!
//! Java refuses to read a table whose logs step back by more than a minute, or end more than a minute after
//! `last-updated-ms`. Its clients apply the same test, by their own clock, before they send a commit. So a time
//! from a wrong clock must never enter a log.

use std::sync::Arc;

use serde::Serialize;

use crate::error::ensure;
use crate::json::{Decode, Json, Object};
use crate::list::{Item, List};
use crate::{Properties, Result, properties};

/// How far a log may step back.
pub(super) const SKEW_MS: i64 = 60_000;
/// How far a logged time may be ahead of the server's. The rest of the skew is left to the next writer's clock.
const LEAD_MS: i64 = 10_000;

const PREVIOUS_VERSIONS_MAX: &str = "write.metadata.previous-versions-max";
const DEFAULT_PREVIOUS_VERSIONS: i32 = 100;

/// When a snapshot became the current one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotLogEntry {
    pub timestamp_ms: i64,
    pub snapshot_id: i64,
}

impl Decode<'_> for SnapshotLogEntry {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(Self {
            timestamp_ms: object.required("timestamp-ms")?,
            snapshot_id: object.required("snapshot-id")?,
        })
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MetadataLogEntry {
    pub timestamp_ms: i64,
    pub metadata_file: String,
}

impl Decode<'_> for MetadataLogEntry {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let timestamp_ms = object.required("timestamp-ms")?;
        Ok(Self { timestamp_ms, metadata_file: object.required("metadata-file")? })
    }
}

fn may_follow(earlier: i64, later: i64) -> bool {
    later.checked_sub(earlier).is_some_and(|step| step >= -SKEW_MS)
}

/// Checks the times of a log, followed by that of its document.
pub(super) fn check_order(
    name: &str,
    mut times: impl Iterator<Item = i64>,
    last_updated_ms: i64,
) -> Result<()> {
    let Some(mut earlier) = times.next() else { return Ok(()) };
    for later in times {
        ensure!(may_follow(earlier, later), "Invalid {name}: the time steps back from {earlier} to {later}");
        earlier = later;
    }
    ensure!(
        may_follow(earlier, last_updated_ms),
        "Invalid update timestamp {last_updated_ms}: before last {name} entry at {earlier}"
    );
    Ok(())
}

/// Logs a snapshot at the time that its writer claims, if that is plausible, and otherwise at `now_ms`.
pub(super) fn log_snapshot(
    log: &mut List<SnapshotLogEntry>,
    snapshot_id: i64,
    claimed_ms: Option<i64>,
    now_ms: i64,
) -> Result<()> {
    let plausible = |time: &i64| {
        (0..=now_ms.saturating_add(LEAD_MS)).contains(time)
            && log.last().is_none_or(|last| may_follow(last.timestamp_ms, *time))
    };
    let timestamp_ms = claimed_ms.filter(plausible).unwrap_or(now_ms);
    log.push(Item::new(SnapshotLogEntry { timestamp_ms, snapshot_id })?);
    Ok(())
}

/// How many earlier documents the metadata log names.
pub(super) fn metadata_log_limit(properties: &Properties) -> Result<usize> {
    let limit = properties::integer(properties, PREVIOUS_VERSIONS_MAX)?.unwrap_or(DEFAULT_PREVIOUS_VERSIONS);
    Ok(usize::try_from(limit).unwrap_or(0).max(1))
}

pub(super) fn log_document(
    log: &mut List<Arc<MetadataLogEntry>>,
    entry: MetadataLogEntry,
    limit: usize,
) -> Result<()> {
    log.0.drain(..(log.0.len() + 1).saturating_sub(limit));
    log.push(Item::new(Arc::new(entry))?);
    Ok(())
}
