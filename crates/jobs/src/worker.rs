//! Takes leases, runs the jobs, and reports.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use catalog::Catalog;
use catalog::maintenance::{Change, Job, JobReport, Lease, LeftFile, Outcome, Policy, Progress, Source};
use rows::{RowCounts, TargetCache};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

use crate::parking::Parking;
use crate::task::{Done, READ_MEMORY, Task};
use crate::{Error, Result, compaction, expiry, orphans, priority, requests, row_expiry, urgency};

/// Tables in work at once, for each source. Most of a background job's time may go in waiting for quiet.
const SLOTS: usize = 4;
/// How often a lease is renewed, and how often an idle worker looks for work.
const TICK: Duration = Duration::from_secs(1);
/// How long a shutdown waits for the store.
const SHUTDOWN: Duration = Duration::from_secs(3);
/// A run that has outlived this many workers may be what ends them.
const MAX_STARTS: u32 = 3;

/// What is remembered of the position delete files that were opened: about 80,000 of them.
const TARGET_CACHE_BYTES: u64 = 16 << 20;

/// Runs maintenance for a catalog. Clones share its threads.
#[derive(Clone)]
pub struct Worker {
    pub(crate) catalog: Catalog,
    pub(crate) threads: usize,
    /// A permit for each thread that may rewrite data, which is what takes memory.
    pub(crate) rewriting: Arc<Semaphore>,
    pub(crate) targets: Arc<TargetCache>,
    pub(crate) row_counts: Arc<RowCounts>,
    pub(crate) parking: Arc<Parking>,
    /// The bytes of storage that the rewrites in progress may take.
    pub(crate) promised: Arc<AtomicU64>,
    pub(crate) slots: Arc<requests::Slots>,
}

impl Worker {
    /// A worker that rewrites data on at most `threads` threads.
    pub fn new(catalog: Catalog, threads: NonZeroUsize) -> Self {
        let parking = Arc::new(Parking::new(catalog.clone()));
        let (rewriting, targets) = (Semaphore::new(threads.get()), TargetCache::new(TARGET_CACHE_BYTES));
        Self {
            catalog,
            threads: threads.get(),
            rewriting: rewriting.into(),
            targets: targets.into(),
            row_counts: Arc::default(),
            parking,
            promised: Arc::default(),
            slots: Arc::default(),
        }
    }

    /// Works for as long as it is polled.
    pub async fn run(self) {
        tokio::join!(
            self.serve(Source::Requested),
            self.serve(Source::Urgent),
            self.serve(Source::Background),
            self.catalog.backlog.watch(),
            self.catalog.mirrors.watch(),
            self.clone().assist(),
        );
    }

    /// Does only what this node's requests wait for, for as long as it is polled.
    pub async fn assist(self) {
        tokio::join!(self.serve_flushes(), self.serve_steps(), self.parking.watch());
    }

    /// Records that the server is stopping in good order, so that no job in work is taken to have killed it.
    pub async fn shut_down(&self) {
        if tokio::time::timeout(SHUTDOWN, self.parking.shut_down()).await.is_err() {
            tracing::warn!("maintenance could not record that the server is stopping");
        }
    }

    /// Maintains the next table that has work, and says whether there was one.
    pub async fn run_next(&self, source: Source) -> catalog::Result<bool> {
        let Some(lease) = self.catalog.maintenance.lease(source).await? else { return Ok(false) };
        self.clone().work(lease).await.map(|()| true)
    }

    /// The bytes of rows that one sort holds before it spills.
    pub(crate) fn sort_memory(&self) -> usize {
        usize::try_from(self.catalog.settings().memory_budget / 8).unwrap_or(usize::MAX)
    }

    /// What a thread may hold as it reads while no other rewrites.
    pub(crate) fn large_read_memory(&self) -> usize {
        self.sort_memory().max(READ_MEMORY).saturating_mul(4)
    }

