//! The fields of a snapshot's summary that depend on its parent.

use manifest::{DataFile, FileContent};
use metadata::Properties;

use crate::Result;
use crate::error::unfit;

/// Java counts what it did to the list, which is not the list that is committed.
const MANIFEST_COUNTS: [&str; 4] =
    ["manifests-created", "manifests-kept", "manifests-replaced", "entries-processed"];

/// By how much a snapshot's totals exceed its parent's.
#[derive(Default)]
pub(super) struct Totals {
    pub records: i64,
    bytes: i64,
    data_files: i64,
    delete_files: i64,
    position_deletes: i64,
    equality_deletes: i64,
}

impl Totals {
    /// Counts a file that is added, with a `sign` of 1, or removed, with -1.
    pub fn count(&mut self, file: &DataFile, sign: i64) -> Result<()> {
        let (files, rows) = match file.content {
            FileContent::Data => (&mut self.data_files, &mut self.records),
            FileContent::PositionDeletes => (&mut self.delete_files, &mut self.position_deletes),
            FileContent::EqualityDeletes => (&mut self.delete_files, &mut self.equality_deletes),
        };
        let size = file.content_size.filter(|_| file.is_vector()).unwrap_or(file.size);
        for (total, more) in [(files, 1), (rows, file.record_count), (&mut self.bytes, size)] {
            let sum = Some(more).filter(|more| *more >= 0).and_then(|more| total.checked_add(sign * more));
            *total = sum.ok_or_else(|| unfit!("the counts of {} are out of range", file.path))?;
        }
        Ok(())
    }

    /// Each field with its new value, or `None` if it has to go. Engines answer `count(*)` from the totals, so
    /// one that the parent lacks is left out, as every writer does.
    pub fn on_top_of(&self, parent: &Properties) -> Vec<(&'static str, Option<i64>)> {
        let growth = [
            ("total-records", self.records),
            ("total-files-size", self.bytes),
            ("total-data-files", self.data_files),
            ("total-delete-files", self.delete_files),
            ("total-position-deletes", self.position_deletes),
            ("total-equality-deletes", self.equality_deletes),
        ];
        let total = |name: &str, more: i64| {
            parent.get(name)?.parse::<i64>().ok()?.checked_add(more).filter(|it| *it >= 0)
        };
        let totals = growth.map(|(name, more)| (name, total(name, more)));
        totals.into_iter().chain(MANIFEST_COUNTS.map(|name| (name, None))).collect()
    }
}
