//! A table's properties, as the jobs read them.

use metadata::TableMetadata;
pub(crate) use rows::properties::{flag, number};

use crate::{Error, Result};

/// Refuses a table whose files may be shared with another.
pub(crate) fn check_gc(metadata: &TableMetadata) -> Result<()> {
    match flag(metadata, "gc.enabled") {
        Some(false) => Err(Error::Disabled("The table sets gc.enabled=false".into())),
        _ => Ok(()),
    }
}
