//! Gives each snapshot a manifest list that names the files which take the place of the erased ones.
//!
//! Each distinct manifest is read twice and written at most once, however many snapshots share it.

use std::collections::{HashMap, HashSet};

use catalog::erasure::Erased;
use catalog::files::Object;
use manifest::{Columns, Entry, ManifestFile, Status, Walk, walk};
use metadata::{RefKind, Snapshot, TableMetadata, key_in};
use rows::erase::Eraser;
use rows::proof::Opened;
use rows::{Listing, Table};
use snapshot::{ManifestWriter, Partitioning, has_counts, list_key, manifest_key, path_of, relist};

use super::document::{Relisted, Sums};
use crate::Result;
use crate::task::Task;

/// A manifest, and all that its entries inherit from its row in a list.
type Inherited = (String, Option<i64>, i64, Option<i64>);

fn inherited(row: &ManifestFile) -> Inherited {
    (row.path.clone(), row.first_row_id, row.sequence_number, row.added_snapshot_id)
}

/// A manifest's successor, unless it would be empty, and the sums of both.
type Rewritten = (Option<ManifestFile>, [Sums; 2]);

pub(super) struct History<'a> {
    task: &'a Task,
    pub eraser: Eraser<'a>,
    is_dry: bool,
    /// Those of all snapshots that were seen.
    manifests: Vec<ManifestFile>,
    seen: HashSet<Inherited>,
    /// The paths of those that have an entry which must go.
    tainted: HashSet<String>,
    rewritten: HashMap<Inherited, Rewritten>,
    /// By the id and the list of each snapshot that was seen. `None` if it stays as it is.
    snapshots: HashMap<(i64, Option<String>), Option<Relisted>>,
    opened: Opened,
    /// The matches that were current when a file was last replaced.
    rows: u64,
}

impl<'a> History<'a> {
    pub fn new(task: &'a Task, eraser: Eraser<'a>, is_dry: bool) -> Self {
        let (manifests, seen, tainted, rewritten, snapshots, opened) = Default::default();
        Self { task, eraser, is_dry, manifests, seen, tainted, rewritten, snapshots, opened, rows: 0 }
    }

    /// Takes in the snapshots of `metadata` that are new.
    pub fn catch_up(&mut self, metadata: &TableMetadata) -> Result<()> {
        let (table, first) = (self.task.large_table(metadata), self.manifests.len());
        let mut new =
            Vec::from_iter(metadata.snapshots().rev().filter(|it| !self.snapshots.contains_key(&key_of(it))));
        // The row ids of the current snapshot are those that count.
        new.sort_by_key(|it| Some(it.id) != metadata.current_snapshot().map(|head| head.id));
        for snapshot in &new {
            let rows = Listing::of(&table, snapshot)?.manifests;
            self.manifests.extend(rows.into_iter().filter(|row| self.seen.insert(inherited(row))));
        }
        let has_replaced = self.eraser.examine(&table, &self.manifests, first)?;
        for row in &self.manifests[first..] {
            let is_tainted = |bytes: &[u8]| {
                let mut entries = walk::entries(bytes, row, Columns::NONE)?;
                entries.try_fold(false, |is, entry| Ok(self.eraser.replaces(&entry?.file) || is))
            };
            if table.parse(&row.path, is_tainted)? {
                self.tainted.insert(row.path.clone());
            }
        }
        for snapshot in new {
            let relisted = self.relist(&table, snapshot)?;
            self.snapshots.insert(key_of(snapshot), relisted);
        }
        if has_replaced {
            let count = |head| self.eraser.rows_in(&table, head, &self.task.worker.targets);
            self.rows = metadata.current_snapshot().map_or(Ok(0), count)?;
            self.prove(&table)?;
        }
        Ok(())
    }

    fn relist(&mut self, table: &Table, snapshot: &Snapshot) -> Result<Option<Relisted>> {
        let (metadata, rows) = (table.metadata, Listing::of(table, snapshot)?.manifests);
        let is_tainted = rows.iter().any(|row| self.tainted.contains(&row.path));
        if !is_tainted || self.is_dry {
            return Ok(is_tainted.then(Relisted::default));
        }
        let (key, mut list, mut relisted) =
            (list_key(metadata, snapshot.id), Vec::new(), Relisted::default());
        for row in rows {
            if !self.tainted.contains(&row.path) && has_counts(&row) {
                list.push(row);
                continue;
            }
            if !self.rewritten.contains_key(&inherited(&row)) {
                self.rewritten.insert(inherited(&row), self.rewrite(table, &row)?);
            }
            let (successor, sums) = &self.rewritten[&inherited(&row)];
            let added_snapshot_id = row.added_snapshot_id.or(Some(snapshot.id));
            list.extend(successor.clone().map(|new| ManifestFile { added_snapshot_id, ..new }));
            relisted.count(sums, row.added_snapshot_id == Some(snapshot.id));
        }
        self.task.write(&key, relist(metadata.format_version(), snapshot, &list)?)?;
        relisted.list = path_of(metadata, &key);
        Ok(Some(relisted))
    }

