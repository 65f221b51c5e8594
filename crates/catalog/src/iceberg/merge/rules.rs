//! Which lost races may be made good, as far as the table's document can tell.

use std::collections::HashSet;

use metadata::{LoneAppend, MAIN_BRANCH, Operation, RefKind, Snapshot, TableChange, TableMetadata};
use snapshot::rebase::Race;

use super::{Verdict, refuse};

const MERGE_APPENDS: &str = "floeberg.commit.merge-appends";

/// Whether the table asks for its appends to be merged.
pub(super) fn is_opted_in(metadata: &TableMetadata) -> bool {
    metadata.property(MERGE_APPENDS).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// The race that `append` lost, if that is all that stands in its way.
pub(super) fn race<'a>(
    metadata: &'a TableMetadata,
    change: &TableChange,
    LoneAppend { snapshot: append, branch }: LoneAppend,
) -> Verdict<(Race, &'a Snapshot)> {
    if let Err(failed) = metadata.check_requirements(change, Some(branch)) {
        refuse!("{failed}");
    }
    let reference = metadata.refs().get(branch).filter(|reference| reference.kind == RefKind::Branch);
    let Some(head) = reference.and_then(|reference| metadata.snapshot(reference.snapshot_id)) else {
        refuse!("{branch} is not a branch");
    };
    let is_rival = |snapshot: &&Snapshot| Some(snapshot.id) != append.parent_id;
    let opted_in = is_opted_in(metadata);
    let may_precede = |rival: &&Snapshot| opted_in || metadata.is_own_compaction(rival);
    let rivals: Vec<_> = metadata.ancestors(head.id).take_while(is_rival).take_while(may_precede).collect();
    if rivals.last().map_or(Some(head.id), |oldest| oldest.parent_id) != append.parent_id {
        refuse!("{branch} does not descend from its parent");
    }
    if !opted_in && !lost_only_to_compaction(metadata, append, &rivals) {
        refuse!("it did not lose to compaction alone");
    }
    if append.parent_id.is_none() && !has_only_grown(metadata, append, branch, &rivals) {
        refuse!("it is a first append, and {branch} has seen more than appends and compactions");
    }
    if metadata.snapshot(append.id).is_some() {
        refuse!("the table has a snapshot {} already", append.id);
    }
    check_layout(metadata, append)?;
    Ok((Race::new(metadata, append, head, &rivals), head))
}

/// The snapshots, on any branch, that took the append's sequence number or a later one. In format v1 there is
/// no telling, so these are all.
fn since<'a>(metadata: &'a TableMetadata, append: &'a Snapshot) -> impl Iterator<Item = &'a Snapshot> {
    metadata.snapshots().rev().filter(|snapshot| snapshot.sequence_number >= append.sequence_number)
}

/// `rivals` are compactions. One of `main` also takes the sequence number of an append to another branch.
fn lost_only_to_compaction(metadata: &TableMetadata, append: &Snapshot, rivals: &[&Snapshot]) -> bool {
    if metadata.format_version() == 1 {
        return !rivals.is_empty();
    }
    since(metadata, append).next().is_some()
        && since(metadata, append).all(|it| metadata.is_own_compaction(it))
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

/// Only the writer knows whether its files suit another schema or format version.
fn check_layout(metadata: &TableMetadata, append: &Snapshot) -> Verdict<()> {
    let current = metadata.current_schema().schema_id;
    if append.schema_id.map_or(metadata.schemas().len() > 1, |id| id != current) {
        refuse!("it was not written for the current schema, {current}");
    }
    let version = metadata.format_version();
    if (version > 1) != (append.sequence_number > 0) || (version > 2 && append.first_row_id.is_none()) {
        refuse!("it was not written for format v{version}");
    }
    Ok(())
}
