//! Maintenance that someone asked for. It is recorded, so that any node can run it and report on it.

use std::time::Duration;

use access::{Action, Permit};
use records::log::{Change, Verb};
use records::{audit, table};
use store::{Tx, params};
use uuid::Uuid;

use super::{Job, MaintenanceQueue, Report, Wish, decode, encode, parking, queue};
use crate::{Caller, Error, Kind, Result, State, TableName};

/// Runs that may wait for one table.
const MAX_WAITING: i64 = 16;
/// How long a report can be fetched.
const REPORT_LIFETIME: Duration = Duration::from_secs(24 * 3600);

impl MaintenanceQueue {
    /// Queues a run on a table, ahead of background work, and gives its id. It releases those of its jobs that
    /// are parked.
    pub async fn request_run(&self, caller: &Caller, name: &TableName, wish: Wish) -> Result<Uuid> {
        let found = self.backlog.flushed(self.table_to_maintain(caller, name).await?).await?;
        if found.state != State::Live {
            return Err(Error::Invalid(format!("Table {name} has no metadata yet")));
        }
        let (id, now, forget_before) = (Uuid::now_v7(), self.clock.now(), self.clock.before(REPORT_LIFETIME));
        let change = Change::of_table(caller.author(), Verb::Maintain, &found).with("options", wish);
        let requester = caller.arn().to_owned();
        let record = move |tx: &mut Tx| {
            table::lock_listed(tx, &found)?;
            queue::mark(tx, found.id, now)?;
            if waiting(tx, found.id)? >= MAX_WAITING {
                return Err(Error::Overloaded(format!("{MAX_WAITING} runs are waiting for this table")));
            }
            for job in
                Job::ALL.into_iter().filter(|job| !wish.dry_run && wish.only.is_none_or(|only| only == *job))
            {
                parking::release(tx, found.id, job)?;
            }
            tx.execute("DELETE FROM runs WHERE ended_at < ?1", params![forget_before])?;
            let sql =
                "INSERT INTO runs (id, table_id, wish, report, requested_by) VALUES (?1, ?2, ?3, ?4, ?5)";
            Ok(tx.execute(
                sql,
                params![id, found.id, encode(&wish)?, encode(&Report::default())?, requester],
            )?)
        };
        self.log.write_one(change, record).await?;
        self.run_requested.notify_one();
        Ok(id)
    }

    /// How far a run has come.
    pub async fn run_report(&self, caller: &Caller, name: &TableName, id: &str) -> Result<Report> {
        let table = audit::as_read(self.table_to_maintain(caller, name)).await?.id;
        let run = Uuid::try_parse(id).unwrap_or_default();
        let sql = "SELECT report FROM runs WHERE id = ?1 AND table_id = ?2";
        let json: Option<Vec<u8>> = self.store.read(move |tx| tx.value(sql, params![run, table])).await?;
        decode(&json.ok_or_else(|| Error::NotFound(format!("Table {name} has no maintenance run {id}")))?)
    }

    /// Completes when a run has been requested through this node.
    pub async fn run_requested(&self) {
        self.run_requested.notified().await;
    }

    /// A run can shorten a table's history, so it takes the right to configure that as well as to commit.
    pub(crate) async fn table_to_maintain(&self, caller: &Caller, name: &TableName) -> Result<Permit> {
        let action = Action::PutTableMaintenanceConfiguration;
        let table = self.resolver.authorized_table(caller, name, Kind::Iceberg, action).await?;
        self.resolver.authorize_server_writes(caller, &table).await
    }

    /// Whether the caller may request a run of maintenance.
    pub async fn may_maintain(&self, caller: &Caller, name: &TableName) -> bool {
        Error::is_allowed(&audit::as_read(self.table_to_maintain(caller, name)).await)
    }
}

/// The ARN of whoever asked for a run.
pub(super) fn requester(tx: &mut Tx, run: Uuid) -> Result<Option<String>> {
    Ok(tx.value("SELECT requested_by FROM runs WHERE id = ?1 AND requested_by IS NOT NULL", params![run])?)
}

/// How many runs of a table have not ended.
pub(super) fn waiting(tx: &mut Tx, table: Uuid) -> Result<i64> {
    let sql = "SELECT COUNT(*) FROM runs WHERE table_id = ?1 AND ended_at IS NULL";
    Ok(tx.value(sql, params![table])?.unwrap_or_default())
}

/// The table of the oldest run that can start.
pub(super) fn next(tx: &mut Tx, now: i64) -> Result<Option<Uuid>> {
    let sql = "SELECT r.table_id FROM runs r CROSS JOIN upkeep u WHERE u.table_id = r.table_id \
               AND r.ended_at IS NULL AND u.leased_until <= ?1 ORDER BY r.id LIMIT 1";
    Ok(tx.value(sql, params![now])?)
}

/// Starts the oldest run of a table. Gives its id, its wish, and how often it has been started now.
pub(super) fn start(tx: &mut Tx, table: Uuid) -> Result<Option<(Uuid, Wish, u32)>> {
    let sql = "UPDATE runs SET starts = starts + 1 WHERE id = \
               (SELECT id FROM runs WHERE table_id = ?1 AND ended_at IS NULL ORDER BY id LIMIT 1) \
               RETURNING id, wish, starts";
    let row = tx.one(sql, params![table], |row| Ok((row.take()?, row.take::<Vec<u8>>()?, row.take()?)))?;
    row.map(|(id, wish, starts)| Ok((id, decode(&wish)?, starts))).transpose()
}

pub(super) fn update(tx: &mut Tx, id: Uuid, report: &Report, now: i64) -> Result<()> {
    let sql = "UPDATE runs SET report = ?2, ended_at = ?3 WHERE id = ?1";
    tx.execute(sql, params![id, encode(report)?, report.done.then_some(now)])?;
    Ok(())
}
