//! Whether a table that is being written may need work now, as far as its document can tell.

use catalog::maintenance::Job;
use metadata::{Operation, Snapshot, TableMetadata};

use crate::task::Task;
use crate::{Result, expiry};

/// The files or manifests that a compaction must save to be urgent. Each is a request for every reader, and each
/// manifest is a row that every writer copies.
pub(crate) const FILES: usize = 48;

/// The jobs that may be urgent.
pub(crate) fn jobs(task: &Task) -> Result<Vec<Job>> {
    let (metadata, policy) = (task.head()?.metadata, task.policy()?);
    let jobs = [
        (Job::Compaction, may_need_compaction(&metadata)),
        (Job::SnapshotManagement, expiry::is_urgent(task, &metadata, &policy)?),
    ];
    Ok(jobs.into_iter().filter(|(job, may)| *may && policy.is_enabled(*job)).map(|(job, _)| job).collect())
}

/// Whether so many commits or files have come since the last compaction, or there are equality deletes.
fn may_need_compaction(metadata: &TableMetadata) -> bool {
    let Some(head) = metadata.current_snapshot() else { return false };
    let total = |snapshot: &Snapshot, names: &[&str]| {
        let summary = metadata.summary(snapshot.id).unwrap_or_default();
        names
            .iter()
            .filter_map(|name| summary.get(*name)?.parse::<usize>().ok())
            .fold(0, usize::saturating_add)
    };
    let files = |snapshot| total(snapshot, &["total-data-files", "total-delete-files"]);
    let mut recent = metadata.ancestors(head.id).take(FILES);
    let compacted = recent.find(|it| metadata.is_own_compaction(it) && !metadata.is_own_undo(it));
    total(head, &["total-equality-deletes"]) > 0
        || files(head) >= compacted.map_or(0, files).saturating_add(FILES)
        || (compacted.is_none() && metadata.ancestors(head.id).nth(FILES - 1).is_some())
}

/// Whether a compaction has had to give way lately.
pub(crate) fn was_undone(metadata: &TableMetadata) -> bool {
    let recent = metadata.current_snapshot().into_iter().flat_map(|head| metadata.ancestors(head.id));
    recent.take(8 * FILES).any(|snapshot| metadata.is_own_undo(snapshot))
}

/// When a writer last committed more than an append, if one of the latest snapshots is such a commit.
pub(crate) fn last_row_change(metadata: &TableMetadata) -> Option<i64> {
    let mut recent = metadata.ancestors(metadata.current_snapshot()?.id).take(FILES);
    recent
        .find(|it| matches!(it.operation, Some(Operation::Delete | Operation::Overwrite)))
        .map(|it| it.timestamp_ms)
}
