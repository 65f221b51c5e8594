//! Turns equality deletes into the positions of the rows that they delete.
//!
//! There may be more keys than fit in memory, so they are taken in rounds, and each round reads the key columns of
//! the data files.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Deleted;
use crate::column::Column;
use crate::keys::{Key, KeyColumns};
use crate::project::{NameMapping, constants};
use crate::{Input, LiveFile, Result, Table};

/// The most that a key takes in a table that has just grown, and the part of the allowance that keys may take.
const KEY_BYTES: usize = 64;
const KEYS_IN_ALLOWANCE: usize = 4;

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
        let columns = KeyColumns::new(table.metadata, &ids);
        let columns = columns.map_err(|error| error.in_file(&deletes[0].file.path))?;
        let (most, _room) = room_for_keys(table)?;
        // The sequence number of the last delete of each key.
        let mut keys = HashMap::<Key, i64>::default();
        for delete in deletes {
            columns.plain.read(table, names, delete, None, |_, values| {
                for key in columns.keys(values)? {
                    keys.entry(key)
                        .and_modify(|last| *last = delete.sequence.max(*last))
                        .or_insert(delete.sequence);
                }
                if keys.len() >= most {
                    round((table, names), &columns, &mut keys, inputs, deleted)
                } else {
                    Ok(())
                }
            })?;
        }
        round((table, names), &columns, &mut keys, inputs, deleted)?;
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
    Ok(KeyColumns::new(table.metadata, ids)?.plain.columns)
}

/// How many keys make a round, and their memory.
pub(crate) fn room_for_keys(table: &Table) -> Result<(usize, crate::memory::Charge)> {
    let bytes = table.meter.limit / KEYS_IN_ALLOWANCE;
    Ok((bytes / KEY_BYTES, table.meter.charge(bytes, "The keys of equality deletes")?))
}

/// Marks the rows that `keys` delete, and forgets those.
fn round(
    (table, names): (&Table, Option<&NameMapping>),
    columns: &KeyColumns,
    keys: &mut HashMap<Key, i64>,
    inputs: &[Input],
    deleted: &mut Deleted,
) -> Result<()> {
    let latest = keys.values().copied().max().unwrap_or(i64::MIN);
    for (at, Input { data, .. }) in inputs.iter().enumerate().filter(|(_, it)| it.data.sequence < latest) {
        columns.plain.read(table, names, data, Some(&constants(table.metadata, data)), |first, values| {
            let is_deleted = |key: &Key| keys.get(key).is_some_and(|last| *last > data.sequence);
            let rows = (first..).zip(columns.keys(values)?);
            deleted.add(at, rows.filter(|(_, key)| is_deleted(key)).map(|(row, _)| row))
        })?;
    }
    keys.clear();
    Ok(())
}
