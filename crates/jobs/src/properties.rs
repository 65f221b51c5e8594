//! A table's properties, as the jobs read them.

use std::str::FromStr;

use metadata::TableMetadata;

use crate::error::skipped;
use crate::{Error, Result};

/// A property as a number. One that is set and is none is not guessed at.
pub(crate) fn number<T: FromStr>(metadata: &TableMetadata, name: &str) -> Result<Option<T>> {
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| skipped!("The property {name} is not a usable number: {text:?}"))
    };
    metadata.property(name).map(parse).transpose()
}

/// A property as Java reads a boolean: anything but `true` is false.
pub(crate) fn flag(metadata: &TableMetadata, name: &str) -> Option<bool> {
    metadata.property(name).map(|text| text.eq_ignore_ascii_case("true"))
}

/// Refuses a table whose files may be shared with another.
pub(crate) fn check_gc(metadata: &TableMetadata) -> Result<()> {
    match flag(metadata, "gc.enabled") {
        Some(false) => Err(Error::Disabled("The table sets gc.enabled=false".into())),
        _ => Ok(()),
    }
}
