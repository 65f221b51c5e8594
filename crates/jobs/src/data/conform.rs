//! Brings the columns of a file to the table's schema, by the spec's rules of column projection.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, Decimal128Array, Float64Array, Int64Array, ListArray, MapArray,
    RecordBatch, StructArray, new_null_array,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use metadata::TableMetadata;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use scan::Value;
use serde::Deserialize;

use super::column::{Column, Shape};
use crate::Result;
use crate::error::skipped;

/// The names by which each field id is found in files that have no ids.
pub(super) type NameMapping = HashMap<i32, Vec<String>>;

#[derive(Deserialize)]
struct Mapped {
    #[serde(rename = "field-id")]
    id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<Mapped>>,
}

pub(super) fn name_mapping(metadata: &TableMetadata) -> Result<Option<NameMapping>> {
    let Some(json) = metadata.property("schema.name-mapping.default") else { return Ok(None) };
    let mut pending: Vec<Mapped> =
        serde_json::from_str(json).map_err(|cause| skipped!("The name mapping is unusable: {cause}"))?;
    let mut mapping = NameMapping::new();
    while let Some(Mapped { id, names, fields }) = pending.pop() {
        mapping.extend(id.map(|id| (id, names)));
        pending.extend(fields.into_iter().flatten());
    }
    Ok(Some(mapping))
}

/// How the columns of one file are found.
pub(super) struct Resolver<'a> {
    pub names: Option<&'a NameMapping>,
    /// The identity partition values, by source id, which stand in for columns that the file lacks.
    /// `None` for a file that must have every column.
    pub constants: Option<HashMap<i32, Value>>,
}

impl Resolver<'_> {
    /// A top-level column.
    pub fn column(&self, column: &Column, batch: &RecordBatch) -> Result<ArrayRef> {
        self.member(column, batch.schema_ref().fields(), batch.columns(), batch.num_rows())
    }

    fn member(&self, column: &Column, fields: &Fields, arrays: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let find =
            |wanted: &dyn Fn(&Field) -> bool| fields.iter().zip(arrays).find(|(field, _)| wanted(field));
        if let Some((_, array)) = find(&|field| id_of(field) == Some(column.id)) {
            return self.convert(column, array);
        }
        let (name, kind) = (column.arrow.name(), column.arrow.data_type());
        if let Some(value) = self.constants.as_ref().and_then(|constants| constants.get(&column.id)) {
            return repeat(value, kind, rows);
        }
        let names = self.names.and_then(|names| names.get(&column.id)).map_or(&[][..], Vec::as_slice);
        if let Some((_, array)) = find(&|field| id_of(field).is_none() && names.contains(field.name())) {
            return self.convert(column, array);
        }
        if self.names.is_none()
            && fields.iter().any(|field| id_of(field).is_none())
            && !is_reserved(column.id)
        {
            return Err(skipped!("Columns have no field ids, and the table has no name mapping"));
        }
        let is_mapped =
            |field: &Field| self.names.into_iter().flatten().any(|it| it.1.contains(field.name()));
        if let Some((field, _)) = find(&|field| id_of(field).is_none() && !is_mapped(field))
            && !is_reserved(column.id)
        {
            return Err(skipped!("The name mapping lacks the column {}, which may be {name}", field.name()));
        }
        match &column.default {
            Some(value) if self.constants.is_some() => repeat(value, kind, rows),
            None if self.constants.is_some() && column.arrow.is_nullable() => Ok(new_null_array(kind, rows)),
            _ => Err(skipped!("The required column {name} is missing")),
        }
    }

    fn convert(&self, column: &Column, array: &ArrayRef) -> Result<ArrayRef> {
        let (from, to) = (array.data_type(), column.arrow.data_type());
        Ok(match (from, to, column.children.as_slice()) {
            (DataType::Null, ..) => new_null_array(to, array.len()),
            (DataType::Struct(found), DataType::Struct(fields), children) => {
                let members = children
                    .iter()
                    .map(|child| self.member(child, found, array.as_struct().columns(), array.len()));
                Arc::new(StructArray::try_new(
                    fields.clone(),
                    members.collect::<Result<_>>()?,
                    array.nulls().cloned(),
                )?)
            }
            (DataType::List(_), DataType::List(field), [element]) => {
                let list = array.as_list::<i32>();
                let values = self.convert(element, list.values())?;
                Arc::new(ListArray::try_new(
                    field.clone(),
                    list.offsets().clone(),
                    values,
                    list.nulls().cloned(),
                )?)
            }
            (DataType::Map(..), DataType::Map(field, _), [key, value]) => {
                let map = array.as_map();
                let arrays = vec![self.convert(key, map.keys())?, self.convert(value, map.values())?];
                let entries =
                    StructArray::try_new([key.arrow.clone(), value.arrow.clone()].into(), arrays, None)?;
                Arc::new(MapArray::try_new(
                    field.clone(),
                    map.offsets().clone(),
                    entries,
                    map.nulls().cloned(),
                    false,
                )?)
            }
            // Arrow does not check this cast's multiplication, but it checks that of the next.
            (DataType::Date32, DataType::Timestamp(..), _) => {
                cast(&cast(array, &DataType::Timestamp(TimeUnit::Second, None))?, to)
                    .map_err(|_| skipped!("A date of column {} is out of range", column.arrow.name()))?
            }
            _ if matches!(column.shape, Shape::Leaf(_)) && is_lossless(from, to) => cast(array, to)?,
            _ => {
                return Err(skipped!(
                    "The column {} is stored as {from}, which is not read as {to}",
                    column.arrow.name()
                ));
            }
        })
    }
}

/// Iceberg reserves the highest 200 ids. Such columns are never found by name.
fn is_reserved(id: i32) -> bool {
    id > i32::MAX - 200
}

pub(super) fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// Whether every value that the cast accepts keeps its meaning.
fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType as D;
    match (from, to) {
        (D::Decimal128(_, from), D::Decimal128(_, to)) => from == to,
        (D::Timestamp(from, _), D::Timestamp(to, _)) => from == to || *from != TimeUnit::Nanosecond,
        (D::Float32, D::Float64) | (D::Date32, D::Timestamp(..)) | (D::Time32(_), D::Time64(_)) => true,
        (D::Binary, D::Utf8 | D::FixedSizeBinary(_)) | (D::Utf8 | D::FixedSizeBinary(_), D::Binary) => true,
        _ => from == to || (from.is_integer() && to.is_integer()),
    }
}

/// A value that does not fit is an error, where Arrow would make it null.
fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn repeat(value: &Value, kind: &DataType, rows: usize) -> Result<ArrayRef> {
    match (value, kind) {
        (Value::Integer(value), DataType::Decimal128(..)) => {
            Ok(Arc::new(Decimal128Array::from_value(*value, rows).with_data_type(kind.clone())))
        }
        (Value::Integer(value), _) => {
            let value = i64::try_from(*value).map_err(|_| skipped!("{value} is not a {kind}"))?;
            cast(&Int64Array::from_value(value, rows), kind)
        }
        (Value::Float(value), _) => cast(&Float64Array::from_value(*value, rows), kind),
        (Value::Bytes(bytes), _) => {
            cast(&BinaryArray::from_iter_values(std::iter::repeat_n(bytes, rows)), kind)
        }
    }
}
