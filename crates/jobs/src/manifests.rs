//! Reads a snapshot's manifests through a job's lease.

use manifest::{Columns, Entry, ManifestFile, walk};
use metadata::TableMetadata;
pub use snapshot::{ManifestWriter, NewSnapshot, Partitioning, write_list};
pub(crate) use snapshot::{Range, Tuple, decimal_bytes, newest_first};

use crate::Result;
use crate::task::Task;

/// The manifests in a list.
pub(crate) fn read_list(task: &Task, metadata: &TableMetadata, path: &str) -> Result<Vec<ManifestFile>> {
    task.parse(metadata, path, |bytes| Ok(walk::listed(bytes)?))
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
        walk::entries(bytes, manifest, columns)?
            .try_for_each(|entry| Some(entry?).filter(|it| it.status.is_live()).map_or(Ok(()), &mut each))
    })
}
