//! Parks a job that keeps ending its server or its thread.
//!
//! A worker that dies cannot say so. Each start of a job is therefore recorded first, and taken off the
//! record when the job ends in any orderly way. The starts that a later worker finds are deaths.

use records::table;
use store::{Tx, params};
use uuid::Uuid;

use super::{Job, Lease, MaintenanceQueue};
use crate::{Result, TableName};

/// The deaths in a row after which a job is parked.
pub const MAX_DEATHS: u32 = 3;
/// The most parked jobs that are listed, which bounds the labels of their metric.
const MAX_LISTED: u32 = 100;

/// What a job's earlier starts on a table say about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Every earlier start ended.
    Sound,
    /// It was in work when its server or thread died, though perhaps through no fault of its own.
    Suspect,
    /// It has just been parked.
    NewlyParked,
    Parked,
}

/// A job that does not run on a table until someone requests a run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParkedJob {
    pub table_id: Uuid,
    pub table: TableName,
    pub job: Job,
}

impl Lease {
    /// Judges a job by its deaths, and parks it if there are too many.
    pub async fn judge(&self, job: Job) -> Result<Standing> {
        let (table, store) = (self.table, &self.maintenance.store);
        let sql = "SELECT COUNT(*) FROM job_starts WHERE table_id = ?1 AND job = ?2";
        let deaths: Option<u32> = store.read(move |tx| tx.value(sql, params![table, job.label()])).await?;
        match deaths.unwrap_or_default() {
            0 => return Ok(Standing::Sound),
            1..MAX_DEATHS => return Ok(Standing::Suspect),
            MAX_DEATHS.. => {}
        }
        let sql = "UPDATE job_starts SET parked = 1 WHERE table_id = ?1 AND job = ?2 AND parked = 0";
        let marked = store.write(move |tx| tx.execute(sql, params![table, job.label()])).await?;
        Ok(if marked == 0 { Standing::Parked } else { Standing::NewlyParked })
    }

    /// Records a start of a job under the id `start`.
    pub async fn record_start(&self, job: Job, start: Uuid) -> Result<()> {
        let sql = "INSERT INTO job_starts (id, table_id, job) SELECT ?1, table_id, ?3 FROM upkeep WHERE table_id = ?2";
        let table = self.table;
        self.maintenance.store.write(move |tx| tx.execute(sql, params![start, table, job.label()])).await?;
        Ok(())
    }

    /// Records that a job ran to its end, which ends its row of deaths.
    pub async fn record_end(&self, job: Job) -> Result<()> {
        let table = self.table;
        self.maintenance.store.write(move |tx| release(tx, table, job)).await
    }
}

impl MaintenanceQueue {
    /// Takes starts off the record, as neither ends nor deaths.
    pub async fn withdraw_starts(&self, starts: Vec<Uuid>) -> Result<()> {
        let sql = "DELETE FROM job_starts WHERE id = ?1";
        let withdraw =
            move |tx: &mut Tx| starts.iter().try_for_each(|id| tx.execute(sql, params![*id]).map(drop));
        Ok(self.store.write(withdraw).await?)
    }

    /// Reads which jobs are parked, on tables that are not dropped, and brings this node's metric up to date.
    pub async fn refresh_parked_jobs(&self) -> Result<Vec<ParkedJob>> {
        let parked = self.store.scan(list).await?;
        self.metrics.set_parked(parked.iter().map(|it| (it.table_id, it.job)).collect());
        Ok(parked)
    }
}

/// Forgets a job's deaths.
pub(super) fn release(tx: &mut Tx, table: Uuid, job: Job) -> Result<()> {
    tx.execute("DELETE FROM job_starts WHERE table_id = ?1 AND job = ?2", params![table, job.label()])?;
    Ok(())
}

/// The jobs that are parked on one table.
pub(super) fn of_table(tx: &mut Tx, table: Uuid) -> Result<Vec<Job>> {
    let sql =
        "SELECT job FROM job_starts WHERE table_id = ?1 AND parked = 1 GROUP BY job HAVING COUNT(*) >= ?2";
    let labels: Vec<String> = tx.all(sql, params![table, MAX_DEATHS], store::Row::take)?;
    Ok(Job::ALL.into_iter().filter(|job| labels.iter().any(|label| label == job.label())).collect())
}

/// A worker that had only lost its lease withdraws its start late, so the count is checked again.
fn list(tx: &mut Tx) -> Result<Vec<ParkedJob>> {
    let sql = "SELECT s.table_id, s.job FROM job_starts s CROSS JOIN tables t \
               WHERE t.id = s.table_id AND s.parked = 1 AND t.listed_in IS NOT NULL \
               GROUP BY s.table_id, s.job HAVING COUNT(*) >= ?1 ORDER BY s.table_id, s.job LIMIT ?2";
    let rows: Vec<(Uuid, String)> =
        tx.all(sql, params![MAX_DEATHS, MAX_LISTED], |row| Ok((row.take()?, row.take()?)))?;
    let mut parked = Vec::new();
    for (table_id, label) in rows {
        let found = table::by_id(tx, table_id)?.zip(Job::ALL.into_iter().find(|job| job.label() == label));
        parked.extend(found.map(|(table, job)| ParkedJob { table_id, table: table.full_name(), job }));
    }
    Ok(parked)
}
