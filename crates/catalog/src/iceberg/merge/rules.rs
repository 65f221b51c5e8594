//! Which lost races may be made good, as far as the table's document can tell.

use std::collections::HashSet;

use metadata::{Chain, LoneAppend, MAIN_BRANCH, Operation, RefKind, Snapshot, TableChange, TableMetadata};
use snapshot::rebase::{Contest, Race};

use super::{Verdict, refuse};
use crate::properties::{Defaults, ISOLATION_LEVELS, MERGE_APPENDS};

/// Which commits a table lets follow the appends of other writers. All may follow the server's compactions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Merges {
    Nothing,
    Appends,
    Everything,
}

impl Merges {
    pub fn of(metadata: &TableMetadata, defaults: &Defaults) -> Self {
        let is = |value: Option<&str>, word| value.is_some_and(|value| value.eq_ignore_ascii_case(word));
        if !is(defaults.get(metadata, MERGE_APPENDS), "true") {
            Self::Nothing
        } else if ISOLATION_LEVELS.iter().all(|level| is(metadata.property(level), "snapshot")) {
            Self::Everything
        } else {
            Self::Appends
        }
    }

    /// The settings that would have let `change` through, as far as the document can tell.
    pub fn advice(self, metadata: &TableMetadata, change: &TableChange) -> Option<String> {
        if let Some(append) = change.lone_append() {
            let helps = self == Self::Nothing && race(metadata, change, append, Self::Appends).is_ok();
            return helps
                .then(|| format!("set the table property {MERGE_APPENDS}=true to have such appends merged"));
        }
        let passes =
            |merges| change.chain().is_some_and(|chain| contest(metadata, change, &chain, merges).is_ok());
        (!passes(self) && passes(Self::Everything)).then(|| {
            let merge =
                if self == Self::Nothing { format!("{MERGE_APPENDS}=true and ") } else { String::new() };
            format!(
                "it lost only to appends; set {merge}{} to snapshot to have it follow them \
                 (`floeberg table set --streaming` does)",
                ISOLATION_LEVELS.join(", ")
            )
        })
    }
}

/// The head of `branch`, and the snapshots from there back to the parent of `first`, if all those `may_precede` it and
/// nothing else stands in the way of `change`.
fn rivals<'a>(
    metadata: &'a TableMetadata,
    change: &TableChange,
    (branch, first): (&str, &Snapshot),
    may_precede: impl Fn(&Snapshot) -> bool,
) -> Verdict<(&'a Snapshot, Vec<&'a Snapshot>)> {
    if let Err(failed) = metadata.check_requirements(change, Some(branch)) {
        refuse!("{failed}");
    }
    let reference = metadata.refs().get(branch).filter(|reference| reference.kind == RefKind::Branch);
    let Some(head) = reference.and_then(|reference| metadata.snapshot(reference.snapshot_id)) else {
        refuse!("{branch} is not a branch");
    };
    let mut rivals = Vec::new();
    for rival in metadata.ancestors(head.id).take_while(|it| Some(it.id) != first.parent_id) {
        if !metadata.is_own_compaction(rival) && !may_precede(rival) {
            let operation = rival.operation.map_or("unknown", Operation::name);
            refuse!(
                "another writer's snapshot {} ({operation}) came first, so run the statement again",
                rival.id
            );
        }
        rivals.push(rival);
    }
    if rivals.last().map_or(Some(head.id), |oldest| oldest.parent_id) != first.parent_id {
        refuse!("{branch} does not descend from its parent");
    }
    if let Some(known) = change.added_snapshots().find(|it| metadata.snapshot(it.id).is_some()) {
        refuse!("the table has a snapshot {} already", known.id);
    }
    Ok((head, rivals))
}

