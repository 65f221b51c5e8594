//! Partition transforms, applied to values and to tests.

#[cfg(test)]
mod tests;

use metadata::{PrimitiveType, Transform};

use crate::filter::Test;
use crate::value::{NANOS_PER_DAY, Value, civil, nanos_per_unit};

/// The type of a transform's results.
pub fn result_type(transform: &Transform, source: &PrimitiveType) -> PrimitiveType {
    match transform {
        Transform::Identity | Transform::Truncate(_) | Transform::Void => source.clone(),
        Transform::Bucket(_) | Transform::Year | Transform::Month | Transform::Hour => PrimitiveType::Int,
        Transform::Day => PrimitiveType::Date,
        Transform::Unknown(_) => PrimitiveType::Unknown,
    }
}

/// Whether a lesser value never gives a greater result.
pub(crate) fn keeps_order(transform: &Transform) -> bool {
    !matches!(transform, Transform::Bucket(_) | Transform::Void | Transform::Unknown(_))
}

/// The transform of a value of type `source`. `None` if it is not known or leaves the type's range.
pub fn apply(transform: &Transform, source: &PrimitiveType, value: &Value) -> Option<Value> {
    let periods = |units: i128, nanos| Some(units.checked_mul(nanos_per_unit(source)?)?.div_euclid(nanos));
    let months =
        |units| civil(source, units).map(|(year, alike)| (year - 1970) * 12 + i128::from(alike.month()) - 1);
    let result = match (transform, value) {
        (Transform::Identity, _) => return Some(value.clone()),
        (Transform::Truncate(width), _) => return truncate(*width, source, value),
        (Transform::Bucket(count), _) => (hash(source, value)? & 0x7fff_ffff).checked_rem(*count)?.into(),
        (Transform::Year, Value::Integer(units)) => months(*units)?.div_euclid(12),
        (Transform::Month, Value::Integer(units)) => months(*units)?,
        (Transform::Day, Value::Integer(units)) => periods(*units, NANOS_PER_DAY)?,
        (Transform::Hour, Value::Integer(units)) => periods(*units, NANOS_PER_DAY / 24)?,
        _ => return None,
    };
    Some(Value::Integer(result))
}

fn truncate(width: u32, source: &PrimitiveType, value: &Value) -> Option<Value> {
    match value {
        Value::Integer(value) => {
            let floor = value.checked_sub(value.checked_rem_euclid(width.into())?)?;
            // Below the type's least value, writers wrap around.
            let wraps = match source {
                PrimitiveType::Int => i32::try_from(floor).is_err(),
                PrimitiveType::Long => i64::try_from(floor).is_err(),
                _ => false,
            };
            (!wraps).then_some(Value::Integer(floor))
        }
        Value::Bytes(bytes) => {
            let is_start = |byte: &u8| *source != PrimitiveType::String || byte & 0xc0 != 0x80;
            let cut = bytes.iter().enumerate().filter(|(_, byte)| is_start(byte)).nth(width as usize);
            Some(Value::Bytes(bytes.get(..cut.map_or(bytes.len(), |(at, _)| at))?.to_vec()))
        }
        Value::Float(_) => None,
    }
}

fn hash(source: &PrimitiveType, value: &Value) -> Option<u32> {
    let murmur = |bytes: &[u8]| murmur3::murmur3_32_of_slice(bytes, 0);
    match (source, value) {
        (PrimitiveType::Decimal { .. }, Value::Integer(unscaled)) => {
            // The fewest bytes that still hold a sign bit.
            let sign_bits = if *unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
            Some(murmur(unscaled.to_be_bytes().get((sign_bits as usize - 1) / 8..)?))
        }
        (_, Value::Integer(units)) => {
            let coarse = if nanos_per_unit(source) == Some(1) { units.div_euclid(1000) } else { *units };
            Some(murmur(&i64::try_from(coarse).ok()?.to_le_bytes()))
        }
        (_, Value::Bytes(bytes)) => Some(murmur(bytes)),
        (_, Value::Float(_)) => None,
    }
}

/// The inclusive projection: a test that the transform of every value that passes `test` passes.
/// `None` if only "true" is such a test.
pub(crate) fn project(transform: &Transform, source: &PrimitiveType, test: &Test) -> Option<Test> {
    let of = |value: &Value| apply(transform, source, value);
    // `x < 10` is `x <= 9`, which may fall in an earlier partition.
    let beside = |value: &Value, step| match value {
        Value::Integer(value) => of(&Value::Integer(value.checked_add(step)?)),
        other => of(other),
    };
    match (transform, test) {
        (Transform::Void | Transform::Unknown(_), _) => None,
        (Transform::Identity, _) | (_, Test::IsNull | Test::NotNull) => Some(test.clone()),
        (_, Test::In(values)) => values.iter().map(of).collect::<Option<_>>().map(Test::one_of),
        (Transform::Bucket(_), _) => None,
        (_, Test::Less(value)) => beside(value, -1).map(Test::AtMost),
        (_, Test::AtMost(value)) => of(value).map(Test::AtMost),
        (_, Test::Greater(value)) => beside(value, 1).map(Test::AtLeast),
        (_, Test::AtLeast(value)) => of(value).map(Test::AtLeast),
        (_, Test::StartsWith(prefix)) => of(prefix).map(Test::StartsWith),
        (_, Test::NotStartsWith(prefix)) => (of(prefix)? == *prefix).then(|| test.clone()),
        (_, Test::NotIn(_) | Test::IsNan | Test::NotNan) => None,
    }
}