    async fn serve(&self, source: Source) {
        let slots = Arc::new(Semaphore::new(SLOTS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match self.catalog.maintenance.lease(source).await {
                Ok(Some(lease)) => {
                    let work = self.clone().work(lease);
                    tokio::spawn(async move {
                        if let Err(error) = work.await {
                            tracing::warn!(%error, "maintenance could not record its outcome");
                        }
                        drop(slot);
                    });
                    continue;
                }
                Ok(None) => {}
                Err(error) => tracing::debug!(%error, "maintenance could not look for work"),
            }
            tokio::select! {
                () = self.catalog.maintenance.run_requested(), if source == Source::Requested => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    /// Renews the lease while the jobs run. If their thread dies, the lease lapses and another takes over.
    async fn work(self, lease: Lease) -> catalog::Result<()> {
        let parking = self.parking.clone();
        let task =
            Task { lease: lease.clone(), worker: self, runtime: Handle::current(), watch: Arc::default() };
        let (watch, (sender, mut ended)) = (task.watch.clone(), oneshot::channel());
        let broken = |cause: &dyn std::error::Error| {
            catalog::Error::Internal(format!("A job's thread failed: {cause}"))
        };
        let thread = std::thread::Builder::new().name("maintenance".into());
        thread.spawn(move || sender.send(run_jobs(&task))).map_err(|cause| broken(&cause))?;
        let due_at = loop {
            if let Ok(ended) = tokio::time::timeout(TICK, &mut ended).await {
                let unclosed = watch.start.lock().take();
                if let Some(start) = unclosed {
                    parking.abandon(start).await;
                }
                break ended.map_err(|cause| broken(&cause))?;
            }
            let report = watch.report.lock().clone();
            if matches!(lease.renew(report).await, Ok(false)) {
                watch.stop.store(true, Ordering::Relaxed);
            }
        };
        let report = watch.report.lock().clone();
        lease.finish(report, due_at).await
    }
}

/// Runs the jobs in turn, and says when the table next has work. One that fails does not stop the others.
fn run_jobs(task: &Task) -> Option<i64> {
    priority::lower();
    let (table_id, table, only) =
        (task.lease.table_id(), task.lease.table_name().to_string(), task.wish().only);
    let mut due = Vec::new();
    // A table that cannot be read is reported when its turn comes in the background.
    let jobs = if task.lease.is_urgent() { urgency::jobs(task).unwrap_or_default() } else { Job::ALL.into() };
    for job in jobs.into_iter().filter(|job| only.is_none_or(|only| only == *job)) {
        task.watch.report.lock().progress = Some(Progress { job, done: 0, total: 0 });
        let result = task.policy().and_then(|policy| run_job(task, job, &policy));
        task.discard(|_| true);
        // What it has to report may name files that are gone.
        let is_overtaken = task.call(|lease| async move { lease.is_overtaken().await }).unwrap_or(false);
        let result = match task.lease.wish() {
            _ if !is_overtaken => result,
            Some(_) => Err(Error::failed("Rows were erased from the table meanwhile: run it again")),
            None => Err(Error::Stopped),
        };
        let ended = |outcome| JobReport::new(job, outcome);
        let report = match result {
            Ok(Done { changes, left, due_at }) => {
                if !task.wish().dry_run && changes.iter().any(|change| change.before != change.after) {
                    tracing::info!(table, %table_id, job = job.name(), changes = describe(&changes), "maintained");
                }
                for LeftFile { file, reason, damaged } in &left.listed {
                    tracing::warn!(table, %table_id, job = job.name(), file, reason, "maintenance left a file alone");
                    due.extend(damaged.then(|| task.lease.now()));
                }
                due.extend(due_at);
                left.report(job, changes)
            }
            Err(Error::NotUrgent) => continue,
            // Few tables have it, so a report does not mention that it is off.
            Err(Error::Disabled(_)) if job == Job::RecordExpiration && only.is_none() => continue,
            Err(Error::Gone(_)) if task.lease.wish().is_none() => return None,
            Err(Error::Stopped) if task.lease.wish().is_none() => return Some(task.lease.now()),
            Err(Error::Disabled(reason)) => ended(Outcome::Disabled(reason)),
            Err(Error::Skipped(reason)) => ended(Outcome::Skipped(reason)),
            Err(error) => {
                tracing::warn!(table, %table_id, job = job.name(), cause = ?error.to_string(), "maintenance failed");
                due.push(task.lease.now());
                ended(Outcome::Failed(error.to_string()))
            }
        };
        task.watch.report.lock().jobs.push(report);
    }
    due.into_iter().min()
}

fn run_job(task: &Task, job: Job, policy: &Policy) -> Result<Done> {
    if task.lease.earlier_starts() >= MAX_STARTS {
        return Err(Error::Failed(format!("The run was cut off {MAX_STARTS} times, and is given up")));
    }
    if (job == Job::RecordExpiration && task.lease.is_mirror())
        || (job == Job::Compaction && task.call(|lease| async move { lease.shares_files().await })?)
    {
        return Err(Error::Disabled("A mirror has the files and the rows of its source".into()));
    }
    if !policy.is_enabled(job) && task.wish().only.is_none() {
        return Err(Error::Disabled(format!("{} is disabled", job.name())));
    }
    task.unless_parked(job, || match job {
        Job::RecordExpiration => row_expiry::run(task, policy),
        Job::Compaction => compaction::run(task, policy),
        Job::SnapshotManagement => expiry::run(task, policy),
        Job::UnreferencedFileRemoval => orphans::run(task, policy),
    })
}

/// What changed, such as `data files: 5 -> 1, manifests: 5 -> 1`.
fn describe(changes: &[Change]) -> String {
    let changed = changes.iter().filter(|it| it.before != it.after);
    let texts = changed.map(|it| format!("{}: {} -> {}", it.what, it.before.count, it.after.count));
    texts.collect::<Vec<_>>().join(", ")
}
