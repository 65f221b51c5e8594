//! The one field of a snapshot's summary that the server may supply.

use super::change::{HistoryUpdate, Update};
use super::snapshot::SnapshotJson;
use super::{Snapshot, TableChange, TableMetadata};
use crate::Result;

const TOTAL_SIZE: &str = "total-files-size";
const TOTAL_FILES: &str = "total-data-files";

impl TableMetadata {
    /// The size of a snapshot's live files, if its summary gives it.
    pub fn total_size(&self, id: i64) -> Option<i64> {
        self.summary(id)?.get(TOTAL_SIZE)?.parse().ok()
    }
}

impl TableChange {
    /// The last snapshot that the commit adds, if its summary counts the table's files but omits their size.
    pub fn snapshot_without_total_size(&self) -> Option<&Snapshot> {
        let item = self.updates.iter().rev().find_map(|update| match update {
            Update::History(HistoryUpdate::AddSnapshot(item)) => Some(item),
            _ => None,
        })?;
        let summary = SnapshotJson::of_request(item).ok()?.summary.0;
        let has = |wanted| summary.iter().any(|(name, _)| name == wanted);
        (has(TOTAL_FILES) && !has(TOTAL_SIZE)).then_some(&item.value)
    }

    /// This commit, with `bytes` as the total size in the summary of the snapshot `id`.
    pub fn with_total_size(mut self, id: i64, bytes: i64) -> Result<Self> {
        for update in &mut self.updates {
            if let Update::History(HistoryUpdate::AddSnapshot(item)) = update
                && item.value.id == id
            {
                let mut snapshot = SnapshotJson::of_request(item)?;
                snapshot.summary.0.push((TOTAL_SIZE.into(), bytes.to_string().into()));
                *item = snapshot.to_item()?;
            }
        }
        Ok(self)
    }
}
