//! Iceberg's JSON form of a single value.

use metadata::PrimitiveType;
use serde_json::Value as Json;

use super::Value;
use super::calendar::{civil, date_text};

/// A value in that form. `None` if it has none, such as a string that is not UTF-8.
pub fn to_json(kind: &PrimitiveType, value: &Value) -> Option<Json> {
    use PrimitiveType as P;
    Some(match (kind, value) {
        (P::Boolean, Value::Integer(value)) => (*value != 0).into(),
        (P::Int | P::Long, Value::Integer(value)) => i64::try_from(*value).ok()?.into(),
        (P::Decimal { scale, .. }, Value::Integer(value)) => decimal(*value, *scale)?.into(),
        (_, Value::Integer(value)) => temporal(kind, *value)?.into(),
        (_, Value::Float(value)) if value.is_nan() => "NaN".into(),
        (_, Value::Float(f64::INFINITY)) => "Infinity".into(),
        (_, Value::Float(f64::NEG_INFINITY)) => "-Infinity".into(),
        (_, Value::Float(value)) => (*value).into(),
        (P::String, Value::Bytes(bytes)) => str::from_utf8(bytes).ok()?.into(),
        (P::Uuid, Value::Bytes(bytes)) => uuid::Uuid::from_slice(bytes).ok()?.to_string().into(),
        (_, Value::Bytes(bytes)) => hex::encode_upper(bytes).into(),
    })
}

fn decimal(unscaled: i128, scale: u32) -> Option<String> {
    let (one, magnitude) = (10_u128.checked_pow(scale)?, unscaled.unsigned_abs());
    let whole = format!("{}{}", if unscaled < 0 { "-" } else { "" }, magnitude / one);
    Some(if scale == 0 { whole } else { format!("{whole}.{:01$}", magnitude % one, scale as usize) })
}

fn temporal(kind: &PrimitiveType, units: i128) -> Option<String> {
    use PrimitiveType as P;
    let (year, alike) = civil(kind, units)?;
    let (date, time) = (date_text(year, alike), alike.time());
    Some(match kind {
        P::Date => date,
        P::Time => format!("{time:.6}"),
        P::Timestamp => format!("{date}T{time:.6}"),
        P::Timestamptz => format!("{date}T{time:.6}+00:00"),
        P::TimestampNs => format!("{date}T{time:.9}"),
        _ => format!("{date}T{time:.9}+00:00"),
    })
}
