//! A table's properties, as the jobs read them.

use catalog::maintenance::Policy;
use metadata::TableMetadata;
pub(crate) use rows::properties::{flag, number};

use crate::{Error, Result};

/// The size that new data files aim at.
pub(crate) fn target_size(metadata: &TableMetadata, policy: &Policy) -> Result<u64> {
    let configured = policy.target_file_size_mb.map(|size| u64::from(size) << 20);
    let set = configured.or(number(metadata, "write.target-file-size-bytes")?);
    Ok(set.unwrap_or(u64::from(Policy::TARGET_FILE_SIZE_MB) << 20))
}

/// Refuses a table whose files may be shared with another.
pub(crate) fn check_gc(metadata: &TableMetadata) -> Result<()> {
    match flag(metadata, "gc.enabled") {
        Some(false) => Err(Error::Disabled("The table sets gc.enabled=false".into())),
        _ => Ok(()),
    }
}
