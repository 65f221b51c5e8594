//! Reads what a new snapshot carries over.

use manifest::{Columns, Entry, Inheritance, Manifest, ManifestFile};

/// The manifests in a list. A list of no bytes names none.
pub fn read_list(bytes: &[u8]) -> manifest::Result<Vec<ManifestFile>> {
    if bytes.is_empty() { Ok(Vec::new()) } else { manifest::read_list(bytes) }
}

/// Gives each live entry of a manifest to `each`, with all that it inherits from its row in a list.
pub fn for_each_live<E: From<manifest::Error>>(
    bytes: &[u8],
    row: &ManifestFile,
    columns: Columns<'_>,
    mut each: impl FnMut(Entry) -> Result<(), E>,
) -> Result<(), E> {
    let mut inheritance = Inheritance::new(row);
    for entry in Manifest::parse(bytes)?.entries(columns) {
        let mut entry = entry?;
        inheritance.apply(&mut entry)?;
        // A writer that leaves it out of an EXISTING entry breaks the spec. Its readers take the manifest's.
        entry.sequence_number.get_or_insert(row.sequence_number);
        if entry.status.is_live() {
            each(entry)?;
        }
    }
    Ok(())
}
