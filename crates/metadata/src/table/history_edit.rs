//! Applies the updates that concern snapshots.
//!
//! Java's client sends one update for each snapshot that it expires. So an update only takes note, and the lists
//! are gone through once, at the end.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::attachment::{PartitionStatistics, Statistics};
use super::change::HistoryUpdate;
use super::history::History;
use super::{MAIN_BRANCH, RefKind, Snapshot, SnapshotRef, TableMetadata, log};
use crate::error::{ensure, invalid};
use crate::limits::MAX_MEMBERS;
use crate::list::{Edits, Item};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct HistoryEdit<'a> {
    base: Option<&'a TableMetadata>,
    /// Whether the request has no requirements, and so may not know of the base's `main`.
    blind: bool,
    added: HashMap<i64, &'a Snapshot>,
    removed: BTreeSet<i64>,
    /// The snapshots that `main` was moved to.
    moves: Vec<i64>,
    statistics: Edits<i64, Arc<Statistics>>,
    partition_statistics: Edits<i64, Arc<PartitionStatistics>>,
    changed: bool,
}

fn stale(cause: std::fmt::Arguments) -> Error {
    Error::Conflict(format!("Validation failed, please retry: {cause}"))
}

impl<'a> HistoryEdit<'a> {
    pub fn new(base: Option<&'a TableMetadata>, blind: bool) -> Self {
        Self { base, blind, ..Self::default() }
    }

    fn ever_existed(&self, id: i64) -> bool {
        self.added.contains_key(&id) || self.base.is_some_and(|base| base.snapshot(id).is_some())
    }

    pub fn apply(&mut self, history: &mut History, update: &'a HistoryUpdate, version: u8) -> Result<()> {
        match update {
            HistoryUpdate::AddSnapshot(item) => self.add_snapshot(history, item, version)?,
            HistoryUpdate::RemoveSnapshots(ids) => ids.iter().for_each(|id| self.remove_snapshot(*id)),
            HistoryUpdate::SetRef(name, reference) => self.set_ref(history, name, reference)?,
            HistoryUpdate::RemoveRef(name) => {
                self.changed |= history.refs.remove(name).is_some();
                history.current_snapshot_id.take_if(|_| name == MAIN_BRANCH);
            }
            HistoryUpdate::SetStatistics(item) => {
                self.statistics.put(item.value.file.snapshot_id, item.clone())
            }
            HistoryUpdate::RemoveStatistics(id) => self.statistics.remove(*id),
            HistoryUpdate::SetPartitionStatistics(item) => {
                self.partition_statistics.put(item.value.snapshot_id, item.clone());
            }
            HistoryUpdate::RemovePartitionStatistics(id) => self.partition_statistics.remove(*id),
        }
        Ok(())
    }

    fn add_snapshot(
        &mut self,
        history: &mut History,
        item: &'a Item<Arc<Snapshot>>,
        version: u8,
    ) -> Result<()> {
        let snapshot = &*item.value;
        let (id, number, last) = (snapshot.id, snapshot.sequence_number, history.last_sequence_number);
        ensure!(!self.ever_existed(id), "Snapshot already exists for id: {id}");
        ensure!(
            version == 1 || snapshot.manifest_list.is_some(),
            "A snapshot needs a manifest-list in v{version}"
        );
        // One without a parent shares no files with the others, so its number is free. REPLACE relies on that.
        if version > 1 && number <= last && snapshot.parent_id.is_some() {
            return Err(stale(format_args!(
                "Cannot add snapshot with sequence number {number} older than last sequence number {last}"
            )));
        }
        if version >= 3 {
            let rows = snapshot.first_row_id.zip(snapshot.row_id_end());
            let (first, end) = rows.ok_or_else(|| invalid!("Cannot add a snapshot: first-row-id is null"))?;
            let next = std::mem::replace(&mut history.next_row_id, end);
            if first < next {
                return Err(stale(format_args!(
                    "Cannot add a snapshot, first-row-id is behind table next-row-id: {first} < {next}"
                )));
            }
        }
        history.last_sequence_number = last.max(number);
        history.snapshots.push(item.clone());
        self.added.insert(id, snapshot);
        self.changed = true;
        Ok(())
    }

    fn remove_snapshot(&mut self, id: i64) {
        if self.ever_existed(id) && self.removed.insert(id) {
            self.statistics.remove(id);
            self.partition_statistics.remove(id);
            self.changed = true;
        }
    }

    fn set_ref(&mut self, history: &mut History, name: &str, reference: &SnapshotRef) -> Result<()> {
        reference.check_retention()?;
        let id = reference.snapshot_id;
        ensure!(
            self.ever_existed(id) && !self.removed.contains(&id),
            "Cannot set {name} to unknown snapshot: {id}"
        );
        if history.refs.get(name) == Some(reference) {
            return Ok(());
        }
        if name == MAIN_BRANCH {
            ensure!(reference.kind == RefKind::Branch, "Cannot set {name} to a tag, it must be a branch");
            self.check_keeps_first_insert(history, id)?;
            history.current_snapshot_id = Some(id);
            self.moves.push(id);
        }
        history.refs.insert(name.into(), reference.clone());
        ensure!(history.refs.len() <= MAX_MEMBERS, "Cannot have more than {MAX_MEMBERS} branches and tags");
        self.changed = true;
        Ok(())
    }

    /// ClickHouse states no requirement on an empty table, so two first inserts would both succeed.
    fn check_keeps_first_insert(&self, history: &History, id: i64) -> Result<()> {
        let parentless = self.added.get(&id).is_some_and(|snapshot| snapshot.parent_id.is_none());
        let displaces = history.current_snapshot_id.is_some_and(|current| !self.added.contains_key(&current));
        if self.blind && parentless && displaces {
            return Err(Error::Conflict(format!(
                "Cannot put snapshot {id} on {MAIN_BRANCH}: it has no parent, the request has no requirements, \
                 and the branch was created concurrently"
            )));
        }
        Ok(())
    }

    /// Returns whether anything changed.
    pub fn finish(self, history: &mut History, now_ms: i64) -> Result<bool> {
        let gone = |id: &i64| self.removed.contains(id);
        history.current_snapshot_id.take_if(|id| gone(id));
        for id in &self.moves {
            let added = self.added.get(id);
            // No reader ever saw a snapshot that `main` only passed through.
            let passed_through = added.is_some() && !gone(id) && history.current_snapshot_id != Some(*id);
            if !passed_through {
                log::log_snapshot(
                    &mut history.log,
                    *id,
                    added.map(|snapshot| snapshot.timestamp_ms),
                    now_ms,
                )?;
            }
        }
        if !self.removed.is_empty() {
            history.snapshots.retain(|snapshot| !gone(&snapshot.id));
            history.refs.retain(|_, reference| !gone(&reference.snapshot_id));
            // Time travel into a gap would find the snapshot before it, so the log restarts after the last gap.
            let gap = history.log.values().rposition(|entry| gone(&entry.snapshot_id));
            history.log.0.drain(..gap.map_or(0, |gap| gap + 1));
        }
        let statistics = self.statistics.apply(&mut history.statistics, |entry| &entry.file.snapshot_id);
        let partitions =
            self.partition_statistics.apply(&mut history.partition_statistics, |file| &file.snapshot_id);
        Ok(self.changed || statistics || partitions)
    }
}
