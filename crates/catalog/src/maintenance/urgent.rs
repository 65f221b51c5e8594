//! Work that cannot wait for quiet.
//!
//! Some commits press their table. A worker then takes a lease and looks whether anything is urgent, and after that
//! the table rests, so that looking costs a bounded share of the time.

use metadata::TableMetadata;
use store::{Tx, params};
use uuid::Uuid;

use super::Report;
use crate::Result;
use crate::properties::MAX_SNAPSHOTS;

/// A table is pressed each time that it gains so many snapshots, or so many files at once.
const STEP: usize = 8;
/// The longest rest after work that helped, and the longest after any other.
const SHORT_REST_MS: i64 = 3_000;
const LONG_REST_MS: i64 = 60_000;

/// Whether the commit that made `after` presses its table.
pub(crate) fn presses(before: Option<&TableMetadata>, after: &TableMetadata) -> bool {
    let summary = after.current_snapshot().and_then(|head| after.summary(head.id)).unwrap_or_default();
    let count = |name| summary.get(name).and_then(|text| text.parse::<usize>().ok()).unwrap_or(0);
    before.map_or(0, |before| before.snapshots().len()) / STEP < after.snapshots().len() / STEP
        || count("added-data-files").saturating_add(count("added-delete-files")) >= STEP
        || count("total-equality-deletes") > 0
        || before.is_some_and(|before| before.property(MAX_SNAPSHOTS) != after.property(MAX_SNAPSHOTS))
}

/// How long a table rests after urgent work that took `spent_ms`. A report without jobs is of a mere look.
pub(super) fn rest_ms(report: &Report, spent_ms: i64) -> i64 {
    if report.jobs.iter().flat_map(|job| job.changes()).any(|change| change.before != change.after) {
        spent_ms.min(SHORT_REST_MS)
    } else if report.jobs.is_empty() {
        spent_ms.saturating_mul(10).min(LONG_REST_MS)
    } else {
        LONG_REST_MS
    }
}

/// A table without a lease that was pressed at `pressed_by` or before, and has rested.
pub(super) fn next(tx: &mut Tx, now: i64, pressed_by: i64) -> Result<Option<Uuid>> {
    let sql = "SELECT table_id FROM upkeep WHERE pressed_at <= ?2 AND rests_until <= ?1 AND leased_until <= ?1 \
               ORDER BY pressed_at LIMIT 1";
    Ok(tx.value(sql, params![now, pressed_by])?)
}

pub(super) fn is_pressed(tx: &mut Tx, table: Uuid, by: i64) -> Result<bool> {
    Ok(tx.exists("SELECT 1 FROM upkeep WHERE table_id = ?1 AND pressed_at <= ?2", params![table, by])?)
}

pub(super) fn relieve(tx: &mut Tx, table: Uuid) -> Result<()> {
    tx.execute("UPDATE upkeep SET pressed_at = NULL WHERE table_id = ?1", params![table])?;
    Ok(())
}

/// `pressed_at` presses the table again, for work that was left over.
pub(super) fn rest(tx: &mut Tx, table: Uuid, until: i64, pressed_at: Option<i64>) -> Result<()> {
    let sql = "UPDATE upkeep SET rests_until = ?2, pressed_at = COALESCE(pressed_at, ?3) WHERE table_id = ?1";
    tx.execute(sql, params![table, until, pressed_at])?;
    Ok(())
}
