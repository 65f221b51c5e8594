//! The record of a table's waiting rows. Whoever writes both takes the table's row before its row here.

use objects::{Object, Staged, UNREAD, index};
use store::{Row, Tx, params};
use uuid::Uuid;

use crate::{Error, Result};

/// What may wait for one table.
const MAX_BYTES: i64 = 256 << 20;
const MAX_BATCHES: i64 = 100_000;
/// With this much, a commit does not wait for its time.
const DUE_BYTES: i64 = 64 << 20;
const DUE_BATCHES: i64 = 4000;

/// How the rows that were sent to a table stand.
#[derive(Debug, Clone)]
pub struct Channel {
    pub(crate) committed: i64,
    pub(super) tried_at: i64,
    pub waiting_rows: i64,
    /// Why the last try at committing them failed.
    pub failure: Option<String>,
}

/// Rows as they are stored, packed.
#[derive(Debug, Clone)]
pub struct Batch {
    pub(crate) key: String,
    pub object: Object,
}

/// The first batches that wait for a table, as a commit takes them.
#[derive(Debug, Clone)]
pub struct Taken {
    pub batches: Vec<Batch>,
    pub rows: u64,
}

/// The id under which a table's waiting rows are stored. No table has it, so S3 does not reach them.
pub(crate) fn holder(table: Uuid) -> Uuid {
    Uuid::from_u128(!table.as_u128())
}

fn key(number: i64) -> String {
    format!("{number:019}")
}

pub(crate) fn get(tx: &mut Tx, table: Uuid) -> Result<Option<Channel>> {
    let sql = "SELECT committed, tried_at, waiting_rows, failure FROM channels WHERE table_id = ?1";
    let read = |row: &mut Row| {
        let (committed, tried_at) = (row.take()?, row.take()?);
        Ok(Channel { committed, tried_at, waiting_rows: row.take()?, failure: row.take()? })
    };
    Ok(tx.one(sql, params![table], read)?)
}

/// The number of the last batch, if any waits.
pub(crate) fn last_waiting(tx: &mut Tx, table: Uuid) -> Result<Option<i64>> {
    Ok(tx.value(
        "SELECT accepted FROM channels WHERE table_id = ?1 AND accepted > committed",
        params![table],
    )?)
}

/// Adds a batch of so many `rows`, which may wait for `delay_ms`.
pub(super) fn add(
    tx: &mut Tx,
    table: Uuid,
    (staged, rows): (&Staged, u64),
    now: i64,
    delay_ms: i64,
) -> Result<()> {
    let sql = "INSERT INTO channels (table_id, accepted, committed, waiting_rows, waiting_bytes, delay_ms, tried_at) \
               VALUES (?1, 1, 0, ?2, ?3, ?4, 0) ON CONFLICT (table_id) DO UPDATE SET accepted = channels.accepted + 1, \
               waiting_rows = channels.waiting_rows + ?2, waiting_bytes = channels.waiting_bytes + ?3, delay_ms = ?4 \
               RETURNING accepted, accepted - committed, waiting_bytes, due_at";
    let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?, row.take()?));
    let added: Option<(i64, i64, i64, Option<i64>)> =
        tx.one(sql, params![table, rows, staged.size, delay_ms], read)?;
    let (number, batches, bytes, due_before) = added.unwrap_or_default();
    if bytes > MAX_BYTES || batches > MAX_BATCHES {
        return Err(Error::Overloaded(
            "Too many rows wait to be committed to this table; try again shortly".into(),
        ));
    }
    index::send_create(tx, holder(table), &key(number), staged, now)?
        .wait(tx, || Error::Internal(format!("Batch {number} of the table's rows exists already")))?;
    let due_at = if bytes >= DUE_BYTES || batches >= DUE_BATCHES { now } else { now + delay_ms };
    if due_before.is_none_or(|before| due_at < before) {
        tx.send("UPDATE channels SET due_at = ?2 WHERE table_id = ?1", params![table, due_at])?;
    }
    Ok(())
}

/// The oldest `limit` batches that wait.
pub(crate) fn batches(tx: &mut Tx, table: Uuid, limit: usize) -> Result<Vec<Batch>> {
    Ok(index::page(tx, holder(table), "", limit)?
        .into_iter()
        .map(|(key, object)| Batch { key, object })
        .collect())
}

/// Removes batches that are in the table now. Fails if another commit has taken any. Those that stay came after them.
pub(crate) fn take(tx: &mut Tx, table: Uuid, Taken { batches, rows }: &Taken, now: i64) -> Result<()> {
    let Some((first, last)) = batches.first().zip(batches.last()) else { return Ok(()) };
    let bytes: u64 = batches.iter().map(|batch| batch.object.size).sum();
    let sql = "UPDATE channels SET committed = committed + ?3, waiting_rows = waiting_rows - ?4, \
               waiting_bytes = waiting_bytes - ?5, tried_at = ?6, failure = NULL, \
               due_at = CASE WHEN accepted > committed + ?3 THEN ?7 + delay_ms END \
               WHERE table_id = ?1 AND committed + 1 = ?2";
    let number = first.key.parse::<i64>().unwrap_or_default();
    if tx.execute(sql, params![table, number, batches.len(), *rows, bytes, now, last.object.modified_at])?
        == 0
    {
        return Err(Error::Conflict("The waiting rows were committed meanwhile".into()));
    }
    index::remove_range(tx, holder(table), [&first.key, &last.key], UNREAD)?;
    Ok(())
}

/// Drops all that waits, and counts its rows.
pub(super) fn discard(tx: &mut Tx, table: Uuid, now: i64) -> Result<i64> {
    let sql = "SELECT waiting_rows FROM channels WHERE table_id = ?1 FOR UPDATE";
    let rows = tx.value(sql, params![table])?.unwrap_or(0);
    let sql = "UPDATE channels SET committed = accepted, waiting_rows = 0, waiting_bytes = 0, due_at = NULL, \
               failure = NULL WHERE table_id = ?1";
    tx.execute(sql, params![table])?;
    index::remove_range(tx, holder(table), [&key(0), &key(i64::MAX)], now)?;
    Ok(rows)
}

/// Notes why the batches after `committed` could not be committed, unless they have been since. Says whether it did.
pub(super) fn fail(
    tx: &mut Tx,
    table: Uuid,
    committed: i64,
    cause: &str,
    [now, retry_at]: [i64; 2],
) -> Result<bool> {
    let sql =
        "UPDATE channels SET failure = ?3, tried_at = ?4, due_at = ?5 WHERE table_id = ?1 AND committed = ?2";
    Ok(tx.execute(sql, params![table, committed, cause.as_bytes(), now, retry_at])? == 1)
}

/// The `limit` tables that are due first, each with its time and its last batch. A dropped table keeps its rows.
pub(super) fn soonest(tx: &mut Tx, limit: usize) -> Result<Vec<(Uuid, i64, i64)>> {
    let sql = "SELECT c.table_id, c.due_at, c.accepted FROM channels c CROSS JOIN tables t \
               WHERE t.id = c.table_id AND c.due_at IS NOT NULL AND t.state = 'live' ORDER BY c.due_at LIMIT ?1";
    Ok(tx.all(sql, params![limit], |row| Ok((row.take()?, row.take()?, row.take()?)))?)
}
