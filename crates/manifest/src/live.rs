//! The files that a manifest keeps alive, without decoding anything else.

use crate::avro::{Container, Cursor, Schema};
use crate::manifest::{DATA_FILE, FILE_PATH, IDS, STATUS};
use crate::{Error, Result, Status};

/// Calls `each` with the path of every ADDED and EXISTING entry. After an error, what it saw is incomplete.
pub fn live_paths(manifest: &[u8], mut each: impl FnMut(&str)) -> Result<()> {
    let mut records = Container::parse(manifest, IDS)?.records();
    while let Some((status, path)) = records.read(entry)? {
        if status.is_live() {
            each(path);
        }
    }
    Ok(())
}

fn entry<'a>(cursor: &mut Cursor<'a>, schema: &Schema) -> Result<(Status, &'a str)> {
    let (mut status, mut path) = (None, None);
    for field in cursor.record(schema)? {
        match field.id {
            Some(STATUS) => status = cursor.long(&field.schema)?,
            Some(DATA_FILE) => {
                for field in cursor.record(&field.schema)? {
                    match field.id {
                        Some(FILE_PATH) => path = cursor.string(&field.schema)?,
                        _ => cursor.skip(&field.schema)?,
                    }
                }
            }
            _ => cursor.skip(&field.schema)?,
        }
    }
    let status = Status::from_code(status)?;
    Ok((status, path.ok_or(Error::Missing("file_path"))?))
}
