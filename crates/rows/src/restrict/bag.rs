//! The rows that a mirror is to lose, by their values.

use std::hash::{BuildHasher, Hash};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use roaring::RoaringBitmap;
use scan::Value;

use super::View;
use crate::column::items;
use crate::file_scan::FileScan;
use crate::keys::{Key, Seen};
use crate::plain::values;
use crate::remove::{deleted_rows, known_deletes, odd_manifests, removal};
use crate::write::Leaf;
use crate::{DeleteIndex, Layout, Listing, LiveFile, Removal, Result, Table};

/// The most distinct rows. They take 100 MB.
const MAX_ROWS: usize = 3_500_000;
/// The columns by whose bounds the mirror's files are passed over.
const BOUNDED_COLUMNS: usize = 16;

/// How often each row is to go.
pub struct Bag<'a> {
    layout: &'a Layout,
    hashers: [RandomState; 2],
    counts: HashMap<Key, u64>,
    seen: Seen,
}

impl<'a> Bag<'a> {
    /// What `view` shows of these rows, or `None` if that is too much.
    pub fn of(view: &View<'a>, rows: &[(LiveFile, RoaringBitmap)]) -> Result<Option<Self>> {
        let layout = view.layout;
        let is_bounded = |leaf: &&Leaf| leaf.is_plain && !leaf.may_be_nan() && !leaf.kind.is_spatial();
        let bounded = Vec::from_iter(layout.leaves.iter().filter(is_bounded).take(BOUNDED_COLUMNS));
        let seen = Seen::new(bounded.iter().map(|leaf| (leaf.id, leaf.kind.clone())));
        let mut bag = Self { layout, hashers: Default::default(), counts: HashMap::default(), seen };
        view.read(rows, |batch| {
            if bag.counts.len() <= MAX_ROWS {
                for key in bag.keys(batch.columns(), batch.num_rows())? {
                    *bag.counts.entry(key).or_default() += 1;
                }
                bag.seen.note(
                    &bounded.iter().map(|leaf| layout.values(&batch, leaf)).collect::<Result<Vec<_>>>()?,
                )?;
            }
            Ok(())
        })?;
        Ok((bag.counts.len() <= MAX_ROWS).then_some(bag))
    }

    /// Those of some new rows that are not in the bag. The others leave it, so the mirror keeps them where they are.
    pub fn cancel(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.counts.is_empty() {
            return Ok(batch);
        }
        let keys = self.keys(batch.columns(), batch.num_rows())?;
        let are_new = BooleanArray::from_iter(keys.iter().map(|key| Some(!take(&mut self.counts, key))));
        Ok(filter_record_batch(&batch, &are_new)?)
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// What takes the rows out of the mirror's current snapshot, which has the deletes of `index`. `None` if it lacks some.
    pub fn find(&self, mirror: &Table, index: &DeleteIndex) -> Result<Option<Vec<Removal>>> {
        let (mut listing, bounds, odd) =
            (Listing::current(mirror)?, self.seen.bounds(), odd_manifests(index));
        listing.columns = bounds.columns();
        let (mut wanted, mut removals) = (self.counts.clone(), Vec::new());
        listing.for_each_data_file(|data| {
            if wanted.is_empty() || !bounds.may_match(&data.file) {
                return Ok(());
            }
            let deleted =
                deleted_rows(mirror, None, &index.input(data.clone(), &known_deletes(index, &data)?))?;
            let (scan, mut found) = (FileScan::open(mirror, self.layout, &data)?, RoaringBitmap::new());
            scan.file.read(&scan.projection.wanted(), |stored| {
                let keys = self.keys(&scan.projection.apply(&stored.columns, stored.rows)?, stored.rows)?;
                let rows = (stored.position..).zip(keys);
                found.extend(
                    rows.filter(|(row, key)| !deleted.contains(*row) && take(&mut wanted, key))
                        .map(|it| it.0),
                );
                Ok(())
            })?;
            removals.extend(removal(mirror, None, (index, &odd), data.clone(), &found)?);
            Ok(())
        })?;
        Ok(wanted.is_empty().then_some(removals))
    }

    fn keys(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<Key>> {
        columns.iter().try_fold(vec![Key::default(); rows], |so_far, column| {
            Ok(so_far.into_iter().zip(self.digests(column)?).map(|both| self.hash(both)).collect())
        })
    }

    fn digests(&self, array: &ArrayRef) -> Result<Vec<Key>> {
        let all = match (array.as_struct_opt(), items(array)) {
            (Some(record), _) => self.keys(record.columns(), array.len())?,
            (_, Some((offsets, values))) => {
                let items = self.digests(&values)?;
                offsets.windows(2).map(|ends| self.hash(&items[ends[0] as usize..ends[1] as usize])).collect()
            }
            _ => Vec::from_iter(values(array)?.iter().map(|value| match value {
                Some(Value::Integer(number)) => self.hash(number),
                Some(Value::Float(number)) => self.hash(number.to_bits()),
                Some(Value::Bytes(bytes)) => self.hash(bytes),
                None => Key::default(),
            })),
        };
        Ok(all
            .into_iter()
            .enumerate()
            .map(|(row, key)| if array.is_valid(row) { key } else { Key::default() })
            .collect())
    }

    fn hash(&self, value: impl Hash) -> Key {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&value))
    }
}

/// Takes one of a key out, and says whether there was one.
fn take(counts: &mut HashMap<Key, u64>, key: &Key) -> bool {
    match counts.get_mut(key) {
        None => return false,
        Some(count @ 2..) => *count -= 1,
        Some(_) => drop(counts.remove(key)),
    }
    true
}
