//! Reads a snapshot's manifests through a job's lease.

use manifest::{Columns, Entry, ManifestFile};
use metadata::TableMetadata;
pub use snapshot::{ManifestWriter, NewSnapshot, Partitioning, write_list};
pub(crate) use snapshot::{Range, Tuple, bound, decimal_bytes, newest_first};

use crate::Result;
use crate::task::Task;

/// The manifests in a list.
pub(crate) fn read_list(task: &Task, metadata: &TableMetadata, path: &str) -> Result<Vec<ManifestFile>> {
    task.parse(metadata, path, |bytes| Ok(snapshot::read_list(bytes)?))
}

/// Gives each live entry of a manifest to `each`, with all that it inherits.
pub(crate) fn for_each_live(
    task: &Task,
    metadata: &TableMetadata,
    manifest: &ManifestFile,
    columns: Columns<'_>,
    each: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    task.parse(metadata, &manifest.path, |bytes| snapshot::for_each_live(bytes, manifest, columns, each))
}
