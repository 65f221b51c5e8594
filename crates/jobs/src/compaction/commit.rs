//! Commits the groups that still hold in the newest snapshot, once the commit has passed its proof.

use std::collections::HashSet;

use catalog::maintenance::Head;
use manifest::{DataFile, ManifestContent, ManifestFile};
use metadata::TableMetadata;
use rows::proof::{Opened, Receipt, prove_commit};
use rows::{Listing, Table, identity};
use snapshot::{NewSnapshot, path_of, write_list};
use uuid::Uuid;

use super::branches;
use super::plan::{self, Plan};
use super::reconcile::reconcile;
use super::relist::{self, Edit};
use super::rewrite::Replacement;
use super::survey::Survey;
use super::totals::Totals;
use crate::task::Task;
use crate::{Error, Result};

/// How a pass ended.
pub(super) struct Committed {
    pub totals: Totals,
    /// Whether any group had to be given up.
    pub lost_groups: bool,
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
    let mut draft: Option<Draft> = None;
    task.until_committed(|head| {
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
            None => Draft::new(task, &table, sequence_of(start), if fits { replacements } else { &[] })?,
        });
        let prove = |list: &str, receipts: &[&Receipt]| {
            prove_commit(&table, opened, list, sequence_of(start), receipts)
        };
        let totals = current.commit(task, &table, &head, prove)?;
        Ok(Committed { totals, lost_groups: current.receipts.len() < replacements.len() })
    })
}

/// What the table would hold after the plan, if each group kept its size.
pub(super) fn estimate(task: &Task, table: &Table, plan: &Plan) -> Result<Totals> {
    let size = |group| i64::try_from(plan.rules.bytes(group)).unwrap_or(i64::MAX);
    let merged: Vec<_> =
        plan.groups.iter().map(|group| [DataFile { size: size(group), ..DataFile::default() }]).collect();
    let groups: Vec<_> =
        plan.groups.iter().zip(&merged).map(|(inputs, outputs)| (&inputs[..], &outputs[..])).collect();
    let mut survey = Survey::new(task, table)?;
    let mut totals = reconcile(&mut survey, sequence_of(table.metadata), &groups)?.0.after;
    totals.manifests = relist::estimate(table.metadata, &survey, plan.has_work)?;
    Ok(totals)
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
    fn new(task: &Task, table: &Table, read_at: i64, replacements: &'a [Replacement]) -> Result<Self> {
        let groups: Vec<_> = replacements.iter().map(|it| (&it.inputs[..], &it.new.outputs[..])).collect();
        let mut survey = Survey::new(task, table)?;
        let (mut edit, holding) = reconcile(&mut survey, read_at, &groups)?;
        let held = replacements.iter().zip(holding).filter(|(_, holds)| *holds);
        edit.rewrite.extend(relist::worth_merging(table.metadata, &survey, plan::min_manifests(task))?);
        let snapshot_id = (Uuid::new_v4().as_u64_pair().1 >> 2).cast_signed();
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
        let stays = |(at, _): &(usize, &ManifestFile)| !edit.rewrite.contains(at);
        let kept: Vec<_> =
            self.manifests.iter().enumerate().filter(stays).map(|(_, it)| it.clone()).collect();
        let mut totals = edit.after;
        totals.manifests = Totals::of_manifests(written.iter().chain(&kept)).manifests;
        if !edit.rewrite.is_empty() {
            let metadata = &head.metadata;
            let key = snapshot::list_key(metadata, *id);
            let list_path = &path_of(metadata, &key);
            let timestamp_ms =
                task.lease.now().max(metadata.current_snapshot().map_or(0, |it| it.timestamp_ms));
            let mut summary = totals.summary(&edit.added, &edit.removed);
            summary[metadata::COMPACTION_MARK] = id.to_string().into();
            let snapshot = NewSnapshot { id: *id, timestamp_ms, list_path, summary, written, kept: &kept };
            let (list, updates) = write_list(metadata, &snapshot)?;
            task.write(&key, list)?;
            if !self.is_proved {
                prove(list_path, &self.receipts)?;
                self.is_proved = true;
            }
            let outputs = edit.add.iter().map(|output| &output.file.path);
            let paths = outputs.chain(written.iter().map(|manifest| &manifest.path)).chain([list_path]);
            let keys = paths.map(|path| table.key(path).map(str::to_owned)).collect::<rows::Result<_>>()?;
            let updates: Vec<_> = updates.into_iter().chain(branches::taken_along(metadata, *id)).collect();
            task.commit(head, &updates, keys)?;
        }
        Ok(totals)
    }
}
