//! The first rows of a snapshot that pass a filter.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_select::filter::filter;
use metadata::{Schema, Snapshot};
use scan::Predicate;

use crate::column::Column;
use crate::memory::{row_bytes, too_large};
use crate::plain::PlainColumns;
use crate::project::{NameMapping, Projection, constants};
use crate::read::ParquetFile;
use crate::remove::{deleted_rows, known_deletes};
use crate::{DeleteIndex, Error, Input, Listing, Result, Table, TargetCache};

/// The most that the rows of one answer take.
const MAX_BYTES: usize = 16 << 20;

/// What is wanted of a snapshot.
pub struct Selection<'a> {
    pub schema: &'a Schema,
    pub columns: &'a [Column],
    pub predicate: &'a Predicate,
    pub limit: usize,
}

/// Ends the walk over files and batches.
#[derive(Debug, thiserror::Error)]
#[error("enough rows were found")]
struct Enough;

#[derive(Default)]
struct Found {
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
}

impl Selection<'_> {
    /// Batches of the columns, from the oldest manifest on.
    pub fn read(
        &self,
        table: &Table,
        snapshot: &Snapshot,
        cache: &TargetCache,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let (mut listing, names) = (Listing::of(table, snapshot)?, NameMapping::of(table.metadata)?);
        let (index, mut found) = (DeleteIndex::new(table, listing.deletes()?, cache)?, Found::default());
        listing.manifests.sort_by_key(|manifest| manifest.min_sequence_number);
        listing.columns = self.predicate.columns();
        let walked = listing.for_each_data_file(|data| {
            if !self.predicate.may_match(&data.file) {
                return Ok(());
            }
            let deletes = known_deletes(&index, &data)?;
            self.read_file(table, names.as_ref(), &index.input(data, &deletes), &mut found)
        });
        match walked {
            Err(Error::Caller(cause)) if cause.is::<Enough>() => Ok(found.batches),
            walked => walked.map(|()| found.batches),
        }
    }

    fn read_file(
        &self,
        table: &Table,
        names: Option<&NameMapping>,
        input: &Input,
        found: &mut Found,
    ) -> Result<()> {
        let (deleted, constants) =
            (deleted_rows(table, names, input)?, constants(table.metadata, &input.data));
        let (file, tested) = (
            ParquetFile::open(table, &input.data.file)?,
            PlainColumns::tested_by(self.predicate, self.schema)?,
        );
        let project = |columns| Projection::new(columns, file.fields(), names, Some(&constants));
        let (shown, filtered) = (project(self.columns)?, project(&tested.columns)?);
        file.read(&shown.wanted().and(filtered.wanted()), |stored| {
            let leaves = tested.leaves(&filtered.apply(&stored.columns, stored.rows)?)?;
            let (mut picks, before) = (tested.select(self.predicate, &leaves, stored.rows)?, found.rows);
            for (row, pick) in (stored.position..).zip(&mut picks) {
                *pick &= found.rows < self.limit && !deleted.contains(row);
                found.rows += usize::from(*pick);
            }
            if found.rows > before {
                let picks = BooleanArray::from(picks);
                let picked = stored
                    .columns
                    .iter()
                    .map(|array| filter(array, &picks))
                    .collect::<Result<Vec<_>, _>>()?;
                let arrays = shown.apply(&picked, found.rows - before)?;
                found.bytes += row_bytes(&arrays, found.rows - before).iter().sum::<usize>();
                found.batches.push(arrays);
            }
            match found {
                _ if found.bytes > MAX_BYTES => {
                    Err(too_large("So many of these rows and columns", MAX_BYTES))
                }
                _ if found.rows >= self.limit => Err(Error::Caller(Arc::new(Enough))),
                _ => Ok(()),
            }
        })
    }
}
