//! Writing, ordering, reading and expiring the log's records.
//!
//! On PostgreSQL, transactions do not commit in the order in which they take numbers. A reader that went by such
//! numbers could pass one that commits later, and a counter in one row would make all commits take turns. So a
//! record is written without a place, and a reader gives places to those that it finds committed. Only readers
//! take turns, and a writer needs one statement whose answer it does not use.

use store::{Row, Tx, params};
use uuid::Uuid;

use super::{Author, Change, ChangeLog};
use crate::{Error, Result};

/// The most records that are read or ordered at a time.
const MAX_PAGE: u32 = 1000;
/// The records that one transaction removes.
const BATCH: u32 = 256;
/// Arrivals are the time in these units, so that they seldom run ahead of it.
const ARRIVALS_PER_MS: i64 = 1000;

/// A change, with its place in the log.
#[derive(Debug, Clone)]
pub struct Record {
    /// Greater than that of every record that could be read before this one.
    pub cursor: i64,
    /// Milliseconds since the epoch, by the clock of the node that made the change.
    pub time: i64,
    pub change: Change,
}

/// Call this after the change has taken its locks. It then sees the record of each change that it waited for, and
/// arrives after them whatever the nodes' clocks say.
pub(super) fn append(tx: &mut Tx, change: &Change, now: i64) -> Result<()> {
    let sql = "INSERT INTO changes (ordinal, arrival, id, changed_at, kind, principal, job, account, subject, name, \
               details) VALUES (0, \
               COALESCE((SELECT MAX(arrival) + 1 FROM changes WHERE ordinal = 0 AND arrival >= ?1), ?1), \
               ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
    let Change { kind, author: Author { principal, job }, account, .. } = change;
    let (arrival, id) = (now.saturating_mul(ARRIVALS_PER_MS), Uuid::new_v4());
    let (subject, name) = (change.subject.as_bytes(), change.name.as_ref().map(String::as_bytes));
    let details = serde_json::to_vec(&change.details).map_err(unusable)?;
    tx.execute(sql, params![arrival, id, now, kind, principal, job, account, subject, name, details])?;
    Ok(())
}

impl ChangeLog {
    /// Up to `limit` records that follow the cursor `after`, which is 0 at the start. It authorises nothing.
    pub async fn read(&self, after: i64, limit: u32) -> Result<Vec<Record>> {
        let unordered = "SELECT 1 FROM changes WHERE ordinal = 0 LIMIT 1";
        if self.store.read(|tx| tx.exists(unordered, &[])).await? {
            self.store.write(assign_ordinals).await?;
        }
        let sql = "SELECT ordinal, changed_at, kind, principal, job, account, subject, name, details FROM changes \
                   WHERE ordinal > ?1 ORDER BY ordinal LIMIT ?2";
        let (after, limit) = (after.max(0), limit.min(MAX_PAGE));
        Ok(self.store.scan(move |tx| tx.all(sql, params![after, limit], read)).await?)
    }

    /// Removes the records from before `time`, and counts them.
    pub async fn expire(&self, time: i64) -> Result<u64> {
        let mut total = 0;
        loop {
            match self.store.write(move |tx| expire_some(tx, time)).await? {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }
}

/// Gives the next places to the earliest records that have none.
fn assign_ordinals(tx: &mut Tx) -> Result<()> {
    let last = lock_last_ordinal(tx)?;
    let sql = "UPDATE changes SET ordinal = ?1 + batch.place FROM \
               (SELECT arrival, id, ROW_NUMBER() OVER (ORDER BY arrival, id) AS place FROM \
               (SELECT arrival, id FROM changes WHERE ordinal = 0 ORDER BY arrival, id LIMIT ?2) earliest) batch \
               WHERE changes.ordinal = 0 AND changes.arrival = batch.arrival AND changes.id = batch.id";
    let last = (last + tx.execute(sql, params![last, MAX_PAGE])?).to_string();
    tx.execute("UPDATE meta SET value = ?1 WHERE name = 'last_change'", params![last.as_bytes()])?;
    Ok(())
}

/// The last place that was given. It outlasts its record, so that no cursor is ever used twice.
fn lock_last_ordinal(tx: &mut Tx) -> Result<u64> {
    let sql = "INSERT INTO meta (name, value) VALUES ('last_change', ?1) \
               ON CONFLICT (name) DO UPDATE SET value = meta.value RETURNING value";
    tx.value::<String>(sql, params!["0".as_bytes()])?.unwrap_or_default().parse().map_err(unusable)
}

/// Both statements look only at the start of the key, so a pass that finds nothing costs nothing.
fn expire_some(tx: &mut Tx, before: i64) -> Result<u64> {
    let ordered = "DELETE FROM changes WHERE changed_at < ?1 AND ordinal IN \
                   (SELECT ordinal FROM changes WHERE ordinal > 0 ORDER BY ordinal LIMIT ?2)";
    let unordered = "DELETE FROM changes WHERE ordinal = 0 AND arrival IN \
                     (SELECT arrival FROM changes WHERE ordinal = 0 AND arrival < ?1 ORDER BY arrival LIMIT ?2)";
    Ok(tx.execute(ordered, params![before, BATCH])?
        + tx.execute(unordered, params![before.saturating_mul(ARRIVALS_PER_MS), BATCH])?)
}

fn read(row: &mut Row) -> Result<Record, store::Error> {
    let (cursor, time, kind) = (row.take()?, row.take()?, row.take()?);
    let author = Author { principal: row.take()?, job: row.take()? };
    let (account, subject, name) = (row.take()?, row.take()?, row.take()?);
    let details = serde_json::from_slice(&row.take::<Vec<u8>>()?)
        .map_err(|error| store::Error::Unexpected(error.to_string()))?;
    Ok(Record { cursor, time, change: Change { kind, author, account, subject, name, details } })
}

fn unusable(error: impl std::error::Error) -> Error {
    Error::Internal(format!("A record of the change log is unusable: {error}"))
}
