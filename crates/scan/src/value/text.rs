//! Iceberg's JSON form of a single value.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use metadata::PrimitiveType;
use serde_json::Value as Json;

use super::{Value, nanos_per_unit};

/// `None` if the value has no such form, such as a date past the year 9999.
pub(crate) fn to_json(kind: &PrimitiveType, value: &Value) -> Option<Json> {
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

/// The date and time of a count of a type's units since 1970.
pub(crate) fn civil(kind: &PrimitiveType, units: i128) -> Option<DateTime> {
    let since = SignedDuration::try_from_nanos_i128(units.checked_mul(nanos_per_unit(kind)?)?)?;
    DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since).ok()
}

fn temporal(kind: &PrimitiveType, units: i128) -> Option<String> {
    use PrimitiveType as P;
    let at = civil(kind, units)?;
    Some(match kind {
        P::Date => at.date().to_string(),
        P::Time => format!("{:.6}", at.time()),
        P::Timestamp => format!("{at:.6}"),
        P::Timestamptz => format!("{at:.6}+00:00"),
        P::TimestampNs => format!("{at:.9}"),
        _ => format!("{at:.9}+00:00"),
    })
}
