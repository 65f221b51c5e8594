//! Notices files that were cut short.
//!
//! Avro cannot tell a file that was cut between two blocks from a whole one, so what the table records has to.
//! Some writers record a wrong length, count or total, so it takes two such signs to condemn a file.

use manifest::ManifestFile;

use crate::document::List;
use crate::{Error, Place, Result};

/// A file that is not rewritten must have the bytes that the table records.
pub(crate) fn check_size(place: &Place, key: &str, size: u64, recorded: u64) -> Result<()> {
    if size < recorded {
        let cause = format!("it is cut short, after {size} of its {recorded} bytes");
        return Err(Error::within(place.url().join(key), cause));
    }
    Ok(())
}

/// A manifest is cut if it has both fewer bytes and fewer entries than its list says.
pub(crate) fn check_manifest(manifest: &ManifestFile, length: usize, entries: i64) -> Result<()> {
    let counts = [manifest.added_files, manifest.existing_files, manifest.deleted_files];
    let recorded = counts.into_iter().flatten().fold(0, i64::saturating_add);
    if (length as i64) < manifest.length && entries < recorded {
        return Err(Error::Damaged(format!("it is cut short, after {entries} of its {recorded} entries")));
    }
    Ok(())
}

/// A list is cut if it leads to fewer live data files than its snapshot's total, and fewer than its operation
/// can have left. `in_parent` is what the parent's list leads to.
pub(crate) fn check_list(list: &List, data_files: u64, in_parent: u64) -> Result<()> {
    let (added, total) = (list.added_data_files, list.total_data_files);
    let least = if list.is_append { in_parent.saturating_add(added) } else { added.min(1) };
    if data_files < total.min(least) {
        return Err(Error::Damaged(format!(
            "it is cut short, after {data_files} of its snapshot's {total} data files"
        )));
    }
    Ok(())
}
