//! What a group's proof showed, and which position deletes its files need by the time that it commits.

use std::sync::Arc;

use manifest::FileContent;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::ledger::fingerprint;
use crate::deletes::Deleted;
use crate::row_map::RowMap;
use crate::{Input, LiveFile, Result, Table};

/// Of a rewrite, or of deletes that were resolved for files that stay.
#[derive(Debug)]
pub struct Receipt {
    pub(super) inputs: Vec<Proved>,
    /// `None` if the inputs stay.
    pub(super) map: Option<RowMap>,
}

/// An input as it was read.
#[derive(Debug)]
pub(super) struct Proved {
    pub path: String,
    /// The fingerprints of its listing with its equality deletes, and with its position deletes.
    pub prints: [u64; 2],
    /// Its deleted rows: all, and those that were deleted by position.
    pub deleted: RoaringBitmap,
    pub by_position: RoaringBitmap,
}

/// The rows that must be deleted by position from a data file.
#[derive(Debug)]
pub struct Positions {
    pub path: String,
    pub(crate) rows: RoaringBitmap,
    /// Whether the position deletes that the file has already delete just these.
    pub is_listed: bool,
}

impl Positions {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

/// The fingerprints of [`Proved`]. An equality delete after `read_at` does not count, since it applies to the files
/// that result as it does to these.
pub(super) fn prints(data: &LiveFile, deletes: &[Arc<LiveFile>], read_at: i64) -> [u64; 2] {
    let (by_equality, by_position): (Vec<&LiveFile>, _) =
        deletes.iter().map(AsRef::as_ref).partition(|it| is_by_equality(it));
    [
        fingerprint(data, by_equality.into_iter().filter(|it| it.sequence <= read_at)),
        fingerprint(data, by_position),
    ]
}

pub(super) fn is_by_equality(delete: &LiveFile) -> bool {
    delete.file.content == FileContent::EqualityDeletes
}

/// The rows of each of `inputs` that are deleted by position.
pub(super) fn by_position<'i>(
    table: &Table,
    inputs: impl Iterator<Item = &'i Input>,
) -> Result<Vec<RoaringBitmap>> {
    let only = |Input { data, deletes }: &Input| Input {
        data: data.clone(),
        deletes: deletes.iter().filter(|it| !is_by_equality(it)).cloned().collect(),
    };
    let inputs: Vec<_> = inputs.map(only).collect();
    Ok(Deleted::load(table, None, &inputs)?.into_positions(inputs.iter().map(|input| &input.data)))
}

impl Receipt {
    /// The deletes of each file that results, given the inputs as they are `now`, in their order. `None` if one has
    /// changed in any other way than by more position deletes, as it does in a rollback. The inputs were read from the
    /// snapshot whose sequence number is `read_at`.
    pub fn positions(&self, table: &Table, now: &[Input], read_at: i64) -> Result<Option<Vec<Positions>>> {
        let prints: Vec<_> = now.iter().map(|input| prints(&input.data, &input.deletes, read_at)).collect();
        if !self.inputs.iter().map(|it| it.prints[0]).eq(prints.iter().map(|it| it[0])) {
            return Ok(None);
        }
        let has_changed = |at: &usize| prints[*at][1] != self.inputs[*at].prints[1];
        let mut loaded =
            by_position(table, (0..now.len()).filter(has_changed).map(|at| &now[at]))?.into_iter();
        let (mut kept, mut late, mut first) = (Vec::new(), RoaringTreemap::new(), 0);
        for (at, Proved { path, deleted, by_position, .. }) in self.inputs.iter().enumerate() {
            let new = has_changed(&at).then(|| loaded.next()).flatten();
            let listed = new.as_ref().unwrap_or(by_position);
            if !by_position.is_subset(listed) {
                return Ok(None);
            } else if self.map.is_none() {
                kept.push(Positions {
                    path: path.clone(),
                    rows: listed | deleted,
                    is_listed: deleted.is_subset(listed),
                });
                continue;
            }
            late.extend((listed - deleted).iter().map(|row| first + u64::from(row) - deleted.rank(row)));
            first += now[at].data.file.record_count.unsigned_abs() - deleted.len();
        }
        let Some(map) = &self.map else { return Ok(Some(kept)) };
        let moved = map.outputs.iter().zip(map.positions(table, &late)?);
        Ok(Some(
            moved
                .map(|((path, _), rows)| Positions { path: path.clone(), is_listed: rows.is_empty(), rows })
                .collect(),
        ))
    }
}
