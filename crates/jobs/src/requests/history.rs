//! A table's history: who made each snapshot, how many rows it has, and what else was changed.

use std::collections::HashMap;
use std::sync::Arc;

use catalog::log::{Author, Record};
use metadata::{Operation, Snapshot, TableMetadata};
use rows::RowCounter;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::task::Task;
use crate::{Error, Result};

/// The most changes that are listed besides the snapshots.
const MAX_OTHERS: usize = 10_000;

/// What is known of a snapshot, beyond what the table's document says.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotFacts {
    pub snapshot_id: i64,
    /// Neither this nor `job` is known once the record of its commit has expired.
    pub principal: Option<String>,
    pub job: Option<String>,
    /// The kind of upkeep that made it, if any did.
    pub upkeep: Option<String>,
    /// When the server took the commit. The time in the document is the writer's claim.
    pub committed_at_ms: Option<i64>,
    /// With deletes applied. `None` if there was no time to count, or a file cannot be read.
    pub rows: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct History {
    /// The newest first.
    pub snapshots: Vec<SnapshotFacts>,
    /// The records of schema and property changes, rollbacks and the like, the newest first.
    pub changes: Vec<Record>,
    /// The version that all this is of.
    #[serde(skip)]
    pub metadata: Arc<TableMetadata>,
}

impl History {
    /// Gives what it has found when the task is stopped. `all` asks for the other changes too.
    pub(super) fn of(task: &Task, metadata: &Arc<TableMetadata>, all: bool) -> Result<Self> {
        let facts = |snapshot: &Snapshot| SnapshotFacts {
            snapshot_id: snapshot.id,
            upkeep: upkeep(metadata, snapshot).map(Into::into),
            ..SnapshotFacts::default()
        };
        let mut history = Self {
            snapshots: metadata.snapshots().rev().map(facts).collect(),
            changes: Vec::new(),
            metadata: metadata.clone(),
        };
        let (table, worker) = (task.table(metadata), &task.worker);
        let mut counter = RowCounter::new(&table, &worker.row_counts, &worker.targets);
        let mut count = |facts: &mut SnapshotFacts| {
            facts.rows =
                metadata.snapshot(facts.snapshot_id).map(|it| rows(&mut counter, it)).transpose()?.flatten();
            Ok(())
        };
        let work = || {
            history.snapshots.iter_mut().take(1).try_for_each(&mut count)?;
            history.read_log(task, all)?;
            history.snapshots.iter_mut().skip(1).try_for_each(count)
        };
        match { work }() {
            Ok(()) | Err(Error::Stopped) => Ok(history),
            Err(error) => Err(error),
        }
    }

    fn read_log(&mut self, task: &Task, all: bool) -> Result<()> {
        let mut unknown: HashMap<i64, &mut SnapshotFacts> =
            self.snapshots.iter_mut().map(|it| (it.snapshot_id, it)).collect();
        let mut before = None;
        while !unknown.is_empty() || (all && self.changes.len() < MAX_OTHERS) {
            // The first page is read even if counting has used up the time.
            before.map_or(Ok(()), |_| task.check())?;
            let (records, next) =
                task.join(task.start(|lease| async move { lease.changes_before(before).await }))?;
            for record in records {
                let added = record.change.details.get("added-snapshots").and_then(Value::as_array);
                for id in added.into_iter().flatten().filter_map(|it| it["snapshot-id"].as_i64()) {
                    if let Some(facts) = unknown.remove(&id) {
                        Author { principal: facts.principal, job: facts.job } = record.change.author.clone();
                        facts.committed_at_ms = Some(record.time);
                    }
                }
                if all && !record.change.is_routine() && self.changes.len() < MAX_OTHERS {
                    self.changes.push(record);
                }
            }
            let Some(next) = next else { break };
            before = Some(next);
        }
        Ok(())
    }
}

/// The rows that a snapshot removed, from the counts before and after it. A summary leaves out those that deletes remove.
pub fn removed_rows(before: Option<u64>, added: u64, after: Option<u64>) -> Option<u64> {
    before?.saturating_add(added).checked_sub(after?)
}

/// The rows of a snapshot, unless one of its files cannot be read.
pub(super) fn rows(counter: &mut RowCounter, snapshot: &Snapshot) -> Result<Option<u64>> {
    match counter.count(snapshot) {
        Err(rows::Error::Fault(_)) => Ok(None),
        counted => Ok(Some(counted?)),
    }
}

fn upkeep(metadata: &TableMetadata, snapshot: &Snapshot) -> Option<&'static str> {
    match snapshot.operation {
        _ if metadata.is_own_undo(snapshot) => Some("undone compaction"),
        Some(Operation::Replace) => Some("compaction"),
        _ => metadata.is_own_upkeep(snapshot).then_some("row expiry"),
    }
}
