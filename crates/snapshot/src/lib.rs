//! Writes the manifests and the manifest list of a table's next snapshot, in format v1 to v3. No I/O.

mod error;
mod list;
mod partition;
mod paths;
mod range;
pub mod rebase;
mod record;
mod writer;

pub use error::{Error, Result};
pub use list::{NewSnapshot, has_counts, new_snapshot_id, relist, write_list};
pub use partition::{Partitioning, Tuple, bound, decimal_bytes, newest_first};
pub use paths::{list_key, manifest_key, new_key, path_of};
pub use range::Range;
pub use writer::ManifestWriter;
