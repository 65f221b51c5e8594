//! The checksum of the rows that some data files hold once their deletes are applied.

use std::collections::{BTreeMap, HashMap};

use arrow_schema::Fields;
use manifest::FileContent;
use roaring::RoaringBitmap;

use super::Ledger;
use super::digest::Digest;
use crate::column::Column;
use crate::deletes::equality::{by_fields, key_columns, room_for_keys};
use crate::deletes::{Deleted, positions};
use crate::read::{ParquetFile, Stored, Wanted};
use crate::{LiveFile, Result, Table};

/// Stands for a bag of rows, in whatever order.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Checksum {
    pub rows: u64,
    /// The rows that were passed over.
    pub deleted: u64,
    pub sum: u64,
}

/// Data files of one partition, and their deleted rows as the proof finds them.
pub(super) struct LiveRows<'a> {
    table: &'a Table<'a>,
    digest: Digest<'a>,
    columns: &'a [Column],
    pub files: Vec<&'a LiveFile>,
    deleted: Deleted<'a>,
}

impl<'a> LiveRows<'a> {
    pub fn load(
        table: &'a Table<'a>,
        digest: Digest<'a>,
        columns: &'a [Column],
        ledger: &'a Ledger,
        files: Vec<&'a LiveFile>,
    ) -> Result<Self> {
        let (mut deleted, mut deletes) =
            (Deleted::none(table, files.len()), BTreeMap::<_, (_, HashMap<_, Vec<_>>)>::new());
        for (at, data) in files.iter().enumerate() {
            for delete in ledger.deletes_of(data)? {
                let listing = (&delete.file.path, delete.file.content_offset, delete.sequence);
                let (_, targets) = deletes.entry(listing).or_insert_with(|| (delete, HashMap::new()));
                if delete.file.content == FileContent::PositionDeletes {
                    targets.entry(data.file.path.as_str()).or_default().push(at);
                }
            }
        }
        for (delete, targets) in deletes.values().filter(|(_, targets)| !targets.is_empty()) {
            if delete.file.is_vector() {
                let vector = positions::read_vector(table, &delete.file)?;
                targets.values().flatten().try_for_each(|at| deleted.add_all(*at, &vector))?;
                continue;
            }
            positions::for_each_run(table, delete, |path, rows| {
                let rows = rows.iter().filter_map(|row| u32::try_from(*row).ok());
                targets.get(path).into_iter().flatten().try_for_each(|at| deleted.add(*at, rows.clone()))
            })?;
        }
        let by_equality =
            deletes.into_values().filter(|(_, targets)| targets.is_empty()).map(|(delete, _)| delete);
        for (ids, deletes) in by_fields(by_equality) {
            let keys = Keys { table, digest: &digest, columns: key_columns(table, &ids)? };
            keys.mark(&deletes, &files, &mut deleted)?;
        }
        Ok(Self { table, digest, columns, files, deleted })
    }

    /// What adds each batch of the file at `at`, which has these `fields`, to `checksum`.
    pub fn tally<'t>(
        &'t self,
        at: usize,
        fields: &Fields,
        checksum: &'t mut Checksum,
    ) -> impl FnMut(&Stored) -> Result<()> + use<'t, 'a> {
        let (file, found) = (self.files[at], self.digest.find(self.columns, self.files[at], fields));
        move |stored: &Stored| {
            checksum.add(
                self.digest.rows(&found, file, stored, false)?,
                stored.position,
                &self.deleted.positions[at],
            );
            Ok(())
        }
    }

    /// Reads all of the files.
    pub fn add_all(&self, checksum: &mut Checksum) -> Result<()> {
        self.files
            .iter()
            .zip(&self.deleted.positions)
            .try_for_each(|(file, gone)| self.add(file, gone, checksum))
    }

    /// Reads another file, which has no deletes.
    pub fn add_undeleted(&self, file: &LiveFile, checksum: &mut Checksum) -> Result<()> {
        self.add(file, &RoaringBitmap::new(), checksum)
    }

    fn add(&self, listed: &LiveFile, deleted: &RoaringBitmap, checksum: &mut Checksum) -> Result<()> {
        read(self.table, &self.digest, self.columns, listed, false, |first, rows| {
            checksum.add(rows, first, deleted);
            Ok(())
        })
    }
}

impl Checksum {
    fn add(&mut self, rows: Vec<u64>, first: u32, deleted: &RoaringBitmap) {
        let gone = deleted.range(first..first + rows.len() as u32).map(|row| rows[(row - first) as usize]);
        let (count, sum) = gone.fold((0, 0_u64), |(count, sum), row| (count + 1, sum.wrapping_add(row)));
        (self.rows, self.deleted) = (self.rows + rows.len() as u64 - count, self.deleted + count);
        self.sum = rows.into_iter().fold(self.sum, u64::wrapping_add).wrapping_sub(sum);
    }
}

/// The keys of equality deletes on one set of fields.
struct Keys<'a> {
    table: &'a Table<'a>,
    digest: &'a Digest<'a>,
    columns: Vec<Column>,
}

impl Keys<'_> {
    /// Marks each row of `files` whose key is in a later one of `deletes`, taking as many keys at a time as fit.
    fn mark(&self, deletes: &[&LiveFile], files: &[&LiveFile], deleted: &mut Deleted) -> Result<()> {
        let (most, _room) = room_for_keys(self.table)?;
        let mut keys = foldhash::HashMap::<u64, i64>::default();
        let mut round = |keys: foldhash::HashMap<u64, i64>| {
            files.iter().enumerate().filter(|_| !keys.is_empty()).try_for_each(|(at, data)| {
                read(self.table, self.digest, &self.columns, data, true, |first, rows| {
                    let later = |key: &u64| keys.get(key).is_some_and(|sequence| *sequence > data.sequence);
                    deleted.add(at, (first..).zip(rows).filter(|(_, key)| later(key)).map(|(row, _)| row))
                })
            })
        };
        let mut oldest_first = deletes.to_vec();
        oldest_first.sort_by_key(|delete| delete.sequence);
        for delete in oldest_first {
            read(self.table, self.digest, &self.columns, delete, true, |_, rows| {
                keys.extend(rows.into_iter().map(|key| (key, delete.sequence)));
                if keys.len() < most { Ok(()) } else { round(std::mem::take(&mut keys)) }
            })?;
        }
        round(keys)
    }
}

/// Gives `each` the position of a batch's first row, and the number of each row.
fn read(
    table: &Table,
    digest: &Digest,
    columns: &[Column],
    listed: &LiveFile,
    of_keys: bool,
    mut each: impl FnMut(u32, Vec<u64>) -> Result<()>,
) -> Result<()> {
    listed.check_format(table)?;
    let file = ParquetFile::open(table, &listed.file)?;
    let found = digest.find(columns, listed, file.fields());
    let wanted = Wanted { columns: Some(found.iter().filter_map(|it| it.at).collect()), ..Wanted::default() };
    file.read(&wanted, |stored| each(stored.position, digest.rows(&found, listed, &stored, of_keys)?))
}
