//! Values that entries take from their manifest's row in the manifest list.

use crate::{Entry, Error, FileContent, ManifestFile, Result, Status};

/// Fills in the entries of one manifest. Row ids accumulate, so it must see every entry, in order.
#[derive(Debug)]
pub struct Inheritance {
    snapshot_id: Option<i64>,
    sequence_number: i64,
    next_row_id: Option<i64>,
}

impl Inheritance {
    /// Starts before the first entry of `manifest`.
    pub fn new(manifest: &ManifestFile) -> Self {
        Self {
            snapshot_id: manifest.added_snapshot_id,
            sequence_number: manifest.sequence_number,
            next_row_id: manifest.first_row_id,
        }
    }

    /// Sets the snapshot id, sequence numbers and first row id that the writer left null.
    pub fn apply(&mut self, entry: &mut Entry) -> Result<()> {
        entry.snapshot_id = entry.snapshot_id.or(self.snapshot_id);
        // Format v1 has no sequence numbers at all, so its EXISTING entries read as 0 too.
        if entry.status == Status::Added || self.sequence_number == 0 {
            entry.sequence_number.get_or_insert(self.sequence_number);
            entry.file_sequence_number.get_or_insert(self.sequence_number);
        }
        let file = &mut entry.file;
        match self.next_row_id {
            None => file.first_row_id = None,
            Some(_) if file.content != FileContent::Data || !entry.status.is_live() => {}
            Some(_) if file.first_row_id.is_some() => {}
            Some(next) => {
                let after = next.checked_add(file.record_count).filter(|&after| after >= next);
                let invalid = Error::Invalid { field: "record count for row ids", value: file.record_count };
                self.next_row_id = Some(after.ok_or(invalid)?);
                file.first_row_id = Some(next);
            }
        }
        Ok(())
    }
}
