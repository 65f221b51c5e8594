//! Walks every row that names blobs.

use store::{Tx, params};
use uuid::Uuid;

use crate::content::Content;

/// Where such a row is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shelf {
    Objects,
    Trash,
    Parts,
}

/// Each query gives a page in the order of its first columns, after the values given for that many of them.
const PAGES: [(Shelf, usize, &str); 3] = [
    (
        Shelf::Objects,
        2,
        "SELECT table_id, key, 0, table_id, table_id, content FROM objects
        WHERE (table_id, key) > (?1, ?2) ORDER BY table_id, key LIMIT 1024",
    ),
    (
        Shelf::Trash,
        4,
        "SELECT table_id, key, trashed_at, version, table_id, content FROM trash
        WHERE (table_id, key, trashed_at, version) > (?1, ?2, ?3, ?4)
        ORDER BY table_id, key, trashed_at, version LIMIT 1024",
    ),
    (
        Shelf::Parts,
        3,
        "SELECT upload, key, number, upload, table_id, content FROM parts
        JOIN uploads ON id = upload WHERE (upload, key, number) > (?1, ?2, ?3)
        ORDER BY upload, number LIMIT 1024",
    ),
];

/// Visits the table, key and content of each object, trashed object and part.
pub(crate) fn for_each_row(
    tx: &mut Tx,
    mut visit: impl FnMut(Shelf, Uuid, &[u8], &Content),
) -> Result<(), store::Error> {
    for (shelf, width, sql) in PAGES {
        let mut next = Some((Uuid::nil(), Vec::<u8>::new(), 0_i64, Uuid::nil()));
        while let Some(after) = next.take() {
            tx.all(sql, &params![after.0, after.1, after.2, after.3][..width], |row| {
                let (_, key, ..) = next.insert((row.take()?, row.take()?, row.take()?, row.take()?));
                // A row whose content cannot be read names no blob, and a check reports it.
                if let (table, Ok(content)) = (row.take()?, row.take()) {
                    visit(shelf, table, key, &content);
                }
                Ok(())
            })?;
        }
    }
    Ok(())
}
