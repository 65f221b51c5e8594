//! What each key of each table holds. Every function runs inside the caller's transaction.
//!
//! A row owns one reference to each of its blobs. Rows move between the index and the trash by
//! `DELETE ... RETURNING`, so that of two racing transactions only one gets the references.

mod create;
mod due;
mod existing;
mod held;
mod list;
mod trash;

pub use create::{Creation, create, create_missing, send_create};
pub use due::{Due, expired, trashed_before};
pub use existing::Existing;
pub use held::{get_many, held, trash_page};
pub use list::{Entry, ListQuery, Listed, Page, list};
use store::{Asked, Sent, Tx, params};
pub use trash::{
    Trashed, ask_trashed, discard, list_trash, restore, restore_since, trash, trash_all, trashed, undelete,
};
use uuid::Uuid;

use crate::object::object_columns;
use crate::rows::Shelf;
use crate::{Checksum, Object, blobs, multipart};

/// The object under `key`.
pub fn get(tx: &mut Tx, table: Uuid, key: &str) -> Result<Option<Object>, store::Error> {
    ask(tx, table, key)?.one(tx)
}

/// The same, without waiting.
pub fn ask(tx: &mut Tx, table: Uuid, key: &str) -> Result<Asked<Object>, store::Error> {
    let sql = concat!("SELECT ", object_columns!(), " FROM objects WHERE table_id = ?1 AND key = ?2");
    tx.ask(sql, params![table, key.as_bytes()], Object::from_row)
}

/// Like [`get`], and the object stays until the transaction ends. An absent key is not held free.
pub fn lock(tx: &mut Tx, table: Uuid, key: &str) -> Result<Option<Object>, store::Error> {
    Ok(lock_all(tx, table, [key])?.pop().flatten())
}

/// The same for several keys at once.
pub fn lock_all<'k>(
    tx: &mut Tx,
    table: Uuid,
    keys: impl IntoIterator<Item = &'k str>,
) -> Result<Vec<Option<Object>>, store::Error> {
    let sql =
        concat!("SELECT ", object_columns!(), " FROM objects WHERE table_id = ?1 AND key = ?2 FOR UPDATE");
    let asked = keys.into_iter().map(|key| tx.ask(sql, params![table, key.as_bytes()], Object::from_row));
    asked.collect::<Result<Vec<_>, _>>()?.into_iter().map(|asked| asked.one(tx)).collect()
}

/// Up to `limit` objects of a table with their keys, in order from the first key after `after`.
pub fn page(
    tx: &mut Tx,
    table: Uuid,
    after: &str,
    limit: usize,
) -> Result<Vec<(String, Object)>, store::Error> {
    let sql = concat!(
        "SELECT key, ",
        object_columns!(),
        " FROM objects WHERE table_id = ?1 AND key > ?2 ORDER BY key LIMIT ?3"
    );
    tx.all(sql, params![table, after.as_bytes(), limit], |row| Ok((row.take()?, Object::from_row(row)?)))
}

/// Deletes an object for good, and says whether there was one.
pub fn remove(tx: &mut Tx, table: Uuid, key: &str, now: i64) -> Result<bool, store::Error> {
    let sql = "DELETE FROM objects WHERE table_id = ?1 AND key = ?2 RETURNING content";
    Ok(blobs::delete_naming(tx, (table, Shelf::Objects), sql, params![table, key.as_bytes()], now)? > 0)
}

/// Deletes for good the objects whose keys lie from `first` to `last`, and counts them.
pub fn remove_range(
    tx: &mut Tx,
    table: Uuid,
    [first, last]: [&str; 2],
    now: i64,
) -> Result<u64, store::Error> {
    let sql = "DELETE FROM objects WHERE table_id = ?1 AND key >= ?2 AND key <= ?3 RETURNING content";
    blobs::delete_naming(
        tx,
        (table, Shelf::Objects),
        sql,
        params![table, first.as_bytes(), last.as_bytes()],
        now,
    )
}

