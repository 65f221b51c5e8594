//! A change to the files of a snapshot, and the manifests that it takes.

use std::collections::{BTreeSet, HashMap, HashSet};

use manifest::{Columns, Entry, FileContent, ManifestContent, ManifestFile, Status, Walk};
use metadata::TableMetadata;
use rows::{Identity, LiveFile, Table, identity, properties};
use snapshot::{ManifestWriter, Partitioning, has_counts, manifest_key, path_of};

use crate::Result;
use crate::task::Task;
use crate::totals::Totals;

const TARGET_BYTES: usize = 8 << 20;
const MAX_TARGET_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Edit {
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

    /// Also replaces those of `manifests` that no list can keep, or that name no live file, unless they are `frozen`.
    pub fn take_in_unfit(&mut self, manifests: &[ManifestFile], frozen: &BTreeSet<usize>) {
        let is_spent = |it: &ManifestFile| (it.added_files, it.existing_files) == (Some(0), Some(0));
        let unfit = manifests.iter().enumerate().filter(|(_, it)| !has_counts(it) || is_spent(it));
        self.rewrite.extend(unfit.map(|(at, _)| at).filter(|at| !frozen.contains(at)));
    }

    /// The families that get new manifests.
    pub fn families(&self, manifests: &[ManifestFile]) -> BTreeSet<Family> {
        let sources = self.rewrite.iter().filter_map(|&at| manifests.get(at));
        sources.map(family).chain(self.add.iter().map(family_of)).collect()
    }

    /// Those of `manifests` that stay.
    pub fn kept(&self, manifests: &[ManifestFile]) -> Vec<ManifestFile> {
        manifests
            .iter()
            .enumerate()
            .filter(|(at, _)| !self.rewrite.contains(at))
            .map(|(_, it)| it.clone())
            .collect()
    }

    /// The keys of all that its commit has to keep, given the manifests and the list that were written for it.
    pub fn new_keys(&self, table: &Table, written: &[ManifestFile], list_path: &str) -> Result<Vec<String>> {
        let paths = self.add.iter().map(|it| &*it.file.path).chain(written.iter().map(|it| &*it.path));
        paths.chain([list_path]).map(|path| Ok(table.key(path)?.to_owned())).collect()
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
pub(crate) type Family = (i32, bool);

pub(crate) fn family(manifest: &ManifestFile) -> Family {
    (manifest.spec_id, manifest.content == ManifestContent::Data)
}

pub(crate) fn target_bytes(metadata: &TableMetadata) -> Result<usize> {
    let set = properties::number(metadata, "commit.manifest.target-size-bytes")?;
    Ok(set.unwrap_or(TARGET_BYTES).min(MAX_TARGET_BYTES))
}

fn family_of(added: &LiveFile) -> Family {
    (added.partition.0, added.file.content == FileContent::Data)
}

/// Writes the manifests that list what `edit` adds, and that replace those of `manifests` which it names.
pub(crate) fn write(
    task: &Task,
    table: &Table,
    manifests: &[ManifestFile],
    edit: &Edit,
    snapshot_id: i64,
) -> Result<Vec<ManifestFile>> {
    let (metadata, mut written) = (table.metadata, Vec::new());
    for (spec_id, is_data) in edit.families(manifests) {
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
