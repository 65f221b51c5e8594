//! Notices files that were cut short.
//!
//! Avro cannot tell a file that was cut between two blocks from a whole one, so what the table records has to.
//! Some writers record wrong lengths and counts, so a file is condemned only if its snapshot's totals miss something too.

use manifest::{ManifestContent, ManifestFile};

use crate::document::List;
use crate::{Error, Result};

/// A file that is not rewritten must have the bytes that the table records.
pub(crate) fn check_size(url: String, size: u64, recorded: u64) -> Result<()> {
    if size < recorded {
        return Err(Error::damaged(url, format!("it is cut short, after {size} of its {recorded} bytes")));
    }
    Ok(())
}

/// A manifest that has both fewer bytes and fewer entries than its list says.
#[derive(Clone)]
pub(crate) struct Suspect {
    url: String,
    content: ManifestContent,
    entries: i64,
    recorded: i64,
}

impl Suspect {
    pub fn of(manifest: &ManifestFile, url: String, length: usize, entries: i64) -> Option<Self> {
        let counts = [manifest.added_files, manifest.existing_files, manifest.deleted_files];
        let recorded = counts.into_iter().flatten().fold(0, i64::saturating_add);
        ((length as i64) < manifest.length && entries < recorded).then_some(Self {
            url,
            content: manifest.content,
            entries,
            recorded,
        })
    }

    /// It is whole if `list` leads to as many live data files, or delete files, as the snapshot's summary has.
    pub fn check(&self, list: &List, [data_files, delete_files]: [u64; 2]) -> Result<()> {
        let Self { url, content, entries, recorded } = self;
        let (found, total) = match content {
            ManifestContent::Data => (data_files, list.total_data_files),
            ManifestContent::Deletes => (delete_files, list.total_delete_files),
        };
        if total == 0 || found < total {
            return Err(Error::damaged(
                url,
                format!("it is cut short, after {entries} of its {recorded} entries"),
            ));
        }
        Ok(())
    }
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
