//! Commits the groups that still hold in the newest snapshot, once the commit has passed its proof.

use std::collections::HashSet;

use catalog::maintenance::{Head, Tally};
use manifest::{DataFile, ManifestContent, ManifestFile};
use metadata::TableMetadata;
use rows::proof::{Opened, Receipt, prove_commit};
use rows::{DeleteWriter, Input, Listing, Rewritten, Table, identity};
use snapshot::{NewSnapshot, new_snapshot_id, path_of, write_list};

use super::branches;
use super::plan::{self, Plan};
use super::reconcile::{Deletes, Outcome, reconcile};
use super::relist;
use super::rewrite::Replacement;
use super::rules::by_position;
use super::survey::Survey;
use crate::edit::Edit;
use crate::task::Task;
use crate::totals::Totals;
use crate::{Error, Result};

/// How a pass ended.
pub(super) struct Committed {
    pub totals: Totals,
    /// The files of the groups that had to be given up.
    pub discarded: Tally,
}

/// Manifests that were written against one snapshot. Appends to that snapshot leave them valid, and their proof.
struct Draft<'a> {
    snapshot_id: i64,
    /// That snapshot's sequence number and manifests.
    sequence: i64,
    manifests: Vec<ManifestFile>,
    edit: Edit,
    written: Vec<ManifestFile>,
    /// Of the groups that it commits.
    receipts: Vec<&'a Receipt>,
    is_proved: bool,
}

/// Commits what it can of `replacements`, which were made from the current snapshot of `start`.
pub(super) fn commit(
    task: &Task,
    start: &TableMetadata,
    replacements: &[Replacement],
    opened: &Opened,
) -> Result<Committed> {
    let (mut draft, mut writer, read_at) =
        (None::<Draft>, DeleteWriter::new(start, task), sequence_of(start));
    task.between_writes(|head| {
        // The branch's commit has marked the table, so all jobs come round again.
        if branches::held_until(task, &head.metadata).is_some() {
            return Err(Error::Stopped);
        }
        let (table, fits) = (task.large_table(&head.metadata), has_same_layout(start, &head.metadata));
        let reusable = match draft.take().filter(|_| fits) {
            Some(mut draft) => draft.take_in_appends(Listing::current(&table)?)?.then_some(draft),
            None => None,
        };
        let current = draft.insert(match reusable {
            Some(draft) => draft,
            None => Draft::new(task, &table, read_at, if fits { replacements } else { &[] }, &mut writer)?,
        });
        let prove = |list: &str, receipts: &[&Receipt]| prove_commit(&table, opened, list, read_at, receipts);
        let (totals, mut discarded) = (current.commit(task, &table, &head, prove)?, Tally::default());
        let is_lost =
            |it: &&Replacement| !current.receipts.iter().any(|held| std::ptr::eq(*held, &it.new.receipt));
        let lost = replacements.iter().filter(is_lost).flat_map(|it| &it.inputs);
        lost.for_each(|input| discarded.add(input.data.file.size.unsigned_abs()));
        Ok(Committed { totals, discarded })
    })
}

/// What the table would hold after the plan, if each group kept its size.
pub(super) fn estimate(task: &Task, table: &Table, plan: &Plan) -> Result<Totals> {
    let outcome = |at: usize, inputs: &[Input]| {
        let size = i64::try_from(plan.rules.bytes(inputs)).unwrap_or(i64::MAX);
        let outputs = plan.groups[at].rewrites.then(|| vec![DataFile { size, ..DataFile::default() }]);
        Ok(Some(Outcome { outputs, deletes: inputs.iter().map(|_| Deletes::Unchanged).collect() }))
    };
    let groups: Vec<_> = plan.groups.iter().map(|group| &group.inputs[..]).collect();
    let mut survey = Survey::new(task, table)?;
    let mut totals = reconcile(&mut survey, sequence_of(table.metadata), &groups, outcome)?.0.after;
    totals.manifests = relist::estimate(table.metadata, &survey, plan.has_work)?;
    Ok(totals)
}

/// Brings a group up to its inputs as they are `now`: rows that were deleted since follow it.
fn outcome(
    table: &Table,
    new: &Rewritten,
    now: &[Input],
    read_at: i64,
    writer: &mut DeleteWriter,
) -> Result<Option<Outcome>> {
    // A delete that has just arrived and cannot be read is named by the next pass.
    let positions =
        new.receipt.positions(table, now, read_at).or_else(|error| error.into_fault().map(|_| None))?;
    let Some(positions) = positions else { return Ok(None) };
    let mut deletes = Vec::new();
    for (at, wanted) in positions.iter().enumerate() {
        let has_one = |input: &Input| match Vec::from_iter(by_position(input))[..] {
            [only] => only.partition == input.data.partition,
            _ => false,
        };
        let is_done = wanted.is_empty() || (wanted.is_listed && now.get(at).is_some_and(has_one));
        deletes.push(if is_done {
            Deletes::Unchanged
        } else {
            Deletes::Replaced(writer.write(wanted)?.into())
        });
    }
    Ok(Some(Outcome { outputs: new.outputs.clone(), deletes }))
}

