//! Objects that were deleted or overwritten, kept so that they can be brought back.

use store::{Asked, Tx, params};
use uuid::Uuid;

use super::create::insert;
use super::{Due, get, write_row};
use crate::content::Content;
use crate::object::object_columns;
use crate::rows::Shelf;
use crate::{Object, blobs, usage};

/// An object in the trash.
#[derive(Debug, Clone)]
pub struct Trashed {
    pub key: String,
    /// When its retention began. Each of a key's objects has another time.
    pub trashed_at: i64,
    pub deleted_at: i64,
    pub object: Object,
}

/// Moves an object to the trash, and says whether there was one.
pub fn trash(tx: &mut Tx, table: Uuid, key: &str, now: i64) -> Result<bool, store::Error> {
    Ok(trash_all(tx, table, [key], now, now)? == 1)
}

/// The same for several, whose retention is to begin `at`. Counts them.
pub fn trash_all<'k>(
    tx: &mut Tx,
    table: Uuid,
    keys: impl IntoIterator<Item = &'k str>,
    now: i64,
    at: i64,
) -> Result<u64, store::Error> {
    let sql = concat!("DELETE FROM objects WHERE table_id = ?1 AND key = ?2 RETURNING ", object_columns!());
    let take = |key: &'k str| Ok((key, tx.ask(sql, params![table, key.as_bytes()], Object::from_row)?));
    let mut count = 0;
    for (key, taken) in keys.into_iter().map(take).collect::<Result<Vec<_>, store::Error>>()? {
        if let Some(object) = taken.one(tx)? {
            shelve(tx, table, key, &object, [at, now])?;
            count += 1;
        }
    }
    Ok(count)
}

fn shelve(tx: &mut Tx, table: Uuid, key: &str, object: &Object, times: [i64; 2]) -> Result<(), store::Error> {
    // Each time is later than the key's last, whatever the clocks say, so "trashed last" is exact.
    let sql = concat!(
        "INSERT INTO trash (table_id, key, ",
        object_columns!(),
        ", deleted_at, trashed_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?11, COALESCE(
            (SELECT MAX(trashed_at) + 1 FROM trash WHERE table_id = ?1 AND key = ?2 AND trashed_at >= ?10), ?10))"
    );
    write_row(tx, sql, table, key, object, &times)?;
    usage::moved(tx, table, &object.content, Some(Shelf::Objects), Some(Shelf::Trash));
    Ok(())
}

/// The object of `key` that was trashed last.
pub fn trashed(tx: &mut Tx, table: Uuid, key: &str) -> Result<Option<Object>, store::Error> {
    ask_trashed(tx, table, key)?.one(tx)
}

/// The same, without waiting.
pub fn ask_trashed(tx: &mut Tx, table: Uuid, key: &str) -> Result<Asked<Object>, store::Error> {
    let sql = concat!(
        "SELECT ",
        object_columns!(),
        " FROM trash WHERE table_id = ?1 AND key = ?2 ORDER BY trashed_at DESC LIMIT 1"
    );
    tx.ask(sql, params![table, key.as_bytes()], Object::from_row)
}

/// Brings back the object that was trashed last, unless the key holds one. Returns what it holds now.
pub fn restore(tx: &mut Tx, table: Uuid, key: &str) -> Result<Option<Object>, store::Error> {
    let sql = concat!(
        "SELECT trashed_at, ",
        object_columns!(),
        " FROM trash WHERE table_id = ?1 AND key = ?2 ORDER BY trashed_at DESC LIMIT 1 FOR UPDATE"
    );
    let last =
        tx.one(sql, params![table, key.as_bytes()], |row| Ok((row.take::<i64>()?, Object::from_row(row)?)))?;
    match last {
        Some((at, object)) if put_back(tx, table, key, at, &object)? => Ok(Some(object)),
        _ => get(tx, table, key),
    }
}

