//! Reads a snapshot's manifests, and writes new ones in format v1 to v3.

mod list;
mod partition;
mod record;
mod writer;

pub use list::{NewSnapshot, write_list};
use manifest::{Columns, Entry, Inheritance, Manifest, ManifestFile};
use metadata::TableMetadata;
pub use partition::Partitioning;
pub(crate) use partition::{Tuple, bound, decimal_bytes, newest_first};
pub use writer::ManifestWriter;
pub(crate) use writer::Range;

use crate::Result;
use crate::task::Task;

/// The manifests in a list. A list of no bytes names none.
pub(crate) fn read_list(task: &Task, metadata: &TableMetadata, path: &str) -> Result<Vec<ManifestFile>> {
    task.parse(metadata, path, |bytes| {
        Ok(if bytes.is_empty() { Vec::new() } else { manifest::read_list(bytes)? })
    })
}

/// Gives each live entry of a manifest to `each`, with all that it inherits.
pub(crate) fn for_each_live(
    task: &Task,
    metadata: &TableMetadata,
    manifest: &ManifestFile,
    columns: Columns<'_>,
    mut each: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    task.parse(metadata, &manifest.path, |bytes| {
        let mut inheritance = Inheritance::new(manifest);
        for entry in Manifest::parse(bytes)?.entries(columns) {
            let mut entry = entry?;
            inheritance.apply(&mut entry)?;
            // A writer that leaves it out of an EXISTING entry breaks the spec. Its readers take the manifest's.
            entry.sequence_number.get_or_insert(manifest.sequence_number);
            if entry.status.is_live() {
                each(entry)?;
            }
        }
        Ok(())
    })
}
