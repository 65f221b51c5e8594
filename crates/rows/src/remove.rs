//! Works out how to take rows out of a table's current snapshot. Bounds only pick the files: their columns are read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use manifest::{DataFile, FileContent};
use roaring::RoaringBitmap;
use scan::Predicate;

use crate::deletes::Deleted;
use crate::file_scan::FileScan;
use crate::plain::PlainColumns;
use crate::project::{NameMapping, constants};
use crate::proof::Positions;
use crate::write::Writer;
use crate::{DeleteIndex, Error, Input, LatestRows, Layout, Listing, LiveFile, NewFiles, Result, Table};

/// Remembers what it found in each file, so that it is quick to ask again of a later snapshot.
pub struct Remover<'a> {
    bounds: Predicate,
    /// Without them, the rows that go are those that `bounds` selects.
    keys: Option<&'a LatestRows>,
    found: HashMap<String, RoaringBitmap>,
}

/// What becomes of one data file.
pub struct Removal {
    pub data: LiveFile,
    /// How many of its rows go now, and whether those are its last.
    pub count: u64,
    pub empties: bool,
    /// The position deletes that it needs, in place of the `superseded` ones.
    pub positions: Positions,
    pub superseded: Vec<Arc<LiveFile>>,
}

impl<'a> Remover<'a> {
    /// For the rows that a predicate on the current schema selects.
    pub fn matching(predicate: Predicate) -> Self {
        Self { bounds: predicate, keys: None, found: HashMap::new() }
    }

    /// For the rows that upserts replace.
    pub fn replaced_by(keys: &'a LatestRows) -> Self {
        Self { keys: Some(keys), ..Self::matching(keys.bounds()) }
    }

    /// One removal for each data file that loses rows. `index` has the deletes of the current snapshot.
    pub fn find(&mut self, table: &Table, index: &DeleteIndex) -> Result<Vec<Removal>> {
        let (mut listing, names) = (Listing::current(table)?, NameMapping::of(table.metadata)?);
        listing.columns = self.bounds.columns();
        let odd = odd_manifests(index);
        let (mut removals, mut seen) = (Vec::new(), HashSet::new());
        listing.for_each_data_file(|data| {
            if self.bounds.may_match(&data.file) && seen.insert(data.file.path.clone()) {
                if !self.found.contains_key(&data.file.path) {
                    self.found.insert(data.file.path.clone(), self.search(table, names.as_ref(), &data)?);
                }
                if let Some(rows) = self.found.get(&data.file.path).filter(|rows| !rows.is_empty()) {
                    removals.extend(removal(table, names.as_ref(), (index, &odd), data, rows)?);
                }
            }
            Ok(())
        })?;
        Ok(removals)
    }

    fn search(&self, table: &Table, names: Option<&NameMapping>, data: &LiveFile) -> Result<RoaringBitmap> {
        let (mut found, constants) = (RoaringBitmap::new(), constants(table.metadata, data));
        let mut mark = |first: u32, goes: Vec<bool>| {
            found.extend((first..).zip(goes).filter(|(_, goes)| *goes).map(|(row, _)| row));
            Ok(())
        };
        match self.keys {
            Some(LatestRows { columns, last, .. }) => {
                columns.plain.read(table, names, data, Some(&constants), |first, leaves| {
                    mark(first, columns.keys(leaves)?.iter().map(|key| last.contains_key(key)).collect())
                })?;
            }
            None => {
                let plain = PlainColumns::tested_by(&self.bounds, table.metadata.current_schema())?;
                plain.read(table, names, data, Some(&constants), |first, leaves| {
                    mark(first, plain.select(&self.bounds, leaves, leaves.first().map_or(0, |it| it.len()))?)
                })?;
            }
        }
        Ok(found)
    }
}

/// The rows of a data file that its deletes remove.
pub(crate) fn deleted_rows(
    table: &Table,
    names: Option<&NameMapping>,
    input: &Input,
) -> Result<RoaringBitmap> {
    let deleted = Deleted::load(table, names, std::slice::from_ref(input))?;
    Ok(deleted.into_positions([&input.data].into_iter()).pop().unwrap_or_default())
}

/// The positions in `index` of a data file's deletes. Fails if it is not known what one of them deletes.
pub(crate) fn known_deletes(index: &DeleteIndex, data: &LiveFile) -> Result<Vec<usize>> {
    let matching = index.matching(data);
    let unread = matching.iter().find_map(|at| index.unread.get(at));
    unread.map_or(Ok(()), |fault| Err(Error::Fault(fault.clone())))?;
    Ok(matching)
}

/// The positions of the delete manifests that may not come out the same if they are written again.
pub(crate) fn odd_manifests(index: &DeleteIndex) -> HashSet<usize> {
    let is_odd = |it: &&Arc<LiveFile>| it.tuple.is_err() || it.file.referenced_data_file.is_none();
    index.all.iter().filter(is_odd).map(|it| it.manifest).collect()
}

pub(crate) fn removal(
    table: &Table,
    names: Option<&NameMapping>,
    (index, odd): (&DeleteIndex, &HashSet<usize>),
    data: LiveFile,
    rows: &RoaringBitmap,
) -> Result<Option<Removal>> {
    let matching = known_deletes(index, &data)?;
    let before = deleted_rows(table, names, &index.input(data.clone(), &matching))?;
    let new = rows - &before;
    if new.is_empty() {
        return Ok(None);
    }
    let is_own = |at: &&usize| {
        let delete = &index.all[**at];
        delete.file.is_vector() || (index.sole_target(**at).is_some() && !odd.contains(&delete.manifest))
    };
    let own: Vec<usize> = matching.iter().filter(is_own).copied().collect();
    // A vector hides every other position delete of its file.
    let is_hidden = |at: &&usize| index.all[**at].file.content == FileContent::PositionDeletes;
    let taken_in: Vec<_> = match table.metadata.format_version() {
        3.. => matching.iter().filter(is_hidden).copied().collect(),
        _ => own.clone(),
    };
    let empties = (before.len() + new.len()).cast_signed() == data.file.record_count;
    let earlier = match taken_in == matching {
        true => before,
        false => deleted_rows(table, names, &index.input(data.clone(), &taken_in))?,
    };
    let (count, path) = (new.len(), data.file.path.clone());
    let Input { data, deletes: superseded } = index.input(data, &own);
    let positions = Positions { path, rows: earlier | new, is_listed: false };
    Ok(Some(Removal { data, count, empties, positions, superseded }))
}

impl Removal {
    /// Writes the rows that stay to new files, for a table of format v1, which has no deletes.
    pub fn copy_rest(
        &self,
        table: &Table,
        new_files: &dyn NewFiles,
        layout: &Layout,
    ) -> Result<Vec<DataFile>> {
        let (scan, mut writer) =
            (FileScan::open(table, layout, &self.data)?, Writer::new(table.metadata, new_files, layout));
        scan.file.read(&scan.projection.wanted(), |stored| {
            writer.write(&scan.rows(&stored, &self.positions.rows)?)
        })?;
        let files = writer.finish()?;
        writer.keep();
        Ok(files)
    }
}
