//! A state of a table, as people name it: a snapshot's id, a branch, a tag, a timestamp or an age.

use metadata::{RefKind, Snapshot, TableMetadata};

use crate::properties::duration;
use crate::{Error, Result};

/// How far a caller's clock may be ahead of ours.
const CLOCK_SKEW_MS: i64 = 60_000;

/// An earlier state of a table.
#[derive(Debug, Clone, Copy)]
pub struct Moment<'a> {
    pub snapshot: &'a Snapshot,
    /// As in the engines, a branch has the table's present columns, and any other state those that it was written with.
    pub schema_id: Option<i32>,
}

impl<'a> Moment<'a> {
    /// What `when` means at the time `now`.
    pub fn find(metadata: &'a TableMetadata, when: &str, now: i64) -> Result<Self> {
        let snapshot = snapshot_at(metadata, when.trim(), now).map_err(Error::Invalid)?;
        let is_now = when.trim().eq_ignore_ascii_case("now");
        let is_branch = metadata.refs().get(when.trim()).map_or(is_now, |it| it.kind == RefKind::Branch);
        let schema_id = snapshot.schema_id.filter(|id| !is_branch && metadata.schema(*id).is_some());
        Ok(Self { snapshot, schema_id })
    }
}

fn snapshot_at<'a>(metadata: &'a TableMetadata, when: &str, now: i64) -> Result<&'a Snapshot, String> {
    if let Some(id) = metadata.refs().get(when).map(|it| it.snapshot_id).or_else(|| when.parse().ok()) {
        return metadata.snapshot(id).ok_or_else(|| format!("The table has no snapshot {id}"));
    }
    if let Some(head) = metadata.current_snapshot().filter(|_| when.eq_ignore_ascii_case("now")) {
        return Ok(head);
    }
    // As the console and the commands print a time.
    let zoned = when.strip_suffix(" UTC").map_or_else(|| when.into(), |time| format!("{time}Z"));
    let age = || Some(now.saturating_sub(duration(when)?.as_millis().try_into().ok()?));
    let time = zoned.parse().ok().map(jiff::Timestamp::as_millisecond).or_else(age).ok_or_else(|| {
        format!(
            "{when:?} is no snapshot, branch or tag of the table, no time with its zone such as 2026-03-02T09:30:00Z, \
             and no age such as 2h"
        )
    })?;
    if time > now.saturating_add(CLOCK_SKEW_MS) {
        return Err(format!("{when} is in the future"));
    }
    let logged = metadata
        .snapshot_log()
        .rfind(|entry| entry.timestamp_ms <= time)
        .and_then(|it| metadata.snapshot(it.snapshot_id));
    logged.map_or_else(|| before_the_log(metadata, when, time), Ok)
}

/// The log ends at the cap on history. Before that lie tags and restore points, and one of them was the table's state at
/// `time` only if nothing between it and the next snapshot has expired.
fn before_the_log<'a>(metadata: &'a TableMetadata, when: &str, time: i64) -> Result<&'a Snapshot, String> {
    let nearest = metadata.snapshots().filter(|it| it.timestamp_ms <= time).max_by_key(|it| it.timestamp_ms);
    let nearest = nearest.ok_or_else(|| format!("The table has no snapshot as old as {when}"))?;
    let next = metadata.snapshots().filter(|it| it.timestamp_ms > time).min_by_key(|it| it.timestamp_ms);
    let (is_followed, last_number) = match next {
        Some(next) => (next.parent_id == Some(nearest.id), next.sequence_number.saturating_sub(1)),
        None => (metadata.current_snapshot() == Some(nearest), metadata.last_sequence_number()),
    };
    // After a rollback it has a child again, or is the head. Format v1 has no numbers that would show the gap.
    let was_restored = match metadata.format_version() {
        1 => metadata.snapshot_log().any(|it| it.snapshot_id == nearest.id && it.timestamp_ms > time),
        _ => last_number > nearest.sequence_number,
    };
    if nearest.timestamp_ms == time || (is_followed && !was_restored) {
        return Ok(nearest);
    }
    let made = jiff::Timestamp::from_millisecond(nearest.timestamp_ms).unwrap_or_default();
    Err(format!(
        "The table's state at {when} has expired. The nearest earlier snapshot is {}, of {made}: give its id to use it",
        nearest.id
    ))
}
