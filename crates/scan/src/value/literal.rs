//! A filter's constants, read as the type that they are compared with.

use metadata::PrimitiveType;
use serde_json::value::RawValue;

use super::calendar::{epoch_nanos, nanos_of_day};
use super::{Value, nanos_per_unit, uuid_bytes};
use crate::Result;
use crate::error::{excerpt, invalid};

/// `None` is a constant that is valid but not one of the type's values, such as 1.5 for an integer.
/// Nothing is pruned by it.
pub fn read_literal(kind: &PrimitiveType, json: &RawValue) -> Result<Option<Value>> {
    let raw = json.get();
    let value = match serde_json::from_str::<String>(raw) {
        Ok(text) => parse_value(kind, &text),
        Err(_) => from_bare(kind, raw),
    };
    value.ok_or_else(|| invalid!("Invalid filter: {} is not a value of type {kind}", excerpt(raw)))
}

/// A JSON number or boolean. Java sends dates and times as numbers.
fn from_bare(kind: &PrimitiveType, raw: &str) -> Option<Option<Value>> {
    use PrimitiveType as P;
    match kind {
        // Java sends both microseconds and nanoseconds this way, so the unit is not known.
        P::TimestampNs | P::TimestamptzNs => raw.parse::<i64>().ok().map(|_| None),
        P::Date | P::Time | P::Timestamp | P::Timestamptz => scaled(raw, 0),
        P::Boolean | P::Int | P::Long | P::Float | P::Double | P::Decimal { .. } => parse_value(kind, raw),
        _ => None,
    }
}

/// Reads Iceberg's text form of a value. `Some(None)` is well formed, but not one of the type's values.
pub fn parse_value(kind: &PrimitiveType, text: &str) -> Option<Option<Value>> {
    use PrimitiveType as P;
    let value = match kind {
        P::Boolean => Value::Integer(text.parse::<bool>().ok()?.into()),
        P::Int | P::Long => return scaled(text, 0),
        P::Decimal { scale, .. } => return scaled(text, *scale),
        P::Float | P::Double => {
            let wide = text.parse::<f64>().ok().filter(|value| !value.is_nan())?;
            let narrow = f64::from(wide as f32);
            Value::Float(if *kind == P::Float && narrow.is_finite() { narrow } else { wide })
        }
        P::Date | P::Time | P::Timestamp | P::Timestamptz | P::TimestampNs | P::TimestamptzNs => {
            let nanos = if *kind == P::Time { nanos_of_day(text.parse().ok()?) } else { epoch_nanos(text)? };
            let unit = nanos_per_unit(kind)?;
            return Some((nanos % unit == 0).then_some(Value::Integer(nanos / unit)));
        }
        P::String => Value::Bytes(text.into()),
        P::Uuid => uuid_bytes(text)?,
        P::Fixed(_) | P::Binary => Value::Bytes(hex::decode(text).ok()?),
        P::Unknown | P::Geometry { .. } | P::Geography { .. } => return Some(None),
    };
    Some(Some(value))
}

/// A decimal number times ten to the `scale`, if that is a whole number of at most 38 digits.
fn scaled(text: &str, scale: u32) -> Option<Option<Value>> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{}{fraction}", whole.strip_prefix(['-', '+']).unwrap_or(whole));
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(Some(Value::Integer(0)));
    }
    let zeros = (digits.len() - significant.len()) as i64;
    let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) + zeros - fraction.len() as i64;
    let magnitude = u32::try_from(shift)
        .ok()
        .and_then(|shift| significant.parse::<i128>().ok()?.checked_mul(10_i128.checked_pow(shift)?))
        .filter(|magnitude| *magnitude < 10_i128.pow(38));
    Some(magnitude.map(|value| Value::Integer(if whole.starts_with('-') { -value } else { value })))
}
