//! Floeberg's own table properties. One that is set on a namespace is the default for the tables below it.

mod typed;

pub use self::typed::{STREAMING, check, check_name, cost_of_streaming};

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use metadata::{Properties, TableMetadata};
use records::{attributes, namespace};
use store::Tx;

use crate::namespaces::PROPERTIES;
use crate::{Error, Namespace, Result, Table};

pub const PREFIX: &str = "floeberg.";
pub const MERGE_APPENDS: &str = "floeberg.commit.merge-appends";
pub const MAX_SNAPSHOTS: &str = "floeberg.history.max-snapshots";
pub const MAX_WRITER_AGE: &str = "floeberg.history.max-writer-age-ms";
pub const INGEST_MODE: &str = "floeberg.ingest.mode";
pub const MAX_DELAY: &str = "floeberg.ingest.max-delay";
pub const ADD_COLUMNS: &str = "floeberg.ingest.add-columns";
pub const LOCATION_PATH: &str = "floeberg.location.with-path";
pub const RETENTION_COLUMN: &str = "floeberg.retention.column";

const LONGEST_DELAY: Duration = Duration::from_secs(24 * 3600);

/// Iceberg's own. A delete can only be put on top of an append if all three are `snapshot`.
pub const ISOLATION_LEVELS: [&str; 3] =
    ["write.delete.isolation-level", "write.update.isolation-level", "write.merge.isolation-level"];

/// The values that a property takes.
#[derive(Debug, Clone, Copy)]
pub enum Values {
    Boolean,
    /// Whole numbers from this one on.
    From(i64),
    OneOf(&'static [&'static str]),
    Delay,
    Column,
}

pub const ALL: [(&str, Values); 8] = [
    (MERGE_APPENDS, Values::Boolean),
    (MAX_SNAPSHOTS, Values::From(1)),
    (MAX_WRITER_AGE, Values::From(0)),
    (INGEST_MODE, Values::OneOf(&["append", "upsert"])),
    (MAX_DELAY, Values::Delay),
    (ADD_COLUMNS, Values::Boolean),
    (LOCATION_PATH, Values::Boolean),
    (RETENTION_COLUMN, Values::Column),
];

/// A length of time, such as `500ms`, `90s` or `2d`.
pub fn duration(text: &str) -> Option<Duration> {
    let span: Span = text.trim().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// A value of [`MAX_DELAY`]. A bare number is seconds.
pub(crate) fn delay(text: &str) -> Option<Duration> {
    text.trim()
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| duration(text))
        .filter(|it| *it <= LONGEST_DELAY)
}

impl Values {
    /// Fails with what is wanted.
    pub fn check(self, text: &str) -> Result<(), String> {
        match self {
            Self::Boolean if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) => Ok(()),
            Self::Boolean => Err("true or false".into()),
            Self::From(least) if text.trim().parse::<i64>().is_ok_and(|number| number >= least) => Ok(()),
            Self::From(least) => Err(format!("a whole number of at least {least}")),
            Self::OneOf(words) if words.iter().any(|word| word.eq_ignore_ascii_case(text)) => Ok(()),
            Self::OneOf(words) => Err(words.join(" or ")),
            Self::Delay => delay(text)
                .map(drop)
                .ok_or_else(|| "a time such as 500ms, 10s or 5m, of at most a day".into()),
            Self::Column => (!text.is_empty()).then_some(()).ok_or_else(|| "the name of a column".into()),
        }
    }
}

/// What the namespaces above a table set.
#[derive(Debug, Clone, Default)]
pub struct Defaults(Properties);

impl Defaults {
    /// The nearest namespace wins.
    pub(crate) fn of(tx: &mut Tx, table: &Table) -> Result<Self> {
        let mut defaults = Properties::new();
        for depth in 1..=table.namespace.0.len() {
            match namespace::get(tx, table.bucket.id, &Namespace(table.namespace.0[..depth].to_vec())) {
                Ok(found) => {
                    let all = attributes::all(tx, found.id, PROPERTIES)?;
                    defaults.extend(all.into_iter().filter(|(name, _)| name.starts_with(PREFIX)));
                }
                // The table has been dropped since it was read.
                Err(Error::NoNamespace(_)) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(Self(defaults))
    }

    /// The table's own value of a property, or else its default.
    pub fn get<'a>(&'a self, metadata: &'a TableMetadata, name: &str) -> Option<&'a str> {
        metadata.property(name).or_else(|| self.0.get(name).map(String::as_str))
    }

    /// The same, and refuses a value that the property does not take. Engines set properties unchecked.
    pub(crate) fn checked<'a>(&'a self, metadata: &'a TableMetadata, name: &str) -> Result<Option<&'a str>> {
        let (text, values) = (self.get(metadata, name), ALL.iter().find(|(known, _)| *known == name));
        match text.zip(values).map(|(text, (_, values))| values.check(text)) {
            Some(Err(wanted)) => Err(Error::Invalid(format!("The table's property {name} must be {wanted}"))),
            _ => Ok(text),
        }
    }

    /// All of them, by name.
    pub fn into_properties(self) -> Properties {
        self.0
    }
}