/// The race that `append` lost, if that is all that stands in its way.
pub(super) fn race<'a>(
    metadata: &'a TableMetadata,
    change: &TableChange,
    LoneAppend { snapshot: append, branch }: LoneAppend,
    merges: Merges,
) -> Verdict<(Race, &'a Snapshot)> {
    let may_precede = |rival: &Snapshot| merges != Merges::Nothing || metadata.is_own_upkeep(rival);
    let (head, rivals) = rivals(metadata, change, (branch, append), may_precede)?;
    if merges == Merges::Nothing && !lost_only_to_upkeep(metadata, append, &rivals) {
        refuse!("it did not lose to compaction alone");
    }
    if append.parent_id.is_none() && !has_only_grown(metadata, append, branch, &rivals) {
        refuse!("it is a first append, and {branch} has seen more than appends and compactions");
    }
    let current = metadata.current_schema().schema_id;
    // Only the writer knows whether its files suit another schema.
    if append.schema_id.map_or(metadata.schemas().len() > 1, |id| id != current) {
        refuse!("it was not written for the current schema, {current}");
    }
    check_version(metadata, append)?;
    Ok((Race::new(metadata, append, head, &rivals), head))
}

/// What overtook `chain`, if that is only compactions, and appends where the table allows it.
pub(super) fn contest(
    metadata: &TableMetadata,
    change: &TableChange,
    chain: &Chain,
    merges: Merges,
) -> Verdict<Contest> {
    let parent =
        chain.snapshots.first().and_then(|first| Some((*first, metadata.snapshot(first.parent_id?)?)));
    let Some((first, parent)) = parent else { refuse!("the table does not have its parent") };
    // A writer that keeps its place in a property counts on the conflict to learn that another has moved it.
    let follows_appends = merges == Merges::Everything && !change.changes_properties();
    let is_passable = |it: &Snapshot| follows_appends && it.operation == Some(Operation::Append);
    let (head, rivals) = rivals(metadata, change, (chain.branch, first), is_passable)?;
    if !follows_appends && !lost_only_to_upkeep(metadata, first, &rivals) {
        refuse!("it did not lose to compaction alone");
    }
    // A commit that brings its own layout says by its requirements what that was made from.
    if change.layout_change().is_none() {
        let current = metadata.current_schema().schema_id;
        if chain.snapshots.iter().any(|it| it.schema_id.is_some_and(|id| id != current)) {
            refuse!("it was not written for the current schema, {current}");
        }
        chain.snapshots.iter().try_for_each(|snapshot| check_version(metadata, snapshot))?;
    }
    let compactions = rivals.into_iter().filter(|it| metadata.is_own_compaction(it)).cloned().collect();
    let snapshots = chain.snapshots.iter().copied().cloned().collect();
    Ok(Contest { snapshots, parent: parent.clone(), head: head.clone(), compactions })
}

/// The snapshots, on any branch, that took the sequence number of `loser` or a later one. In format v1 there is
/// no telling, so these are all.
fn since<'a>(metadata: &'a TableMetadata, loser: &'a Snapshot) -> impl Iterator<Item = &'a Snapshot> {
    metadata.snapshots().rev().filter(|snapshot| snapshot.sequence_number >= loser.sequence_number)
}

/// `rivals` are the server's upkeep. That of `main` also takes the sequence number of a commit to another branch.
fn lost_only_to_upkeep(metadata: &TableMetadata, loser: &Snapshot, rivals: &[&Snapshot]) -> bool {
    if metadata.format_version() == 1 {
        return !rivals.is_empty();
    }
    since(metadata, loser).next().is_some() && since(metadata, loser).all(|it| metadata.is_own_upkeep(it))
}

/// Whether `history` is all that the branch has seen, and no row has left it. A replace of the table or a
/// rollback shows as a later start, or as a snapshot that is off the branch.
fn has_only_grown(metadata: &TableMetadata, append: &Snapshot, branch: &str, history: &[&Snapshot]) -> bool {
    let ids: HashSet<i64> = history.iter().map(|snapshot| snapshot.id).collect();
    history.iter().all(|snapshot| matches!(snapshot.operation, Some(Operation::Append | Operation::Replace)))
        && history.last().is_some_and(|first| first.sequence_number <= append.sequence_number)
        && since(metadata, append).all(|snapshot| ids.contains(&snapshot.id))
        && (branch != MAIN_BRANCH || metadata.snapshot_log().all(|entry| ids.contains(&entry.snapshot_id)))
}

fn check_version(metadata: &TableMetadata, snapshot: &Snapshot) -> Verdict<()> {
    let version = metadata.format_version();
    if (version > 1) != (snapshot.sequence_number > 0) || (version > 2 && snapshot.first_row_id.is_none()) {
        refuse!("it was not written for format v{version}");
    }
    Ok(())
}
