//! Proves that a snapshot's live files are its parent's plus ADDED data files.
//!
//! The summary proves nothing, and comparing the lists is not enough: clients drop manifests that have no
//! live entry, and merge small ones. So each live entry of a manifest that went must turn up in one that came.

use std::collections::{HashMap, HashSet};

use manifest::{Columns, Entry, FileContent, Manifest, ManifestContent, ManifestFile, Status, Walk};
use metadata::{Snapshot, TableMetadata};

use super::summary::Totals;
use super::{Files, name_of};
use crate::Result;
use crate::error::unfit;

/// The data files that an append adds.
#[derive(Default)]
pub(super) struct Added<'a> {
    pub names: HashSet<String>,
    pub totals: Totals,
    pub sources: Vec<Source<'a>>,
}

/// A manifest of the client's that has some of them.
pub(super) struct Source<'a> {
    pub row: &'a ManifestFile,
    /// For each live entry, whether it is one of them.
    pub is_new: Vec<bool>,
    /// Its row for the new list, if the manifest is right for any parent.
    pub reusable: Option<ManifestFile>,
}

/// What decides the rows that an entry gives or takes: its file, where in that file a deletion vector lies,
/// its kind, its partition spec and its data sequence number.
type Identity = (String, Option<i64>, u8, i32, Option<i64>);

fn identity(metadata: &TableMetadata, row: &ManifestFile, entry: &Entry) -> Identity {
    let file = &entry.file;
    (
        name_of(metadata, &file.path).into(),
        file.content_offset,
        file.content as u8,
        row.spec_id,
        entry.sequence_number,
    )
}

/// The files of `append`, which lists `fresh` in place of its parent's `dropped`.
pub(super) fn added_files<'a>(
    metadata: &TableMetadata,
    append: &Snapshot,
    dropped: &[ManifestFile],
    fresh: &'a [ManifestFile],
    manifests: &Files,
) -> Result<Added<'a>> {
    let each_live = |row: &ManifestFile, each: &mut dyn FnMut(Entry) -> Result<()>| {
        manifests.for_each_live(row, Columns::NONE, each)
    };
    let mut owed = HashMap::<Identity, usize>::new();
    for row in dropped {
        each_live(row, &mut |entry| {
            *owed.entry(identity(metadata, row, &entry)).or_default() += 1;
            Ok(())
        })?;
    }
    let mut added = Added::default();
    for row in fresh {
        let (mut is_new, records_before) = (Vec::new(), added.totals.records);
        each_live(row, &mut |entry| {
            let carried = owed.get_mut(&identity(metadata, row, &entry)).filter(|count| **count > 0);
            is_new.push(carried.is_none());
            match carried {
                Some(count) => *count -= 1,
                None => added.take(metadata, append, row, &entry)?,
            }
            Ok(())
        })?;
        if is_new.contains(&true) {
            let reusable = manifests.parse(&row.path, |bytes| {
                let fits = !is_new.contains(&false) && inherits_all(bytes, append)?;
                Ok(fits.then(|| {
                    recounted(row, bytes.len(), is_new.len(), added.totals.records - records_before)
                }))
            })?;
            added.sources.push(Source { row, is_new, reusable });
        }
    }
    match owed.iter().find(|((name, ..), count)| **count > 0 || added.names.contains(name)) {
        Some(((name, ..), 0)) => Err(unfit!("it adds {name}, which its parent has")),
        Some(((name, ..), _)) => Err(unfit!("it removes or changes {name}")),
        None => Ok(added),
    }
}

impl Added<'_> {
    /// Counts an entry that the parent does not have.
    fn take(
        &mut self,
        metadata: &TableMetadata,
        append: &Snapshot,
        row: &ManifestFile,
        entry: &Entry,
    ) -> Result<()> {
        let (file, name) = (&entry.file, name_of(metadata, &entry.file.path));
        if file.content != FileContent::Data || row.content != ManifestContent::Data {
            return Err(unfit!("it adds the delete file {name}"));
        }
        // A file with an older sequence number is meant to be subject to older deletes.
        let is_own = entry.status == Status::Added
            && entry.snapshot_id == Some(append.id)
            && entry.sequence_number == Some(append.sequence_number);
        // And one with older row ids is meant to continue those rows.
        let has_own_ids = file.first_row_id.is_none_or(|first| Some(first) >= append.first_row_id);
        if !is_own || !has_own_ids {
            return Err(unfit!("it lists {name} as a file of another snapshot"));
        }
        if metadata.spec(row.spec_id).is_none() {
            return Err(unfit!("the table has no partition spec {}", row.spec_id));
        }
        if !self.names.insert(name.into()) {
            return Err(unfit!("it adds {name} twice"));
        }
        self.totals.count(file, 1)
    }
}

/// Whether a manifest has only ADDED entries, which take their sequence numbers and row ids from the list.
fn inherits_all(manifest: &[u8], append: &Snapshot) -> Result<bool> {
    for entry in Manifest::parse(manifest)?.entries(Columns::NONE) {
        let Entry { status, snapshot_id, sequence_number, file_sequence_number, file } = entry?;
        let is_fixed = sequence_number.or(file_sequence_number).or(file.first_row_id).is_some();
        if is_fixed || status != Status::Added || snapshot_id.is_some_and(|id| id != append.id) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Row ids are given out by a row's counts, so the client's are not taken on trust.
fn recounted(row: &ManifestFile, length: usize, files: usize, records: i64) -> ManifestFile {
    ManifestFile {
        length: length as i64,
        min_sequence_number: i64::MAX,
        added_files: Some(files as i64),
        existing_files: Some(0),
        deleted_files: Some(0),
        added_rows: Some(records),
        existing_rows: Some(0),
        deleted_rows: Some(0),
        first_row_id: None,
        ..row.clone()
    }
}
