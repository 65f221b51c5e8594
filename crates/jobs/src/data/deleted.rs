//! The rows that a group's delete files and vectors remove.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType;
use crc_fast::CrcAlgorithm;
use manifest::{DataFile, FileContent};
use metadata::TableMetadata;
use roaring::RoaringTreemap;

use super::column::Column;
use super::conform::{Resolver, id_of};
use super::read::Batches;
use super::{DELETE_PATH, Layout};
use crate::compaction::plan::Group;
use crate::compaction::survey::{Located, identity, is_vector};
use crate::error::skipped;
use crate::manifests::newest_first;
use crate::task::{MAX_WHOLE_BYTES, Task};
use crate::{Error, Result};

const DELETE_POSITION: i32 = 2_147_483_545;
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
/// The most memory that the keys of one group's equality deletes may take.
const MAX_KEY_BYTES: usize = 512 << 20;
/// About what a key costs beside its own bytes.
const KEY_OVERHEAD: usize = 56;

#[derive(Default)]
pub(crate) struct Deleted {
    /// By the path of the data file.
    positions: HashMap<String, RoaringTreemap>,
    /// By the ids of the fields that are compared.
    keys: HashMap<Vec<i32>, Keys>,
    key_bytes: usize,
}

/// Equality deletes on one set of fields.
struct Keys {
    /// Each field's id and the column that leads to it. It may since have been dropped.
    columns: Vec<(i32, Column)>,
    converter: RowConverter,
    /// The sequence number of the last delete of each key.
    deleted_at: HashMap<Box<[u8]>, i64>,
    latest: i64,
}

impl Deleted {
    /// Reads each delete of a group once. Its files share a partition, so they share their equality deletes,
    /// and only the sequence number tells which of those apply to which.
    pub fn load(task: &Task, metadata: &TableMetadata, layout: &Layout, group: &Group) -> Result<Self> {
        let mut deletes = BTreeMap::<_, (&Located, HashSet<&str>)>::new();
        for input in group {
            for delete in &input.deletes {
                let key = (identity(&delete.file), delete.sequence);
                let (_, targets) = deletes.entry(key).or_insert_with(|| (delete, HashSet::new()));
                targets.extend(
                    (delete.file.content == FileContent::PositionDeletes).then_some(&*input.data.file.path),
                );
            }
        }
        let mut deleted = Self::default();
        for (delete @ Located { file, .. }, targets) in deletes.into_values() {
            if file.content == FileContent::EqualityDeletes {
                deleted.load_keys(task, metadata, layout, delete)?;
            } else if is_vector(file) {
                let vector = read_vector(task, metadata, file).map_err(|error| error.in_file(&file.path))?;
                targets
                    .into_iter()
                    .for_each(|path| *deleted.positions.entry(path.into()).or_default() |= &vector);
            } else {
                let mut batches = Batches::open(task, metadata, file)?;
                while batches.next(|batch, _| deleted.add_positions(&batch, &targets))?.is_some() {}
            }
        }
        Ok(deleted)
    }

    /// Which rows of a batch stay, or `None` if nothing can be deleted from its file.
    pub(super) fn survivors(
        &self,
        data: &Located,
        resolver: &Resolver,
        stored: &RecordBatch,
        position: i64,
    ) -> Result<Option<BooleanArray>> {
        let positions = self.positions.get(&data.file.path);
        let keys: Vec<&Keys> = self.keys.values().filter(|keys| keys.latest > data.sequence).collect();
        if positions.is_none() && keys.is_empty() {
            return Ok(None);
        }
        let rows = (position.unsigned_abs()..).take(stored.num_rows());
        let mut stays: Vec<bool> = rows.map(|row| positions.is_none_or(|gone| !gone.contains(row))).collect();
        for keys in keys {
            for (stays, key) in stays.iter_mut().zip(&keys.of(resolver, stored)?) {
                *stays &= keys.deleted_at.get(key.as_ref()).is_none_or(|at| *at <= data.sequence);
            }
        }
        Ok(Some(stays.into()))
    }

    fn add_positions(&mut self, batch: &RecordBatch, targets: &HashSet<&str>) -> Result<()> {
        let column = |id, name: &str, kind: &DataType| -> Result<ArrayRef> {
            let by_id = batch
                .schema_ref()
                .fields()
                .iter()
                .zip(batch.columns())
                .find(|(field, _)| id_of(field) == Some(id));
            let found = by_id.map(|(_, array)| array).or(batch.column_by_name(name));
            Ok(arrow_cast::cast(
                found.ok_or_else(|| Error::Failed(format!("it has no column {name}")))?,
                kind,
            )?)
        };
        let paths = column(DELETE_PATH, "file_path", &DataType::Utf8)?;
        let positions = column(DELETE_POSITION, "pos", &DataType::Int64)?;
        for (path, position) in paths.as_string::<i32>().iter().zip(positions.as_primitive::<Int64Type>()) {
            let row = path.zip(position.and_then(|position| u64::try_from(position).ok()));
            let (path, position) =
                row.ok_or_else(|| Error::Failed("a path or position is null or negative".into()))?;
            if targets.contains(path) {
                match self.positions.get_mut(path) {
                    Some(gone) => drop(gone.insert(position)),
                    None => drop(self.positions.insert(path.into(), [position].into())),
                }
            }
        }
        Ok(())
    }

