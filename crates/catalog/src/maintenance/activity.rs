//! What maintenance is doing now, and the runs that were asked for lately.

use access::{Action, Resource};
use records::table;
use store::{Tx, params};
use uuid::Uuid;

use super::{MaintenanceQueue, Report, Wish, decode};
use crate::{Caller, Error, Kind, Result, Table, TableName};

/// The most runs that are shown, and the most background work.
const MAX_SHOWN: u32 = 50;

/// Maintenance of one table.
#[derive(Debug)]
pub struct Activity {
    pub table: Table,
    /// When the run was asked for. Background work has no such time, and no report.
    pub requested_at: Option<i64>,
    pub dry_run: bool,
    pub started: bool,
    pub report: Report,
}

/// A run's id, how often it was started, its wish and its report.
type Run = (Uuid, u32, Vec<u8>, Vec<u8>);

impl MaintenanceQueue {
    /// Background work in progress, then the latest runs, on those of the account's tables whose status the
    /// caller may see.
    pub async fn activity(&self, caller: &Caller) -> Result<Vec<Activity>> {
        let (account, now) = (caller.account().to_owned(), self.clock.now());
        let mut visible = Vec::new();
        for activity in self.store.scan(move |tx| of_account(tx, &account, now)).await? {
            let table = Resource::Table(&activity.table);
            let decision =
                self.authorizer.authorize(caller, Action::GetTableMaintenanceJobStatus, table).await;
            visible.extend(Error::unless_denied(decision)?.map(|()| activity));
        }
        Ok(visible)
    }

    /// The latest runs on one table.
    pub async fn runs_of(&self, caller: &Caller, name: &TableName) -> Result<Vec<Activity>> {
        let table = self
            .resolver
            .authorized_table(caller, name, Kind::Iceberg, Action::GetTableMaintenanceJobStatus)
            .await?;
        let read = move |tx: &mut Tx| {
            let sql =
                "SELECT id, starts, wish, report FROM runs WHERE table_id = ?1 ORDER BY id DESC LIMIT ?2";
            let runs = tx.all(sql, params![table.id, MAX_SHOWN], read_run)?;
            runs.into_iter().map(|run| Activity::new(Table::clone(&table), Some(run))).collect()
        };
        self.store.scan(read).await
    }
}

impl Activity {
    fn new(table: Table, run: Option<Run>) -> Result<Self> {
        let Some((id, starts, wish, report)) = run else {
            return Ok(Self {
                table,
                requested_at: None,
                dry_run: false,
                started: true,
                report: Report::default(),
            });
        };
        // A UUIDv7 starts with 48 bits of milliseconds.
        let requested_at = i64::try_from(id.as_u128() >> 80).ok();
        Ok(Self {
            table,
            requested_at,
            dry_run: decode::<Wish>(&wish)?.dry_run,
            started: starts > 0,
            report: decode(&report)?,
        })
    }
}

fn read_run(row: &mut store::Row) -> Result<Run, store::Error> {
    Ok((row.take()?, row.take()?, row.take()?, row.take()?))
}

fn of_account(tx: &mut Tx, account: &str, now: i64) -> Result<Vec<Activity>> {
    let sql = "SELECT t.id FROM upkeep u CROSS JOIN tables t WHERE t.id = u.table_id AND u.leased_until > ?2 \
               AND t.account = ?1 AND NOT EXISTS (SELECT 1 FROM runs r WHERE r.table_id = t.id AND r.ended_at IS NULL) \
               LIMIT ?3";
    let mut rows = tx.all(sql, params![account, now, MAX_SHOWN], |row| Ok((None, row.take::<Uuid>()?)))?;
    let sql = "SELECT r.id, r.starts, r.wish, r.report, t.id FROM runs r CROSS JOIN tables t WHERE t.id = r.table_id \
               AND t.account = ?1 ORDER BY r.id DESC LIMIT ?2";
    rows.extend(tx.all(sql, params![account, MAX_SHOWN], |row| Ok((Some(read_run(row)?), row.take()?)))?);
    let mut all = Vec::new();
    for (run, id) in rows {
        if let Some(table) = table::by_id(tx, id)?.filter(Table::is_listed) {
            all.push(Activity::new(table, run)?);
        }
    }
    Ok(all)
}
