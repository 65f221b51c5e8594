//! Changes the paths in Avro files, and the sizes that follow from them. Nothing else changes.

use crate::avro::patch::{Row, Slot, patch};
use crate::avro::{Cursor, IdsByName};
use crate::manifest::{self, Columns, DATA_FILE, FILE_PATH, FILE_SIZE, STATUS, by_column};
use crate::{Error, FileContent, PATH_COLUMNS, Status, list};

const MANIFEST_PATH: i32 = 500;
const MANIFEST_LENGTH: i32 = 501;
const ADDED_SNAPSHOT: i32 = 503;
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
}

/// The sizes and offsets of a file that was written anew.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout {
    /// Of the whole file.
    pub size: i64,
    /// Where a reader may start.
    pub split_offsets: Vec<i64>,
    /// The bytes of each column, by field id.
    pub column_sizes: Vec<(i32, i64)>,
}

/// Rewrites a manifest list. `moved` is given each manifest's path and the snapshot that added it, and
/// answers with its new path and length.
pub fn list<P: AsRef<str>, E: From<Error>>(
    bytes: &[u8],
    mut moved: impl FnMut(&str, Option<i64>) -> Result<(P, i64), E>,
) -> Result<Vec<u8>, E> {
    patch(bytes, list::IDS, None, |row, out| {
        let path = row.get(MANIFEST_PATH, Cursor::string)?.ok_or(Error::Missing("manifest_path"))?;
        let (path, length) = moved(path, row.get(ADDED_SNAPSHOT, Cursor::long)?)?;
        for slot in &row.0 {
            match slot.id {
                Some(MANIFEST_PATH) => slot.put_bytes(out, path.as_ref().as_bytes())?,
                Some(MANIFEST_LENGTH) => slot.put_long(out, length)?,
                _ => slot.keep(out),
            }
        }
        Ok(())
    })
}

/// Rewrites a manifest. `visit` sees every entry, and gives the layout of a file that was written anew.
pub fn manifest<'l, E: From<Error>>(
    bytes: &[u8],
    moved: impl Fn(&str) -> Result<String, E>,
    mut visit: impl FnMut(Listed<'_>) -> Result<Option<&'l Layout>, E>,
) -> Result<Vec<u8>, E> {
    patch(bytes, manifest::IDS, Some(DATA_FILE), |row, out| {
        let listed = Listed {
            status: Status::from_code(row.get(STATUS, Cursor::long)?)?,
            content: manifest::content(row.get(CONTENT, Cursor::long)?)?,
            path: row.get(FILE_PATH, Cursor::string)?.ok_or(Error::Missing("file_path"))?,
            size: row.get(FILE_SIZE, Cursor::long)?.ok_or(Error::Missing("file_size_in_bytes"))?,
        };
        let layout = visit(listed)?;
        for slot in &row.0 {
            match (slot.id, layout) {
                (Some(FILE_PATH | REFERENCED_FILE), _) => put_path(slot, out, &moved)?,
                (Some(LOWER_BOUNDS | UPPER_BOUNDS), _) if listed.content == FileContent::PositionDeletes => {
                    put_bounds(row, slot, out, |bound| moved(std::str::from_utf8(bound).ok()?).ok())?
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
/// cut short within it, or they spell it in two ways, as `s3` and `s3a`, both go.
fn put_bounds(
    row: &Row<'_>,
    slot: &Slot<'_>,
    out: &mut Vec<u8>,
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
