//! The way from a snapshot through its manifests to its files.
//!
//! A caller that can block implements [`Walk`]. One that fetches each file by itself, as a scan's planner does,
//! takes the same steps with [`listed`], [`unlisted`], and [`entries`] or [`live_files`].

use crate::{Columns, DataFile, Entry, Error, Inheritance, Manifest, ManifestFile, Result, read_list};

/// The manifests in a list. A list of no bytes names none.
pub fn listed(list: &[u8]) -> Result<Vec<ManifestFile>> {
    if list.is_empty() { Ok(Vec::new()) } else { read_list(list) }
}

/// What a list would say of a manifest that a format v1 snapshot names directly.
pub fn unlisted(path: &str, manifest: &[u8]) -> Result<ManifestFile> {
    let spec_id = Manifest::parse(manifest)?.spec_id().unwrap_or(0);
    Ok(ManifestFile { path: path.into(), length: manifest.len() as i64, spec_id, ..ManifestFile::default() })
}

/// Every entry of a manifest, DELETED ones too, with all that it inherits from its `row` in a list.
pub fn entries<'a>(
    manifest: &'a [u8],
    row: &ManifestFile,
    columns: Columns<'a>,
) -> Result<impl Iterator<Item = Result<Entry>> + use<'a>> {
    let (mut inheritance, sequence_number) = (Inheritance::new(row), row.sequence_number);
    Ok(Manifest::parse(manifest)?.entries(columns).map(move |entry| {
        let mut entry = entry?;
        inheritance.apply(&mut entry)?;
        // A writer that leaves it out of an EXISTING entry breaks the spec. Its readers take the manifest's.
        entry.sequence_number.get_or_insert(sequence_number);
        Ok(entry)
    }))
}

/// Gives `each` the file of every ADDED and EXISTING entry, for a caller that needs nothing inherited and no metrics.
/// After an error, what it saw is incomplete.
pub fn live_files(manifest: &[u8], mut each: impl FnMut(DataFile)) -> Result<()> {
    for entry in Manifest::parse(manifest)?.entries(Columns::NONE) {
        let entry = entry?;
        if entry.status.is_live() {
            each(entry.file);
        }
    }
    Ok(())
}

/// Whatever can fetch a table's manifest lists and manifests can walk them.
pub trait Walk {
    /// Why a file could not be fetched or parsed.
    type Error: From<Error>;

    /// Gives the whole file at `path` to `parse`, and names the file in an error.
    fn parse<T>(
        &self,
        path: &str,
        parse: impl FnOnce(&[u8]) -> Result<T, Self::Error>,
    ) -> Result<T, Self::Error>;

    /// The manifests of a snapshot: those in its `list`, or else those that it names `directly`.
    fn manifests(&self, list: Option<&str>, directly: &[String]) -> Result<Vec<ManifestFile>, Self::Error> {
        match list {
            Some(path) => self.parse(path, |bytes| Ok(listed(bytes)?)),
            None => {
                directly.iter().map(|path| self.parse(path, |bytes| Ok(unlisted(path, bytes)?))).collect()
            }
        }
    }

    /// Gives each ADDED and EXISTING entry of a manifest to `each`.
    fn for_each_live(
        &self,
        row: &ManifestFile,
        columns: Columns<'_>,
        mut each: impl FnMut(Entry) -> Result<(), Self::Error>,
    ) -> Result<(), Self::Error> {
        self.parse(&row.path, |bytes| {
            entries(bytes, row, columns)?.try_for_each(|entry| match entry? {
                entry if entry.status.is_live() => each(entry),
                _ => Ok(()),
            })
        })
    }
}
