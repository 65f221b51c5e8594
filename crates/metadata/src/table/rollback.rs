//! Returning a table to an earlier state.

use std::collections::{BTreeSet, HashSet};

use super::change::{HistoryUpdate, Update};
use super::layout::LayoutUpdate;
use super::requirement::Requirement;
use super::{MAIN_BRANCH, RefKind, Snapshot, SnapshotRef, TableChange, TableMetadata};
use crate::error::{ensure, invalid};
use crate::{Field, PrimitiveType, Result, Schema};

impl TableMetadata {
    /// The change that puts `main` on `to`, and gives the table the columns of the schema `schema_id`, if one is named.
    pub fn rollback(&self, to: &Snapshot, schema_id: Option<i32>) -> Result<TableChange> {
        let schema =
            schema_id.map(|id| self.schema(id).ok_or_else(|| invalid!("The table has no schema {id}")));
        let schema = schema.transpose()?.unwrap_or(self.current_schema());
        if let Some(written) = to.schema_id.and_then(|id| self.schema(id)) {
            check_reads(schema, written, to.id)?;
        }
        let mut main = self.refs().get(MAIN_BRANCH).cloned().unwrap_or_else(|| SnapshotRef::branch(to.id));
        main.snapshot_id = to.id;
        let mut updates = vec![Update::History(HistoryUpdate::SetRef(MAIN_BRANCH.into(), main))];
        updates.extend(schema_id.map(|id| Update::Layout(LayoutUpdate::RestoreSchema(id))));
        let requirements = vec![Requirement::Uuid(self.uuid().to_string())];
        Ok(TableChange { identifier: None, requirements, updates, is_upkeep: false })
    }

    /// Like [`TableMetadata::rollback`], and nothing stays but `to`, its ancestors and their tags.
    pub fn cut_back(&self, to: &Snapshot, schema_id: Option<i32>) -> Result<TableChange> {
        let mut change = self.rollback(to, schema_id)?;
        let kept: HashSet<i64> = self.ancestors(to.id).map(|it| it.id).collect();
        let others: BTreeSet<i64> =
            self.snapshots().map(|it| it.id).filter(|id| !kept.contains(id)).collect();
        let branches =
            self.refs().iter().filter(|(name, it)| it.kind == RefKind::Branch && *name != MAIN_BRANCH);
        let removals = branches.map(|(name, _)| HistoryUpdate::RemoveRef(name.clone()));
        change.updates.extend(removals.chain([HistoryUpdate::RemoveSnapshots(others)]).map(Update::History));
        Ok(change)
    }
}

/// Refuses a schema under which the rows of a snapshot could not be read, as happens when going forward again.
fn check_reads(schema: &Schema, written: &Schema, snapshot: i64) -> Result<()> {
    if schema.schema_id == written.schema_id {
        return Ok(());
    }
    let is_lacking = |field: &&Field| {
        field.required && field.initial_default.is_none() && written.field(field.id).is_none()
    };
    let is_narrower = |field: &&Field| {
        let old = written.field(field.id).and_then(|old| old.field_type.as_primitive());
        old.zip(field.field_type.as_primitive()).is_some_and(|(old, new)| is_promotion(new, old))
    };
    let unfit = schema.fields.iter().find(is_lacking).or_else(|| schema.all_fields().find(is_narrower));
    let name = unfit.map(|field| &field.name);
    ensure!(
        name.is_none(),
        "The rows of snapshot {snapshot} do not fit the column {:?} as it is now: roll back the schema too",
        name.cloned().unwrap_or_default()
    );
    Ok(())
}

fn is_promotion(from: &PrimitiveType, to: &PrimitiveType) -> bool {
    use PrimitiveType::*;
    match (from, to) {
        (Decimal { precision: less, .. }, Decimal { precision: more, .. }) => less < more,
        (Int, Long) | (Float, Double) | (Date, Timestamp | TimestampNs) => true,
        _ => *from == Unknown && *to != Unknown,
    }
}
