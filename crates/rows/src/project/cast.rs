//! Brings stored values and constants to a column's type. A value that would change is a refusal.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, Decimal128Array, Float64Array, Int64Array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use scan::Value;

use crate::Result;
use crate::error::unfit;

const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;
const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Whether every value that [`cast`] accepts keeps its meaning.
pub(super) fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType as D;
    match (from, to) {
        (D::Decimal128(_, from), D::Decimal128(_, to)) => from == to,
        (D::Timestamp(from, _), D::Timestamp(to, _)) => from == to || *from != TimeUnit::Nanosecond,
        (D::Float32, D::Float64) | (D::Time32(_), D::Time64(_)) => true,
        // ClickHouse leaves out the annotation.
        (D::Int64, D::Time64(_)) => true,
        (D::Date32 | D::FixedSizeBinary(12), D::Timestamp(..)) => true,
        (D::BinaryView, D::Binary | D::FixedSizeBinary(_)) | (D::FixedSizeBinary(_), D::Binary) => true,
        _ => from == to || (from.is_integer() && to.is_integer()),
    }
}

pub(super) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    // A value that does not fit is an error, where Arrow would make it null.
    let checked = |array: &dyn Array, to| {
        cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
    };
    Ok(match (array.data_type(), to) {
        // Arrow does not check the multiplication of this cast, but it does from seconds on.
        (DataType::Date32, DataType::Timestamp(..)) => {
            checked(&checked(array, &DataType::Timestamp(TimeUnit::Second, None))?, to)?
        }
        (DataType::FixedSizeBinary(12), DataType::Timestamp(unit, _)) => {
            let instants =
                array.as_fixed_size_binary().iter().map(|it| it.map(|it| int96(it, *unit)).transpose());
            checked(&instants.collect::<Result<Int64Array>>()?, to)?
        }
        (DataType::BinaryView, DataType::FixedSizeBinary(_)) => {
            checked(&checked(array, &DataType::Binary)?, to)?
        }
        _ => checked(array, to)?,
    })
}

/// An INT96 timestamp, which is the nanoseconds of its day and then its Julian day. Every engine cuts off the
/// digits that a column of microseconds has no room for.
pub fn int96(bytes: &[u8], unit: TimeUnit) -> Result<i64> {
    let nanos = bytes.first_chunk().map(|it| i128::from(i64::from_le_bytes(*it)));
    let day = bytes.last_chunk().map(|it| i128::from(i32::from_le_bytes(*it)) - JULIAN_DAY_OF_EPOCH);
    let per_unit = if unit == TimeUnit::Nanosecond { 1 } else { 1000 };
    let units = day.zip(nanos).map(|(day, nanos)| day * (NANOS_PER_DAY / per_unit) + nanos / per_unit);
    units.and_then(|units| units.try_into().ok()).ok_or_else(|| unfit!("an INT96 timestamp is out of range"))
}

pub(super) fn repeat(value: &Value, kind: &DataType, rows: usize) -> Result<ArrayRef> {
    match (value, kind) {
        (Value::Integer(value), DataType::Decimal128(..)) => {
            Ok(Arc::new(Decimal128Array::from_value(*value, rows).with_data_type(kind.clone())))
        }
        (Value::Integer(value), _) => {
            let value = i64::try_from(*value).map_err(|_| unfit!("{value} is not a {kind}"))?;
            cast(&Int64Array::from_value(value, rows), kind)
        }
        (Value::Float(value), _) => cast(&Float64Array::from_value(*value, rows), kind),
        (Value::Bytes(bytes), _) => {
            cast(&BinaryArray::from_iter_values(std::iter::repeat_n(bytes, rows)), kind)
        }
    }
}
