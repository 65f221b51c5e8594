//! Primitive types and their names.

use std::fmt;
use std::str::FromStr;

use crate::error::{ensure, invalid};
use crate::json::json_as_text;
use crate::{Error, Result};

const DEFAULT_CRS: &str = "OGC:CRS84";
const EDGE_ALGORITHMS: [&str; 5] = ["spherical", "vincenty", "thomas", "andoyer", "karney"];
const MAX_PRECISION: u32 = 38;

/// A type without fields. Parses from, and displays as, its name in a schema.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum PrimitiveType {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal { precision: u32, scale: u32 },
    Date,
    Time,
    Timestamp,
    Timestamptz,
    TimestampNs,
    TimestamptzNs,
    String,
    Uuid,
    Fixed(u32),
    Binary,
    Unknown,
    Geometry { crs: Box<str> },
    Geography { crs: Box<str>, algorithm: &'static str },
}

static PLAIN: [(&str, PrimitiveType); 15] = [
    ("boolean", PrimitiveType::Boolean),
    ("int", PrimitiveType::Int),
    ("long", PrimitiveType::Long),
    ("float", PrimitiveType::Float),
    ("double", PrimitiveType::Double),
    ("date", PrimitiveType::Date),
    ("time", PrimitiveType::Time),
    ("timestamp", PrimitiveType::Timestamp),
    ("timestamptz", PrimitiveType::Timestamptz),
    ("timestamp_ns", PrimitiveType::TimestampNs),
    ("timestamptz_ns", PrimitiveType::TimestamptzNs),
    ("string", PrimitiveType::String),
    ("uuid", PrimitiveType::Uuid),
    ("binary", PrimitiveType::Binary),
    ("unknown", PrimitiveType::Unknown),
];

impl PrimitiveType {
    /// Whether this is one of the four timestamp types.
    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp | Self::Timestamptz | Self::TimestampNs | Self::TimestamptzNs)
    }

    /// Whether this is geometry or geography.
    pub fn is_spatial(&self) -> bool {
        matches!(self, Self::Geometry { .. } | Self::Geography { .. })
    }

    pub(crate) fn needs_v3(&self) -> bool {
        self.is_spatial() || matches!(self, Self::TimestampNs | Self::TimestamptzNs | Self::Unknown)
    }

    fn with_parameters(text: &str) -> Option<Self> {
        if let Some(length) = enclosed(text, "fixed[", ']') {
            return number(length.trim_ascii()).map(Self::Fixed);
        }
        if let Some(parameters) = enclosed(text, "decimal(", ')') {
            let (precision, scale) = parameters.split_once(',')?;
            let (precision, scale) = (number(precision.trim_ascii())?, number(scale.trim_ascii())?);
            return Some(Self::Decimal { precision, scale });
        }
        if let Some(crs) = spatial_parameters(text, "geometry") {
            return (!crs.is_empty() && !crs.contains(')')).then(|| Self::Geometry { crs: crs.into() });
        }
        let parameters = spatial_parameters(text, "geography")?;
        let (crs, name) = parameters.split_once(',').unwrap_or((parameters, EDGE_ALGORITHMS[0]));
        let algorithm =
            EDGE_ALGORITHMS.into_iter().find(|known| known.eq_ignore_ascii_case(name.trim_ascii()))?;
        let crs = crs.trim_ascii();
        (!crs.is_empty()).then(|| Self::Geography { crs: crs.into(), algorithm })
    }
}

/// The text between a prefix, in any case, and a closing bracket.
pub(crate) fn enclosed<'a>(text: &'a str, prefix: &str, close: char) -> Option<&'a str> {
    strip_prefix_any_case(text, prefix)?.strip_suffix(close)
}

pub(crate) fn strip_prefix_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Plain digits that fit a signed 32-bit integer.
pub(crate) fn number(text: &str) -> Option<u32> {
    let value: i32 = text.parse().ok()?;
    text.bytes().all(|byte| byte.is_ascii_digit()).then_some(value.unsigned_abs())
}

fn spatial_parameters<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    match strip_prefix_any_case(text, name)?.trim_ascii_start() {
        "" => Some(DEFAULT_CRS),
        rest => enclosed(rest, "(", ')').map(str::trim_ascii),
    }
}

impl FromStr for PrimitiveType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = PLAIN.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let parsed = plain.map(|(_, primitive)| primitive.clone()).or_else(|| Self::with_parameters(text));
        if let Some(Self::Decimal { precision, .. }) = parsed {
            ensure!(
                precision <= MAX_PRECISION,
                "Decimals with precision larger than {MAX_PRECISION} are not supported: {precision}"
            );
        }
        parsed.ok_or_else(|| invalid!("Cannot parse type string to primitive: {text}"))
    }
}

impl fmt::Display for PrimitiveType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(formatter, "decimal({precision}, {scale})"),
            Self::Fixed(length) => write!(formatter, "fixed[{length}]"),
            Self::Geometry { crs } => write!(formatter, "geometry({crs})"),
            Self::Geography { crs, algorithm } => write!(formatter, "geography({crs}, {algorithm})"),
            plain => formatter.write_str(PLAIN.iter().find(|entry| entry.1 == *plain).ok_or(fmt::Error)?.0),
        }
    }
}

json_as_text!(PrimitiveType);
