//! A sort field's transform, applied to a column.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, LargeBinaryArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use metadata::{PrimitiveType, Transform};
use scan::Value;

use crate::Result;
use crate::plain::transformed;

/// A column that sorts as the transform's results do.
pub(super) fn apply(transform: &Transform, source: &PrimitiveType, column: ArrayRef) -> Result<ArrayRef> {
    if *transform == Transform::Identity {
        return Ok(column);
    }
    let results = transformed(transform, source, &column)?;
    let integers = || {
        let integer =
            |value: &Option<Value>| if let Some(Value::Integer(it)) = value { Some(*it) } else { None };
        results.iter().map(integer).collect::<Decimal128Array>().with_precision_and_scale(38, 0)
    };
    Ok(match scan::result_type(transform, source) {
        PrimitiveType::String | PrimitiveType::Binary => {
            let bytes = |value| if let Some(Value::Bytes(it)) = value { Some(it) } else { None };
            Arc::new(results.into_iter().map(bytes).collect::<LargeBinaryArray>())
        }
        PrimitiveType::Decimal { .. } => Arc::new(integers()?),
        // As narrow as the type, since a Z-curve passes through the leading bytes.
        PrimitiveType::Int | PrimitiveType::Date => cast(&integers()?, &DataType::Int32)?,
        _ => cast(&integers()?, &DataType::Int64)?,
    })
}

#[cfg(test)]
mod tests {
    use arrow_array::{Date32Array, Int32Array, Int64Array, StringArray, TimestampMicrosecondArray};

    use metadata::PrimitiveType as P;

    use super::*;

    /// The hashes are those of the Iceberg spec's appendix.
    #[test]
    fn columns_are_transformed_as_the_spec_says() {
        let ints = |values: Vec<Option<i32>>| Arc::new(Int32Array::from(values)) as ArrayRef;
        let cases: [(Transform, ArrayRef, ArrayRef); 6] = [
            (Transform::Bucket(1000), ints(vec![Some(34), None]), ints(vec![Some(379), None])),
            (Transform::Bucket(1000), Arc::new(StringArray::from(vec!["iceberg"])), ints(vec![Some(89)])),
            (Transform::Month, Arc::new(Date32Array::from(vec![-1, 31])), ints(vec![Some(-1), Some(1)])),
            (Transform::Day, Arc::new(TimestampMicrosecondArray::from(vec![-1])), ints(vec![Some(-1)])),
            (
                Transform::Truncate(10),
                Arc::new(Int64Array::from(vec![-1])),
                Arc::new(Int64Array::from(vec![-10])),
            ),
            (
                Transform::Truncate(1),
                Arc::new(StringArray::from(vec!["éa"])),
                Arc::new(LargeBinaryArray::from(vec!["é".as_bytes()])),
            ),
        ];
        let kinds = [P::Int, P::String, P::Date, P::Timestamp, P::Long, P::String];
        for ((transform, column, expected), kind) in cases.into_iter().zip(kinds) {
            assert_eq!(&apply(&transform, &kind, column).unwrap(), &expected, "{transform}");
        }
    }
}
