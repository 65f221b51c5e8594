//! The properties of a table or view, and the two updates that change them.

use std::collections::BTreeMap;

use crate::Result;
use crate::error::{ensure, invalid};
use crate::json::Object;
use crate::limits::MAX_MEMBERS;

/// The properties of a table or view.
pub type Properties = BTreeMap<String, String>;

const COMPRESSION_CODEC: &str = "write.metadata.compression-codec";

#[derive(Debug, Clone)]
pub(crate) enum PropertyUpdate {
    Set(Properties),
    Remove(Vec<String>),
}

impl PropertyUpdate {
    /// Old Java clients say `updated`.
    pub fn read_set(object: &mut Object) -> Result<Self> {
        let legacy = object.optional("updated")?;
        object
            .optional("updates")?
            .or(legacy)
            .map(Self::Set)
            .ok_or_else(|| invalid!("Missing field: updates"))
    }

    /// Old Java clients say `removed`.
    pub fn read_remove(object: &mut Object) -> Result<Self> {
        let legacy = object.optional("removed")?;
        let names = object.optional("removals")?.or(legacy);
        names.map(Self::Remove).ok_or_else(|| invalid!("Missing field: removals"))
    }

    /// Returns whether this counts as a change, which it does whenever it names a property.
    pub fn apply(&self, properties: &mut Properties) -> Result<bool> {
        match self {
            Self::Set(updates) => {
                check_codec(updates)?;
                properties.extend(updates.clone());
                ensure!(properties.len() <= MAX_MEMBERS, "Cannot have more than {MAX_MEMBERS} properties");
                Ok(!updates.is_empty())
            }
            Self::Remove(names) => {
                for name in names {
                    properties.remove(name);
                }
                Ok(!names.is_empty())
            }
        }
    }
}

fn check_codec(properties: &Properties) -> Result<()> {
    let known = |codec: &str| ["none", "gzip"].iter().any(|name| name.eq_ignore_ascii_case(codec));
    match properties.get(COMPRESSION_CODEC) {
        Some(codec) if !known(codec) => Err(invalid!("Invalid codec name: {codec}")),
        _ => Ok(()),
    }
}

pub(crate) fn integer(properties: &Properties, name: &str) -> Result<Option<i32>> {
    let parse =
        |text: &String| text.parse().map_err(|_| invalid!("Property {name} must have integer value: {text}"));
    properties.get(name).map(parse).transpose()
}

/// Like Java, reads anything but `true` as false.
pub(crate) fn is_true(properties: &Properties, name: &str) -> bool {
    properties.get(name).is_some_and(|text| text.eq_ignore_ascii_case("true"))
}
