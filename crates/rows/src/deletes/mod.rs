//! Which rows of some data files are deleted.

pub(crate) mod equality;
mod index;
pub(crate) mod positions;

use std::collections::{BTreeMap, HashMap};

use manifest::FileContent;
use roaring::RoaringBitmap;

pub(crate) use self::index::check_targets;
pub use self::index::{DeleteIndex, TargetCache};
pub use self::positions::paths_in;
use crate::memory::Charge;
use crate::project::NameMapping;
use crate::{Input, LiveFile, Result, Table};

/// About the most that a bitmap takes for one position. It is a small part of that for positions that lie close.
const POSITION_BYTES: usize = 64;

/// The positions of the deleted rows of each of some data files.
pub(crate) struct Deleted<'a> {
    table: &'a Table<'a>,
    pub positions: Vec<RoaringBitmap>,
    /// How many more positions may be added before their memory is counted again.
    credit: usize,
    charge: Option<Charge>,
}

impl<'a> Deleted<'a> {
    pub fn none(table: &'a Table<'a>, files: usize) -> Self {
        Self { table, positions: vec![RoaringBitmap::new(); files], credit: 0, charge: None }
    }

    /// Reads each delete of `inputs`, which share a partition, once.
    pub fn load(table: &'a Table<'a>, names: Option<&NameMapping>, inputs: &[Input]) -> Result<Self> {
        let mut deletes = BTreeMap::<_, (&LiveFile, HashMap<&str, usize>)>::new();
        for (at, Input { data, deletes: own }) in inputs.iter().enumerate() {
            for delete in own {
                let key = (&delete.file.path, delete.file.content_offset, delete.sequence);
                let (_, targets) = deletes.entry(key).or_insert_with(|| (delete, HashMap::new()));
                if delete.file.content == FileContent::PositionDeletes {
                    targets.insert(&data.file.path, at);
                }
            }
        }
        let (mut deleted, mut by_equality) = (Self::none(table, inputs.len()), Vec::new());
        for (delete, targets) in deletes.into_values() {
            if delete.file.content == FileContent::EqualityDeletes {
                by_equality.push(delete);
            } else if delete.file.is_vector() {
                let vector = positions::read_vector(table, &delete.file)?;
                targets.into_values().try_for_each(|at| deleted.add_all(at, &vector))?;
            } else {
                positions::for_each_run(table, &delete.file, |path, positions| {
                    let positions = positions.iter().filter_map(|&position| position.try_into().ok());
                    targets.get(path).map_or(Ok(()), |at| deleted.add(*at, positions))
                })?;
            }
        }
        equality::apply(table, names, &by_equality, inputs, &mut deleted)?;
        Ok(deleted)
    }

    /// The positions in each of `files`, without any that a delete gave past the end of its file.
    pub fn into_positions<'f>(self, files: impl Iterator<Item = &'f LiveFile>) -> Vec<RoaringBitmap> {
        let within = |(mut positions, data): (RoaringBitmap, &LiveFile)| {
            positions.remove_range(u32::try_from(data.file.record_count).unwrap_or(u32::MAX)..);
            positions
        };
        self.positions.into_iter().zip(files).map(within).collect()
    }

    /// Marks rows of the file at position `at`.
    pub fn add(&mut self, at: usize, positions: impl IntoIterator<Item = u32>) -> Result<()> {
        let added = positions.into_iter().filter(|position| self.positions[at].insert(*position)).count();
        self.spend(added)
    }

    pub fn add_all(&mut self, at: usize, positions: &RoaringBitmap) -> Result<()> {
        self.positions[at] |= positions;
        self.spend(positions.serialized_size())
    }

    /// Counting takes time for each file, so it is done only as often as a sixteenth of the allowance can go.
    fn spend(&mut self, positions: usize) -> Result<()> {
        let (meter, left) = (&self.table.meter, self.credit.checked_sub(positions));
        self.credit = left.unwrap_or(meter.limit / 16 / POSITION_BYTES);
        if left.is_none() {
            // An array of positions may have as much room again, and a container's own size is not stored.
            let bytes = 4 * self.positions.iter().map(RoaringBitmap::serialized_size).sum::<usize>();
            self.charge = None;
            self.charge = Some(meter.charge(bytes, "The positions of the deleted rows")?);
        }
        Ok(())
    }
}
