//! Keeps a compaction of `main` from spoiling write-audit-publish.
//!
//! A branch is published by fast-forwarding `main` to it, which needs the head of `main` among its ancestors. A
//! compaction gives `main` a new head. So it waits for a branch that is ahead, and takes along one that is level.

use metadata::{MAIN_BRANCH, RefKind, SnapshotRef, TableMetadata};
use serde_json::{Value, json};

use crate::task::Task;

/// How long a branch holds compaction up, from its first snapshot of its own. Some branches are never published.
const MAX_HOLD_MS: u64 = 3 * 86_400_000;

fn other_branches(metadata: &TableMetadata) -> impl Iterator<Item = (&String, &SnapshotRef)> {
    metadata.refs().iter().filter(|(name, it)| *name != MAIN_BRANCH && it.kind == RefKind::Branch)
}

/// Until when background compaction must wait, if a branch is ahead of `main`. A requested run does not wait.
pub(super) fn held_until(task: &Task, metadata: &TableMetadata) -> Option<i64> {
    let main = metadata.current_snapshot().filter(|_| task.lease.wish().is_none())?.id;
    let first_own = |(_, branch): (_, &SnapshotRef)| {
        metadata.ancestors(branch.snapshot_id).find(|snapshot| snapshot.parent_id == Some(main))
    };
    // A writer's clock may be wrong in either direction.
    let forks = other_branches(metadata).filter_map(first_own).map(|snapshot| snapshot.timestamp_ms);
    let recent = forks.filter(|at| at.abs_diff(task.lease.now()) < MAX_HOLD_MS);
    recent.max().map(|at| at.saturating_add_unsigned(MAX_HOLD_MS))
}

/// The updates that move each branch that is level with `main` to the `compaction`, which has the same rows.
pub(super) fn taken_along(metadata: &TableMetadata, compaction: i64) -> impl Iterator<Item = Value> {
    let main = metadata.current_snapshot().map(|snapshot| snapshot.id);
    other_branches(metadata).filter(move |(_, it)| Some(it.snapshot_id) == main).map(move |(name, branch)| {
        // The branch keeps its own retention.
        let mut update = json!(branch);
        update["action"] = "set-snapshot-ref".into();
        update["ref-name"] = name.as_str().into();
        update["snapshot-id"] = compaction.into();
        update
    })
}
