//! A change to the files of a snapshot, and the snapshot that it makes of another.

use std::collections::{BTreeMap, HashMap, HashSet};

use manifest::{Columns, DataFile, Entry, FileContent, ManifestContent, ManifestFile, Status, Walk, walk};
use metadata::{Properties, Rebase, TableMetadata};

use super::summary::Totals;
use super::{Files, name_of, without};
use crate::error::unfit;
use crate::list::{Counters, List};
use crate::{ManifestWriter, Partitioning, Result, list_key, manifest_key, path_of};

/// The most files that an edit adds, since their entries are held with their statistics.
const MAX_ADDED: usize = 100_000;

/// What tells one live entry from another: its file, and where in that file a deletion vector lies.
pub(super) type Name = (String, Option<i64>);

pub(super) fn name(metadata: &TableMetadata, file: &DataFile) -> Name {
    (name_of(metadata, &file.path).into(), file.content_offset.filter(|_| file.is_vector()))
}

#[derive(Default)]
pub(super) struct Edit {
    pub removed: HashSet<Name>,
    /// Each with its spec's id.
    pub added: BTreeMap<Name, (i32, Entry)>,
}

impl Edit {
    /// What turns the snapshot that lists `before` into the one that lists `after`. A file that is listed in another
    /// way, as with another sequence number, is removed and added.
    pub fn between(
        metadata: &TableMetadata,
        before: &[ManifestFile],
        after: &[ManifestFile],
        files: &Files,
    ) -> Result<Self> {
        let (mut old, mut edit) = (HashMap::new(), Self::default());
        let listing = |row: &ManifestFile, it: &Entry| (row.spec_id, it.file.content, it.sequence_number);
        for row in without(before, after) {
            files.for_each_live(&row, Columns::NONE, |entry| {
                let twice = old.insert(name(metadata, &entry.file), listing(&row, &entry));
                twice.map_or(Ok(()), |_| Err(unfit!("the table lists {} twice", entry.file.path)))
            })?;
        }
        for row in without(after, before) {
            files.for_each_live(&row, Columns::All, |entry| {
                let name = name(metadata, &entry.file);
                if old.get(&name) == Some(&listing(&row, &entry)) {
                    old.remove(&name);
                    return Ok(());
                }
                edit.add(name, row.spec_id, entry)
            })?;
        }
        Ok(Self { removed: old.into_keys().collect(), ..edit })
    }

    pub fn add(&mut self, name: Name, spec_id: i32, entry: Entry) -> Result<()> {
        match self.added.insert(name, (spec_id, entry)) {
            Some((_, twice)) => Err(unfit!("it adds {} twice", twice.file.path)),
            None if self.added.len() > MAX_ADDED => Err(unfit!("that would add more than {MAX_ADDED} files")),
            None => Ok(()),
        }
    }

    pub fn added_files(&self) -> impl Iterator<Item = &DataFile> {
        self.added.values().map(|(_, entry)| &entry.file)
    }
}

/// The head of a branch, as snapshots are put on it one after another.
pub(super) struct Tip<'a> {
    pub metadata: &'a TableMetadata,
    /// The manifests that were read, and those that are written.
    pub files: Files,
    pub written: Vec<(String, Vec<u8>)>,
    /// The paths of the manifests that no edit touches, which have not been read.
    pub shared: HashSet<String>,
    pub id: i64,
    pub rows: Vec<ManifestFile>,
    pub summary: Properties,
    pub counters: Counters,
    pub timestamp_ms: i64,
}

impl Tip<'_> {
    /// Puts the snapshot `id` on top, and gives those of its fields that depend on its parent.
    pub fn apply(&mut self, id: i64, edit: &Edit) -> Result<Rebase> {
        let (metadata, mut totals, mut found) = (self.metadata, Totals::default(), HashSet::new());
        let mut entries = BTreeMap::<_, (Vec<&Entry>, Vec<ManifestFile>)>::new();
        for (spec_id, entry) in edit.added.values() {
            totals.count(&entry.file, 1)?;
            entries.entry((*spec_id, entry.file.content == FileContent::Data)).or_default().0.push(entry);
        }
        let mut kept = Vec::new();
        for row in std::mem::take(&mut self.rows) {
            let before = found.len();
            if !self.shared.contains(&row.path) {
                self.files.for_each_live(&row, Columns::NONE, |Entry { file, .. }| {
                    match name(metadata, &file) {
                        name if edit.removed.contains(&name) && !found.contains(&name) => {
                            found.insert(name);
                            totals.count(&file, -1)
                        }
                        name if edit.removed.contains(&name) || edit.added.contains_key(&name) => {
                            Err(unfit!("the table would list {} twice", file.path))
                        }
                        _ => Ok(()),
                    }
                })?;
            }
            let family = (row.spec_id, row.content == ManifestContent::Data);
            if found.len() == before {
                kept.push(row)
            } else {
                entries.entry(family).or_default().1.push(row)
            }
        }
        if let Some((path, _)) = edit.removed.difference(&found).next() {
            return Err(unfit!("it removes {path}, which the table no longer has"));
        }
        let write = |(family, (added, sources)): (_, (Vec<_>, Vec<_>))| {
            self.manifest(id, edit, family, &added, &sources)
        };
        let rows = entries.into_iter().map(write).collect::<Result<Vec<_>>>()?;
        let list = List::new(metadata.format_version(), self.counters, id, Some(self.id), &rows, &kept)?;
        let (key, summary) = (list_key(metadata, id), totals.on_top_of(&self.summary));
        self.summary = summary
            .iter()
            .filter_map(|(name, total)| Some((name.to_string(), (*total)?.to_string())))
            .collect();
        (self.rows, self.counters) = (walk::listed(&list.bytes)?, list.counters);
        let List { bytes, sequence_number, row_ids, .. } = list;
        let (parent_id, manifest_list) = (std::mem::replace(&mut self.id, id), path_of(metadata, &key));
        self.written.push((key, bytes));
        Ok(Rebase {
            parent_id,
            sequence_number,
            timestamp_ms: self.timestamp_ms,
            manifest_list,
            row_ids,
            summary,
        })
    }

    /// Writes the manifest of one spec and kind of content: the `added` entries, and what becomes of those in `sources`.
    fn manifest(
        &mut self,
        id: i64,
        edit: &Edit,
        (spec_id, is_data): (i32, bool),
        added: &[&Entry],
        sources: &[ManifestFile],
    ) -> Result<ManifestFile> {
        let (metadata, snapshot_id) = (self.metadata, Some(id));
        let content = if is_data { ManifestContent::Data } else { ManifestContent::Deletes };
        let partitioning = Partitioning::new(metadata, spec_id)?;
        let mut writer = ManifestWriter::new(metadata.format_version(), &partitioning, content)?;
        for Entry { sequence_number, file, .. } in added {
            writer.add(&Entry {
                snapshot_id,
                sequence_number: *sequence_number,
                file: file.clone(),
                ..Entry::default()
            })?;
        }
        for row in sources {
            // Java's writers learn from the DELETED entries that a file they depend on has gone.
            self.files.for_each_live(row, Columns::All, |entry| {
                writer.add(&match edit.removed.contains(&name(metadata, &entry.file)) {
                    true => Entry { status: Status::Deleted, snapshot_id, ..entry },
                    false => Entry { status: Status::Existing, ..entry },
                })
            })?;
        }
        let key = manifest_key(metadata);
        let (bytes, row) = writer.finish(path_of(metadata, &key))?;
        self.files.0.insert(row.path.clone(), bytes.clone().into());
        self.written.push((key, bytes));
        Ok(row)
    }
}
