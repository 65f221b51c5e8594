//! Turns equality deletes into the positions of the rows that they delete.
//!
//! There may be more keys than fit in memory, so they are taken in rounds, and each round reads the key columns of
//! the data files.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use arrow_array::ArrayRef;
use arrow_row::{RowConverter, SortField};
use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::Deleted;
use crate::column::Column;
use crate::error::unfit;
use crate::project::{Constants, NameMapping, Projection, constants};
use crate::read::ParquetFile;
use crate::{Input, LiveFile, Result, Table};

/// The most that a key takes in a table that has just grown, and the part of the allowance that keys may take.
const KEY_BYTES: usize = 64;
const KEYS_IN_ALLOWANCE: usize = 4;

/// A digest of a key's values. It is seeded at random, and is as long whatever those are.
type Key = [u64; 2];

/// Marks the rows of `inputs` that `deletes` remove. All share a partition, so only the sequence numbers tell which
/// applies to which.
pub(super) fn apply(
    table: &Table,
    names: Option<&NameMapping>,
    deletes: &[&LiveFile],
    inputs: &[Input],
    deleted: &mut Deleted,
) -> Result<()> {
    for (ids, deletes) in by_fields(deletes.iter().copied()) {
        let columns = key_columns(table, &ids).map_err(|error| error.in_file(&deletes[0].file.path))?;
        let reader = KeyReader { table, names, ids, columns, hashers: Default::default() };
        let (most, _room) = room_for_keys(table)?;
        // The sequence number of the last delete of each key.
        let mut keys = HashMap::<Key, i64>::default();
        for delete in deletes {
            reader.read(delete, None, |_, batch| {
                for key in batch {
                    keys.entry(key)
                        .and_modify(|last| *last = delete.sequence.max(*last))
                        .or_insert(delete.sequence);
                }
                if keys.len() >= most { reader.round(&mut keys, inputs, deleted) } else { Ok(()) }
            })?;
        }
        reader.round(&mut keys, inputs, deleted)?;
    }
    Ok(())
}

/// Equality deletes, by the sorted ids of the fields that they compare.
pub(crate) fn by_fields<'d>(
    deletes: impl Iterator<Item = &'d LiveFile>,
) -> BTreeMap<Vec<i32>, Vec<&'d LiveFile>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for delete in deletes {
        let mut ids = delete.file.equality_ids.clone().unwrap_or_default();
        ids.sort_unstable();
        all.entry(ids).or_default().push(delete);
    }
    all
}

pub(crate) fn key_columns(table: &Table, ids: &[i32]) -> Result<Vec<Column>> {
    if ids.is_empty() {
        return Err(unfit!("An equality delete names no fields"));
    }
    ids.iter().map(|&id| Column::key(table.metadata, id)).collect()
}

/// How many keys make a round, and their memory.
pub(crate) fn room_for_keys(table: &Table) -> Result<(usize, crate::memory::Charge)> {
    let bytes = table.meter.limit / KEYS_IN_ALLOWANCE;
    Ok((bytes / KEY_BYTES, table.meter.charge(bytes, "The keys of equality deletes")?))
}

/// Reads the keys of one set of fields.
struct KeyReader<'a> {
    table: &'a Table<'a>,
    names: Option<&'a NameMapping>,
    ids: Vec<i32>,
    columns: Vec<Column>,
    hashers: [RandomState; 2],
}

impl KeyReader<'_> {
    /// Marks the rows that `keys` delete, and forgets those.
    fn round(&self, keys: &mut HashMap<Key, i64>, inputs: &[Input], deleted: &mut Deleted) -> Result<()> {
        let latest = keys.values().copied().max().unwrap_or(i64::MIN);
        for (at, Input { data, .. }) in inputs.iter().enumerate().filter(|(_, it)| it.data.sequence < latest)
        {
            self.read(data, Some(&constants(self.table.metadata, data)), |first, batch| {
                let is_deleted = |key: &Key| keys.get(key).is_some_and(|last| *last > data.sequence);
                deleted.add(at, (first..).zip(batch).filter(|(_, key)| is_deleted(key)).map(|(row, _)| row))
            })?;
        }
        keys.clear();
        Ok(())
    }

    /// Gives `each` the position of a batch's first row, and the key of each row. Nulls are equal to each other.
    fn read(
        &self,
        listed: &LiveFile,
        constants: Option<&Constants>,
        mut each: impl FnMut(u32, Vec<Key>) -> Result<()>,
    ) -> Result<()> {
        let file = ParquetFile::open(self.table, &listed.file)?;
        let projection = Projection::new(&self.columns, file.fields(), self.names, constants);
        let projection = projection.map_err(|error| error.in_file(&listed.file.path))?;
        file.read(&projection.wanted(), |stored| {
            let arrays = projection.apply(&stored.columns, stored.rows)?;
            let leaves = self.columns.iter().zip(&arrays).zip(&self.ids);
            let leaves: Vec<ArrayRef> =
                leaves.filter_map(|((column, array), id)| column.leaf(array, *id)).collect::<Result<_>>()?;
            let fields = leaves.iter().map(|leaf| SortField::new(leaf.data_type().clone())).collect();
            let rows = RowConverter::new(fields)?.convert_columns(&leaves)?;
            each(
                stored.position,
                rows.iter().map(|row| self.hashers.each_ref().map(|it| it.hash_one(row))).collect(),
            )
        })
    }
}
