//! A commit that extends a branch, and the same commit on another parent.

use serde_json::{Value, json};

use super::change::{HistoryUpdate, Update};
use super::requirement::Requirement;
use super::{Operation, RefKind, Snapshot, TableChange, TableMetadata};
use crate::Result;
use crate::error::invalid;

/// The summary field that marks a snapshot as the server's own compaction. Its value is the snapshot's id, so
/// a client that copies its parent's summary does not pass for one.
pub const COMPACTION_MARK: &str = "floeberg.compaction";

/// The summary field that marks the server's own removal of expired rows, in the same way.
pub const ROW_EXPIRY_MARK: &str = "floeberg.row-expiry";

/// The summary field that says when a compaction was really made.
pub const COMPACTED_AT: &str = "floeberg.compacted-at-ms";

/// The summary field of such a snapshot that takes compactions back, for a writer that named the files which they
/// replaced. It lists their ids.
pub const UNDO_MARK: &str = "floeberg.undoes";

/// Snapshots that one commit puts on a branch, from the oldest.
#[derive(Debug, Clone)]
pub struct Chain<'a> {
    pub snapshots: Vec<&'a Snapshot>,
    pub branch: &'a str,
}

/// What a commit that only appends consists of.
#[derive(Debug, Clone, Copy)]
pub struct LoneAppend<'a> {
    pub snapshot: &'a Snapshot,
    pub branch: &'a str,
}

/// The fields of a snapshot that depend on its parent.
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
        let Chain { snapshots, branch } = (self.updates.len() == 2).then(|| self.chain())??;
        let snapshot = snapshots.into_iter().next().filter(|it| it.operation == Some(Operation::Append))?;
        Some(LoneAppend { snapshot, branch })
    }

    /// The snapshots and the branch, if all that this does to the table's history is to add snapshots, each the parent
    /// of the next, and to move one branch along them from the parent of the first.
    pub fn chain(&self) -> Option<Chain<'_>> {
        let (mut snapshots, mut moved) = (Vec::<&Snapshot>::new(), None);
        for update in &self.updates {
            match (update, snapshots.last()) {
                (Update::History(HistoryUpdate::AddSnapshot(item)), last)
                    if last.is_none_or(|last| item.value.parent_id == Some(last.id)) =>
                {
                    snapshots.push(&item.value);
                }
                (Update::History(HistoryUpdate::SetRef(branch, to)), Some(_))
                    if to.kind == RefKind::Branch && moved.is_none_or(|(only, _)| only == branch) =>
                {
                    moved = Some((branch, to.snapshot_id));
                }
                (Update::History(_), _) => return None,
                _ => {}
            }
        }
        let (first, (branch, to)) = (*snapshots.first()?, moved?);
        let mut expected = self.requirements.iter().filter_map(|it| it.on_branch(branch)).peekable();
        // ClickHouse requires nothing of an empty table. A replace requires something, but not of the branch.
        let is_from_parent = match expected.peek() {
            Some(_) => expected.all(|id| id == first.parent_id),
            None => self.requirements.is_empty() && first.parent_id.is_none(),
        };
        (is_from_parent && snapshots.last()?.id == to).then_some(Chain { snapshots, branch })
    }

    /// This [chain](Self::chain) on `branch`, as if it had been made from its `head`. Each snapshot takes one of
    /// `fields`, and the snapshot `first` goes before them.
    pub fn rebased(&self, branch: &str, head: i64, first: Option<&Value>, fields: &[Rebase]) -> Result<Self> {
        let (mut change, mut fields) = (self.clone(), fields.iter());
        change.requirements.retain(|requirement| requirement.on_branch(branch).is_none());
        change.requirements.push(Requirement::Ref { name: branch.into(), snapshot_id: Some(head) });
        for update in &mut change.updates {
            if let Update::History(HistoryUpdate::AddSnapshot(item)) = update
                && let Some(rebase) = fields.next()
            {
                *item = super::SnapshotJson::of_request(item)?.rebased(rebase).to_item()?;
            }
        }
        if let Some(snapshot) = first {
            let request = json!({"updates": [{"action": "add-snapshot", "snapshot": snapshot}]}).to_string();
            let first: Self = serde_json::from_str(&request).map_err(|cause| invalid!("{cause}"))?;
            change.updates.splice(..0, first.updates);
        }
        Ok(change)
    }

    /// Whether it sets or removes a property.
    pub fn changes_properties(&self) -> bool {
        self.updates.iter().any(|update| matches!(update, Update::Properties(_)))
    }

    /// Those of its updates that change the schema, the partitioning, the order or the format version, if it has any.
    pub fn layout_change(&self) -> Option<Self> {
        let is_layout =
            |update: &&Update| matches!(update, Update::Layout(_) | Update::UpgradeFormatVersion(_));
        let updates: Vec<_> = self.updates.iter().filter(is_layout).cloned().collect();
        (!updates.is_empty()).then(|| Self {
            identifier: None,
            requirements: Vec::new(),
            updates,
            is_upkeep: false,
        })
    }
}

