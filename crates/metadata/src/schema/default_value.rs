//! Checks a field's default against its type. A default that Java cannot read makes the whole table unreadable.
//! The one such default that is accepted is the spec's `{}`: a struct of its fields' own defaults.

use serde_json::{Map, Value};
use uuid::Uuid;

use super::primitive::number;
use super::{Field, PrimitiveType, Type};
use crate::Result;
use crate::error::invalid;
use crate::json::{Json, Source};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub(super) fn read(field: &Field, json: Json) -> Result<Value> {
    let Field { name, field_type, .. } = field;
    let value = match field_type {
        Type::Primitive(primitive) => checked(primitive, json),
        Type::Struct(_) => serde_json::from_str(json.text()).ok().filter(Map::is_empty).map(Value::Object),
        _ => None,
    };
    value.ok_or_else(|| invalid!("Invalid default value for {name}: {}", json.expected(&expectation(field))))
}

fn expectation(field: &Field) -> String {
    match field.field_type.as_primitive() {
        Some(primitive) if !primitive.is_spatial() && *primitive != PrimitiveType::Unknown => {
            format!("a {primitive} value")
        }
        None if matches!(field.field_type, Type::Struct(_)) => "null or {} for a struct".into(),
        _ => format!("null for a {}", field.field_type),
    }
}

fn checked(primitive: &PrimitiveType, json: Json) -> Option<Value> {
    match primitive {
        PrimitiveType::Boolean => json.read::<bool>().ok().map(Value::from),
        PrimitiveType::Int => json.read::<i32>().ok().map(Value::from),
        PrimitiveType::Long => json.read::<i64>().ok().map(Value::from),
        PrimitiveType::Float | PrimitiveType::Double => {
            // Java needs a fraction or an exponent. A request's number gets one when it is written.
            let readable = json.source == Source::Request || json.text().contains(['.', 'e', 'E']);
            json.text().parse().ok().filter(|value: &f64| readable && value.is_finite()).map(Value::from)
        }
        _ => json.read::<String>().ok().filter(|text| fits(primitive, text)).map(Value::from),
    }
}

fn fits(primitive: &PrimitiveType, text: &str) -> bool {
    let utc = || text.strip_suffix("+00:00").or_else(|| text.strip_suffix('Z'));
    let in_range = |nanos: i128| i64::try_from(nanos).is_ok();
    let is_hex = || text.len().is_multiple_of(2) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    match primitive {
        PrimitiveType::String => true,
        PrimitiveType::Decimal { scale, .. } => decimal_scale(text) == Some(i64::from(*scale)),
        PrimitiveType::Uuid => text.len() == 36 && Uuid::try_parse(text).is_ok(),
        PrimitiveType::Binary => is_hex(),
        PrimitiveType::Fixed(length) => is_hex() && u32::try_from(text.len() / 2) == Ok(*length),
        PrimitiveType::Date => days(text).is_some(),
        PrimitiveType::Time => nanos_of_day(text).is_some(),
        PrimitiveType::Timestamp => epoch_nanos(text).is_some(),
        PrimitiveType::Timestamptz => utc().and_then(epoch_nanos).is_some(),
        PrimitiveType::TimestampNs => epoch_nanos(text).is_some_and(in_range),
        PrimitiveType::TimestamptzNs => utc().and_then(epoch_nanos).is_some_and(in_range),
        _ => false,
    }
}

fn decimal_scale(text: &str) -> Option<i64> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let digits = digits.strip_prefix(['-', '+']).unwrap_or(digits);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut all = whole.bytes().chain(fraction.bytes()).peekable();
    (all.peek().is_some() && all.all(|byte| byte.is_ascii_digit())).then_some(())?;
    Some(i64::try_from(fraction.len()).ok()? - i64::from(exponent.parse::<i32>().ok()?))
}

/// A number of exactly `width` digits that is below `limit`.
fn part(text: &str, width: usize, limit: u32) -> Option<i128> {
    number(text).filter(|value| text.len() == width && *value < limit).map(i128::from)
}

/// Days since 1970 of `YYYY-MM-DD`.
fn days(text: &str) -> Option<i128> {
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let (year, month, day) = (part(year, 4, 10_000)?, part(month, 2, 13)?, part(day, 2, 32)?);
    // Counting from March puts the leap day at the end of a year.
    let first_of = |month: i128| {
        let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + (153 * month + 2) / 5 - 719_468
    };
    let days = first_of(month) + day - 1;
    (month > 0 && day > 0 && days < first_of(month + 1)).then_some(days)
}

/// Nanoseconds since midnight of `HH:MM[:SS[.fraction]]`.
fn nanos_of_day(text: &str) -> Option<i128> {
    let (hour, rest) = text.split_once(':')?;
    let (minute, rest) = rest.split_once(':').unwrap_or((rest, "00"));
    let (second, fraction) = rest.split_once('.').unwrap_or((rest, "0"));
    let seconds = (part(hour, 2, 24)? * 60 + part(minute, 2, 60)?) * 60 + part(second, 2, 60)?;
    Some(seconds * 1_000_000_000 + part(&format!("{fraction:0<9}"), 9, 1_000_000_000)?)
}

fn epoch_nanos(text: &str) -> Option<i128> {
    let (date, time) = text.split_once(['T', 't'])?;
    Some(days(date)? * NANOS_PER_DAY + nanos_of_day(time)?)
}
