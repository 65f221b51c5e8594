//! Takes the keys of erased rows out of equality deletes.
//!
//! A key stays if it deletes a row that stays, and so is in that row anyway. A file that is written again keeps only its key
//! columns.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;

use foldhash::{HashMap, HashSet};
use manifest::ManifestFile;
use roaring::RoaringBitmap;
use snapshot::newest_first;

use super::{Eraser, copy};
use crate::deletes::equality::by_fields;
use crate::error::unfit;
use crate::keys::{Key, KeyColumns};
use crate::project::{NameMapping, constants};
use crate::{Layout, Listing, LiveFile, PartitionKey, Result, Table, identity};

/// The keys that the erased rows have in one set of fields.
pub(super) struct ErasedKeys {
    columns: KeyColumns,
    keys: HashSet<Key>,
    /// The paths of the files whose matches have been taken in.
    read: HashSet<String>,
}

/// For each key, the least sequence number in each partition of the rows that have it and stay.
type Survivors = HashMap<Key, HashMap<PartitionKey, i64>>;

impl ErasedKeys {
    fn for_each(
        &self,
        table: &Table,
        names: Option<&NameMapping>,
        file: &LiveFile,
        mut each: impl FnMut(u32, Key),
    ) -> Result<()> {
        self.columns.plain.read(
            table,
            names,
            file,
            Some(&constants(table.metadata, file)),
            |first, leaves| {
                (first..).zip(self.columns.keys(leaves)?).for_each(|(row, key)| each(row, key));
                Ok(())
            },
        )
    }

    /// The rows of a file that have one of the keys, or are among `matches`.
    pub fn suspects(
        &self,
        (table, names): (&Table, Option<&NameMapping>),
        file: &LiveFile,
        matches: &RoaringBitmap,
    ) -> Result<Vec<(u32, Key)>> {
        let mut found = Vec::new();
        self.for_each(table, names, file, |row, key| {
            found.extend((self.keys.contains(&key) || matches.contains(row)).then_some((row, key)));
        })?;
        Ok(found)
    }
}

impl Eraser<'_> {
    /// `deletes` are new, and `manifests` are those of all snapshots.
    pub(super) fn drop_keys(
        &mut self,
        table: &Table,
        deletes: &[LiveFile],
        manifests: &[ManifestFile],
    ) -> Result<()> {
        let names = NameMapping::of(table.metadata)?;
        let mut groups = by_fields(deletes.iter());
        // A writer may be about to commit its first equality deletes.
        let identifier = Vec::from_iter(table.metadata.current_schema().identifier_field_ids.iter().copied());
        for ids in self.keys.keys().cloned().chain([identifier]).filter(|ids| !ids.is_empty()) {
            groups.entry(ids).or_default();
        }
        for (ids, deletes) in groups {
            let done = self
                .note_keys((table, names.as_ref()), &ids)
                .and_then(|()| self.drop_from((table, names.as_ref()), &ids, &deletes, manifests));
            if let Err(error) = done {
                let fault = error.into_fault()?;
                self.left.extend(deletes.first().map(|first| crate::Fault {
                    file: fault.file.clone().or_else(|| Some(first.file.path.clone())),
                    ..fault
                }));
            }
        }
        Ok(())
    }

    fn note_keys(&mut self, (table, names): (&Table, Option<&NameMapping>), ids: &[i32]) -> Result<()> {
        let erased = match self.keys.entry(ids.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => {
                let (columns, (keys, read)) = (KeyColumns::new(table.metadata, ids)?, Default::default());
                free.insert(ErasedKeys { columns, keys, read })
            }
        };
        for (path, holder) in &self.holders {
            if !erased.read.contains(path) {
                let mut keys = Vec::new();
                erased.for_each(table, names, &holder.data, |row, key| {
                    keys.extend(holder.gone.contains(row).then_some(key))
                })?;
                erased.keys.extend(keys);
                erased.read.insert(path.clone());
            }
        }
        Ok(())
    }

    fn drop_from(
        &mut self,
        (table, names): (&Table, Option<&NameMapping>),
        ids: &[i32],
        deletes: &[&LiveFile],
        manifests: &[ManifestFile],
    ) -> Result<()> {
        let Some(erased) = self.keys.get(ids) else { return Ok(()) };
        let mut suspects = Vec::new();
        for delete in deletes {
            let rows =
                erased.suspects((table, names), delete, &self.condition.search(table, names, delete)?)?;
            suspects.extend((!rows.is_empty()).then_some((*delete, rows)));
        }
        if suspects.is_empty() {
            return Ok(());
        }
        let keys = suspects.iter().flat_map(|(_, rows)| rows).map(|(_, key)| *key).collect();
        let survivors = self.survivors((table, names), erased, &keys, manifests)?;
        let schema = newest_first(table.metadata).find(|it| ids.iter().all(|id| it.field(*id).is_some()));
        let schema = schema.ok_or_else(|| unfit!("No one schema has the fields of an equality delete"))?;
        let schema = schema.select(&BTreeSet::from_iter(ids.iter().copied()));
        let layout = Layout::for_copy(table.metadata, &schema, false)?;
        for (delete, rows) in suspects {
            let is_needed = |key: &Key| {
                let mut holders = survivors.get(key).into_iter().flatten();
                holders.any(|(partition, least)| {
                    *least < delete.sequence && (delete.unpartitioned || *partition == delete.partition)
                })
            };
            let gone: RoaringBitmap =
                rows.iter().filter(|(_, key)| !is_needed(key)).map(|(row, _)| *row).collect();
            let has_more =
                copy::stored_ids(table, names, &delete.file)?.iter().any(|id| schema.field(*id).is_none());
            if has_more || !gone.is_empty() {
                let copied =
                    self.new_files.map(|new_files| copy::without(table, new_files, &layout, delete, &gone));
                self.replaced.insert(identity(&delete.file), copied.transpose()?.unwrap_or_default());
            }
        }
        Ok(())
    }

    fn survivors(
        &self,
        (table, names): (&Table, Option<&NameMapping>),
        erased: &ErasedKeys,
        wanted: &HashSet<Key>,
        manifests: &[ManifestFile],
    ) -> Result<Survivors> {
        let (mut by_file, mut survivors) = (HashMap::<String, HashSet<Key>>::default(), Survivors::default());
        Listing::new(table, manifests.into())?.for_each_data_file(|data| {
            let path = &data.file.path;
            if !by_file.contains_key(path) {
                let (holder, mut keys) = (self.holders.get(path), HashSet::default());
                erased.for_each(table, names, &data, |row, key| {
                    keys.extend(
                        (wanted.contains(&key) && holder.is_none_or(|it| !it.gone.contains(row)))
                            .then_some(key),
                    );
                })?;
                by_file.insert(path.clone(), keys);
            }
            for key in by_file.get(path).into_iter().flatten() {
                let least =
                    survivors.entry(*key).or_default().entry(data.partition.clone()).or_insert(i64::MAX);
                *least = data.sequence.min(*least);
            }
            Ok(())
        })?;
        Ok(survivors)
    }
}
