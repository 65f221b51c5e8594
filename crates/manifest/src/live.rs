//! The files that a manifest keeps alive, without decoding anything else.

use crate::avro::{Container, Cursor, Schema};
use crate::manifest::{DATA_FILE, FILE_PATH, FILE_SIZE, IDS, STATUS};
use crate::{Error, Result, Status};

/// Calls `each` with the path of every ADDED and EXISTING entry. After an error, what it saw is incomplete.
pub fn live_paths(manifest: &[u8], mut each: impl FnMut(&str)) -> Result<()> {
    live_files(manifest, |path, _| each(path))
}

/// Like [`live_paths`], with the size in bytes that each entry records.
pub fn live_files(manifest: &[u8], mut each: impl FnMut(&str, i64)) -> Result<()> {
    let mut records = Container::parse(manifest, IDS)?.records();
    while let Some((status, path, size)) = records.read(entry)? {
        if status.is_live() {
            each(path, size);
        }
    }
    Ok(())
}

fn entry<'a>(cursor: &mut Cursor<'a>, schema: &Schema) -> Result<(Status, &'a str, i64)> {
    let (mut status, mut path, mut size) = (None, None, None);
    for field in cursor.record(schema)? {
        match field.id {
            Some(STATUS) => status = cursor.long(&field.schema)?,
            Some(DATA_FILE) => {
                for field in cursor.record(&field.schema)? {
                    match field.id {
                        Some(FILE_PATH) => path = cursor.string(&field.schema)?,
                        Some(FILE_SIZE) => size = cursor.long(&field.schema)?,
                        _ => cursor.skip(&field.schema)?,
                    }
                }
            }
            _ => cursor.skip(&field.schema)?,
        }
    }
    let status = Status::from_code(status)?;
    Ok((status, path.ok_or(Error::Missing("file_path"))?, size.ok_or(Error::Missing("file_size_in_bytes"))?))
}