    fn load_keys(
        &mut self,
        task: &Task,
        metadata: &TableMetadata,
        layout: &Layout,
        delete: &Located,
    ) -> Result<()> {
        let mut ids = delete.file.equality_ids.clone().unwrap_or_default();
        ids.sort_unstable();
        let keys = match self.keys.entry(ids) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => {
                let keys =
                    Keys::new(metadata, new.key()).map_err(|error| error.in_file(&delete.file.path))?;
                new.insert(keys)
            }
        };
        keys.latest = keys.latest.max(delete.sequence);
        let resolver = Resolver { names: layout.names.as_ref(), constants: None };
        let mut batches = Batches::open(task, metadata, &delete.file)?;
        while let Some(rows) = batches.next(|batch, _| keys.of(&resolver, &batch))? {
            for row in &rows {
                let at = keys.deleted_at.entry(row.as_ref().into()).or_insert_with(|| {
                    self.key_bytes += row.as_ref().len() + KEY_OVERHEAD;
                    delete.sequence
                });
                *at = delete.sequence.max(*at);
            }
            if self.key_bytes > MAX_KEY_BYTES {
                return Err(skipped!(
                    "The equality deletes of one partition take over {MAX_KEY_BYTES} bytes"
                ));
            }
        }
        Ok(())
    }
}

impl Keys {
    fn new(metadata: &TableMetadata, ids: &[i32]) -> Result<Self> {
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for &id in ids {
            let mut top_level = newest_first(metadata).flat_map(|schema| &schema.fields);
            let column = top_level.find_map(|field| Column::leading_to(field, id));
            let column = column.ok_or_else(|| {
                skipped!("Rows are deleted by field {id}, which no schema has as a plain value")
            })??;
            let leaf =
                std::iter::successors(Some(&column), |it| it.children.first()).last().unwrap_or(&column);
            if leaf.arrow.data_type().is_floating() {
                // Engines differ on whether NaNs are equal, and on whether the two zeros are.
                return Err(skipped!("Rows are deleted by the floating-point column {}", leaf.arrow.name()));
            }
            fields.push(SortField::new(leaf.arrow.data_type().clone()));
            columns.push((id, column));
        }
        if columns.is_empty() {
            return Err(skipped!("An equality delete names no fields"));
        }
        Ok(Self {
            columns,
            converter: RowConverter::new(fields)?,
            deleted_at: HashMap::new(),
            latest: i64::MIN,
        })
    }

    /// The key of each row. Nulls are equal to each other.
    fn of(&self, resolver: &Resolver, stored: &RecordBatch) -> Result<Rows> {
        let leaves = self.columns.iter().map(|(id, column)| {
            let leaf = column.leaf(&resolver.column(column, stored)?, *id);
            leaf.unwrap_or_else(|| Err(skipped!("The field {id} is missing")))
        });
        Ok(self.converter.convert_columns(&leaves.collect::<Result<Vec<_>>>()?)?)
    }
}

/// A vector is its length, the magic bytes, a bitmap, and a checksum of those two.
fn read_vector(task: &Task, metadata: &TableMetadata, file: &DataFile) -> Result<RoaringTreemap> {
    let damaged = || Error::Failed("a deletion vector is damaged".into());
    let place = |value: Option<i64>| value.and_then(|value| u64::try_from(value).ok()).ok_or_else(damaged);
    let (start, length) = (place(file.content_offset)?, place(file.content_size)?.min(MAX_WHOLE_BYTES));
    let blob = task.read(&task.open(metadata, &file.path)?, start..start + length)?;
    let (size, rest) = blob.split_first_chunk().ok_or_else(damaged)?;
    let (body, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
    let is_whole = u32::from_be_bytes(*size) as usize == body.len()
        && u64::from(u32::from_be_bytes(*checksum)) == crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, body);
    let bitmap = body.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole).ok_or_else(damaged)?;
    let vector = RoaringTreemap::deserialize_from(bitmap)?;
    (u64::try_from(file.record_count) == Ok(vector.len())).then_some(vector).ok_or_else(damaged)
}
