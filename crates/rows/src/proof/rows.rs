//! The checksum of the rows that some data files hold once their deletes are applied.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_schema::Fields;
use roaring::RoaringBitmap;

use super::Ledger;
use super::digest::Digest;
use super::receipt::{Proved, is_by_equality, prints};
use crate::column::Column;
use crate::deletes::equality::{by_fields, key_columns, room_for_keys};
use crate::deletes::{Deleted, positions};
use crate::read::{ParquetFile, Stored, Wanted};
use crate::row_map::Numbers;
use crate::{LiveFile, Result, Table};

/// Stands for a bag of rows, in whatever order.
#[derive(Default)]
pub(super) struct Checksum {
    pub rows: u64,
    /// The rows that were passed over.
    pub deleted: u64,
    pub sum: u64,
    /// With these, each row counts together with its number, which proves a rewrite's map of its rows too.
    numbers: Option<Numbers>,
}

/// Data files of one partition, and their deleted rows as the proof finds them.
pub(super) struct LiveRows<'a> {
    table: &'a Table<'a>,
    digest: Digest<'a>,
    columns: &'a [Column],
    pub files: Vec<&'a LiveFile>,
    /// For each file: its deletes, and the rows that those of them delete that go by position.
    deletes: Vec<Vec<Arc<LiveFile>>>,
    by_position: Vec<RoaringBitmap>,
    deleted: Deleted<'a>,
}

impl<'a> LiveRows<'a> {
    pub fn load(
        table: &'a Table<'a>,
        digest: Digest<'a>,
        columns: &'a [Column],
        ledger: &Ledger,
        files: Vec<&'a LiveFile>,
    ) -> Result<Self> {
        let deletes = files.iter().map(|data| ledger.deletes_of(data)).collect::<Result<Vec<_>>>()?;
        let mut distinct = BTreeMap::<_, (&LiveFile, HashMap<_, Vec<_>>)>::new();
        for (at, delete) in
            deletes.iter().enumerate().flat_map(|(at, own)| own.iter().map(move |it| (at, it)))
        {
            let listing = (&delete.file.path, delete.file.content_offset, delete.sequence);
            let (_, targets) = distinct.entry(listing).or_insert_with(|| (delete, HashMap::new()));
            if !is_by_equality(delete) {
                targets.entry(files[at].file.path.as_str()).or_default().push(at);
            }
        }
        let (by_equality, others): (Vec<_>, Vec<_>) =
            distinct.into_values().partition(|(it, _)| is_by_equality(it));
        let mut deleted = Deleted::none(table, files.len());
        for (delete, targets) in others {
            if delete.file.is_vector() {
                let vector = positions::read_vector(table, &delete.file)?;
                targets.values().flatten().try_for_each(|at| deleted.add_all(*at, &vector))?;
                continue;
            }
            positions::for_each_run(table, &delete.file, |path, rows| {
                let rows = rows.iter().filter_map(|row| u32::try_from(*row).ok());
                targets.get(path).into_iter().flatten().try_for_each(|at| deleted.add(*at, rows.clone()))
            })?;
        }
        let by_position = deleted.positions.clone();
        for (ids, deletes) in by_fields(by_equality.into_iter().map(|(delete, _)| delete)) {
            let keys = Keys { table, digest: &digest, columns: key_columns(table, &ids)? };
            keys.mark(&deletes, &files, &mut deleted)?;
        }
        Ok(Self { table, digest, columns, files, deletes, by_position, deleted })
    }

    /// What a receipt holds of each file.
    pub fn into_proved(self) -> Vec<Proved> {
        let deleted = self.deleted.into_positions(self.files.iter().copied());
        let each = self.files.iter().zip(&self.deletes).zip(deleted.into_iter().zip(self.by_position));
        let proved =
            |((data, deletes), (deleted, by_position)): ((&&LiveFile, &Vec<_>), (_, RoaringBitmap))| Proved {
                path: data.file.path.clone(),
                prints: prints(data, deletes, i64::MAX),
                by_position: by_position & &deleted,
                deleted,
            };
        each.map(proved).collect()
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
            )
        }
    }

    /// Takes further rows of each file as deleted.
    pub fn pass_over<'g>(&mut self, gone: impl Fn(&str) -> Option<&'g RoaringBitmap>) -> Result<()> {
        let all = self.files.iter().enumerate().filter_map(|(at, data)| Some((at, gone(&data.file.path)?)));
        Vec::from_iter(all).into_iter().try_for_each(|(at, rows)| self.deleted.add_all(at, rows))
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
            checksum.add(rows, first, deleted)
        })
    }
}

impl Checksum {
    pub fn numbered(numbers: Numbers) -> Self {
        Self { numbers: Some(numbers), ..Self::default() }
    }

    fn add(&mut self, mut rows: Vec<u64>, first: u32, deleted: &RoaringBitmap) -> Result<()> {
        let (count, mut positions) = (rows.len(), first..);
        let mut gone = deleted.range(first..first + count as u32).peekable();
        if gone.peek().is_some() {
            rows.retain(|_| positions.next().and_then(|row| gone.next_if_eq(&row)).is_none());
        }
        (self.rows, self.deleted) =
            (self.rows + rows.len() as u64, self.deleted + (count - rows.len()) as u64);
        if let Some(numbers) = &mut self.numbers {
            let numbers = numbers.take(rows.len())?;
            rows.iter_mut().zip(numbers).for_each(|(row, number)| *row = row.wrapping_mul(number << 1 | 1));
        }
        self.sum = rows.into_iter().fold(self.sum, u64::wrapping_add);
        Ok(())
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
    let file = ParquetFile::open(table, &listed.file)?;
    let found = digest.find(columns, listed, file.fields());
    let wanted = Wanted { columns: Some(found.iter().filter_map(|it| it.at).collect()), ..Wanted::default() };
    file.read(&wanted, |stored| each(stored.position, digest.rows(&found, listed, &stored, of_keys)?))
}
