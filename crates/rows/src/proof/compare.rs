//! Compares the rows of two snapshots, reading only the files in which they differ.

use std::collections::{BTreeMap, HashMap};

use metadata::Snapshot;
use roaring::RoaringBitmap;

use super::digest::Digest;
use super::ledger::fingerprint;
use super::rows::{Checksum, LiveRows};
use super::{Ledger, Opened};
use crate::column::Column;
use crate::project::NameMapping;
use crate::{Listing, LiveFile, PartitionKey, Result, Table};

/// What a snapshot did to the rows of its parent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Same,
    /// It has other rows. Each has so many in all.
    Changed {
        before: u64,
        after: u64,
    },
}

/// Compares the values of every row in the schema of `snapshot`, with the deletes that their writers meant.
pub fn compare(table: &Table, opened: &Opened, parent: &Snapshot, snapshot: &Snapshot) -> Result<Comparison> {
    compare_without(table, opened, [parent, snapshot], |_| None)
}

/// The same, without the rows of some files that only `parent` has.
pub(crate) fn compare_without<'g>(
    table: &Table,
    opened: &Opened,
    [parent, snapshot]: [&Snapshot; 2],
    gone: impl Fn(&str) -> Option<&'g RoaringBitmap>,
) -> Result<Comparison> {
    let metadata = table.metadata;
    let schema = snapshot.schema_id.and_then(|id| metadata.schema(id)).unwrap_or(metadata.current_schema());
    let (columns, names) = (Column::all(schema)?, NameMapping::of(metadata)?);
    let (before, after) = (Side::new(table, opened, parent)?, Side::new(table, opened, snapshot)?);
    let digest = Digest::new(metadata, names.as_ref());
    let checksum = |side: &Side, files: Vec<&LiveFile>| {
        let (mut partitions, mut checksum) = (BTreeMap::<&PartitionKey, Vec<_>>::new(), Checksum::default());
        files.into_iter().for_each(|file| partitions.entry(&file.partition).or_default().push(file));
        for files in partitions.into_values() {
            let mut rows = LiveRows::load(table, digest.clone(), &columns, &side.ledger, files)?;
            rows.pass_over(&gone)?;
            rows.add_all(&mut checksum)?;
        }
        Ok::<_, crate::Error>(checksum)
    };
    let ((shared, removed), (_, added)) = (before.split(&after), after.split(&before));
    let (removed, added) = (checksum(&before, removed)?, checksum(&after, added)?);
    if (removed.rows, removed.sum) == (added.rows, added.sum) {
        return Ok(Comparison::Same);
    }
    let shared = checksum(&before, shared)?.rows;
    Ok(Comparison::Changed { before: shared + removed.rows, after: shared + added.rows })
}

struct Side {
    ledger: Ledger,
    /// The data files, by the fingerprint of each with its deletes.
    files: HashMap<u64, Vec<LiveFile>>,
}

impl Side {
    fn new(table: &Table, opened: &Opened, snapshot: &Snapshot) -> Result<Self> {
        let listing = Listing::of(table, snapshot)?;
        let (ledger, mut files) =
            (Ledger::new(table, &listing.deletes()?, opened)?, HashMap::<_, Vec<_>>::new());
        listing.for_each_data_file(|data| {
            files
                .entry(fingerprint(&data, ledger.known_deletes_of(&data).iter().map(AsRef::as_ref)))
                .or_default()
                .push(data);
            Ok(())
        })?;
        Ok(Self { ledger, files })
    }

    /// The files that `other` has too, with the same deletes, and the rest.
    fn split(&self, other: &Self) -> (Vec<&LiveFile>, Vec<&LiveFile>) {
        let (mut shared, mut own) = (Vec::new(), Vec::new());
        for (print, files) in &self.files {
            let (both, rest) = files.split_at(other.files.get(print).map_or(0, Vec::len).min(files.len()));
            shared.extend(both);
            own.extend(rest);
        }
        (shared, own)
    }
}
