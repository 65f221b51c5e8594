//! Writes the manifests of a compaction: those that lose files, merged with the small ones beside them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use catalog::maintenance::Tally;
use manifest::{Columns, Entry, FileContent, ManifestContent, ManifestFile, Status, Walk};
use metadata::TableMetadata;
use rows::{Identity, LiveFile, Table, identity, properties};
use snapshot::{ManifestWriter, Partitioning, has_counts, manifest_key, path_of};

use super::survey::Survey;
use super::totals::Totals;
use crate::Result;
use crate::error::skipped;
use crate::task::Task;

const TARGET_BYTES: usize = 8 << 20;
const MAX_TARGET_BYTES: usize = 64 << 20;

/// A change to the files of a snapshot.
#[derive(Default)]
pub(super) struct Edit {
    pub add: Vec<LiveFile>,
    pub remove: HashSet<Identity>,
    /// The positions of the manifests to replace.
    pub rewrite: BTreeSet<usize>,
    pub added: Totals,
    pub removed: Totals,
    pub after: Totals,
    /// By the path of a position delete file that stays, the one data file that it names, where its entry does not
    /// say so.
    targets: HashMap<String, String>,
}

impl Edit {
    pub fn is_empty(&self) -> bool {
        self.add.is_empty() && self.rewrite.is_empty()
    }

    pub fn add_file(&mut self, file: LiveFile) {
        self.added.add(&file.file);
        self.add.push(file);
    }

    pub fn drop_file(&mut self, file: &LiveFile) {
        self.remove.insert(identity(&file.file));
        self.rewrite.insert(file.manifest);
        self.removed.add(&file.file);
    }

    /// An entry that is written again names its `sole_target`. Otherwise DuckDB 1.5 would give it an empty name when
    /// it next rewrites the manifest, and Java would then apply it to no file.
    pub fn keep_delete(&mut self, delete: &LiveFile, sole_target: Option<&str>) {
        self.after.add(&delete.file);
        let unnamed = sole_target.filter(|_| delete.file.referenced_data_file.is_none());
        self.targets.extend(unnamed.map(|target| (delete.file.path.clone(), target.into())));
    }

    /// What becomes of a live entry. Other writers learn from the DELETED ones that a file they depend on has gone.
    fn carry(&self, mut entry: Entry, snapshot_id: i64) -> Entry {
        if self.remove.contains(&identity(&entry.file)) {
            return Entry { status: Status::Deleted, snapshot_id: Some(snapshot_id), ..entry };
        }
        let named = entry.file.referenced_data_file.take();
        entry.file.referenced_data_file = named.or_else(|| self.targets.get(&entry.file.path).cloned());
        Entry { status: Status::Existing, ..entry }
    }
}

/// Manifests can merge if they have one spec, and both list data or both deletes.
type Family = (i32, bool);

fn family(manifest: &ManifestFile) -> Family {
    (manifest.spec_id, manifest.content == ManifestContent::Data)
}

fn target_bytes(metadata: &TableMetadata) -> Result<usize> {
    let set = properties::number(metadata, "commit.manifest.target-size-bytes")?;
    Ok(set.unwrap_or(TARGET_BYTES).min(MAX_TARGET_BYTES))
}

/// The positions of the manifests that are under a quarter of the target size.
fn small(metadata: &TableMetadata, survey: &Survey) -> Result<BTreeMap<Family, Vec<usize>>> {
    let limit = i64::try_from(target_bytes(metadata)? / 4).unwrap_or(i64::MAX);
    let mut families = BTreeMap::<_, Vec<_>>::new();
    let all = survey.manifests().iter().enumerate();
    for (at, manifest) in all.filter(|(at, it)| it.length < limit && !survey.frozen.contains(at)) {
        families.entry(family(manifest)).or_default().push(at);
    }
    Ok(families)
}

/// The small manifests of each family that has at least `enough` of them.
pub(super) fn worth_merging(metadata: &TableMetadata, survey: &Survey, enough: usize) -> Result<Vec<usize>> {
    Ok(small(metadata, survey)?.into_values().filter(|family| family.len() >= enough).flatten().collect())
}