impl TableMetadata {
    /// Checks the requirements of `change`, except those on the branch `except`.
    pub fn check_requirements(&self, change: &TableChange, except: Option<&str>) -> Result<()> {
        let applies = |it: &&Requirement| except.is_none_or(|branch| it.on_branch(branch).is_none());
        change.requirements.iter().filter(applies).try_for_each(|requirement| requirement.check(&self.state))
    }

    /// The time for a snapshot that changes no row: that of the table's last change.
    ///
    /// DuckDB scans the last snapshot whose time is not after the start of its transaction, and commits on the newest.
    /// It notices that they differ only if `last-updated-ms` is later than that start too, and then it reads an earlier
    /// document, for which it may have no credentials. So upkeep moves neither time on. DuckDB does not order equal times.
    pub fn upkeep_timestamp_ms(&self) -> i64 {
        let after_head = self.snapshot_log().next_back().map(|entry| entry.timestamp_ms.saturating_add(1));
        after_head.unwrap_or(i64::MIN).max(self.last_updated_ms())
    }

    /// When one of the server's own compactions was made.
    pub fn compacted_at(&self, snapshot: &Snapshot) -> Option<i64> {
        let noted = || self.summary(snapshot.id)?.get(COMPACTED_AT)?.parse().ok();
        self.is_own_compaction(snapshot).then(|| noted().unwrap_or(snapshot.timestamp_ms))
    }

    /// A change without snapshots, such as a rollback, as if it had been made after the compactions that have overtaken
    /// it. `None` if more has happened, or if it moves their branch anywhere but back.
    pub fn past_compactions(&self, change: &TableChange) -> Option<TableChange> {
        let (mut rebased, mut moved) =
            (change.added_snapshots().next().is_none().then(|| change.clone())?, false);
        for requirement in &mut rebased.requirements {
            let Requirement::Ref { name, snapshot_id: Some(expected) } = requirement else { continue };
            let head = self.refs().get(name.as_str())?.snapshot_id;
            if head == *expected {
                continue;
            }
            let mut earlier =
                self.ancestors(head).skip_while(|it| it.id != *expected && self.is_own_compaction(it));
            earlier.next().filter(|it| it.id == *expected)?;
            let earlier: Vec<i64> = earlier.map(|it| it.id).collect();
            let goes_elsewhere = |update: &Update| {
                matches!(update, Update::History(HistoryUpdate::SetRef(branch, to))
                    if branch == name && !earlier.contains(&to.snapshot_id))
            };
            if change.updates.iter().any(goes_elsewhere) {
                return None;
            }
            (*expected, moved) = (head, true);
        }
        moved.then_some(rebased)
    }

    /// Whether a snapshot of this table bears the [`UNDO_MARK`].
    pub fn is_own_undo(&self, snapshot: &Snapshot) -> bool {
        self.is_own_compaction(snapshot)
            && self.summary(snapshot.id).is_some_and(|it| it.contains_key(UNDO_MARK))
    }

    /// Whether a snapshot of this table bears the [`COMPACTION_MARK`].
    pub fn is_own_compaction(&self, snapshot: &Snapshot) -> bool {
        snapshot.operation == Some(Operation::Replace) && self.bears(snapshot, COMPACTION_MARK)
    }

    /// Whether a snapshot of this table bears that mark or the [`ROW_EXPIRY_MARK`].
    pub fn is_own_upkeep(&self, snapshot: &Snapshot) -> bool {
        self.is_own_compaction(snapshot)
            || (snapshot.operation != Some(Operation::Append) && self.bears(snapshot, ROW_EXPIRY_MARK))
    }

    fn bears(&self, snapshot: &Snapshot, mark: &str) -> bool {
        self.summary(snapshot.id).and_then(|summary| summary.get(mark)?.parse().ok()) == Some(snapshot.id)
    }
}
