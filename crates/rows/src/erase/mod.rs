//! Takes rows out of the files of all snapshots of a table: which files hold them, and what takes the place of each.
//!
//! Every distinct file is examined once, however many snapshots have it. Its bounds are not believed: the columns that the
//! condition tests are read.

mod condition;
mod copy;
mod equality;
mod loose;
mod positions;

use std::collections::{BTreeMap, HashMap, HashSet};

use manifest::{DataFile, FileContent, ManifestFile};
use metadata::{Snapshot, TableMetadata};
use roaring::RoaringBitmap;

use self::condition::Condition;
pub use self::condition::Selector;
use self::equality::ErasedKeys;
use crate::error::unfit;
use crate::project::NameMapping;
use crate::proof::{Comparison, Opened, compare_without, unproven};
use crate::remove::{deleted_rows, known_deletes};
use crate::{
    DeleteIndex, Fault, Identity, Listing, LiveFile, NewFiles, Result, Table, TargetCache, identity,
};

/// The most distinct files of one table. The path of each is held in memory.
const MAX_FILES: usize = 2_000_000;

/// What has been found in one table. It can be given the manifests of later versions too.
pub struct Eraser<'a> {
    condition: Condition,
    /// The same under the names that columns used to have, and the rows that only this selects.
    former: Option<Condition>,
    pub doubtful_rows: u64,
    /// `None` for a dry run, in which nothing takes the place of a file.
    new_files: Option<&'a dyn NewFiles>,
    /// The files and vectors that some snapshot has.
    known: HashSet<Identity>,
    /// The data files that hold matches, by path.
    holders: HashMap<String, Holder>,
    replaced: HashMap<Identity, Vec<DataFile>>,
    /// By the ids of the fields that equality deletes compare.
    keys: BTreeMap<Vec<i32>, ErasedKeys>,
    /// The one data file of each position delete file that stays.
    targets: HashMap<String, String>,
    /// The position deletes that could not be read.
    opaque: Vec<(LiveFile, Fault)>,
    /// The files that may hold matches, and could not be searched or copied.
    pub left: Vec<Fault>,
}

struct Holder {
    data: LiveFile,
    gone: RoaringBitmap,
}

impl<'a> Eraser<'a> {
    /// `original` is the table that was named, if `metadata` is that of a copy.
    pub fn new(
        metadata: &TableMetadata,
        selector: &Selector,
        original: Option<&TableMetadata>,
        new_files: Option<&'a dyn NewFiles>,
    ) -> Result<Self> {
        let condition = Condition::new(metadata, selector, original)?;
        let former = condition.under_former_names(metadata, selector)?;
        let (known, holders, replaced, keys, targets, opaque, left) = Default::default();
        Ok(Self {
            condition,
            former,
            doubtful_rows: 0,
            new_files,
            known,
            holders,
            replaced,
            keys,
            targets,
            opaque,
            left,
        })
    }

    /// Examines the files of `manifests[first..]`, and says whether any of them is replaced. Those before `first` were
    /// given before. Where entries of one file have different row ids, the first that has any counts.
    pub fn examine(&mut self, table: &Table, manifests: &[ManifestFile], first: usize) -> Result<bool> {
        let (mut listing, before) = (Listing::new(table, manifests[first..].into())?, self.replaced.len());
        listing.columns.extend(&self.condition.tested.ids);
        for holder in self.search(table, &listing)? {
            self.replace_data(table, holder)?;
        }
        let mut deletes = BTreeMap::<Identity, LiveFile>::new();
        listing.for_each(manifest::ManifestContent::Deletes, |delete| {
            if !self.known.contains(&identity(&delete.file)) {
                let noted = deletes.entry(identity(&delete.file)).or_insert_with(|| delete.clone());
                noted.sequence = noted.sequence.max(delete.sequence);
            }
            Ok(())
        })?;
        deletes.keys().try_for_each(|delete| self.note(delete.clone()).map(drop))?;
        let (by_equality, by_position): (Vec<_>, _) =
            deletes.into_values().partition(|it| it.file.content == FileContent::EqualityDeletes);
        self.remap(table, by_position)?;
        self.drop_keys(table, &by_equality, manifests)?;
        Ok(self.replaced.len() > before)
    }

    /// Says whether the file is new.
    fn note(&mut self, file: Identity) -> Result<bool> {
        (self.known.len() < MAX_FILES).then(|| self.known.insert(file)).ok_or_else(|| {
            unfit!("The table's snapshots have over {MAX_FILES} files: expire or compact first")
        })
    }

