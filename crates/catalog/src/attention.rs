//! What an operator should look at, as far as the records tell.

use std::sync::Arc;

use access::authorize_operator_read;
use objects::Objects;
use records::table;
use store::{Store, Tx, params};
use uuid::Uuid;

use crate::catalog::Services;
use crate::maintenance::{MaintenanceQueue, Outcome, queue};
use crate::{Caller, Result, Table, copies};

/// The most concerns of each kind.
const MAX_LISTED: usize = 100;
/// A disk is low with less than this above its reserve, or less than the reserve again.
const LOW_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub enum Concern {
    LowDisk {
        disk: &'static str,
        free: u64,
        reserve: u64,
    },
    /// A job of upkeep that is parked or failing, in words.
    Job(Table, String),
    /// A mirror that does not follow its source, or else the source of a replica, and why.
    StoppedMirror(Table, String),
    /// A table whose waiting rows cannot be committed, and why.
    StuckRows(Table, String),
}

pub struct Attention {
    store: Store,
    objects: Objects,
    maintenance: Arc<MaintenanceQueue>,
}

impl Attention {
    pub(crate) fn new(services: &Services, maintenance: &Arc<MaintenanceQueue>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            maintenance: maintenance.clone(),
        })
    }

    /// The concerns of the whole server.
    pub async fn concerns(&self, caller: &Caller) -> Result<Vec<Concern>> {
        authorize_operator_read(caller)?;
        let disks = [("storage", self.objects.storage_disk()), ("database", self.objects.database_disk())];
        let low = disks.into_iter().filter_map(|(name, disk)| {
            let objects::Disk { free, reserve } = disk?;
            (free.saturating_sub(reserve) < reserve.max(LOW_BYTES)).then_some(Concern::LowDisk {
                disk: name,
                free,
                reserve,
            })
        });
        let mut all = Vec::from_iter(low);
        let parked = self.maintenance.refresh_parked_jobs().await?;
        let parked = parked
            .iter()
            .map(|it| (it.table_id, format!("The job {} kept dying, and is parked", it.job.label())));
        let mut jobs = Vec::from_iter(parked);
        jobs.extend(self.failed_jobs().await?);
        let read = move |tx: &mut Tx| {
            let sql = "SELECT table_id, failure FROM channels WHERE failure IS NOT NULL LIMIT ?1";
            let stuck = tx.all(sql, params![MAX_LISTED], |row| Ok((row.take()?, row.take()?)))?;
            let stopped = copies::stopped(tx, MAX_LISTED)?;
            let mut found = of_tables(tx, jobs.clone(), Concern::Job)?;
            found.extend(of_tables(tx, stuck, Concern::StuckRows)?);
            found.extend(of_tables(tx, stopped, Concern::StoppedMirror)?);
            Ok::<_, crate::Error>(found)
        };
        all.extend(self.store.scan(read).await?);
        Ok(all)
    }

    /// The Iceberg tables of the operator's account that were written last. Their files are the likeliest to need care.
    pub async fn written_last(&self, caller: &Caller, count: usize) -> Result<Vec<Table>> {
        authorize_operator_read(caller)?;
        let account = caller.account().to_owned();
        self.store.scan(move |tx| table::written_last(tx, &account, count)).await
    }

    async fn failed_jobs(&self) -> Result<Vec<(Uuid, String)>> {
        let (mut failed, mut after) = (Vec::new(), Some(Uuid::nil()));
        while let Some(id) = after.filter(|_| failed.len() < MAX_LISTED) {
            let page = self.store.scan(move |tx| queue::last_runs_after(tx, id)).await?;
            after = page.last().map(|(id, _)| *id);
            for (id, runs) in page {
                failed.extend(runs.into_iter().filter_map(|(job, last)| match last.outcome {
                    Outcome::Failed(cause) => Some((id, format!("The job {} failed: {cause}", job.label()))),
                    Outcome::Skipped(cause) => {
                        Some((id, format!("The job {} was skipped: {cause}", job.label())))
                    }
                    Outcome::Done(_) | Outcome::Disabled(_) => None,
                }));
            }
        }
        failed.truncate(MAX_LISTED);
        Ok(failed)
    }
}

/// Leaves out the tables that are dropped.
fn of_tables(
    tx: &mut Tx,
    causes: Vec<(Uuid, String)>,
    concern: fn(Table, String) -> Concern,
) -> Result<Vec<Concern>> {
    let mut found = Vec::new();
    for (id, cause) in causes {
        found.extend(table::by_id(tx, id)?.filter(Table::is_listed).map(|table| concern(table, cause)));
    }
    Ok(found)
}