/// Deletes an object that a metadata log no longer names. A client's log may name any file, so only a
/// document from [`Objects::stage_document`](crate::Objects::stage_document) skips the trash.
pub fn retire(tx: &mut Tx, table: Uuid, key: &str, now: i64) -> Result<(), store::Error> {
    let is_ours = lock(tx, table, key)?.is_some_and(|object| object.content.is_document());
    if is_ours { remove(tx, table, key, now) } else { trash(tx, table, key, now) }.map(drop)
}

/// Lets reclaim take an object once the time `at` has come. Until then nothing about it changes.
pub fn expire_at(tx: &mut Tx, table: Uuid, key: &str, at: i64) -> Result<(), store::Error> {
    let sql = "UPDATE objects SET expires_at = ?3 WHERE table_id = ?1 AND key = ?2";
    tx.send(sql, params![table, key.as_bytes(), at]).map(drop)
}

/// Undoes [`expire_at`].
pub fn keep(tx: &mut Tx, table: Uuid, key: &str) -> Result<(), store::Error> {
    let sql = "UPDATE objects SET expires_at = NULL WHERE table_id = ?1 AND key = ?2";
    tx.send(sql, params![table, key.as_bytes()]).map(drop)
}

/// Deletes an expired object for good, unless its key has been written since.
pub fn remove_expired(tx: &mut Tx, due: &Due, now: i64) -> Result<bool, store::Error> {
    let sql = "DELETE FROM objects WHERE table_id = ?1 AND key = ?2 AND version = ?3 AND expires_at = ?4
        RETURNING content";
    Ok(blobs::delete_naming(
        tx,
        (due.table, Shelf::Objects),
        sql,
        params![due.table, due.key.as_bytes(), due.version, due.at],
        now,
    )? > 0)
}

/// When a table's newest object or part was written. This reads all of the table's rows.
pub fn last_write(tx: &mut Tx, table: Uuid) -> Result<Option<i64>, store::Error> {
    let sql = "SELECT MAX(modified_at) FROM objects WHERE table_id = ?1
        UNION ALL SELECT MAX(touched_at) FROM uploads WHERE table_id = ?1";
    Ok(tx.all(sql, params![table], store::Row::take::<Option<i64>>)?.into_iter().flatten().max())
}

/// Deletes for good up to `limit` each of a table's objects, trashed objects and uploads, and counts
/// them. At zero the table has nothing left.
pub fn purge(tx: &mut Tx, table: Uuid, limit: usize, now: i64) -> Result<u64, store::Error> {
    let objects = "DELETE FROM objects WHERE table_id = ?1 AND key IN
        (SELECT key FROM objects WHERE table_id = ?1 LIMIT ?2) RETURNING content";
    let trashed = "DELETE FROM trash WHERE (table_id, key, trashed_at, version) IN
        (SELECT table_id, key, trashed_at, version FROM trash WHERE table_id = ?1 LIMIT ?2) RETURNING content";
    Ok(blobs::delete_naming(tx, (table, Shelf::Objects), objects, params![table, limit], now)?
        + blobs::delete_naming(tx, (table, Shelf::Trash), trashed, params![table, limit], now)?
        + multipart::purge(tx, table, limit, now)?)
}

/// Binds the table, the key, the object's columns and, for the trash, its times.
fn write_row(
    tx: &mut Tx,
    sql: &str,
    table: Uuid,
    key: &str,
    object: &Object,
    times: &[i64],
) -> Result<Sent, store::Error> {
    let Object { version, size, etag, modified_at, .. } = object;
    let checksum = object.checksum.as_ref().map(Checksum::encode);
    let (key, headers, content) = (key.as_bytes(), object.headers.encode(), object.content.encode());
    let mut values =
        params![table, key, version, size, etag, modified_at, checksum, headers, content].to_vec();
    values.extend(times.iter().copied().map(store::Value::Int));
    tx.send(sql, &values)
}
