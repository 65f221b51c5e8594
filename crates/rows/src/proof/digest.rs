//! A number for each row of a stored batch, which is the same however and wherever the row's values are stored.
//!
//! Values are taken from the file's own types, without a cast: a number as itself, and a date or a time as its
//! nanoseconds, in 128 bits. Each is hashed with its field's id, and a null counts as nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

use arrow_array::cast::AsArray;
use arrow_array::types::{self as arrow, ArrowPrimitiveType};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Fields, TimeUnit};
use foldhash::quality::RandomState;
use metadata::{PrimitiveType, TableMetadata};
use scan::Value;

use crate::column::{Column, InitialDefault, LAST_UPDATED, ROW_ID, Shape, items};
use crate::error::unfit;
use crate::project::{Constants, NameMapping, constants};
use crate::read::{Stored, id_of};
use crate::{LiveFile, Result, variant};

const DAY: i128 = 86_400_000_000_000;
/// The Julian day on which 1970 begins.
const EPOCH: i128 = 2_440_588;

/// Numbers from one `Digest` compare with each other only.
#[derive(Clone)]
pub(super) struct Digest<'a> {
    metadata: &'a TableMetadata,
    names: Option<&'a NameMapping>,
    hasher: RandomState,
}

/// A column, and where one file has it.
pub(super) struct Found<'a> {
    column: &'a Column,
    /// Among the stored fields beside it.
    pub at: Option<usize>,
    children: Vec<Found<'a>>,
    /// The hash of its value where the file does not have it.
    absent: u64,
}

impl<'a> Digest<'a> {
    pub fn new(metadata: &'a TableMetadata, names: Option<&'a NameMapping>) -> Self {
        Self { metadata, names, hasher: RandomState::default() }
    }

