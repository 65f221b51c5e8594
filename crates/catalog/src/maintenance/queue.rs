//! The records of the queue. Whoever writes both takes the table's row before its row here.

use std::collections::BTreeMap;

use store::{Row, Tx, params};
use uuid::Uuid;

use super::{Job, LastRun, decode, encode};
use crate::Result;

pub(crate) type LastRuns = BTreeMap<Job, LastRun>;

/// Notes a change to a table. Until a worker has seen that, further ones write nothing.
pub(crate) fn mark(tx: &mut Tx, table: Uuid, now: i64) -> Result<()> {
    mark_commit(tx, table, now, false)
}

/// The same for a commit, which may also [press](super::urgent) the table.
pub(crate) fn mark_commit(tx: &mut Tx, table: Uuid, now: i64, presses: bool) -> Result<()> {
    let sql = "INSERT INTO upkeep (table_id, changed_at, pressed_at) VALUES (?1, ?2, ?3) ON CONFLICT (table_id) \
               DO UPDATE SET changed_at = COALESCE(upkeep.changed_at, excluded.changed_at), \
               pressed_at = COALESCE(upkeep.pressed_at, excluded.pressed_at) \
               WHERE upkeep.changed_at IS NULL OR (upkeep.pressed_at IS NULL AND excluded.pressed_at IS NOT NULL)";
    tx.send(sql, params![table, now, presses.then_some(now)])?;
    Ok(())
}

/// Notes when an engine began a delete or an update, or that one has been committed.
pub(crate) fn note_scan(tx: &mut Tx, table: Uuid, at: Option<i64>) -> Result<()> {
    let sql =
        "UPDATE upkeep SET scanned_at = ?2 WHERE table_id = ?1 AND COALESCE(scanned_at, ?2) IS NOT NULL";
    Ok(tx.send(sql, params![table, at]).map(drop)?)
}

pub(super) fn scanned_at(tx: &mut Tx, table: Uuid) -> Result<Option<i64>> {
    Ok(tx.value("SELECT scanned_at FROM upkeep WHERE table_id = ?1", params![table])?.flatten())
}

/// Marks each table of a bucket that maintenance has ever had a reason to look at.
pub(crate) fn mark_bucket(tx: &mut Tx, bucket: Uuid, now: i64) -> Result<()> {
    let sql = "UPDATE upkeep SET changed_at = ?2 WHERE changed_at IS NULL \
               AND table_id IN (SELECT id FROM tables WHERE bucket = ?1 AND listed_in IS NOT NULL)";
    tx.execute(sql, params![bucket, now])?;
    Ok(())
}

/// The moments that decide whether a table is ready.
#[derive(Clone, Copy)]
pub(super) struct Cutoffs {
    pub now: i64,
    /// A table that has not changed since is quiet.
    pub quiet: i64,
    /// A table that has been marked since has waited long enough.
    pub overdue: i64,
}

/// A table without a lease whose time has come, or else one that changed and is quiet or overdue.
pub(super) fn next(tx: &mut Tx, Cutoffs { now, quiet, overdue }: Cutoffs) -> Result<Option<Uuid>> {
    let due = "SELECT table_id FROM upkeep WHERE due_at <= ?1 AND changed_at IS NULL AND leased_until <= ?1 \
               ORDER BY due_at LIMIT 1";
    let changed = "SELECT u.table_id FROM upkeep u CROSS JOIN tables t WHERE t.id = u.table_id \
                   AND u.changed_at <= ?2 AND u.leased_until <= ?1 \
                   AND (t.modified_at <= ?3 OR u.changed_at <= ?4) ORDER BY u.changed_at LIMIT 1";
    match tx.value(due, params![now])? {
        None => Ok(tx.value(changed, params![now, quiet.max(overdue), quiet, overdue])?),
        found => Ok(found),
    }
}

