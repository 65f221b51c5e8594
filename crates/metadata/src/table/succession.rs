//! Checks on documents that clients wrote themselves, for what a commit would have ensured.

use super::TableMetadata;
use super::log::SKEW_MS;
use crate::Result;
use crate::error::{ensure, invalid};

impl TableMetadata {
    /// Checks that this document may take the place of `previous`.
    pub fn check_succeeds(&self, previous: &Self) -> Result<()> {
        let (old, new) = (previous.uuid(), self.uuid());
        ensure!(old == new, "Table UUID does not match: expected {old} != {new}");
        let (old, new) = (previous.format_version(), self.format_version());
        ensure!(old <= new, "Cannot downgrade v{old} table to v{new}");
        let (old, new) = (previous.last_sequence_number(), self.last_sequence_number());
        ensure!(old <= new, "Cannot lower last-sequence-number from {old} to {new}");
        let (old, new) = (previous.next_row_id(), self.next_row_id());
        ensure!(old <= new, "Cannot lower next-row-id from {old} to {new}");
        if previous.format_version() < 3 {
            return Ok(());
        }
        for snapshot in self.snapshots().filter(|snapshot| previous.snapshot(snapshot.id).is_none()) {
            let id = snapshot.id;
            let first = snapshot.first_row_id;
            let first = first.ok_or_else(|| invalid!("Cannot add snapshot {id}: first-row-id is null"))?;
            ensure!(
                first >= old,
                "Cannot add snapshot {id}, first-row-id is behind table next-row-id: {first} < {old}"
            );
        }
        Ok(())
    }

    /// Refuses a document from the future, because Java's clients could not commit to it until then.
    pub fn check_clock(&self, now_ms: i64) -> Result<()> {
        let logged = self.snapshot_log().next_back().map(|entry| entry.timestamp_ms);
        let latest = logged.into_iter().fold(self.last_updated_ms(), i64::max);
        ensure!(
            latest <= now_ms.saturating_add(SKEW_MS),
            "The document is dated {latest}, more than a minute after the server's time {now_ms}: \
             check the writer's clock"
        );
        Ok(())
    }
}