fn sequence_of(metadata: &TableMetadata) -> i64 {
    metadata.current_snapshot().map_or(0, |snapshot| snapshot.sequence_number)
}

/// Some engines read a file with the schema of the snapshot that added it.
fn has_same_layout(a: &TableMetadata, b: &TableMetadata) -> bool {
    (a.format_version(), a.current_schema()) == (b.format_version(), b.current_schema())
}

impl<'a> Draft<'a> {
    /// `read_at` is the sequence number of the snapshot from which `replacements` were made.
    fn new(
        task: &Task,
        table: &Table,
        read_at: i64,
        replacements: &'a [Replacement],
        writer: &mut DeleteWriter,
    ) -> Result<Self> {
        let groups: Vec<_> = replacements.iter().map(|it| &it.inputs[..]).collect();
        let mut survey = Survey::new(task, table)?;
        let outcome = |at: usize, now: &[Input]| outcome(table, &replacements[at].new, now, read_at, writer);
        let (mut edit, holding) = reconcile(&mut survey, read_at, &groups, outcome)?;
        let held = replacements.iter().zip(holding).filter(|(_, holds)| *holds);
        edit.rewrite.extend(relist::worth_merging(table.metadata, &survey, plan::thresholds(task).files)?);
        let snapshot_id = new_snapshot_id();
        Ok(Self {
            snapshot_id,
            sequence: sequence_of(table.metadata),
            written: relist::write(task, table, &survey, &mut edit, snapshot_id)?,
            manifests: survey.manifests().to_vec(),
            edit,
            receipts: held.map(|(it, _)| &it.new.receipt).collect(),
            is_proved: false,
        })
    }

    /// Brings the draft up to a newer snapshot, if that only adds manifests of new data, and says whether it
    /// does. No delete that the draft drops can apply to such data.
    fn take_in_appends(&mut self, mut newer: Listing) -> Result<bool> {
        let key = |it: &ManifestFile| (it.path.clone(), it.sequence_number, it.first_row_id);
        let mut known: HashSet<_> = self.manifests.iter().map(key).collect();
        newer.manifests.retain(|manifest| !known.remove(&key(manifest)));
        let is_append = |it: &ManifestFile| {
            it.content == ManifestContent::Data
                && snapshot::has_counts(it)
                && (it.min_sequence_number > self.sequence || self.sequence == 0)
        };
        let mut holds = known.is_empty() && newer.manifests.iter().all(is_append);
        if holds {
            newer.for_each_data_file(|data| {
                holds &= !self.edit.remove.contains(&identity(&data.file));
                self.edit.after.add(&data.file);
                Ok(())
            })?;
            self.manifests.append(&mut newer.manifests);
        }
        Ok(holds)
    }

    fn commit(
        &mut self,
        task: &Task,
        table: &Table,
        head: &Head,
        prove: impl FnOnce(&str, &[&Receipt]) -> rows::Result<()>,
    ) -> Result<Totals> {
        let (id, edit, written) = (&self.snapshot_id, &self.edit, &self.written);
        let kept = edit.kept(&self.manifests);
        let mut totals = edit.after;
        totals.manifests = Totals::of_manifests(written.iter().chain(&kept)).manifests;
        if !edit.is_empty() {
            let metadata = &head.metadata;
            let key = snapshot::list_key(metadata, *id);
            let list_path = &path_of(metadata, &key);
            let timestamp_ms = metadata.upkeep_timestamp_ms();
            let mut summary = totals.summary("replace", &edit.added, &edit.removed);
            summary[metadata::COMPACTION_MARK] = id.to_string().into();
            summary[metadata::COMPACTED_AT] = task.lease.now().to_string().into();
            let snapshot = NewSnapshot { id: *id, timestamp_ms, list_path, summary, written, kept: &kept };
            let (list, updates) = write_list(metadata, &snapshot)?;
            task.write(&key, list)?;
            if !self.is_proved {
                prove(list_path, &self.receipts)?;
                self.is_proved = true;
            }
            let keys = edit.new_keys(table, written, list_path)?;
            let updates: Vec<_> = updates.into_iter().chain(branches::taken_along(metadata, *id)).collect();
            task.commit(head, &updates, keys)?;
        }
        Ok(totals)
    }
}
