//! Commits the groups that still hold in the newest snapshot.

use std::collections::{BTreeSet, HashMap, HashSet};

use catalog::maintenance::Head;
use manifest::{DataFile, FileContent, ManifestContent, ManifestFile};
use metadata::TableMetadata;
use uuid::Uuid;

use super::deletes::DeleteIndex;
use super::plan::{self, Input, Plan};
use super::relist::{self, Edit};
use super::rewrite::Rewritten;
use super::survey::{Located, Survey, identity};
use super::totals::Totals;
use crate::Result;
use crate::manifests::{NewSnapshot, write_list};
use crate::task::{Task, inside, path_of};

/// How a pass ended.
pub(super) struct Committed {
    pub totals: Totals,
    /// Whether any group had to be given up.
    pub lost_groups: bool,
}

/// Manifests that were written against one snapshot. Appends to that snapshot leave them valid.
struct Draft {
    snapshot_id: i64,
    /// That snapshot's sequence number and manifests.
    sequence: i64,
    manifests: Vec<ManifestFile>,
    edit: Edit,
    written: Vec<ManifestFile>,
}

/// Commits what it can of files that were `rewritten` from the current snapshot of `start`.
pub(super) fn commit(task: &Task, start: &TableMetadata, rewritten: &[Rewritten]) -> Result<Committed> {
    let mut draft: Option<Draft> = None;
    task.until_committed(|head| {
        let mut survey = Survey::new(task, &head.metadata)?;
        let reusable = match draft.take().filter(|_| has_same_layout(start, &head.metadata)) {
            Some(mut draft) => draft.take_in_appends(&mut survey)?.then_some(draft),
            None => None,
        };
        let current = draft.insert(match reusable {
            Some(draft) => draft,
            None => Draft::new(task, start, &head.metadata, rewritten)?,
        });
        current.commit(task, &head)
    })
}

/// What the table would hold after the plan, if each group kept its size.
pub(super) fn estimate(task: &Task, metadata: &TableMetadata, plan: &Plan) -> Result<Totals> {
    let merged = |inputs| {
        let size = i64::try_from(plan::bytes(inputs)).unwrap_or(i64::MAX);
        Rewritten { inputs, outputs: vec![DataFile { size, ..DataFile::default() }] }
    };
    let rewritten: Vec<_> = plan.groups.iter().map(merged).collect();
    let survey = Survey::new(task, metadata)?;
    let mut totals = reconcile(&survey, sequence_of(metadata), &rewritten)?.after;
    totals.manifests = relist::estimate(metadata, &survey.manifests, plan.has_work)?;
    Ok(totals)
}

fn sequence_of(metadata: &TableMetadata) -> i64 {
    metadata.current_snapshot().map_or(0, |snapshot| snapshot.sequence_number)
}

/// Some engines read a file with the schema of the snapshot that added it.
fn has_same_layout(a: &TableMetadata, b: &TableMetadata) -> bool {
    (a.format_version(), a.current_schema()) == (b.format_version(), b.current_schema())
}

impl Draft {
    fn new(
        task: &Task,
        start: &TableMetadata,
        metadata: &TableMetadata,
        rewritten: &[Rewritten],
    ) -> Result<Self> {
        let survey = Survey::new(task, metadata)?;
        let usable = if has_same_layout(start, metadata) { rewritten } else { &[] };
        let mut edit = reconcile(&survey, sequence_of(start), usable)?;
        edit.lost_groups |= usable.len() < rewritten.len();
        edit.rewrite.extend(relist::worth_merging(metadata, &survey.manifests, plan::min_manifests(task))?);
        let snapshot_id = (Uuid::new_v4().as_u64_pair().1 >> 2).cast_signed();
        let written = relist::write(task, metadata, &survey.manifests, &mut edit, snapshot_id)?;
        Ok(Self { snapshot_id, sequence: sequence_of(metadata), manifests: survey.manifests, edit, written })
    }