    /// The new data files that hold matches.
    fn search(&mut self, table: &Table, listing: &Listing) -> Result<Vec<Holder>> {
        let (names, mut found) = (NameMapping::of(table.metadata)?, BTreeMap::<String, Holder>::new());
        listing.for_each_data_file(|data| {
            let gains_ids =
                |it: &Holder| it.data.file.first_row_id.is_none() && data.file.first_row_id.is_some();
            if self.note(identity(&data.file))? {
                match self.search_file(table, names.as_ref(), &data) {
                    Ok(gone) if gone.is_empty() => {}
                    Ok(gone) => drop(found.insert(data.file.path.clone(), Holder { data, gone })),
                    Err(error) => {
                        let fault = error.in_file(&data.file.path).into_fault()?;
                        self.left.extend(self.condition.may_match(&data.file).then_some(fault));
                    }
                }
            } else if self.holders.get(&data.file.path).is_some_and(gains_ids) {
                return Err(unfit!("The table's rows got their ids meanwhile: run the erasure again"));
            } else if let Some(holder) = found.get_mut(&data.file.path).filter(|it| gains_ids(it)) {
                holder.data = data;
            }
            Ok(())
        })?;
        Ok(found.into_values().collect())
    }

    fn search_file(
        &mut self,
        table: &Table,
        names: Option<&NameMapping>,
        data: &LiveFile,
    ) -> Result<RoaringBitmap> {
        let gone = self.condition.search(table, names, data)?;
        if let Some(former) = &self.former {
            self.doubtful_rows += former.search(table, names, data)?.difference_len(&gone);
        }
        Ok(gone)
    }

    fn replace_data(&mut self, table: &Table, holder: Holder) -> Result<()> {
        let Holder { data, gone } = &holder;
        let copied =
            self.new_files.map(|new_files| copy::data(table, new_files, &self.condition, data, gone));
        match copied.transpose() {
            Ok(outputs) => {
                self.replaced.insert(identity(&data.file), outputs.unwrap_or_default());
                self.holders.insert(data.file.path.clone(), holder);
            }
            Err(error) => self.left.push(error.in_file(&data.file.path).into_fault()?),
        }
        Ok(())
    }

    /// Whether an entry for this file must go. Of a file that no snapshot has, nobody can tell whom its bounds describe.
    pub fn replaces(&self, file: &DataFile) -> bool {
        let file = identity(file);
        self.replaced.contains_key(&file) || !self.known.contains(&file)
    }

    /// What a manifest that is written again lists for `file`.
    pub fn successors(&self, file: &DataFile) -> Vec<DataFile> {
        if !self.replaces(file) {
            // DuckDB 1.5 would give an entry without a target an empty one, when it next rewrites the manifest.
            let target = file.referenced_data_file.as_ref().or(self.targets.get(&file.path)).cloned();
            return vec![DataFile { referenced_data_file: target, ..file.clone() }];
        }
        let in_place = |new: &DataFile| DataFile {
            content: file.content,
            partition: file.partition.clone(),
            equality_ids: file.equality_ids.clone(),
            sort_order_id: file
                .sort_order_id
                .filter(|_| file.content == FileContent::Data)
                .or(new.sort_order_id),
            first_row_id: file.first_row_id,
            ..new.clone()
        };
        self.replaced.get(&identity(file)).into_iter().flatten().map(in_place).collect()
    }

    /// The paths of the data files that are replaced.
    pub fn data_files(&self) -> impl ExactSizeIterator<Item = &str> {
        self.holders.keys().map(String::as_str)
    }

    /// Those of the delete files.
    pub fn delete_files(&self) -> HashSet<&str> {
        self.replaced
            .keys()
            .map(|(path, _)| path.as_str())
            .filter(|it| !self.holders.contains_key(*it))
            .collect()
    }

    /// The matches in all data files, with the deleted and the earlier versions of each row.
    pub fn stored_rows(&self) -> u64 {
        self.holders.values().map(|holder| holder.gone.len()).sum()
    }

    /// How many of the selector's keys no row has, and the number of the first, from 1.
    pub fn unmatched_keys(&self) -> (u64, Option<u32>) {
        let unmatched = self.condition.unmatched.borrow();
        (unmatched.len(), unmatched.min())
    }

    /// The matches that a reader of `snapshot` sees.
    pub fn rows_in(&self, table: &Table, snapshot: &Snapshot, cache: &TargetCache) -> Result<u64> {
        let (listing, names, mut rows) = (Listing::of(table, snapshot)?, NameMapping::of(table.metadata)?, 0);
        let index = DeleteIndex::new(table, listing.deletes()?, cache)?;
        listing.for_each_data_file(|data| {
            if let Some(Holder { gone, .. }) = self.holders.get(&data.file.path) {
                let deletes = known_deletes(&index, &data)?;
                rows +=
                    gone.difference_len(&deleted_rows(table, names.as_ref(), &index.input(data, &deletes))?);
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// Proves that `after` has the rows of `before`, but for the matches.
    pub fn prove(&self, table: &Table, opened: &Opened, before: &Snapshot, after: &Snapshot) -> Result<()> {
        let gone = |path: &str| self.holders.get(path).map(|holder| &holder.gone);
        match compare_without(table, opened, [before, after], gone)? {
            Comparison::Same => Ok(()),
            Comparison::Changed { .. } => {
                Err(unproven(format_args!("other rows of snapshot {} would change", before.id)))
            }
        }
    }
}
