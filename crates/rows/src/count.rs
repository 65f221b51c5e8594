//! How many rows a snapshot has, once its deletes are applied.

use std::collections::HashMap;

use manifest::{ManifestContent, ManifestFile};
use metadata::Snapshot;
use quick_cache::sync::Cache;

use crate::project::NameMapping;
use crate::remove::{deleted_rows, known_deletes};
use crate::{DeleteIndex, Listing, Result, Table, TargetCache};

const CACHED_SNAPSHOTS: usize = 50_000;

/// The counts that are known, by the versions of their manifest lists.
pub struct RowCounts(Cache<u128, u64>);

impl Default for RowCounts {
    fn default() -> Self {
        Self(Cache::new(CACHED_SNAPSHOTS))
    }
}

/// Counts the rows of one table's snapshots. Neighbours mostly have the same deletes, and then share their work.
pub struct RowCounter<'a> {
    table: &'a Table<'a>,
    counts: &'a RowCounts,
    targets: &'a TargetCache,
    /// The delete manifests of the snapshot that was counted last, with their index.
    deletes: Option<(Vec<String>, DeleteIndex)>,
    /// The rows that those leave of each data manifest.
    by_manifest: HashMap<String, u64>,
}

impl<'a> RowCounter<'a> {
    pub fn new(table: &'a Table<'a>, counts: &'a RowCounts, targets: &'a TargetCache) -> Self {
        Self { table, counts, targets, deletes: None, by_manifest: HashMap::new() }
    }

    pub fn count(&mut self, snapshot: &Snapshot) -> Result<u64> {
        let list = snapshot.manifest_list.as_ref().map(|path| self.table.open(path)).transpose()?;
        let counts = self.counts;
        match list.and_then(|list| list.version()) {
            Some(version) => counts.0.get_or_insert_with(&version, || self.add_up(snapshot)),
            None => self.add_up(snapshot),
        }
    }

    fn add_up(&mut self, snapshot: &Snapshot) -> Result<u64> {
        let listing = Listing::of(self.table, snapshot)?;
        let of = |content| listing.manifests.iter().filter(move |it| it.content == content);
        let paths: Vec<String> = of(ManifestContent::Deletes).map(|it| it.path.clone()).collect();
        let index = match self.deletes.take().filter(|(known, _)| *known == paths) {
            Some((_, index)) => index,
            None => {
                self.by_manifest.clear();
                DeleteIndex::new(self.table, listing.deletes()?, self.targets)?
            }
        };
        let mut total = 0_u64;
        for manifest in of(ManifestContent::Data) {
            let known = self.by_manifest.get(&manifest.path).copied();
            let rows = known.map_or_else(|| rows_in(self.table, manifest, &index), Ok)?;
            self.by_manifest.insert(manifest.path.clone(), rows);
            total = total.saturating_add(rows);
        }
        self.deletes = Some((paths, index));
        Ok(total)
    }
}

fn rows_in(table: &Table, manifest: &ManifestFile, index: &DeleteIndex) -> Result<u64> {
    let (names, mut rows) = (NameMapping::of(table.metadata)?, 0_u64);
    Listing::new(table, vec![manifest.clone()])?.for_each_data_file(|data| {
        let (stored, deletes) = (data.file.record_count.max(0).unsigned_abs(), known_deletes(index, &data)?);
        let deleted = match deletes[..] {
            [] => 0,
            _ => deleted_rows(table, names.as_ref(), &index.input(data, &deletes))?.len(),
        };
        rows = rows.saturating_add(stored.saturating_sub(deleted));
        Ok(())
    })?;
    Ok(rows)
}
