//! The functions by which tables are partitioned and sorted.

use std::fmt;
use std::str::FromStr;

use crate::error::{ensure, invalid};
use crate::json::json_as_text;
use crate::schema::primitive::{enclosed, number};
use crate::{Error, PrimitiveType, Result, Type};

/// A function from a column to a partition or sort value. Parses from, and displays as, its name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Transform {
    Identity,
    /// The number of buckets, from 1 to `i32::MAX`.
    Bucket(u32),
    /// The width, from 1 to `i32::MAX`.
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// One that this version does not know. Readers must not prune by it.
    Unknown(String),
}

impl Transform {
    /// Whether the transform is defined for values of this type.
    pub fn accepts(&self, source: &PrimitiveType) -> bool {
        use PrimitiveType as P;
        match self {
            Self::Void | Self::Unknown(_) => true,
            Self::Identity => !source.is_spatial(),
            Self::Bucket(_) => {
                !source.is_spatial() && !matches!(source, P::Boolean | P::Float | P::Double | P::Unknown)
            }
            Self::Truncate(_) => {
                matches!(source, P::Int | P::Long | P::Decimal { .. } | P::String | P::Binary)
            }
            Self::Year | Self::Month | Self::Day => source.is_timestamp() || *source == P::Date,
            Self::Hour => source.is_timestamp(),
        }
    }

    pub(crate) fn check_source(&self, source: &Type) -> Result<()> {
        let accepted = match source {
            Type::Primitive(primitive) => self.accepts(primitive),
            Type::Variant => matches!(self, Self::Void | Self::Unknown(_)),
            // Replacing a table can give the source of an old spec a nested type.
            _ => matches!(self, Self::Void | Self::Unknown(_) | Self::Identity),
        };
        ensure!(accepted, "Invalid source type {source} for transform: {self}");
        Ok(())
    }
}

impl FromStr for Transform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parameter = |prefix| {
            let digits = enclosed(text, prefix, ']')
                .filter(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))?;
            let value = number(digits).filter(|value| *value > 0);
            Some(value.ok_or_else(|| invalid!("Invalid transform {text}: must be from 1 to {}", i32::MAX)))
        };
        if let Some(count) = parameter("bucket[") {
            return count.map(Self::Bucket);
        }
        if let Some(width) = parameter("truncate[") {
            return width.map(Self::Truncate);
        }
        Ok(match text.to_ascii_lowercase().as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => Self::Unknown(text.into()),
        })
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Bucket(count) => return write!(formatter, "bucket[{count}]"),
            Self::Truncate(width) => return write!(formatter, "truncate[{width}]"),
            Self::Identity => "identity",
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Void => "void",
            Self::Unknown(name) => name,
        })
    }
}

json_as_text!(Transform);