    /// Every entry keeps its status and its numbers, and states what it used to inherit.
    fn rewrite(&self, table: &Table, row: &ManifestFile) -> Result<Rewritten> {
        let (metadata, mut sums, mut count) = (table.metadata, [Sums::default(); 2], 0);
        let partitioning = Partitioning::new(metadata, row.spec_id)?;
        let mut writer = ManifestWriter::new(metadata.format_version(), &partitioning, row.content)?;
        table.parse(&row.path, |bytes| {
            for entry in walk::entries(bytes, row, Columns::All)? {
                let Entry { file, status, snapshot_id, sequence_number, file_sequence_number } = entry?;
                sums[0].add(status, &file);
                for file in self.eraser.successors(&file) {
                    sums[1].add(status, &file);
                    let file_sequence_number =
                        file_sequence_number.or(sequence_number.filter(|_| status != Status::Added));
                    writer.add(&Entry {
                        file,
                        status,
                        snapshot_id,
                        sequence_number,
                        file_sequence_number,
                    })?;
                    count += 1;
                }
            }
            Ok(())
        })?;
        if count == 0 {
            return Ok((None, sums));
        }
        let key = manifest_key(metadata);
        let (bytes, new) = writer.finish(path_of(metadata, &key))?;
        self.task.write(&key, bytes)?;
        let (sequence_number, first_row_id) = (row.sequence_number, row.first_row_id);
        let min_sequence_number = new.min_sequence_number.min(sequence_number);
        Ok((Some(ManifestFile { sequence_number, min_sequence_number, first_row_id, ..new }), sums))
    }

    /// Each copy of a file has passed its proof. This one is of the deletes and manifests, at the head of each branch.
    fn prove(&self, table: &Table) -> Result<()> {
        let branches = table.metadata.refs().values().filter(|it| it.kind == RefKind::Branch && !self.is_dry);
        for id in HashSet::<i64>::from_iter(branches.map(|branch| branch.snapshot_id)) {
            let Some(before) = table.metadata.snapshot(id) else { continue };
            if let Some(Relisted { list, .. }) = self.relisted(before) {
                let after = Snapshot { manifest_list: Some(list.clone()), ..before.clone() };
                self.eraser.prove(table, &self.opened, before, &after)?;
            }
        }
        Ok(())
    }

    pub fn relisted(&self, snapshot: &Snapshot) -> Option<&Relisted> {
        self.snapshots.get(&key_of(snapshot))?.as_ref()
    }

    pub fn tally(&self, metadata: &TableMetadata) -> Erased {
        let (unmatched_keys, first_unmatched_key) = self.eraser.unmatched_keys();
        Erased {
            unmatched_keys,
            first_unmatched_key,
            rows: self.rows,
            stored_rows: self.eraser.stored_rows(),
            snapshots: metadata.snapshots().filter(|it| self.relisted(it).is_some()).count() as u64,
            data_files: self.eraser.data_files().len() as u64,
            delete_files: self.eraser.delete_files().len() as u64,
            statistics_files: metadata.statistics_paths().count() as u64,
            ..Erased::default()
        }
    }

    /// The data files that hold matches.
    pub fn data_files(&self, metadata: &TableMetadata) -> Result<Vec<Object>> {
        let keys = keys_of(metadata, self.eraser.data_files());
        self.task.call(|lease| async move { lease.find(keys).await })
    }

    /// The keys of all files that the new document no longer names, but for the earlier documents.
    pub fn old_keys(&self, metadata: &TableMetadata) -> Vec<String> {
        let relisted = self.snapshots.iter().filter(|(_, new)| new.is_some());
        let lists = relisted.filter_map(|((_, list), _)| list.as_deref());
        let files =
            self.eraser.data_files().chain(self.eraser.delete_files()).chain(metadata.statistics_paths());
        keys_of(metadata, files.chain(lists).chain(self.tainted.iter().map(String::as_str)))
    }
}

fn key_of(snapshot: &Snapshot) -> (i64, Option<String>) {
    (snapshot.id, snapshot.manifest_list.clone())
}

fn keys_of<'p>(metadata: &TableMetadata, paths: impl Iterator<Item = &'p str>) -> Vec<String> {
    paths.filter_map(|path| key_in(metadata.root(), path)).map(Into::into).collect()
}
