//! The documents of a table that copies another.
//!
//! A copy takes its source's layout, properties, branches and tags, and each snapshot that the source gains. It does not
//! lose the snapshots that the source loses, since it has a retention of its own.

use std::collections::{BTreeSet, HashSet};

use uuid::Uuid;

use super::log::{MetadataLogEntry, check_order, log_document, metadata_log_limit};
use super::state::State;
use super::{SnapshotLogEntry, TableMetadata};
use crate::list::{List, Output};
use crate::{CommitContext, Result};

impl TableMetadata {
    /// The snapshots that `copy` is to gain: those that came after the last one that it has, and any that a ref names.
    pub fn snapshots_missing_from(&self, copy: Option<&Self>) -> BTreeSet<i64> {
        let is_missing = |id: &i64| copy.is_none_or(|copy| copy.snapshot(*id).is_none());
        let newest = self.snapshots().rev().map(|snapshot| snapshot.id).take_while(is_missing);
        newest.chain(self.referenced_snapshots().filter(is_missing)).collect()
    }

    /// The document after `base` of the copy `uuid`, or `None` if `base` is up to date. `source` has the copy's paths.
    ///
    /// Its time is the source's, since DuckDB reads an earlier document if this one is younger than its statement.
    pub fn follow(
        base: Option<&Self>,
        source: &Self,
        uuid: Uuid,
        context: &CommitContext,
    ) -> Result<Option<Self>> {
        if base.is_some_and(|base| base.has_all_of(source)) {
            return Ok(None);
        }
        let mut state = State { uuid, metadata_log: List::default(), ..source.state.detached(&source.json) };
        if let Some(base) = base {
            state.last_updated_ms = state.last_updated_ms.max(base.last_updated_ms());
            state = with_history_of(&state, base, source).unwrap_or(state);
            state.metadata_log = base.state.metadata_log.clone();
            if let Some(path) = context.base_metadata_location {
                let entry =
                    MetadataLogEntry { timestamp_ms: base.last_updated_ms(), metadata_file: path.into() };
                log_document(&mut state.metadata_log, entry, metadata_log_limit(&state.properties)?)?;
            }
        }
        // Time travel into a gap would find the snapshot before it.
        let ids: HashSet<i64> = state.history.snapshots.values().map(|snapshot| snapshot.id).collect();
        let gap = state.history.log.values().rposition(|entry| !ids.contains(&entry.snapshot_id));
        state.history.log.0.drain(..gap.map_or(0, |gap| gap + 1));

        let current = state.layout.check()?;
        let Output { bytes, copied, .. } = state.write(&current, base.map_or(&[], |base| &base.json))?;
        let next = Self { copied, ..Self::new(bytes.into(), state, current) };
        next.check_placement(context.location).map(|()| Some(next))
    }

    fn has_all_of(&self, source: &Self) -> bool {
        let layout = |it: &Self| (it.format_version(), it.last_column_id(), it.last_sequence_number());
        layout(self) == layout(source)
            && (self.properties(), self.refs()) == (source.properties(), source.refs())
            && self.current_schema() == source.current_schema()
            && (self.default_spec(), self.default_sort_order())
                == (source.default_spec(), source.default_sort_order())
            && source.snapshots().all(|snapshot| self.snapshot(snapshot.id).is_some())
            && source.statistics_paths().all(|path| self.statistics_paths().any(|own| own == path))
    }
}

/// `new` with the snapshots of `base`, and what those need. `None` if they do not go together any more, as when the
/// source was put back to an earlier document and has used their numbers again.
fn with_history_of(new: &State, base: &TableMetadata, source: &TableMetadata) -> Option<State> {
    let (mut state, old) = (new.clone(), &base.state);
    if new.format_version < old.format_version
        || new.history.last_sequence_number < old.history.last_sequence_number
        || new.history.next_row_id < old.history.next_row_id
    {
        return None;
    }
    let (layout, history) = (&mut state.layout, &mut state.history);
    layout.schemas = union(&old.layout.schemas, &new.layout.schemas, |it| it.schema_id)?;
    layout.specs = union(&old.layout.specs, &new.layout.specs, |it| it.spec_id)?;
    layout.sort_orders = union(&old.layout.sort_orders, &new.layout.sort_orders, |it| it.order_id)?;
    layout.check().ok()?;

    history.snapshots = old.history.snapshots.clone();
    let gained = new.history.snapshots.0.iter().filter(|item| base.snapshot(item.value.id).is_none());
    history.snapshots.0.extend(gained.cloned());
    history.log = joined_log(&old.history.log, &new.history.log, source);
    check_order("snapshot log", history.log.values().map(|entry| entry.timestamp_ms), state.last_updated_ms)
        .ok()?;
    Some(state)
}

/// The items of both lists, unless they have different ones under one id.
fn union<T: Clone + PartialEq>(old: &List<T>, new: &List<T>, id: impl Fn(&T) -> i32) -> Option<List<T>> {
    let mut all = old.clone();
    for item in &new.0 {
        match old.values().find(|known| id(known) == id(&item.value)) {
            Some(known) if *known != item.value => return None,
            Some(_) => {}
            None => all.push(item.clone()),
        }
    }
    Some(all)
}

/// The copy's log and what follows it in the source's, or else the source's alone if something is missing between them.
fn joined_log(
    old: &List<SnapshotLogEntry>,
    new: &List<SnapshotLogEntry>,
    source: &TableMetadata,
) -> List<SnapshotLogEntry> {
    let Some(last) = old.last() else { return new.clone() };
    let first_parent = new.values().next().and_then(|first| source.snapshot(first.snapshot_id)?.parent_id);
    let known = new.values().rposition(|entry| entry == last).map(|at| at + 1);
    match known.or((first_parent == Some(last.snapshot_id)).then_some(0)) {
        Some(known) => List(old.0.iter().chain(&new.0[known..]).cloned().collect()),
        None => new.clone(),
    }
}
