//! Finds the objects whose time has come, oldest first.

use store::{Tx, params};
use uuid::Uuid;

/// An object that reclaim should look at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Due {
    pub table: Uuid,
    pub key: String,
    pub version: Uuid,
    /// When it was trashed, or when it expired.
    pub at: i64,
}

/// Up to `limit` objects that were trashed at or before `cutoff`, from the first after `after`.
pub fn trashed_before(
    tx: &mut Tx,
    cutoff: i64,
    after: Option<&Due>,
    limit: usize,
) -> Result<Vec<Due>, store::Error> {
    let sql = "SELECT table_id, key, version, trashed_at FROM trash
        WHERE trashed_at <= ?1 AND (trashed_at, version) > (?2, ?3) ORDER BY trashed_at, version LIMIT ?4";
    page(tx, sql, cutoff, after, limit)
}

/// Up to `limit` objects that expired at or before `now`, from the first after `after`.
pub fn expired(tx: &mut Tx, now: i64, after: Option<&Due>, limit: usize) -> Result<Vec<Due>, store::Error> {
    let sql = "SELECT table_id, key, version, expires_at FROM objects
        WHERE expires_at <= ?1 AND (expires_at, version) > (?2, ?3) ORDER BY expires_at, version LIMIT ?4";
    page(tx, sql, now, after, limit)
}

fn page(
    tx: &mut Tx,
    sql: &str,
    cutoff: i64,
    after: Option<&Due>,
    limit: usize,
) -> Result<Vec<Due>, store::Error> {
    let (at, version) = after.map_or((i64::MIN, Uuid::nil()), |due| (due.at, due.version));
    tx.all(sql, params![cutoff, at, version, limit], |row| {
        Ok(Due { table: row.take()?, key: row.take()?, version: row.take()?, at: row.take()? })
    })
}
