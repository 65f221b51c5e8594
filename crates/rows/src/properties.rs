//! A table's properties, as upkeep reads them.

use std::str::FromStr;

use metadata::TableMetadata;

use crate::Result;
use crate::error::unfit;

/// A property as a number. One that is set and is none is not guessed at.
pub fn number<T: FromStr>(metadata: &TableMetadata, name: &str) -> Result<Option<T>> {
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| unfit!("The property {name} is not a usable number: {text:?}"))
    };
    metadata.property(name).map(parse).transpose()
}

/// A property as Java reads a boolean: anything but `true` is false.
pub fn flag(metadata: &TableMetadata, name: &str) -> Option<bool> {
    metadata.property(name).map(|text| text.eq_ignore_ascii_case("true"))
}
