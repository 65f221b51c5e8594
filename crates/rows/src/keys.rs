//! The keys by which rows are told apart.

use std::hash::BuildHasher;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, SortField};
use foldhash::HashMap;
use foldhash::quality::RandomState;
use metadata::{PrimitiveType, TableMetadata};
use scan::{Predicate, Value};

use crate::column::Column;
use crate::error::unfit;
use crate::plain::{PlainColumns, values};
use crate::{Error, FaultKind, Layout, Packed, Result};

/// The most keys that one commit upserts. They take 200 MB.
const MAX_KEYS: usize = 7_000_000;
/// Up to this many keys, a file's bounds are compared with each, and beyond that with their range.
const LISTED_KEYS: usize = 4096;

/// A digest of a key's values. It is seeded at random, and is as long whatever those are.
pub(crate) type Key = [u64; 2];

pub(crate) struct KeyColumns {
    pub plain: PlainColumns,
    hashers: [RandomState; 2],
}

impl KeyColumns {
    pub fn new(metadata: &TableMetadata, ids: &[i32]) -> Result<Self> {
        if ids.is_empty() {
            return Err(unfit!("An equality delete names no fields"));
        }
        let plain = PlainColumns::new(ids.into(), |id| Column::key(metadata, id))?;
        Ok(Self { plain, hashers: Default::default() })
    }

    /// The key of each row. Nulls are equal to each other.
    pub fn keys(&self, leaves: &[ArrayRef]) -> Result<Vec<Key>> {
        let fields = leaves.iter().map(|leaf| SortField::new(leaf.data_type().clone())).collect();
        let rows = RowConverter::new(fields)?.convert_columns(leaves)?;
        Ok(rows.iter().map(|row| self.hashers.each_ref().map(|it| it.hash_one(row))).collect())
    }
}

/// The last row of each key, among batches of upserts. They are gone through twice, in the same order.
pub struct LatestRows {
    pub(crate) columns: KeyColumns,
    /// The number of each key's last row.
    pub(crate) last: HashMap<Key, u64>,
    noted: u64,
    passed: u64,
    seen: Seen,
}

impl LatestRows {
    /// For a key of the fields with these ids.
    pub fn new(metadata: &TableMetadata, ids: &[i32]) -> Result<Self> {
        let columns = KeyColumns::new(metadata, ids)?;
        let seen = Seen::new(ids.iter().copied().zip(columns.plain.kinds.iter().cloned()));
        Ok(Self { columns, last: HashMap::default(), noted: 0, passed: 0, seen })
    }

    /// Whether so many keys are noted that further batches are better left to another commit.
    pub fn is_large(&self) -> bool {
        self.last.len() >= MAX_KEYS / 3
    }

    /// Takes in the next batch, the first time round.
    pub fn note(&mut self, batch: &Packed) -> Result<()> {
        let leaves = batch.leaves(&self.columns.plain)?;
        for key in self.columns.keys(&leaves)? {
            self.last.insert(key, self.noted);
            self.noted += 1;
            if self.last.len() > MAX_KEYS {
                return Err(Error::new(
                    FaultKind::TooLarge,
                    format!("One commit upserts at most {MAX_KEYS} keys"),
                ));
            }
        }
        self.seen.note(&leaves)
    }

    /// The rows of the next batch that stay, the second time round.
    pub fn survivors(&mut self, batch: &Packed, layout: &Layout) -> Result<RecordBatch> {
        let keys = self.columns.keys(&batch.leaves(&self.columns.plain)?)?;
        let numbers = self.passed..;
        self.passed += keys.len() as u64;
        batch.rows(layout, |rows| {
            let is_last = keys.iter().zip(numbers).map(|(key, number)| self.last.get(key) == Some(&number));
            rows.iter_mut().zip(is_last).for_each(|(stays, is_last)| *stays &= is_last);
        })
    }

    /// Selects at least the rows that have one of the keys.
    pub(crate) fn bounds(&self) -> Predicate {
        self.seen.bounds()
    }
}

/// Enough of the values of some rows to tell which files cannot hold any of those.
pub(crate) struct Seen {
    rows: usize,
    /// For each column, its values or, if the `rows` are too many, at least the least and the greatest. A null is kept.
    columns: Vec<(i32, PrimitiveType, Vec<Option<Value>>)>,
}

impl Seen {
    pub fn new(columns: impl Iterator<Item = (i32, PrimitiveType)>) -> Self {
        Self { rows: 0, columns: columns.map(|(id, kind)| (id, kind, Vec::new())).collect() }
    }

    /// Takes in more rows, as the values of each column.
    pub fn note(&mut self, leaves: &[ArrayRef]) -> Result<()> {
        self.rows += leaves.first().map_or(0, |leaf| leaf.len());
        for ((.., seen), leaf) in self.columns.iter_mut().zip(leaves) {
            seen.extend(values(leaf)?);
            if seen.len() > LISTED_KEYS {
                *seen = ends(seen).to_vec();
            }
        }
        Ok(())
    }

    /// Selects at least the rows that were noted.
    pub fn bounds(&self) -> Predicate {
        Predicate::all(self.columns.iter().filter_map(|(id, kind, seen)| {
            if self.rows <= LISTED_KEYS {
                return Some(Predicate::among(*id, kind, seen.iter().cloned().collect::<Option<_>>()?));
            }
            let [least, greatest] = ends(seen);
            Some(Predicate::between(*id, kind, least?, greatest?))
        }))
    }
}

/// The least and the greatest. A null is less than any value.
fn ends(values: &[Option<Value>]) -> [Option<Value>; 2] {
    let least = values.iter().reduce(|a, b| if b < a { b } else { a });
    let greatest = values.iter().reduce(|a, b| if b > a { b } else { a });
    [least, greatest].map(|end| end.cloned().flatten())
}
