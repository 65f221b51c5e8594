//! A commit that does nothing but append, and the same commit on another parent.

use super::change::{HistoryUpdate, Update};
use super::requirement::Requirement;
use super::{Operation, RefKind, Snapshot, TableChange, TableMetadata};
use crate::Result;

/// The summary field that marks a snapshot as the server's own compaction. Its value is the snapshot's id, so
/// a client that copies its parent's summary does not pass for one.
pub const COMPACTION_MARK: &str = "floeberg.compaction";

/// What a commit that only appends consists of.
#[derive(Debug, Clone, Copy)]
pub struct LoneAppend<'a> {
    pub snapshot: &'a Snapshot,
    pub branch: &'a str,
}

/// The fields of an append's snapshot that depend on its parent.
#[derive(Debug, Clone)]
pub struct Rebase {
    pub parent_id: i64,
    /// From format version 2 on.
    pub sequence_number: Option<i64>,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    /// The first row id and how many are taken, from format version 3 on.
    pub row_ids: Option<(i64, i64)>,
    /// Fields of the summary to set, or with `None` to remove.
    pub summary: Vec<(&'static str, Option<i64>)>,
}

impl Requirement {
    /// The snapshot that this expects on `branch`, if that is what it is about.
    fn on_branch(&self, branch: &str) -> Option<Option<i64>> {
        match self {
            Self::Ref { name, snapshot_id } if name == branch => Some(*snapshot_id),
            _ => None,
        }
    }
}

impl TableChange {
    /// The snapshot and the branch, if all that this does is to add one snapshot that calls itself an append,
    /// and to move a branch to it from its parent.
    pub fn lone_append(&self) -> Option<LoneAppend<'_>> {
        use {HistoryUpdate::*, Update::History};
        let [History(AddSnapshot(item)), History(SetRef(branch, reference))] = &self.updates[..] else {
            return None;
        };
        let snapshot = &*item.value;
        let mut expected = self.requirements.iter().filter_map(|it| it.on_branch(branch)).peekable();
        // ClickHouse requires nothing of an empty table. A replace requires something, but not of the branch.
        let is_from_parent = match expected.peek() {
            Some(_) => expected.all(|id| id == snapshot.parent_id),
            None => self.requirements.is_empty() && snapshot.parent_id.is_none(),
        };
        let appends = snapshot.operation == Some(Operation::Append)
            && (reference.kind, reference.snapshot_id) == (RefKind::Branch, snapshot.id);
        (appends && is_from_parent).then_some(LoneAppend { snapshot, branch })
    }

    /// This [lone append](Self::lone_append) to `branch`, as if it had been made from another parent.
    pub fn rebased(&self, branch: &str, rebase: &Rebase) -> Result<Self> {
        let mut change = self.clone();
        change.requirements.retain(|requirement| requirement.on_branch(branch).is_none());
        change
            .requirements
            .push(Requirement::Ref { name: branch.into(), snapshot_id: Some(rebase.parent_id) });
        for update in &mut change.updates {
            if let Update::History(HistoryUpdate::AddSnapshot(item)) = update {
                *item = super::SnapshotJson::of_request(item)?.rebased(rebase).to_item()?;
            }
        }
        Ok(change)
    }
}

impl TableMetadata {
    /// Checks the requirements of `change`, except those on the branch `except`.
    pub fn check_requirements(&self, change: &TableChange, except: Option<&str>) -> Result<()> {
        let applies = |it: &&Requirement| except.is_none_or(|branch| it.on_branch(branch).is_none());
        change.requirements.iter().filter(applies).try_for_each(|requirement| requirement.check(&self.state))
    }

    /// Whether a snapshot of this table bears the [`COMPACTION_MARK`].
    pub fn is_own_compaction(&self, snapshot: &Snapshot) -> bool {
        let mark = || self.summary(snapshot.id)?.get(COMPACTION_MARK)?.parse().ok();
        snapshot.operation == Some(Operation::Replace) && mark() == Some(snapshot.id)
    }
}
