//! Single values, from filters, bounds and partition tuples, in a form that compares.

mod calendar;
mod literal;
mod text;

use manifest::PartitionValue;
use metadata::PrimitiveType;

pub(crate) use self::calendar::civil;
pub use self::literal::{parse_value, read_literal};
pub use self::text::to_json;

pub(crate) const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// A value that is not null. Only values of one Iceberg type are ever compared.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Value {
    /// A boolean, integer, date, time, timestamp or unscaled decimal.
    Integer(i128),
    /// A float or double.
    Float(f64),
    /// Text, a UUID or binary. Not `String`, because a truncated bound may end inside a character.
    Bytes(Vec<u8>),
}

/// How many nanoseconds one step of a date, time or timestamp type is.
pub fn nanos_per_unit(kind: &PrimitiveType) -> Option<i128> {
    use PrimitiveType as P;
    match kind {
        P::Date => Some(NANOS_PER_DAY),
        P::Time | P::Timestamp | P::Timestamptz => Some(1000),
        P::TimestampNs | P::TimestamptzNs => Some(1),
        _ => None,
    }
}

impl Value {
    /// Decodes Iceberg's single-value encoding. The length tells a value written before its type was promoted.
    pub fn from_bound(kind: &PrimitiveType, bytes: &[u8]) -> Option<Self> {
        use PrimitiveType as P;
        let (short, long) = (<[u8; 4]>::try_from(bytes).ok(), <[u8; 8]>::try_from(bytes).ok());
        let int = short.map(|bytes| i128::from(i32::from_le_bytes(bytes)));
        let wide = long.map(|bytes| i128::from(i64::from_le_bytes(bytes)));
        match kind {
            P::Boolean => bytes.first().map(|&byte| Self::Integer((byte != 0).into())),
            P::Int | P::Long | P::Date | P::Time => int.or(wide).map(Self::Integer),
            P::Timestamp | P::Timestamptz | P::TimestampNs | P::TimestamptzNs => {
                let per_day = NANOS_PER_DAY / nanos_per_unit(kind)?;
                wide.or(int.map(|days| days * per_day)).map(Self::Integer)
            }
            P::Float | P::Double => {
                let float = short.map(|bytes| f64::from(f32::from_le_bytes(bytes)));
                float.or(long.map(f64::from_le_bytes)).map(Self::Float)
            }
            P::Decimal { .. } => unscaled(bytes).map(Self::Integer),
            P::Uuid if bytes.len() != 16 => None,
            P::String | P::Uuid | P::Fixed(_) | P::Binary => Some(Self::Bytes(bytes.to_vec())),
            P::Unknown | P::Geometry { .. } | P::Geography { .. } => None,
        }
    }

    /// A partition value as its field's type. `None` if it is null or of another type.
    pub fn from_partition(kind: &PrimitiveType, value: &PartitionValue) -> Option<Self> {
        use {PartitionValue as V, PrimitiveType as P};
        match (kind, value) {
            (P::Boolean, V::Boolean(value)) => Some(Self::Integer((*value).into())),
            (_, V::Long(value)) if matches!(kind, P::Int | P::Long) || nanos_per_unit(kind).is_some() => {
                Some(Self::Integer((*value).into()))
            }
            (P::Float | P::Double, V::Float(value)) => Some(Self::Float((*value).into())),
            (P::Float | P::Double, V::Double(value)) => Some(Self::Float(*value)),
            // ClickHouse declares binary values as text.
            (P::String | P::Binary, V::String(text)) => Some(Self::Bytes(text.clone().into_bytes())),
            (P::Uuid, V::String(text)) => uuid_bytes(text),
            (P::Decimal { .. } | P::String | P::Uuid | P::Fixed(_) | P::Binary, V::Bytes(bytes)) => {
                Self::from_bound(kind, bytes)
            }
            _ => None,
        }
    }

    /// Whether this is a NaN.
    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

fn uuid_bytes(text: &str) -> Option<Value> {
    uuid::Uuid::try_parse(text).ok().map(|id| Value::Bytes(id.as_bytes().to_vec()))
}

/// Big-endian two's complement.
fn unscaled(bytes: &[u8]) -> Option<i128> {
    let sign = -i128::from(*bytes.first()? >> 7);
    bytes.iter().try_fold(sign, |value, &byte| Some(value.checked_mul(256)? | i128::from(byte)))
}
