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
use metadata::Properties;
use uuid::Uuid;

use self::dataset::Dataset;
use crate::{Error, Kind, Result, Table};

pub use create::Mode;
pub use read::Detail;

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

/// A prefix is used once, so a client that holds an old location can never write into a new dataset.
fn fresh_prefix() -> String {
    format!("{DATASETS}{}.lance", Uuid::now_v7().simple())
}

/// Refuses a write to a dataset other than the current one: its writer would be told that rows are safe
/// which no reader of the table will see.
pub(crate) fn check_write(table: &Table, key: &str) -> Result<()> {
    if table.kind == Kind::Lance && key.starts_with(DATASETS) && !key.starts_with(&Dataset::of(table).key(""))
    {
        return Err(Error::Denied(format!(
            "{key} is not in the table's current dataset; if the table was overwritten, open it again"
        )));
    }
    Ok(())
}

fn refusal(error: ::lance::Error) -> Error {
    match error {
        ::lance::Error::Invalid(message) => Error::Invalid(message),
        ::lance::Error::Unsupported(message) => Error::Unsupported(message),
    }
}
