//! An erasure keeps the ids of snapshots, so a commit that was prepared before it passes its requirements. For some days,
//! each commit to such a table is therefore searched for the files that it destroyed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use bytes::Bytes;
use manifest::{Columns, DataFile, FileContent, Manifest, Status};
use metadata::{Snapshot, TableMetadata, key_in};
use objects::Object;
use records::sweep_mark::SweepMark;

use crate::{Commits, Error, Reservation, Result};

/// No writer takes longer from reading a table to committing.
const WATCH: Duration = Duration::from_secs(7 * 24 * 3600);
/// The footer and pages of one position delete file.
const READ_MEMORY: usize = 64 << 20;

impl Commits {
    pub(super) fn was_erased_lately(&self, table: &Permit) -> bool {
        table.erased_at.is_some_and(|at| at > self.clock.before(WATCH))
    }

    /// Refuses new `snapshots` and `statistics` on top of `before` that name a file which is gone. Gives the mark that must
    /// stand when they are committed.
    pub(super) async fn refuse_erased(
        &self,
        reservation: &Reservation,
        (table, before): (&Permit, &Arc<TableMetadata>),
        snapshots: Vec<&Snapshot>,
        statistics: Vec<String>,
    ) -> Result<SweepMark> {
        let (mark, location) = (self.manifests.sweep_mark(table).await?, table.location());
        self.require(table, statistics).await?;
        let mut checked = HashSet::new();
        for snapshot in snapshots {
            if let Some(parent) = snapshot.parent_id.and_then(|id| before.snapshot(id)) {
                checked.extend(
                    self.manifests.manifests_of(reservation, table, parent).await?.unwrap_or_default(),
                );
            }
            self.require(table, snapshot.manifest_list.iter().cloned().collect()).await?;
            let mut keys =
                self.manifests.manifests_of(reservation, table, snapshot).await?.unwrap_or_default();
            keys.retain(|key| checked.insert(key.clone()));
            for (_, manifest) in
                self.require(table, keys.iter().map(|key| format!("{location}/{key}")).collect()).await?
            {
                // What cannot be read is no more this check's concern than it is on another table.
                let Ok((_, files)) = self.manifests.named_by(reservation, Some(&manifest), files_in).await?
                else {
                    continue;
                };
                let added = files.iter().filter(|(_, is_added)| *is_added).map(|(file, _)| file);
                self.require(table, files.iter().map(|(file, _)| file.path.clone()).collect()).await?;
                for delete in added.filter(|file| file.content == FileContent::PositionDeletes) {
                    self.require(table, self.targets_of(reservation, (table, before), delete).await?).await?;
                }
            }
        }
        Ok(mark)
    }

    /// The keys and objects of those of `paths` that lie in the table.
    async fn require(&self, table: &Permit, paths: Vec<String>) -> Result<Vec<(String, Object)>> {
        let location = table.location();
        let keys = paths.iter().filter_map(|path| key_in(&location, path)).map(str::to_owned).collect();
        // The path is not given, since it may hold a value that was erased.
        let gone = || {
            Error::Conflict(format!(
                "Requirement failed: rows were erased from {} meanwhile, and the commit names a file that is gone. Load the \
                 table again, and repeat the statement",
                table.full_name()
            ))
        };
        let found = self.manifests.find_objects(table, keys).await?;
        found.into_iter().map(|(key, object)| Ok((key, object.ok_or_else(gone)?))).collect()
    }

    /// The data files that a position delete names.
    async fn targets_of(
        &self,
        reservation: &Reservation,
        (table, before): (&Permit, &Arc<TableMetadata>),
        delete: &DataFile,
    ) -> Result<Vec<String>> {
        let mut targets = Vec::from_iter(delete.referenced_data_file.clone());
        if delete.is_vector() {
            return Ok(targets);
        }
        for (key, object) in self.require(table, vec![delete.path.clone()]).await? {
            let (metadata, delete) = (before.clone(), delete.clone());
            let read = move |bytes: &[u8]| {
                let files = HashMap::from([(key, Bytes::copy_from_slice(bytes))]);
                rows::paths_in(&rows::Table::new(&metadata, Arc::new(files), READ_MEMORY), &delete).ok()
            };
            targets.extend(
                self.manifests
                    .parse_file(reservation, Some(&object), read)
                    .await?
                    .ok()
                    .flatten()
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(targets)
    }
}

/// The file of every entry, and whether the entry adds it.
fn files_in(manifest: &[u8]) -> manifest::Result<Vec<(DataFile, bool)>> {
    let entries = Manifest::parse(manifest)?.entries(Columns::NONE);
    entries.map(|entry| entry.map(|it| (it.file, it.status == Status::Added))).collect()
}
