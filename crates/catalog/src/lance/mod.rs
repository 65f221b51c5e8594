//! Lance tables. A table's record points at a prefix of its bucket, under which clients commit for
//! themselves with conditional writes. The catalog only decides which prefix that is.

mod create;
mod dataset;
mod leftovers;
mod namespaces;
mod read;
mod switch;

pub use ::lance::{Column, Manifest};
use auth::token::Credentials;
pub use create::Mode;
use metadata::Properties;
pub use read::Detail;
use uuid::Uuid;

use crate::{Error, Kind, Result, Table};

/// Every dataset that a record has pointed at, or may come to, lies directly under this.
const DATASETS: &str = "datasets/";

/// A Lance table, with what a client needs to use it.
#[derive(Debug)]
pub struct LanceTable {
    pub table: Table,
    pub properties: Properties,
    pub credentials: Credentials,
    /// The dataset's version, if that was looked for and the table is more than declared.
    pub version: Option<u64>,
    /// That version, if it was opened.
    pub manifest: Option<Manifest>,
}

impl Table {
    /// The location of a Lance table's dataset.
    pub fn dataset_location(&self) -> String {
        self.dataset().location()
    }
}

/// A prefix is used once, so a client that holds an old location can never write into a new dataset.
fn fresh_prefix() -> String {
    format!("{DATASETS}{}.lance", Uuid::now_v7().simple())
}

/// Refuses a write to a dataset other than the current one: its writer would be told that rows are safe
/// which no reader of the table will see.
pub(crate) fn check_write(table: &Table, key: &str) -> Result<()> {
    if table.kind == Kind::Lance && key.starts_with(DATASETS) && !key.starts_with(&table.dataset().key("")) {
        return Err(Error::Denied(format!(
            "{key} is not in the table's current dataset; if the table was overwritten, open it again"
        )));
    }
    Ok(())
}

impl From<::lance::Error> for Error {
    fn from(error: ::lance::Error) -> Self {
        match error {
            ::lance::Error::Invalid(message) => Self::Invalid(message),
            ::lance::Error::Unsupported(message) => Self::Unsupported(message),
        }
    }
}
