//! Which values a column of each type takes. One that would change is refused.

use std::borrow::Cow;
use std::fmt;

use metadata::PrimitiveType as P;
use scan::{Value, nanos_per_unit, parse_value};

use crate::Result;
use crate::error::{excerpt, invalid};

pub(crate) const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// A value as its format gives it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Boolean(bool),
    Integer(i128),
    Float(f64),
    /// Its unscaled value, and its scale.
    Decimal(i128, i32),
    /// A number in JSON's notation.
    Number(&'a str),
    /// Text, in a format that would have written a number or a boolean as one.
    Text(&'a str),
    /// Text that may stand for anything, as in CSV.
    Cell(&'a str),
    Bytes(&'a [u8]),
    /// Nanoseconds since midnight.
    Time(i128),
    /// Nanoseconds since 1970.
    Instant(i128),
}

/// A value as its column stores it.
pub(crate) enum Typed<'a> {
    Integer(i128),
    Float(f64),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Scalar<'a> {
    pub fn to(self, kind: &P) -> Result<Typed<'a>> {
        self.convert(kind).filter(|typed| fits(kind, typed)).ok_or_else(|| {
            let hint = match (kind, self) {
                (P::Fixed(_) | P::Binary, Self::Text(_) | Self::Cell(_)) => "; write bytes in hexadecimal",
                (P::Timestamp | P::TimestampNs, Self::Text(text) | Self::Cell(text)) if has_offset(text) => {
                    ", which has no time zone"
                }
                (P::Timestamp | P::Timestamptz, _) if self.convert(&P::TimestamptzNs).is_some() => {
                    ", which keeps only microseconds; timestamp_ns and timestamptz_ns keep more"
                }
                (P::Float | P::Double, Self::Number(_) | Self::Integer(_) | Self::Float(_)) => {
                    ", which would not keep its digits"
                }
                (_, Self::Number(_) | Self::Integer(_)) if nanos_per_unit(kind).is_some() => {
                    "; write it as text, in ISO 8601"
                }
                _ => "",
            };
            invalid!("{self} is not a value of type {kind}{hint}")
        })
    }

    fn convert(self, kind: &P) -> Option<Typed<'a>> {
        let is_bytes = matches!(kind, P::Binary | P::Fixed(_)) || kind.is_spatial();
        let in_units =
            |nanos: i128| nanos_per_unit(kind).filter(|unit| nanos % unit == 0).map(|unit| nanos / unit);
        match (kind, self) {
            (P::String, Self::Text(text) | Self::Cell(text)) => Some(Typed::Bytes(text.as_bytes().into())),
            (P::Boolean, Self::Boolean(value)) => Some(Typed::Integer(value.into())),
            (P::Boolean, Self::Cell(text)) => {
                declared_boolean(text).map(|value| Typed::Integer(value.into()))
            }
            (P::Int | P::Long, Self::Integer(value)) => Some(Typed::Integer(value)),
            (P::Double, Self::Float(value)) => Some(Typed::Float(value)),
            (P::Float, Self::Float(value)) if f64::from(value as f32) == value || value.is_nan() => {
                Some(Typed::Float(value))
            }
            (P::Decimal { scale, .. }, Self::Decimal(value, own)) if own.cast_unsigned() == *scale => {
                Some(Typed::Integer(value))
            }
            (P::Decimal { .. }, Self::Text(text)) => number(kind, text),
            (P::Float | P::Double, Self::Text(text @ ("NaN" | "Infinity" | "-Infinity"))) => {
                number(kind, text)
            }
            (P::Int | P::Long | P::Float | P::Double | P::Decimal { .. }, _) => match self {
                Self::Number(text) | Self::Cell(text) => number(kind, text),
                Self::Integer(value) => number(kind, &value.to_string()),
                Self::Float(value) => number(kind, &value.to_string()),
                Self::Decimal(value, scale) => number(kind, &format!("{value}e{}", -i64::from(scale))),
                _ => None,
            },
            (P::Time, Self::Time(nanos)) => in_units(nanos).map(Typed::Integer),
            (_, Self::Instant(nanos)) if *kind != P::Time => in_units(nanos).map(Typed::Integer),
            (_, Self::Bytes(bytes)) if is_bytes || (*kind == P::Uuid && bytes.len() == 16) => {
                Some(Typed::Bytes(bytes.into()))
            }
            (_, Self::Bytes(bytes)) => Self::Text(str::from_utf8(bytes).ok()?).convert(kind),
            (P::Boolean, _) => None,
            (_, Self::Text(text) | Self::Cell(text)) if is_bytes => parsed(&P::Binary, text),
            (_, Self::Text(text) | Self::Cell(text)) => {
                parsed(kind, text).filter(|_| loses_nothing(kind, text))
            }
            _ => None,
        }
    }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(text))
        .map(|it| it.1)
}

