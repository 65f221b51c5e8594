//! Keeps the record of starts by which the catalog parks a job, and sees that only the guilty are parked.
//!
//! When a server dies, every job that it had in work is a suspect. So a suspect runs alone from then on, and
//! a start is withdrawn when its job waits for quiet, is interrupted, or meets a clean shutdown.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use catalog::Catalog;
use catalog::maintenance::{Job, Lease, MAX_DEATHS, ParkedJob, Standing};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::task::Task;
use crate::{Error, Result};

/// How often a job that waits looks whether it may go on.
const POLL: Duration = Duration::from_millis(250);
/// How often the metric is read from the store, where other nodes park and release jobs too.
const REFRESH: Duration = Duration::from_secs(5);
/// More than a node has background jobs. Each of those takes one seat, and a suspect takes all.
const SEATS: u32 = 1024;

/// A node's part in parking.
pub(crate) struct Parking {
    catalog: Catalog,
    seats: Arc<Semaphore>,
    /// Held while a start is recorded, so that a shutdown misses none.
    starts: Mutex<Starts>,
}

/// This node's starts that may be on the record.
#[derive(Default)]
struct Starts {
    running: HashSet<Uuid>,
    /// Those that are over. They wait here while the store cannot be reached, since an outage is no death.
    over: Vec<Uuid>,
    is_shutting_down: bool,
}

/// A job's start, while it is on the record.
pub(crate) struct Start {
    id: Uuid,
    job: Job,
    is_suspect: bool,
    _seats: OwnedSemaphorePermit,
}

impl Parking {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, seats: Arc::new(Semaphore::new(SEATS as usize)), starts: Mutex::default() }
    }

    /// Names the parked jobs once. Then keeps their metric and the record of starts up to date.
    pub async fn watch(&self) {
        let mut has_named = false;
        loop {
            match self.catalog.maintenance.refresh_parked_jobs().await {
                Ok(parked) if !std::mem::replace(&mut has_named, true) => parked.iter().for_each(log),
                Ok(_) => {}
                Err(error) => tracing::debug!(%error, "maintenance could not look for parked jobs"),
            }
            sleep(REFRESH).await;
            self.withdraw(&mut *self.starts.lock().await).await;
        }
    }

    /// Withdraws the starts of all jobs in work, and records no more.
    pub async fn shut_down(&self) {
        let starts = &mut *self.starts.lock().await;
        starts.is_shutting_down = true;
        starts.over.extend(starts.running.drain());
        self.withdraw(starts).await;
    }

    async fn record(&self, lease: &Lease, job: Job, id: Uuid) -> catalog::Result<()> {
        let mut starts = self.starts.lock().await;
        if starts.is_shutting_down {
            return Ok(());
        }
        let recorded = lease.record_start(job, id).await;
        match recorded {
            Ok(()) => drop(starts.running.insert(id)),
            // The write may have been applied all the same.
            Err(_) => starts.over.push(id),
        }
        recorded
    }

    /// Takes a start off the record, and with it the job's earlier deaths if it `has_ended`.
    async fn close(&self, lease: &Lease, start: Start, has_ended: bool) {
        let is_cleared = has_ended && lease.record_end(start.job).await.is_ok();
        let starts = &mut *self.starts.lock().await;
        if starts.running.remove(&start.id) && !is_cleared {
            starts.over.push(start.id);
            self.withdraw(starts).await;
        }
    }

    async fn withdraw(&self, starts: &mut Starts) {
        if starts.over.is_empty() {
            return;
        }
        match self.catalog.maintenance.withdraw_starts(starts.over.clone()).await {
            Ok(()) => starts.over.clear(),
            Err(error) => tracing::debug!(%error, "maintenance could not record that jobs are over"),
        }
    }

    /// Leaves the start of a job whose thread has died on the record, where it counts as a death.
    pub async fn abandon(&self, start: Start) {
        self.starts.lock().await.running.remove(&start.id);
    }
}

fn log(ParkedJob { table_id, table, job }: &ParkedJob) {
    let (bucket, name) = (table.bucket.name.as_str(), table.to_string());
    tracing::error!(table = name, bucket, %table_id, job = job.name(), "a job is parked: {}", reason());
}

fn reason() -> String {
    format!(
        "the server or the job's thread died {MAX_DEATHS} times in a row while it ran; \
         `floeberg maintain` on the table releases it"
    )
}

impl Task {
    /// Does the `work` of a job with its start on the record, or fails if the job is parked. A dry run proves
    /// nothing about the job, and is left out.
    pub fn unless_parked<T>(&self, job: Job, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.wish().dry_run {
            return work();
        }
        let standing = self.call(|lease| async move { lease.judge(job).await })?;
        if standing == Standing::NewlyParked {
            log(&ParkedJob { table_id: self.lease.table_id(), table: self.lease.table_name(), job });
        }
        if matches!(standing, Standing::NewlyParked | Standing::Parked) {
            return Err(Error::Failed(format!("Parked: {}", reason())));
        }
        self.open_start(job, standing == Standing::Suspect)?;
        let result = work();
        self.close_start(!matches!(result, Err(Error::Stopped)))?;
        result
    }

    /// Waits until the job may commit. It can do no harm meanwhile, so it gives up its start and its seats.
    pub fn wait_for_quiet(&self) -> Result<()> {
        while !self.may_commit()? {
            let paused = self.watch.start.lock().as_ref().map(|start| (start.job, start.is_suspect));
            self.close_start(false)?;
            while !self.may_commit()? {
                std::thread::sleep(POLL);
            }
            paused.map_or(Ok(()), |(job, is_suspect)| self.open_start(job, is_suspect))?;
        }
        Ok(())
    }

    fn open_start(&self, job: Job, is_suspect: bool) -> Result<()> {
        let (parking, watch) = (self.worker.parking.clone(), self.watch.clone());
        let start = self.call(|lease| async move {
            // Someone is waiting for a requested run, so it stands in line only if it is a suspect itself.
            let count = if is_suspect { SEATS } else { lease.wish().is_none().into() };
            let mut seating = pin!(parking.seats.clone().acquire_many_owned(count));
            let seats = loop {
                match timeout(POLL, &mut seating).await {
                    Ok(Ok(seats)) => break seats,
                    Err(_) if !watch.stop.load(Ordering::Relaxed) => {}
                    _ => return Ok(None),
                }
            };
            let id = Uuid::new_v4();
            parking.record(&lease, job, id).await?;
            Ok(Some(Start { id, job, is_suspect, _seats: seats }))
        })?;
        *self.watch.start.lock() = Some(start.ok_or(Error::Stopped)?);
        Ok(())
    }

    fn close_start(&self, has_ended: bool) -> Result<()> {
        let Some(start) = self.watch.start.lock().take() else { return Ok(()) };
        let parking = self.worker.parking.clone();
        self.join(self.start(|lease| async move {
            parking.close(&lease, start, has_ended).await;
            Ok(())
        }))
    }
}