    /// Looks for `columns` among the `stored` fields of a file.
    pub fn find<'c>(&self, columns: &'c [Column], file: &LiveFile, stored: &Fields) -> Vec<Found<'c>> {
        self.find_members(None, columns, stored, &constants(self.metadata, file))
    }

    /// A stored field without an id is the one that the name mapping says, or else the one of its name.
    fn find_members<'c>(
        &self,
        parent: Option<i32>,
        columns: &'c [Column],
        stored: &Fields,
        constants: &Constants,
    ) -> Vec<Found<'c>> {
        let by_name: HashMap<_, _> = columns.iter().map(|column| (column.name(), column.id)).collect();
        let mut places = HashMap::new();
        for (at, field) in stored.iter().enumerate() {
            let mapped = self.names.and_then(|names| names.id(parent, field.name()));
            let named = mapped.unwrap_or_else(|| by_name.get(field.name().as_str()).copied());
            if let Some(id) = id_of(field).or(named.filter(|id| !constants.contains_key(id))) {
                places.entry(id).or_insert(at);
            }
        }
        let find =
            |column: &'c Column| self.found(column, places.get(&column.id).copied(), stored, constants);
        columns.iter().map(find).collect()
    }

    fn found<'c>(
        &self,
        column: &'c Column,
        at: Option<usize>,
        stored: &Fields,
        constants: &Constants,
    ) -> Found<'c> {
        let in_order = |stored: &Fields| {
            let places = column.children.iter().zip(0..stored.len());
            places.map(|(child, at)| self.found(child, Some(at), stored, constants)).collect()
        };
        let children = match at.map(|at| stored[at].data_type()) {
            Some(DataType::Struct(members)) => {
                self.find_members(Some(column.id), &column.children, members, constants)
            }
            Some(DataType::List(element)) => in_order(&[element.clone()].into()),
            Some(DataType::Map(entry, _)) if let DataType::Struct(parts) = entry.data_type() => {
                in_order(parts)
            }
            _ => Vec::new(),
        };
        let default = if let InitialDefault::Value(value) = &column.default { Some(value) } else { None };
        let absent = match constants.get(&column.id).map_or(default, Option::as_ref) {
            None => 0,
            Some(Value::Integer(units)) => self.hash(column, units * nanos_per_unit(&column.shape)),
            Some(Value::Float(value)) => self.hash(column, bits(*value)),
            Some(Value::Bytes(bytes)) => self.hash(column, bytes.as_slice()),
        };
        Found { column, at, children, absent }
    }

    /// The number of each row of a batch of `file`. With `of_keys`, a struct that is null is the same as one whose
    /// fields are, as in an equality delete.
    pub fn rows(&self, found: &[Found], file: &LiveFile, stored: &Stored, of_keys: bool) -> Result<Vec<u64>> {
        let mut sums = vec![0_u64; stored.rows];
        for one in found {
            let mut hashes = self.values(one, &stored.columns, stored.rows, of_keys)?;
            let lineage = match one.column.id {
                ROW_ID => file.file.first_row_id.map(|first| (first, 1)),
                LAST_UPDATED => Some((file.sequence, 0)),
                _ => None,
            };
            if let Some((first, step)) = lineage {
                let nulls =
                    hashes.iter_mut().zip(i128::from(stored.position)..).filter(|(hash, _)| **hash == 0);
                nulls.for_each(|(hash, row)| *hash = self.hash(one.column, i128::from(first) + step * row));
            }
            sums.iter_mut().zip(hashes).for_each(|(sum, hash)| *sum = sum.wrapping_add(hash));
        }
        // Otherwise values could change rows without changing the sum of those.
        Ok(sums.into_iter().map(|sum| self.hasher.hash_one(sum)).collect())
    }

    /// The hash of each value of a column, or 0 for a null.
    fn values(&self, found: &Found, stored: &[ArrayRef], count: usize, of_keys: bool) -> Result<Vec<u64>> {
        let Found { column, at, children, absent } = found;
        let Some(array) = at.map(|at| &stored[at]) else { return Ok(vec![*absent; count]) };
        let members = |stored: &[ArrayRef], count| {
            children.iter().try_fold(vec![0_u64; count], |sums, child| -> Result<Vec<u64>> {
                let hashes = self.values(child, stored, count, of_keys)?;
                Ok(sums.into_iter().zip(hashes).map(|(sum, hash)| sum.wrapping_add(hash)).collect())
            })
        };
        let mut hashes = match (&column.shape, array.as_struct_opt(), items(array)) {
            _ if array.data_type().is_null() => vec![0; count],
            (Shape::Variant, ..) => {
                let whole = variant::unshredded(array)?;
                let [metadata, value] = [0, 1].map(|part| whole.column(part).as_binary::<i32>());
                let hash = |row| self.hash(column, (metadata.value(row), value.value(row)));
                (0..count).map(|row| if whole.is_valid(row) { hash(row) } else { 0 }).collect()
            }
            (Shape::Struct, Some(record), _) if of_keys => members(record.columns(), count)?,
            (Shape::Struct, Some(record), _) => {
                members(record.columns(), count)?.into_iter().map(|sum| self.hash(column, sum)).collect()
            }
            (Shape::List | Shape::Map, _, Some((offsets, values))) => {
                let entries = values.as_struct_opt().filter(|_| column.shape == Shape::Map);
                let items =
                    members(entries.map_or(std::slice::from_ref(&values), |it| it.columns()), values.len())?;
                offsets
                    .windows(2)
                    .map(|ends| self.hash(column, &items[ends[0] as usize..ends[1] as usize]))
                    .collect()
            }
            _ => self.primitives(column, array)?,
        };
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            hashes.iter_mut().zip(nulls).filter(|(_, is_valid)| !is_valid).for_each(|(hash, _)| *hash = 0);
        }
        Ok(hashes)
    }

    fn primitives(&self, column: &Column, array: &ArrayRef) -> Result<Vec<u64>> {
        use {DataType as D, TimeUnit as U};
        let (own_unit, rows) = (nanos_per_unit(&column.shape), 0..array.len());
        let is_instant = matches!(column.arrow.data_type(), D::Timestamp(..));
        Ok(match array.data_type() {
            D::Boolean => {
                array.as_boolean().values().iter().map(|it| self.hash(column, i128::from(it))).collect()
            }
            D::Int8 => self.integers::<arrow::Int8Type>(column, array, own_unit),
            D::Int16 => self.integers::<arrow::Int16Type>(column, array, own_unit),
            D::Int32 => self.integers::<arrow::Int32Type>(column, array, own_unit),
            D::Int64 => self.integers::<arrow::Int64Type>(column, array, own_unit),
            D::UInt8 => self.integers::<arrow::UInt8Type>(column, array, own_unit),
            D::UInt16 => self.integers::<arrow::UInt16Type>(column, array, own_unit),
            D::UInt32 => self.integers::<arrow::UInt32Type>(column, array, own_unit),
            D::UInt64 => self.integers::<arrow::UInt64Type>(column, array, own_unit),
            D::Decimal128(_, scale) if matches!(column.arrow.data_type(), D::Decimal128(_, own) if own == scale) => {
                self.integers::<arrow::Decimal128Type>(column, array, 1)
            }
            D::Date32 => self.integers::<arrow::Date32Type>(column, array, DAY),
            D::Time32(U::Millisecond) => {
                self.integers::<arrow::Time32MillisecondType>(column, array, 1_000_000)
            }
            D::Time64(U::Microsecond) => self.integers::<arrow::Time64MicrosecondType>(column, array, 1000),
            D::Time64(U::Nanosecond) => self.integers::<arrow::Time64NanosecondType>(column, array, 1),
            D::Timestamp(U::Millisecond, _) => {
                self.integers::<arrow::TimestampMillisecondType>(column, array, 1_000_000)
            }
            D::Timestamp(U::Microsecond, _) => {
                self.integers::<arrow::TimestampMicrosecondType>(column, array, 1000)
            }
            D::Timestamp(U::Nanosecond, _) => {
                self.integers::<arrow::TimestampNanosecondType>(column, array, 1)
            }
            D::Float32 => {
                let values = array.as_primitive::<arrow::Float32Type>().values();
                values.iter().map(|it| self.hash(column, bits(f64::from(*it)))).collect()
            }
            D::Float64 => array
                .as_primitive::<arrow::Float64Type>()
                .values()
                .iter()
                .map(|it| self.hash(column, bits(*it)))
                .collect(),
            D::BinaryView => array.as_binary_view().bytes_iter().map(|it| self.hash(column, it)).collect(),
            D::FixedSizeBinary(12) if is_instant => {
                let values = array.as_fixed_size_binary();
                rows.map(|row| self.hash(column, int96(values.value(row), own_unit))).collect()
            }
            D::FixedSizeBinary(_) => {
                let values = array.as_fixed_size_binary();
                rows.map(|row| self.hash(column, values.value(row))).collect()
            }
            other => {
                return Err(unfit!(
                    "The column {} is stored as {other}, which is not compared",
                    column.name()
                ));
            }
        })
    }

    fn integers<T>(&self, column: &Column, array: &ArrayRef, scale: i128) -> Vec<u64>
    where
        T: ArrowPrimitiveType<Native: Into<i128>>,
    {
        array
            .as_primitive::<T>()
            .values()
            .iter()
            .map(|&it| self.hash(column, it.into().wrapping_mul(scale)))
            .collect()
    }

    /// Never 0, which is a null's.
    fn hash(&self, column: &Column, value: impl Hash) -> u64 {
        self.hasher.hash_one((column.id, value)) | 1
    }
}

/// 1 for a column that holds no dates or times.
fn nanos_per_unit(shape: &Shape) -> i128 {
    match shape {
        Shape::Leaf(PrimitiveType::Date) => DAY,
        Shape::Leaf(PrimitiveType::Time | PrimitiveType::Timestamp | PrimitiveType::Timestamptz) => 1000,
        _ => 1,
    }
}

/// All NaNs are alike, and the two zeros differ.
fn bits(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { value.to_bits() }
}

/// The nanoseconds of an INT96 timestamp, as far as a column of this `unit` shows them.
fn int96(bytes: &[u8], unit: i128) -> i128 {
    let both = bytes.iter().rev().fold(0_u128, |both, byte| both << 8 | u128::from(*byte));
    let (day, nanos) = (i128::from((both >> 64) as i32), i128::from(both as i64));
    (day - EPOCH) * DAY + nanos - nanos % unit
}
