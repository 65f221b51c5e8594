//! Changes the paths in Avro files, and the sizes and counts that its caller gives. Nothing else changes.

use std::borrow::Cow;

use crate::avro::patch::{Row, Slot, patch};
use crate::avro::{Cursor, IdsByName};
use crate::manifest::{self, Columns, DATA_FILE, FILE_PATH, FILE_SIZE, STATUS, by_column};
use crate::{Error, FileContent, PATH_COLUMNS, Status, list};

const MANIFEST_PATH: i32 = 500;
const MANIFEST_LENGTH: i32 = 501;
const ADDED_SNAPSHOT: i32 = 503;
/// The counts of files and of rows, each for the entries that are existing, added and deleted.
const COUNTS: [[i32; 3]; 2] = [[505, 504, 506], [513, 512, 514]];
const FILE_FORMAT: i32 = 101;
const RECORD_COUNT: i32 = 103;
/// Of values, nulls and NaNs.
const VALUE_COUNTS: [i32; 3] = [109, 110, 137];
const COLUMN_SIZES: i32 = 108;
const LOWER_BOUNDS: i32 = 125;
const UPPER_BOUNDS: i32 = 128;
const SPLIT_OFFSETS: i32 = 132;
const CONTENT: i32 = 134;
const REFERENCED_FILE: i32 = 143;
const DELETE_PATH: i32 = PATH_COLUMNS[0];
const DELETE_IDS: IdsByName = &[("file_path", DELETE_PATH)];

/// What a manifest says of one file.
#[derive(Debug, Clone, Copy)]
pub struct Listed<'a> {
    /// The entry's status.
    pub status: Status,
    /// What the file holds.
    pub content: FileContent,
    /// Where it is.
    pub path: &'a str,
    /// Its recorded size in bytes.
    pub size: i64,
    /// Its format, in the writer's letter case.
    pub format: &'a str,
    /// Its recorded number of rows.
    pub rows: i64,
}

/// How many files, and how many rows, a manifest's entries of each [`Status`] have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts([[i64; 3]; 2]);

impl Counts {
    /// Counts one entry.
    pub fn add(&mut self, status: Status, rows: i64) {
        let [files, all_rows] = &mut self.0;
        files[status as usize] += 1;
        all_rows[status as usize] = all_rows[status as usize].saturating_add(rows);
    }

    /// The number of entries.
    pub fn entries(&self) -> i64 {
        self.0[0].iter().sum()
    }

    fn of_field(&self, id: i32) -> Option<i64> {
        COUNTS
            .iter()
            .flatten()
            .zip(self.0.iter().flatten())
            .find(|(field, _)| **field == id)
            .map(|(_, count)| *count)
    }
}

/// What a list is to say of a manifest.
#[derive(Debug, Clone, Default)]
pub struct Moved {
    /// Where it is now.
    pub path: String,
    /// Its size in bytes.
    pub length: i64,
    /// `None` leaves the list's own.
    pub counts: Option<Counts>,
}

/// The sizes and offsets of a file that was written anew, or that its writer recorded wrongly.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout {
    /// Of the whole file.
    pub size: i64,
    /// Where a reader may start.
    pub split_offsets: Vec<i64>,
    /// The bytes of each column, by field id.
    pub column_sizes: Vec<(i32, i64)>,
    /// Its number of rows, if they were counted.
    pub rows: Option<i64>,
    /// The least and the greatest path in position deletes, if those have changed their order.
    pub paths: Option<[String; 2]>,
}

/// Rewrites a manifest list. `moved` is given each manifest's path and the snapshot that added it.
pub fn list<'m, E: From<Error>>(
    bytes: &[u8],
    mut moved: impl FnMut(&str, Option<i64>) -> Result<&'m Moved, E>,
) -> Result<Vec<u8>, E> {
    patch(bytes, list::IDS, None, |row, out| {
        let path = row.get(MANIFEST_PATH, Cursor::string)?.ok_or(Error::Missing("manifest_path"))?;
        let Moved { path, length, counts } = moved(path, row.get(ADDED_SNAPSHOT, Cursor::long)?)?;
        for slot in &row.0 {
            match slot.id {
                Some(MANIFEST_PATH) => slot.put_bytes(out, path.as_bytes())?,
                Some(MANIFEST_LENGTH) => slot.put_long(out, *length)?,
                id => match id.zip(*counts).and_then(|(id, counts)| counts.of_field(id)) {
                    Some(count) => slot.put_long(out, count)?,
                    None => slot.keep(out),
                },
            }
        }
        Ok(())
    })
}

