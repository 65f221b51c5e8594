//! Writing, ordering and expiring the log's records.
//!
//! On PostgreSQL, transactions do not commit in the order in which they take numbers. A reader that went by such
//! numbers could pass one that commits later, and a counter in one row would make all commits take turns. So a
//! record is written without a place, and a reader gives places to those that it finds committed. Only readers
//! take turns, and a writer needs one statement whose answer it does not use.

use store::{Tx, params};
use uuid::Uuid;

use super::{Author, Change, ChangeLog};
use crate::{Error, Result};

/// The most records that are read or ordered at a time.
pub(super) const MAX_PAGE: u32 = 1000;
/// The records that one transaction removes.
const BATCH: u32 = 256;
/// Arrivals are the time in these units, so that they seldom run ahead of it.
const ARRIVALS_PER_MS: i64 = 1000;

/// Call this after the change has taken its locks. It then sees the record of each change that it waited for, and
/// arrives after them whatever the nodes' clocks say.
pub(super) fn append(tx: &mut Tx, change: &Change, now: i64) -> Result<()> {
    let sql = "INSERT INTO changes (ordinal, arrival, id, changed_at, kind, principal, job, account, subject, name, \
               details, namespace) VALUES (0, \
               COALESCE((SELECT MAX(arrival) + 1 FROM changes WHERE ordinal = 0 AND arrival >= ?1), ?1), \
               ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
    let Change { kind, author: Author { principal, job }, account, .. } = change;
    let (arrival, id) = (now.saturating_mul(ARRIVALS_PER_MS), Uuid::new_v4());
    let (subject, name) = (change.subject.as_bytes(), change.name.as_ref().map(String::as_bytes));
    let details = serde_json::to_vec(&change.details).map_err(unusable)?;
    let path = change.namespace.as_ref().map(|it| it.path().into_bytes());
    tx.send(sql, params![arrival, id, now, kind, principal, job, account, subject, name, details, path])?;
    Ok(())
}

impl ChangeLog {
    /// Gives places to some of the records that are committed, and says whether more may be left. A standby leaves
    /// that to its primary.
    pub(super) async fn order_some(&self) -> Result<bool> {
        let unordered = "SELECT 1 FROM changes WHERE ordinal = 0 LIMIT 1";
        if !self.store.read(|tx| tx.exists(unordered, &[])).await? {
            return Ok(false);
        }
        Ok(Error::unless_denied(self.store.write(assign_ordinals).await)? == Some(MAX_PAGE.into()))
    }

    pub(super) async fn order_all(&self) -> Result<()> {
        while self.order_some().await? {}
        Ok(())
    }

    /// Removes the records from before `time`, and counts them. It orders all first, so that a cursor tells whether
    /// its reader has missed any, and no reader finds a long backlog.
    pub async fn expire(&self, time: i64) -> Result<u64> {
        self.order_all().await?;
        let mut total = 0;
        loop {
            match self.store.write(move |tx| expire_some(tx, time)).await? {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }
}

/// Gives the next places to the earliest records that have none, and counts them.
fn assign_ordinals(tx: &mut Tx) -> Result<u64> {
    let last = lock_last_ordinal(tx)?;
    let sql = "UPDATE changes SET ordinal = ?1 + batch.place FROM \
               (SELECT arrival, id, ROW_NUMBER() OVER (ORDER BY arrival, id) AS place FROM \
               (SELECT arrival, id FROM changes WHERE ordinal = 0 ORDER BY arrival, id LIMIT ?2) earliest) batch \
               WHERE changes.ordinal = 0 AND changes.arrival = batch.arrival AND changes.id = batch.id";
    let count = tx.execute(sql, params![last, MAX_PAGE])?;
    let last = (last + count).to_string();
    tx.execute("UPDATE meta SET value = ?1 WHERE name = 'last_change'", params![last.as_bytes()])?;
    Ok(count)
}

/// The last place that was given. It outlasts its record, so that no cursor is ever used twice.
pub(super) fn last_ordinal(tx: &mut Tx) -> Result<i64> {
    let last = tx.value::<String>("SELECT value FROM meta WHERE name = 'last_change'", &[])?;
    last.map_or(Ok(0), |last| last.parse().map_err(unusable))
}

fn lock_last_ordinal(tx: &mut Tx) -> Result<u64> {
    let sql = "INSERT INTO meta (name, value) VALUES ('last_change', ?1) \
               ON CONFLICT (name) DO UPDATE SET value = meta.value RETURNING value";
    tx.value::<String>(sql, params!["0".as_bytes()])?.unwrap_or_default().parse().map_err(unusable)
}

/// Only the start of the log goes, so that it has no gaps whatever the nodes' clocks said.
fn expire_some(tx: &mut Tx, before: i64) -> Result<u64> {
    let sql = "SELECT ordinal, changed_at FROM changes WHERE ordinal > 0 ORDER BY ordinal LIMIT ?1";
    let oldest: Vec<(i64, i64)> = tx.all(sql, params![BATCH], |row| Ok((row.take()?, row.take()?)))?;
    let Some((last, _)) = oldest.iter().take_while(|(_, at)| *at < before).last() else { return Ok(0) };
    Ok(tx.execute("DELETE FROM changes WHERE ordinal > 0 AND ordinal <= ?1", params![last])?)
}

fn unusable(error: impl std::error::Error) -> Error {
    Error::Internal(format!("A record of the change log is unusable: {error}"))
}