/// Brings back one object as if it were written `now`, and says whether it did: it may be gone, or its key taken.
pub fn undelete(tx: &mut Tx, table: Uuid, trashed: &Trashed, now: i64) -> Result<bool, store::Error> {
    let Trashed { key, trashed_at, object, .. } = trashed;
    let sql = "SELECT 1 FROM trash WHERE table_id = ?1 AND key = ?2 AND trashed_at = ?3 AND version = ?4 FOR UPDATE";
    Ok(tx.exists(sql, params![table, key.as_bytes(), trashed_at, object.version])?
        && put_back(tx, table, key, *trashed_at, &Object { modified_at: now, ..object.clone() })?)
}

/// Moves a locked row of the trash to its key, unless that holds an object.
fn put_back(tx: &mut Tx, table: Uuid, key: &str, at: i64, object: &Object) -> Result<bool, store::Error> {
    if insert(tx, table, key, object)?.count(tx)? == 0 {
        return Ok(false);
    }
    let sql = "DELETE FROM trash WHERE table_id = ?1 AND key = ?2 AND trashed_at = ?3 AND version = ?4";
    tx.execute(sql, params![table, key.as_bytes(), at, object.version])?;
    usage::moved(tx, table, &object.content, Some(Shelf::Trash), Some(Shelf::Objects));
    Ok(true)
}

/// Up to `limit` of a table's trashed objects, by key and time, from the first after `after`.
pub fn list_trash(
    tx: &mut Tx,
    table: Uuid,
    (key, at): (&str, i64),
    limit: usize,
) -> Result<Vec<Trashed>, store::Error> {
    let sql = concat!(
        "SELECT key, trashed_at, COALESCE(deleted_at, trashed_at), ",
        object_columns!(),
        " FROM trash WHERE table_id = ?1 AND (key, trashed_at) > (?2, ?3) ORDER BY key, trashed_at LIMIT ?4"
    );
    tx.all(sql, params![table, key.as_bytes(), at, limit], |row| {
        let (key, trashed_at, deleted_at) = (row.take()?, row.take()?, row.take()?);
        Ok(Trashed { key, trashed_at, deleted_at, object: Object::from_row(row)? })
    })
}

/// Does [`restore`] for every key that was trashed at or after `since`, and counts what came back.
/// The caller holds the table's row, so nothing is trashed meanwhile.
pub fn restore_since(tx: &mut Tx, table: Uuid, since: i64) -> Result<u64, store::Error> {
    // Locks the rows, without fetching them.
    tx.execute(
        "UPDATE trash SET size = size WHERE table_id = ?1 AND trashed_at >= ?2",
        params![table, since],
    )?;
    let copy = concat!(
        "INSERT INTO objects (table_id, key, ",
        object_columns!(),
        ") SELECT table_id, key, ",
        object_columns!(),
        " FROM trash t WHERE table_id = ?1 AND trashed_at >= ?2 AND NOT EXISTS (SELECT 1 FROM trash later
            WHERE later.table_id = ?1 AND later.key = t.key AND later.trashed_at > t.trashed_at)
        ON CONFLICT DO NOTHING"
    );
    tx.execute(copy, params![table, since])?;
    let delete = "DELETE FROM trash WHERE table_id = ?1 AND trashed_at >= ?2 AND EXISTS
        (SELECT 1 FROM objects o WHERE o.table_id = ?1 AND o.key = trash.key AND o.version = trash.version)
        RETURNING content";
    let restored: Vec<Content> = tx.all(delete, params![table, since], store::Row::take)?;
    for content in &restored {
        usage::moved(tx, table, content, Some(Shelf::Trash), Some(Shelf::Objects));
    }
    Ok(restored.len() as u64)
}

/// Deletes a trashed object for good, and says whether it was still there.
pub fn discard(tx: &mut Tx, due: &Due, now: i64) -> Result<bool, store::Error> {
    let sql = "DELETE FROM trash WHERE table_id = ?1 AND key = ?2 AND version = ?3 AND trashed_at = ?4
        RETURNING content";
    Ok(blobs::delete_naming(
        tx,
        (due.table, Shelf::Trash),
        sql,
        params![due.table, due.key.as_bytes(), due.version, due.at],
        now,
    )? > 0)
}