/// Where only a boolean can be meant, PostgreSQL's `t` and `f` are one too.
pub(crate) fn declared_boolean(text: &str) -> Option<bool> {
    boolean(text).or(["t", "f"].contains(&text).then_some(text == "t"))
}

fn parsed(kind: &P, text: &str) -> Option<Typed<'static>> {
    Some(match parse_value(kind, text)?? {
        Value::Integer(value) => Typed::Integer(value),
        Value::Float(value) => Typed::Float(value),
        Value::Bytes(bytes) => Typed::Bytes(bytes.into()),
    })
}

fn number(kind: &P, text: &str) -> Option<Typed<'static>> {
    match kind {
        P::Int | P::Long if let Ok(value) = text.parse::<i64>() => Some(Typed::Integer(value.into())),
        P::Float => float(text, text.parse::<f32>().ok()?.into(), 6).map(Typed::Float),
        // A double is written with up to 17 digits, and stands for the nearest one.
        P::Double => {
            float(text, text.parse().ok()?, if text.contains('.') { 17 } else { 15 }).map(Typed::Float)
        }
        _ => parsed(kind, text),
    }
}

/// `value`, if it still has the digits of `text`. A type keeps `safe` digits in any case.
fn float(text: &str, value: f64, safe: usize) -> Option<f64> {
    if text.len() <= safe && value.is_normal() {
        return Some(value);
    }
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    let significant = mantissa.trim_matches(|c: char| !('1'..='9').contains(&c));
    let digits = || significant.bytes().filter(u8::is_ascii_digit);
    let is_kept = match digits().count() {
        0 => true,
        _ if value == 0.0 || !value.is_finite() => false,
        count if count <= safe => true,
        count => {
            let again = format!("{:.*e}", count.min(1000) - 1, value);
            again.bytes().take_while(|byte| *byte != b'e').filter(u8::is_ascii_digit).eq(digits())
        }
    };
    is_kept.then_some(value)
}

/// The offset from UTC at the end of a timestamp, if there is one.
pub(crate) fn offset(text: &str) -> Option<&str> {
    let time = text.get(10..)?;
    time.find(['+', '-', 'Z', 'z']).map(|at| &time[at..])
}

fn has_offset(text: &str) -> bool {
    offset(text).is_some_and(|offset| offset.contains(|c| ('1'..='9').contains(&c)))
}

/// The parser of dates and times passes over a leap second, a zone's name, and the parts that a type lacks.
fn loses_nothing(kind: &P, text: &str) -> bool {
    let is_plain = || !text.contains('[') && !text.contains(":60");
    match kind {
        P::Time => is_plain() && text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte)),
        P::Date | P::Timestamp | P::TimestampNs => is_plain() && !has_offset(text),
        P::Timestamptz | P::TimestamptzNs => is_plain(),
        _ => true,
    }
}

fn fits(kind: &P, typed: &Typed) -> bool {
    match (kind, typed) {
        (P::Int | P::Date, Typed::Integer(value)) => i32::try_from(*value).is_ok(),
        (P::Decimal { precision, .. }, Typed::Integer(value)) => {
            value.unsigned_abs() < 10_u128.pow(*precision)
        }
        (P::Time, Typed::Integer(micros)) => (0..NANOS_PER_DAY / 1000).contains(micros),
        (_, Typed::Integer(value)) => i64::try_from(*value).is_ok(),
        (P::Fixed(length), Typed::Bytes(bytes)) => bytes.len() == *length as usize,
        _ => true,
    }
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "the number {value}"),
            Self::Float(value) => write!(f, "the number {value:?}"),
            Self::Decimal(value, scale) => write!(f, "the number {value}e{}", -i64::from(*scale)),
            Self::Number(text) => write!(f, "the number {}", excerpt(text)),
            Self::Text(text) => write!(f, "the text \"{}\"", excerpt(text)),
            Self::Cell(text) => write!(f, "\"{}\"", excerpt(text)),
            Self::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => Self::Text(text).fmt(f),
                Err(_) => write!(f, "a value of {} bytes that is not UTF-8", bytes.len()),
            },
            Self::Time(nanos) => write!(f, "the time {nanos} ns after midnight"),
            Self::Instant(nanos) => write!(f, "the time {nanos} ns after 1970"),
        }
    }
}