    /// Brings the draft up to a newer snapshot, if that only adds manifests of new data, and says whether it
    /// does. No delete that the draft drops can apply to such data.
    fn take_in_appends(&mut self, survey: &mut Survey) -> Result<bool> {
        let key = |it: &ManifestFile| (it.path.clone(), it.sequence_number, it.first_row_id);
        let mut known: HashSet<_> = self.manifests.iter().map(key).collect();
        survey.manifests.retain(|manifest| !known.remove(&key(manifest)));
        let is_append = |it: &ManifestFile| {
            it.content == ManifestContent::Data
                && snapshot::has_counts(it)
                && (it.min_sequence_number > self.sequence || self.sequence == 0)
        };
        let mut holds = known.is_empty() && survey.manifests.iter().all(is_append);
        if holds {
            survey.for_each_data_file(|data| {
                holds &= !self.edit.remove.contains(&identity(&data.file));
                self.edit.after.add(&data.file);
            })?;
            self.manifests.append(&mut survey.manifests);
        }
        Ok(holds)
    }

    fn commit(&self, task: &Task, head: &Head) -> Result<Committed> {
        let Self { snapshot_id: id, edit, written, .. } = self;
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
            let outputs = edit.add.iter().map(|output| &output.file.path);
            let paths = outputs.chain(written.iter().map(|manifest| &manifest.path)).chain([list_path]);
            let keys = paths.map(|path| inside(metadata, path).map(str::to_owned)).collect::<Result<_>>()?;
            task.commit(head, &updates, keys)?;
        }
        Ok(Committed { totals, lost_groups: edit.lost_groups })
    }
}

/// Works out which groups can replace their inputs in a snapshot, and which deletes then match nothing.
fn reconcile(survey: &Survey, sequence: i64, rewritten: &[Rewritten]) -> Result<Edit> {
    let index = survey.deletes()?;
    let (mut edit, mut used) = (Edit::default(), vec![false; index.all.len()]);
    let mut stay = |edit: &mut Edit, data: &Located, is_new: bool| {
        edit.after.add(&data.file);
        for (at, delete) in index.matching(data) {
            // No position delete can name a file that did not exist when it was written.
            used[at] |= !is_new || delete.file.content == FileContent::EqualityDeletes;
        }
    };
    let inputs = rewritten.iter().flat_map(|group| group.inputs);
    let mut found: HashMap<&str, Vec<Located>> =
        inputs.map(|it| (it.data.file.path.as_str(), Vec::new())).collect();
    survey.for_each_data_file(|data| match found.get_mut(data.file.path.as_str()) {
        Some(listings) => listings.push(data),
        None => stay(&mut edit, &data, false),
    })?;
    for Rewritten { inputs, outputs } in rewritten {
        let listings =
            |input: &Input| found.get(input.data.file.path.as_str()).map_or(&[][..], Vec::as_slice);
        let holds = inputs
            .iter()
            .all(|input| matches!(listings(input), [now] if is_unchanged(input, now, &index, sequence)));
        edit.lost_groups |= !holds;
        for data in inputs.iter().flat_map(listings) {
            if holds { edit.drop_file(data) } else { stay(&mut edit, data, false) }
        }
        let Some(first) = inputs.first().filter(|_| holds) else { continue };
        for file in outputs {
            let output = Located { file: file.clone(), sequence, ..first.data.clone() };
            stay(&mut edit, &output, true);
            edit.added.add(file);
            edit.add.push(output);
        }
    }
    // Entries are removed by name, so one that is listed twice stays if either listing is in use.
    let needed: HashSet<_> =
        index.all.iter().zip(&used).filter(|(_, used)| **used).map(|(it, _)| identity(&it.file)).collect();
    for delete in &index.all {
        if needed.contains(&identity(&delete.file)) {
            edit.after.add(&delete.file)
        } else {
            edit.drop_file(delete)
        }
    }
    Ok(edit)
}

/// Whether a file has the rows that it had when it was read, but for equality deletes after `sequence`.
/// Fewer deletes are a change too: the table may have been rolled back.
fn is_unchanged(input: &Input, now: &Located, index: &DeleteIndex, sequence: i64) -> bool {
    let place = |it: &Located| (it.sequence, it.file.first_row_id, it.partition.clone());
    let applied: BTreeSet<_> = input.deletes.iter().map(|delete| identity(&delete.file)).collect();
    let matching = index.matching(now).into_iter().map(|(_, delete)| delete);
    let needed =
        matching.filter(|it| it.file.content != FileContent::EqualityDeletes || it.sequence <= sequence);
    place(&input.data) == place(now)
        && now.sequence <= sequence
        && applied == needed.map(|delete| identity(&delete.file)).collect()
}
