//! A plain table, laid out as Hadoop's are, so that engines open it by its folder.

use serde::Serialize;

use crate::{Document, Error, Place, Progress, Result, Sent, Source, Transfer};

const VERSION_HINT: &str = "metadata/version-hint.text";

/// What an export has written.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Exported {
    /// The current document, which has the highest version number in its folder.
    pub metadata_location: String,
    /// What was written, and what was in place.
    pub sent: Sent,
}

/// Copies the table of `document` to `target`, which holds no table or an earlier export of this one.
pub fn export(
    source: &Source,
    document: &Document,
    target: &Place,
    progress: Progress<'_>,
) -> Result<Exported> {
    if source.place.real().key(&target.real().join("")).is_ok() {
        return Err(Error::Invalid(format!("{} is inside the table itself", target.url())));
    }
    let transfer = Transfer::begin(source, target, progress)?;
    let latest = transfer.present.keys().filter_map(|key| Some((version_of(key)?, key))).max();
    let latest =
        latest.map(|(version, key)| Document::read(target, key).map(|it| (version, it))).transpose()?;
    if latest.as_ref().is_some_and(|(_, latest)| latest.uuid != document.uuid) {
        return Err(Error::Invalid(format!("{} holds another table", target.url())));
    }
    let (json, files) = transfer.rewrite(document)?;
    transfer.copy(&files)?;
    let version = match latest {
        Some((version, latest)) if latest.json().as_bytes() == json => version,
        Some((version, _)) => version + 1,
        None => 1,
    };
    let key = format!("metadata/v{version}.metadata.json");
    transfer.write(&key, &json)?;
    transfer.write(VERSION_HINT, version.to_string().as_bytes())?;
    Ok(Exported { metadata_location: target.url().join(&key), sent: transfer.sent() })
}

/// The number in `metadata/v7.metadata.json` or `metadata/00007-<uuid>.metadata.json`.
fn version_of(key: &str) -> Option<u64> {
    let name = key.strip_prefix("metadata/").filter(|name| name.contains(".metadata.json"))?;
    name.trim_start_matches('v').split(['-', '.']).next()?.parse::<u32>().ok().map(u64::from)
}
