//! A table's snapshots, and all that refers to them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::attachment::{PartitionStatistics, Statistics};
use super::snapshot::existing;
use super::{MAIN_BRANCH, Snapshot, SnapshotLogEntry, SnapshotRef};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::json::Object;
use crate::list::List;

#[derive(Debug, Clone, Default)]
pub(super) struct History {
    pub last_sequence_number: i64,
    pub next_row_id: i64,
    pub current_snapshot_id: Option<i64>,
    pub refs: BTreeMap<String, SnapshotRef>,
    pub snapshots: List<Arc<Snapshot>>,
    pub log: List<SnapshotLogEntry>,
    pub statistics: List<Arc<Statistics>>,
    pub partition_statistics: List<Arc<PartitionStatistics>>,
}

impl History {
    /// Reads the history from a document's members.
    pub fn read(object: &mut Object, version: u8) -> Result<Self> {
        let mut counter = |name, since| {
            let value = object.nullable::<i64>(name)?;
            if version < since {
                return Ok(0);
            }
            let value = value.ok_or_else(|| invalid!("{name} must exist in format v{version}"))?;
            ensure!(value >= 0, "Invalid {name} (cannot be negative): {value}");
            Ok(value)
        };
        let (last_sequence_number, next_row_id) =
            (counter("last-sequence-number", 2)?, counter("next-row-id", 3)?);
        let current_snapshot_id = existing(object.nullable("current-snapshot-id")?);
        let implied_main = current_snapshot_id.map(|id| (MAIN_BRANCH.into(), SnapshotRef::branch(id)));
        let history = Self {
            last_sequence_number,
            next_row_id,
            current_snapshot_id,
            refs: object.optional("refs")?.unwrap_or_else(|| implied_main.into_iter().collect()),
            snapshots: object.or_default("snapshots")?,
            log: object.or_default("snapshot-log")?,
            statistics: object.or_default("statistics")?,
            partition_statistics: object.or_default("partition-statistics")?,
        };
        history.check()?;
        let taken = history.row_ids_taken();
        ensure!(
            version < 3 || taken <= next_row_id,
            "Invalid next-row-id {next_row_id}: ids below {taken} are in use"
        );
        Ok(history)
    }

    /// The lowest row id above those that the snapshots claim.
    pub fn row_ids_taken(&self) -> i64 {
        self.snapshots.values().filter_map(|snapshot| snapshot.row_id_end()).max().unwrap_or(0)
    }

    fn check(&self) -> Result<()> {
        let last = self.last_sequence_number;
        let mut ids = HashSet::with_capacity(self.snapshots.0.len());
        for Snapshot { id, sequence_number, .. } in self.snapshots.values().map(Arc::as_ref) {
            ensure!(ids.insert(*id), "More than one snapshot has the id {id}");
            ensure!(
                *sequence_number <= last,
                "Invalid snapshot with sequence number {sequence_number} greater than last sequence number {last}"
            );
        }
        for (name, SnapshotRef { snapshot_id, .. }) in &self.refs {
            ensure!(ids.contains(snapshot_id), "Snapshot {snapshot_id} for reference {name} does not exist");
        }
        if let Some(id) = self.current_snapshot_id {
            ensure!(ids.contains(&id), "Invalid table metadata: Cannot find current snapshot {id}");
        }
        ensure!(
            self.refs.get(MAIN_BRANCH).is_none_or(|main| Some(main.snapshot_id) == self.current_snapshot_id),
            "Current snapshot ID does not match main branch"
        );
        Ok(())
    }
}
