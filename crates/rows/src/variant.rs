//! Variant values. Each writer shreds them in its own way, so they are read and written whole.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, StructArray};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Fields};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::schema::types::{Type, TypePtr};
use parquet::variant::{VariantArray, unshred_variant};

use crate::Result;
use crate::error::unfit;
use crate::read::guarded;

pub(crate) const LOGICAL_TYPE: LogicalType = LogicalType::Variant { specification_version: Some(1) };
const PARTS: [&str; 2] = ["metadata", "value"];
/// The encoding of a variant's own null, which is also what a value that is absent means.
const NULL: &[u8] = &[0];

pub(crate) fn fields() -> Fields {
    PARTS.iter().map(|name| Field::new(*name, DataType::Binary, false)).collect()
}

pub(crate) fn parquet_fields() -> Result<Vec<TypePtr>> {
    let part =
        |name| Type::primitive_type_builder(name, Physical::BYTE_ARRAY).with_repetition(Repetition::REQUIRED);
    PARTS.into_iter().map(|name| Ok(Arc::new(part(name).build()?))).collect()
}

/// A stored variant column, shredded or not, as a struct of [`fields`].
pub(crate) fn unshredded(stored: &ArrayRef) -> Result<StructArray> {
    let malformed = || unfit!("A variant is stored as {}", stored.data_type());
    let group = stored.as_struct_opt().ok_or_else(malformed)?;
    let metadata = group.column_by_name(PARTS[0]).ok_or_else(malformed)?;
    // A required variant inside a struct that is null has no nulls of its own.
    let nulls = NullBuffer::union(group.nulls(), metadata.nulls());
    let group = StructArray::try_new(group.fields().clone(), group.columns().to_vec(), nulls.clone())?;
    let whole = guarded(|| Ok(unshred_variant(&VariantArray::try_new(&group)?)?))?;
    let values = cast(whole.value_field().ok_or_else(malformed)?, &DataType::Binary)?;
    let values = BinaryArray::from_iter_values(values.as_binary::<i32>().iter().map(|it| it.unwrap_or(NULL)));
    Ok(StructArray::try_new(fields(), vec![cast(metadata, &DataType::Binary)?, Arc::new(values)], nulls)?)
}
