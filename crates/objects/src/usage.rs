//! Counts the bytes that each table stores, in the transactions that name and drop them.
//!
//! A file counts with its size, also if it is a copy that shares its bytes. A document counts as it is stored, compressed
//! or as a patch, and a link counts as nothing.

use std::collections::BTreeMap;

use store::{Row, Tx, params};
use uuid::Uuid;

use crate::content::Content;
use crate::facts::{self, SPACE_COUNTED};
use crate::rows::{Shelf, for_each_row};

const ADD: &str = "INSERT INTO space_used (table_id, slot, named, trashed) VALUES (?1, ?2, ?3, ?4)
    ON CONFLICT (table_id, slot) DO UPDATE
    SET named = space_used.named + excluded.named, trashed = space_used.trashed + excluded.trashed";
const SUMS: &str =
    "SELECT CAST(COALESCE(SUM(named + trashed), 0) AS BIGINT), CAST(COALESCE(SUM(trashed), 0) AS BIGINT)
    FROM space_used";

/// Stored bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// All of them.
    pub stored: u64,
    /// Those of them that are in the trash.
    pub trashed: u64,
}

/// What the whole server stores.
pub fn total(tx: &mut Tx) -> Result<Usage, store::Error> {
    Ok(tx.one(SUMS, &[], Usage::from_row)?.unwrap_or_default())
}

/// What the tables of a table bucket store, dropped ones included until they are purged.
pub fn of_bucket(tx: &mut Tx, bucket: Uuid) -> Result<Usage, store::Error> {
    let sql = format!("{SUMS} JOIN tables ON id = table_id WHERE bucket = ?1 AND state <> 'purged'");
    Ok(tx.one(&sql, params![bucket], Usage::from_row)?.unwrap_or_default())
}

/// What each table stores, by reading every row of its files.
pub fn recount(tx: &mut Tx) -> Result<BTreeMap<Uuid, Usage>, store::Error> {
    let mut tables = BTreeMap::<Uuid, Usage>::new();
    for_each_row(tx, |shelf, table, _, content| {
        let usage = tables.entry(table).or_default();
        usage.stored += content.own_len();
        usage.trashed += if shelf == Shelf::Trash { content.own_len() } else { 0 };
    })?;
    Ok(tables)
}

/// The next blobs after the id `after` that have more than one name.
pub fn shared_blobs(tx: &mut Tx, after: Uuid) -> Result<Vec<Uuid>, store::Error> {
    tx.all(
        "SELECT id FROM blobs WHERE id > ?1 AND refs > 1 ORDER BY id LIMIT 10000",
        params![after],
        Row::take,
    )
}

/// The bytes of the parts of a table's uploads in progress.
pub fn in_uploads(tx: &mut Tx, table: Uuid) -> Result<u64, store::Error> {
    let sql = "SELECT content FROM parts JOIN uploads ON id = upload WHERE table_id = ?1";
    Ok(tx.all(sql, params![table], |row| Ok(row.take::<Content>()?.own_len()))?.into_iter().sum())
}

/// The bytes of the blobs that have lost their last name, and wait for their grace to end.
pub fn released(tx: &mut Tx) -> Result<u64, store::Error> {
    let sql = "SELECT CAST(COALESCE(SUM(length), 0) AS BIGINT) FROM blobs WHERE refs <= 0 AND refs = 0";
    Ok(tx.value(sql, &[])?.unwrap_or(0))
}

/// The bytes of the blobs that are kept in the database.
pub fn in_database(tx: &mut Tx) -> Result<u64, store::Error> {
    Ok(tx.value("SELECT CAST(COALESCE(SUM(length(bytes)), 0) AS BIGINT) FROM bodies", &[])?.unwrap_or(0))
}

/// Drops the count of a table that has no files left.
pub fn forget(tx: &mut Tx, table: Uuid) -> Result<(), store::Error> {
    tx.execute("DELETE FROM space_used WHERE table_id = ?1", params![table]).map(drop)
}

/// Counts what a release without these counts has stored, unless that has been done.
pub(crate) fn start(tx: &mut Tx) -> Result<(), store::Error> {
    if facts::claim(tx, SPACE_COUNTED, b"")? {
        for (table, Usage { stored, trashed }) in recount(tx)? {
            tx.add_at_commit(ADD, table, [(stored - trashed).cast_signed(), trashed.cast_signed()]);
        }
    }
    Ok(())
}

/// Notes that a row with `content` has left one shelf, or come to one, or both.
pub(crate) fn moved(tx: &mut Tx, table: Uuid, content: &Content, from: Option<Shelf>, to: Option<Shelf>) {
    let mut amounts = [0; 2];
    for (shelf, sign) in [(from, -1), (to, 1)] {
        if let Some(shelf) = shelf {
            amounts[usize::from(shelf == Shelf::Trash)] += sign * content.own_len().cast_signed();
        }
    }
    tx.add_at_commit(ADD, table, amounts);
}

impl Usage {
    fn from_row(row: &mut Row) -> Result<Self, store::Error> {
        let mut next = || Ok::<_, store::Error>(row.take::<i64>()?.max(0).unsigned_abs());
        Ok(Self { stored: next()?, trashed: next()? })
    }
}