/// Rewrites a manifest. `visit` sees every entry, and gives the layout of a file if that is not as recorded.
/// `moved_bound` changes only the prefix of a path, which may be cut short.
pub fn manifest<'l, E: From<Error>>(
    bytes: &[u8],
    moved: impl Fn(&str) -> Result<String, E>,
    moved_bound: impl Fn(&str) -> Option<String>,
    mut visit: impl FnMut(Listed<'_>) -> Result<Option<Cow<'l, Layout>>, E>,
) -> Result<Vec<u8>, E> {
    patch(bytes, manifest::IDS, Some(DATA_FILE), |row, out| {
        let listed = Listed {
            status: Status::from_code(row.get(STATUS, Cursor::long)?)?,
            content: manifest::content(row.get(CONTENT, Cursor::long)?)?,
            path: row.get(FILE_PATH, Cursor::string)?.ok_or(Error::Missing("file_path"))?,
            size: row.get(FILE_SIZE, Cursor::long)?.ok_or(Error::Missing("file_size_in_bytes"))?,
            format: row.get(FILE_FORMAT, Cursor::string)?.unwrap_or_default(),
            rows: row.get(RECORD_COUNT, Cursor::long)?.unwrap_or_default(),
        };
        let layout = visit(listed)?;
        let layout = layout.as_deref();
        let other_rows = layout.and_then(|it| it.rows).filter(|rows| *rows != listed.rows);
        for slot in &row.0 {
            match (slot.id, layout) {
                (Some(FILE_PATH | REFERENCED_FILE), _) => put_path(slot, out, &moved)?,
                (Some(LOWER_BOUNDS | UPPER_BOUNDS), _) if listed.content == FileContent::PositionDeletes => {
                    let exact = layout.and_then(|it| it.paths.as_ref());
                    put_bounds(row, slot, out, exact, |bound| moved_bound(std::str::from_utf8(bound).ok()?))?
                }
                (Some(RECORD_COUNT), _) if let Some(rows) = other_rows => slot.put_long(out, rows)?,
                (Some(id), _) if other_rows.is_some() && VALUE_COUNTS.contains(&id) => {
                    slot.put_items(out, &[], |_, _, ()| Ok(()))?
                }
                (Some(FILE_SIZE), Some(layout)) => slot.put_long(out, layout.size)?,
                (Some(SPLIT_OFFSETS), Some(layout)) => put_offsets(slot, out, layout)?,
                (Some(COLUMN_SIZES), Some(layout)) => put_column_sizes(slot, out, layout)?,
                _ => slot.keep(out),
            }
        }
        Ok(())
    })
}

/// Rewrites a position delete file in Avro format.
pub fn position_deletes<E: From<Error>>(
    bytes: &[u8],
    moved: impl Fn(&str) -> Result<String, E>,
) -> Result<Vec<u8>, E> {
    patch(bytes, DELETE_IDS, None, |row, out| {
        row.get(DELETE_PATH, Cursor::string)?.ok_or(Error::Missing("file_path"))?;
        for slot in &row.0 {
            match slot.id {
                Some(DELETE_PATH) => put_path(slot, out, &moved)?,
                _ => slot.keep(out),
            }
        }
        Ok(())
    })
}

fn put_path<E: From<Error>>(
    slot: &Slot<'_>,
    out: &mut Vec<u8>,
    moved: impl Fn(&str) -> Result<String, E>,
) -> Result<(), E> {
    // DuckDB writes an empty string where an entry references no data file.
    match slot.read(Cursor::string)?.filter(|path| !path.is_empty()) {
        Some(path) => slot.put_bytes(out, moved(path)?.as_bytes())?,
        None => slot.keep(out),
    }
    Ok(())
}

/// A change of prefix keeps the order of paths, so bounds that share the prefix stay bounds. If either was
/// cut short within it, or they spell it in two ways, as `s3` and `s3a`, both go. `exact` ones take the place of any.
fn put_bounds(
    row: &Row<'_>,
    slot: &Slot<'_>,
    out: &mut Vec<u8>,
    exact: Option<&[String; 2]>,
    moved: impl Fn(&[u8]) -> Option<String>,
) -> crate::Result<()> {
    let old = slot.read(|cursor, schema| by_column(cursor, schema, Columns::All, Cursor::bytes))?;
    if !PATH_COLUMNS.iter().any(|&column| old.get(column).is_some()) {
        slot.keep(out);
        return Ok(());
    }
    let other = if slot.id == Some(LOWER_BOUNDS) { UPPER_BOUNDS } else { LOWER_BOUNDS };
    let other =
        row.get(other, |cursor, schema| by_column(cursor, schema, Columns::All, Cursor::bytes).map(Some))?;
    let new_bound = |&(column, bound): &(i32, &[u8])| {
        if !PATH_COLUMNS.contains(&column) {
            return Some((column, bound.to_vec()));
        }
        if let Some(exact) = exact {
            return Some((column, exact[usize::from(slot.id == Some(UPPER_BOUNDS))].clone().into_bytes()));
        }
        let other = *other.as_ref()?.get(column)?;
        let shared = bound.iter().zip(other).take_while(|(a, b)| a == b).count();
        moved(&bound[..bound[..shared].iter().rposition(|&byte| byte == b'/')?])?;
        moved(other)?;
        Some((column, moved(bound)?.into_bytes()))
    };
    let new: Vec<_> = old.as_slice().iter().filter_map(new_bound).collect();
    slot.put_items(out, &new, |out, pair, (column, bound)| {
        pair.put_pair(out, *column, |out, value| value.put_bytes(out, bound))
    })
}

fn put_offsets(slot: &Slot<'_>, out: &mut Vec<u8>, layout: &Layout) -> crate::Result<()> {
    if slot.read(|cursor, schema| cursor.items(schema, Cursor::long))?.is_none_or(|old| old.is_empty()) {
        slot.keep(out);
        return Ok(());
    }
    slot.put_items(out, &layout.split_offsets, |out, item, &offset| item.put_long(out, offset))
}

fn put_column_sizes(slot: &Slot<'_>, out: &mut Vec<u8>, layout: &Layout) -> crate::Result<()> {
    let old = slot.read(|cursor, schema| by_column(cursor, schema, Columns::All, Cursor::long))?;
    if old.as_slice().is_empty() {
        slot.keep(out);
        return Ok(());
    }
    let new: Vec<_> = layout.column_sizes.iter().filter(|(column, _)| old.get(*column).is_some()).collect();
    slot.put_items(out, &new, |out, pair, &&(column, size)| {
        pair.put_pair(out, column, |out, value| value.put_long(out, size))
    })
}
