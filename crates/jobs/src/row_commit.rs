//! Commits rows that come and go: one snapshot on `main`, made from the version that is current then.

use std::collections::BTreeSet;

use catalog::maintenance::{Head, Origin};
use manifest::ManifestFile;
use metadata::Operation;
use rows::{DeleteIndex, DeleteWriter, Listing, LiveFile, Removal, Table};
use snapshot::{NewSnapshot, list_key, new_snapshot_id, path_of, write_list};

use crate::Result;
use crate::edit::{self, Edit};
use crate::task::Task;
use crate::totals::Totals;

/// How far a commit of the server's own dates back. DuckDB reads an earlier document, for which it may have no
/// credentials, if the table's last change is later than the start of its statement.
pub(crate) const BACKDATING_MS: i64 = 1000;

/// The next snapshot of one version of a table.
pub(crate) struct RowCommit<'a> {
    task: &'a Task,
    pub table: &'a Table<'a>,
    head: &'a Head,
    manifests: Vec<ManifestFile>,
    pub edit: Edit,
}

impl<'a> RowCommit<'a> {
    pub fn new(task: &'a Task, table: &'a Table<'a>, head: &'a Head) -> Result<Self> {
        let snapshot = table.metadata.current_snapshot();
        let manifests =
            snapshot.map(|it| Listing::of(table, it)).transpose()?.map_or_else(Vec::new, |it| it.manifests);
        Ok(Self { task, table, head, manifests, edit: Edit::default() })
    }

    /// The deletes of the current snapshot.
    pub fn deletes(&self) -> Result<DeleteIndex> {
        Ok(DeleteIndex::new(self.table, Listing::current(self.table)?.deletes()?, &self.task.worker.targets)?)
    }

    pub fn add(&mut self, file: LiveFile) {
        let metadata = self.table.metadata;
        let sequence = if metadata.format_version() == 1 {
            0
        } else {
            metadata.last_sequence_number().saturating_add(1)
        };
        self.edit.add_file(file.beside(file.file.clone(), sequence));
    }

    /// Deletes rows of a file that stays.
    pub fn delete_rows(&mut self, removal: &Removal, writer: &mut DeleteWriter) -> Result<()> {
        removal.superseded.iter().for_each(|delete| self.edit.drop_file(delete));
        self.add(removal.data.beside(writer.write(&removal.positions)?, 0));
        Ok(())
    }

    pub fn drop_file(&mut self, removal: &Removal) {
        removal.superseded.iter().for_each(|delete| self.edit.drop_file(delete));
        self.edit.drop_file(&removal.data);
    }

    pub fn drop_all(&mut self) -> Result<()> {
        let listing = Listing::current(self.table)?;
        listing.deletes()?.iter().for_each(|delete| self.edit.drop_file(delete));
        Ok(listing.for_each_data_file(|data| {
            self.edit.drop_file(&data);
            Ok(())
        })?)
    }

    /// Gives the snapshot's id, unless there was nothing to commit. It has the time `at_ms`, or else the earliest that
    /// follows its parent's, and bears `mark` in its summary.
    pub fn commit(mut self, origin: Origin, at_ms: i64, mark: Option<&str>) -> Result<Option<i64>> {
        let (task, metadata, id) = (self.task, self.table.metadata, new_snapshot_id());
        if self.edit.is_empty() {
            return task.call(|lease| async move { lease.pass_over(origin).await }).map(|()| None);
        }
        let Edit { added, removed, .. } = self.edit;
        let operation =
            match (added.data.count, added.deletes.count + removed.data.count + removed.deletes.count) {
                (_, 0) => Operation::Append,
                (0, _) => Operation::Delete,
                _ => Operation::Overwrite,
            };
        let parent = metadata.current_snapshot().map(|it| metadata.summary(it.id).unwrap_or_default());
        let mut summary = Totals::summary_after(parent.as_ref(), operation.name(), &added, &removed);
        mark.into_iter().for_each(|mark| summary[mark] = id.to_string().into());

        self.edit.take_in_unfit(&self.manifests, &BTreeSet::new());
        let written = &edit::write(task, self.table, &self.manifests, &self.edit, id)?;
        let (key, kept) = (list_key(metadata, id), &self.edit.kept(&self.manifests));
        let (list_path, timestamp_ms) = (&path_of(metadata, &key), at_ms.max(metadata.upkeep_timestamp_ms()));
        let (list, updates) =
            write_list(metadata, &NewSnapshot { id, timestamp_ms, list_path, summary, written, kept })?;
        task.write(&key, list)?;
        task.commit_from(origin, self.head, &updates, self.edit.new_keys(self.table, written, list_path)?)?;
        Ok(Some(id))
    }
}
