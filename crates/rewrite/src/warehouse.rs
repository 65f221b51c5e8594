//! Finds tables by their folders, as Hadoop's catalog lays them out.

use std::collections::BTreeMap;

use crate::prefix::file_name;
use crate::{Error, Place, Result};

const SUFFIXES: [&str; 2] = [".metadata.json", ".metadata.json.gz"];

/// The documents with the highest number in one `metadata` folder.
#[derive(Default)]
struct Newest {
    version: u64,
    keys: Vec<String>,
}

impl Newest {
    fn add(&mut self, key: &str, version: u64) {
        if version > self.version {
            *self = Self { version, keys: Vec::new() };
        }
        self.keys.extend((version == self.version).then(|| key.into()));
    }

    /// A commit that lost a race leaves a document with the winner's number.
    fn sole(mut self, place: &Place) -> Result<String> {
        self.keys.sort();
        match &self.keys[..] {
            [one, other, ..] => Err(Error::Invalid(format!(
                "{} and {} have the same number, and only the table's catalog knows which is current: name that file",
                place.url().join(one),
                file_name(other)
            ))),
            _ => Ok(self.keys.concat()),
        }
    }
}

/// Each folder below `place` that holds a table or a view, with the key of its newest document.
pub fn tables_in(place: &Place) -> Result<Vec<(String, Result<String>)>> {
    Ok(newest_below(place, "")?.into_iter().map(|(folder, newest)| (folder, newest.sole(place))).collect())
}

/// The key of the newest document, if `key` is that of a table's folder or of the `metadata` folder in one.
pub(crate) fn newest_document(place: &Place, key: &str) -> Result<Option<String>> {
    if [".json", ".gz"].iter().any(|suffix| key.ends_with(suffix)) {
        return Ok(None);
    }
    let key = key.trim_end_matches('/');
    let table = if file_name(key) == "metadata" {
        key.trim_end_matches("metadata").trim_end_matches('/')
    } else {
        key
    };
    let folder = [table, "/metadata"].concat();
    match newest_below(place, folder.trim_start_matches('/'))?.remove(table) {
        Some(newest) => newest.sole(place).map(Some),
        None if place.stat(key).is_ok() => Ok(None),
        None => Err(Error::Invalid(format!(
            "{} is no file, and no folder with a metadata/*.metadata.json: for a folder of many tables, use import --all",
            place.url().join(key)
        ))),
    }
}

fn newest_below(place: &Place, folder: &str) -> Result<BTreeMap<String, Newest>> {
    let mut found = BTreeMap::<String, Newest>::new();
    place.list(folder, |key, _| {
        if let Some((table, version)) = version_of(key) {
            found.entry(table.into()).or_default().add(key, version);
        }
    })?;
    Ok(found)
}

/// The table's folder, and the number in `metadata/v7.metadata.json` or `metadata/00007-<uuid>.metadata.json`.
pub(crate) fn version_of(key: &str) -> Option<(&str, u64)> {
    let (folder, name) =
        key.rsplit_once('/').filter(|_| SUFFIXES.iter().any(|suffix| key.ends_with(suffix)))?;
    let table = if folder == "metadata" { "" } else { folder.strip_suffix("/metadata")? };
    let version = name.trim_start_matches('v').split(['-', '.']).next()?.parse::<u32>().ok()?;
    Some((table, version.into()))
}