/// Leases a table unless another worker has, and says whether it did.
pub(super) fn take(tx: &mut Tx, table: Uuid, lease: Uuid, now: i64, until: i64) -> Result<bool> {
    let sql = "UPDATE upkeep SET lease = ?2, leased_until = ?4 WHERE table_id = ?1 AND leased_until <= ?3";
    Ok(tx.execute(sql, params![table, lease, now, until])? == 1)
}

/// Takes the mark off a table, and says when it was made. The table is due at `retry_at`, in case the
/// worker dies.
pub(super) fn unmark(tx: &mut Tx, table: Uuid, retry_at: i64) -> Result<Option<i64>> {
    let sql = "SELECT changed_at FROM upkeep WHERE table_id = ?1";
    let changed_at = tx.one(sql, params![table], Row::take::<Option<i64>>)?.flatten();
    tx.execute(
        "UPDATE upkeep SET changed_at = NULL, due_at = ?2 WHERE table_id = ?1",
        params![table, retry_at],
    )?;
    Ok(changed_at)
}

/// Moves the end of a lease, and says whether it is still the table's.
pub(super) fn extend(tx: &mut Tx, table: Uuid, lease: Uuid, until: i64) -> Result<bool> {
    let sql = "UPDATE upkeep SET leased_until = ?3 WHERE table_id = ?1 AND lease = ?2";
    Ok(tx.execute(sql, params![table, lease, until])? == 1)
}

/// Ends a lease, and says whether it was still the table's.
pub(super) fn release(tx: &mut Tx, table: Uuid, lease: Uuid) -> Result<bool> {
    let sql = "UPDATE upkeep SET lease = NULL, leased_until = 0 WHERE table_id = ?1 AND lease = ?2";
    Ok(tx.execute(sql, params![table, lease])? == 1)
}

pub(super) fn set_due(tx: &mut Tx, table: Uuid, at: Option<i64>) -> Result<()> {
    tx.execute("UPDATE upkeep SET due_at = ?2 WHERE table_id = ?1", params![table, at])?;
    Ok(())
}

pub(crate) fn last_runs(tx: &mut Tx, table: Uuid) -> Result<LastRuns> {
    let sql = "SELECT last_runs FROM upkeep WHERE table_id = ?1 AND last_runs IS NOT NULL";
    tx.value::<Vec<u8>>(sql, params![table])?.map_or(Ok(LastRuns::new()), |json| decode(&json))
}

/// The same for the next tables after the id `after`.
pub(crate) fn last_runs_after(tx: &mut Tx, after: Uuid) -> Result<Vec<(Uuid, LastRuns)>> {
    let sql = "SELECT table_id, last_runs FROM upkeep WHERE table_id > ?1 AND last_runs IS NOT NULL \
               ORDER BY table_id LIMIT 5000";
    let rows: Vec<(Uuid, Vec<u8>)> = tx.all(sql, params![after], |row| Ok((row.take()?, row.take()?)))?;
    rows.into_iter().map(|(id, json)| Ok((id, decode(&json)?))).collect()
}

/// Forgets the reports of jobs, which name files.
pub(crate) fn forget_reports(tx: &mut Tx, table: Uuid) -> Result<()> {
    tx.execute("UPDATE upkeep SET last_runs = NULL WHERE table_id = ?1", params![table])?;
    // Someone may be about to fetch the report of a run that has just ended.
    let blank = encode(&super::Report { done: true, ..Default::default() })?;
    tx.execute(
        "UPDATE runs SET report = ?2 WHERE table_id = ?1 AND ended_at IS NOT NULL",
        params![table, blank],
    )?;
    Ok(())
}

pub(super) fn set_last_runs(tx: &mut Tx, table: Uuid, runs: &LastRuns) -> Result<()> {
    tx.execute("UPDATE upkeep SET last_runs = ?2 WHERE table_id = ?1", params![table, encode(runs)?])?;
    Ok(())
}
