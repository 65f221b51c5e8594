//! Floeberg's own table properties. One that is set on a namespace is the default for the tables below it.

use metadata::{Properties, TableMetadata};
use records::{attributes, namespace};
use store::Tx;

use crate::namespaces::PROPERTIES;
use crate::{Error, Namespace, Result, Table};

pub const PREFIX: &str = "floeberg.";
pub const MERGE_APPENDS: &str = "floeberg.commit.merge-appends";
pub const MAX_SNAPSHOTS: &str = "floeberg.history.max-snapshots";
pub const MAX_WRITER_AGE: &str = "floeberg.history.max-writer-age-ms";

/// Iceberg's own. A delete can only be put on top of an append if all three are `snapshot`.
pub const ISOLATION_LEVELS: [&str; 3] =
    ["write.delete.isolation-level", "write.update.isolation-level", "write.merge.isolation-level"];

/// The values that a property takes.
#[derive(Debug, Clone, Copy)]
pub enum Values {
    Boolean,
    /// Whole numbers from this one on.
    From(i64),
}

pub const ALL: [(&str, Values); 3] =
    [(MERGE_APPENDS, Values::Boolean), (MAX_SNAPSHOTS, Values::From(1)), (MAX_WRITER_AGE, Values::From(0))];

impl Values {
    /// Fails with what is wanted.
    pub fn check(self, text: &str) -> Result<(), String> {
        match self {
            Self::Boolean if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) => Ok(()),
            Self::Boolean => Err("true or false".into()),
            Self::From(least) if text.trim().parse::<i64>().is_ok_and(|number| number >= least) => Ok(()),
            Self::From(least) => Err(format!("a whole number of at least {least}")),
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
}