/// About how many manifests a commit would leave.
pub(super) fn estimate(metadata: &TableMetadata, survey: &Survey, commits: bool) -> Result<Tally> {
    let merged: usize = small(metadata, survey)?.values().filter(|_| commits).map(|it| it.len() - 1).sum();
    Ok(Totals::of_manifests(survey.manifests()).manifests.without(Tally { count: merged as u64, bytes: 0 }))
}

/// Writes the manifests that replace those of `edit.rewrite`, which it widens.
pub(super) fn write(
    task: &Task,
    table: &Table,
    survey: &Survey,
    edit: &mut Edit,
    snapshot_id: i64,
) -> Result<Vec<ManifestFile>> {
    if edit.is_empty() {
        return Ok(Vec::new());
    }
    let (metadata, manifests) = (table.metadata, survey.manifests());
    if let Some(it) = survey.frozen.iter().filter_map(|&at| manifests.get(at)).find(|it| !has_counts(it)) {
        return Err(skipped!("The manifest {} can be neither listed nor written again", it.path));
    }
    let is_spent = |it: &ManifestFile| (it.added_files, it.existing_files) == (Some(0), Some(0));
    let unfit = manifests.iter().enumerate().filter(|(_, it)| !has_counts(it) || is_spent(it));
    edit.rewrite.extend(unfit.map(|(at, _)| at).filter(|at| !survey.frozen.contains(at)));
    let family_of = |added: &LiveFile| (added.partition.0, added.file.content == FileContent::Data);
    let sources = edit.rewrite.iter().filter_map(|&at| manifests.get(at));
    let families: BTreeSet<Family> = sources.map(family).chain(edit.add.iter().map(family_of)).collect();
    let small = small(metadata, survey)?.into_iter().filter(|(family, _)| families.contains(family));
    edit.rewrite.extend(small.flat_map(|(_, positions)| positions));

    let mut written = Vec::new();
    for (spec_id, is_data) in families {
        let partitioning = Partitioning::new(metadata, spec_id)?;
        let content = if is_data { ManifestContent::Data } else { ManifestContent::Deletes };
        let target = target_bytes(metadata)?;
        let mut sink = Sink {
            task,
            metadata,
            partitioning: &partitioning,
            content,
            target,
            open: None,
            written: &mut written,
        };
        for added in edit.add.iter().filter(|added| family_of(added) == (spec_id, is_data)) {
            let (snapshot_id, sequence_number) = (Some(snapshot_id), Some(added.sequence));
            sink.add(&Entry { snapshot_id, sequence_number, file: added.file.clone(), ..Entry::default() })?;
        }
        let sources = edit.rewrite.iter().filter_map(|&at| manifests.get(at));
        for source in sources.filter(|source| family(source) == (spec_id, is_data)) {
            table.for_each_live(source, Columns::All, |entry| {
                Ok(sink.add(&edit.carry(entry, snapshot_id))?)
            })?;
        }
        sink.close()?;
    }
    Ok(written)
}

/// Spreads entries over manifests of the target size.
struct Sink<'a> {
    task: &'a Task,
    metadata: &'a TableMetadata,
    partitioning: &'a Partitioning<'a>,
    content: ManifestContent,
    target: usize,
    open: Option<ManifestWriter<'a>>,
    written: &'a mut Vec<ManifestFile>,
}

impl Sink<'_> {
    fn add(&mut self, entry: &Entry) -> Result<()> {
        let writer = match &mut self.open {
            Some(writer) => writer,
            none => none.insert(ManifestWriter::new(
                self.metadata.format_version(),
                self.partitioning,
                self.content,
            )?),
        };
        writer.add(entry)?;
        if writer.size() >= self.target { self.close() } else { Ok(()) }
    }

    fn close(&mut self) -> Result<()> {
        let Some(writer) = self.open.take() else { return Ok(()) };
        let key = manifest_key(self.metadata);
        let (bytes, row) = writer.finish(path_of(self.metadata, &key))?;
        self.task.write(&key, bytes)?;
        self.written.push(row);
        Ok(())
    }
}
