//! One step of a restricted mirror: what its source's rows have done since the last, as one snapshot.

use std::sync::Arc;

use catalog::copies::Step;
use catalog::maintenance::Origin;
use rows::restrict::{Bag, Difference, View};
use rows::{DeleteWriter, Inserter, Layout, Table};
use serde_json::json;

use crate::Result;
use crate::properties::target_size;
use crate::row_commit::{BACKDATING_MS, RowCommit};
use crate::task::Task;

/// All rows are written anew if the snapshot that the mirror shows has expired, or it lacks a row that is to go.
pub(super) fn take(source: &Task, mirror: &Task, step: &Arc<Step>) -> Result<()> {
    let head = mirror.in_turn(|head| {
        if head.metadata.current_schema().fields == step.schema.fields {
            return Ok(head);
        }
        let add = json!({"action": "add-schema", "schema": step.schema, "last-column-id": head.metadata.last_column_id()});
        mirror.commit(&head, &[add, json!({"action": "set-current-schema", "schema-id": -1})], Vec::new())
    })?;
    let (own, theirs) = (mirror.large_table(&head.metadata), source.large_table(&step.document));
    let layout = Layout::for_new_rows(&head.metadata, target_size(&head.metadata, &mirror.policy()?)?)?;
    let (hash, targets) = (|value: &[u8]| step.hash(value), &mirror.worker.targets);
    let view = View::new(&theirs, &step.rule, &layout, &hash)?;
    let stepper = Stepper { mirror, step, own: &own, layout: &layout, view: &view };
    if let Some(followed) = step.followed().and_then(|id| step.document.snapshot(id)) {
        let difference = Difference::since(&theirs, targets, followed)?;
        if let Some(bag) = Bag::of(&view, &difference.removed)?
            && stepper.commit(&difference, Some(bag))?
        {
            return Ok(());
        }
    }
    stepper.commit(&Difference::whole(&theirs, targets)?, None).map(drop)
}

struct Stepper<'a> {
    mirror: &'a Task,
    step: &'a Arc<Step>,
    own: &'a Table<'a>,
    layout: &'a Layout,
    view: &'a View<'a>,
}

impl Stepper<'_> {
    /// Adds the new rows, and removes those of `bag`, or without one, all others. False if some of those are not there.
    fn commit(&self, difference: &Difference, mut bag: Option<Bag>) -> Result<bool> {
        let Self { mirror, step, own, layout, view } = *self;
        let mut inserter = Inserter::new(own, mirror, layout, mirror.worker.sort_memory())?;
        view.read(&difference.added, |rows| match &mut bag {
            Some(bag) => inserter.add(&bag.cancel(rows)?),
            None => inserter.add(&rows),
        })?;
        let files = inserter.finish()?;
        mirror.in_turn(|head| {
            let table = mirror.large_table(&head.metadata);
            let (mut next, mut writer) =
                (RowCommit::new(mirror, &table, &head)?, DeleteWriter::new(&head.metadata, mirror));
            match &bag {
                None => next.drop_all()?,
                Some(bag) if bag.is_empty() => {}
                Some(bag) => {
                    let Some(removals) = bag.find(&table, &next.deletes()?)? else { return Ok(false) };
                    removals.iter().try_for_each(|removal| next.delete_rows(removal, &mut writer))?;
                }
            }
            files.iter().for_each(|file| next.add(file.clone()));
            next.commit(Origin::Mirror(step.clone()), step.asked_at - BACKDATING_MS, None).map(|_| true)
        })
    }
}
