//! Work on rows that a request waits for. It runs beside upkeep, and at the usual priority.

mod health;
mod history;
mod mirror;
mod preview;
mod upload;
mod write;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use catalog::copies::StepWish;
use catalog::ingest::{Flush, Taken};
use catalog::maintenance::{Lease, Origin, Reader};
use catalog::{Caller, TableName};
use metadata::TableMetadata;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use uuid::Uuid;

pub use self::health::{Health, Problem, Remedy};
pub use self::history::{History, SnapshotFacts, removed_rows};
pub use self::preview::Preview;
pub use self::upload::{Proposal, Upload};
use self::write::Writing;
use crate::row_commit::BACKDATING_MS;
use crate::task::{READ_MEMORY, Task};
use crate::{Error, Result, Worker};

/// The most batches that one commit takes.
const MAX_BATCHES: usize = 20_000;
/// How long a preview may read.
const PREVIEW_TIME: Duration = Duration::from_secs(30);
/// How long a report may count rows. What it has not counted by then, it leaves open.
const REPORT_TIME: Duration = Duration::from_secs(5);

/// How many commits of waiting rows, loads, uploads, steps of restricted mirrors and erasures a node works on at once. That bounds their memory.
pub(crate) struct Slots {
    flushes: Semaphore,
    loads: Semaphore,
    uploads: Semaphore,
    steps: Semaphore,
    pub erasures: Semaphore,
}

impl Default for Slots {
    fn default() -> Self {
        Self {
            flushes: Semaphore::new(4),
            loads: Semaphore::new(2),
            uploads: Semaphore::new(1),
            steps: Semaphore::new(2),
            erasures: Semaphore::new(1),
        }
    }
}

/// The end of a load, whose parts have been sent.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub parts: u32,
    /// Whether its rows take the place of all that the table has.
    #[serde(default)]
    pub replace: bool,
}

/// What a load committed.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Loaded {
    /// `None` if it changed nothing.
    pub snapshot_id: Option<i64>,
    /// The rows that were written, and those that upserts replaced or deleted.
    pub added_rows: u64,
    pub removed_rows: u64,
}

impl Worker {
    /// Commits waiting rows whenever the catalog asks for that, for as long as it is polled.
    pub(crate) async fn serve_flushes(&self) {
        let mut wishes = self.catalog.backlog.attach();
        while let Some(Flush { table, asked_at, done }) = wishes.recv().await {
            let this = self.clone();
            tokio::spawn(
                async move { done.send(this.flush(table, asked_at).await.map_err(|it| it.to_string())) },
            );
        }
    }

    /// The snapshot has the time at which its last rows were accepted, but is no later than the reader that waits.
    async fn flush(&self, table: Uuid, asked_at: i64) -> Result<()> {
        let _slot = self.slots.flushes.acquire().await;
        let (lease, mut batches) = self.catalog.maintenance.open_backlog(table, MAX_BATCHES).await?;
        let flush = move |task: &Task| {
            let writing = Writing::of_first(task, &mut batches)?;
            let accepted_at = batches.last().map_or(asked_at, |batch| batch.object.modified_at);
            let origin = Origin::Backlog(Taken { batches, rows: writing.rows });
            writing.commit(&origin, false, || accepted_at.min(asked_at - BACKDATING_MS)).map(drop)
        };
        on_thread(self.task_for(lease), flush).await
    }

    /// Takes the steps of restricted mirrors whenever the catalog asks for one, for as long as it is polled.
    pub(crate) async fn serve_steps(&self) {
        let mut wishes = self.catalog.mirrors.attach();
        while let Some(StepWish { step, done }) = wishes.recv().await {
            let this = self.clone();
            tokio::spawn(async move {
                let _slot = this.slots.steps.acquire().await;
                let [source, own] =
                    this.catalog.maintenance.open_step(&step).map(|lease| this.task_for(lease));
                done.send(on_thread(own, move |own| mirror::take(&source, own, &step)).await.map_err(refusal))
            });
        }
    }

    /// Commits the parts of a load as one snapshot. It runs to its end even if the caller stops waiting.
    pub async fn commit_load(
        &self,
        caller: &Caller,
        name: &TableName,
        id: Uuid,
        load: Load,
    ) -> catalog::Result<Loaded> {
        let (lease, mut batches) = self.catalog.maintenance.open_load(caller, name, id, load.parts).await?;
        let commit = move |task: &Task| {
            let (count, writing) = (batches.len(), Writing::of_all(task, &mut batches)?);
            writing.commit(&Origin::Load(id, count), load.replace, || task.lease.now())
        };
        let this = self.clone();
        let work = tokio::spawn(async move {
            let _slot = this.slots.loads.acquire().await;
            on_thread(this.task_for(lease), commit).await
        });
        work.await?.map_err(refusal)
    }

    /// The first rows of a table, as text.
    pub async fn preview(
        &self,
        caller: &Caller,
        name: &TableName,
        preview: Preview,
    ) -> catalog::Result<Bytes> {
        let Reader { lease, reservation } =
            self.catalog.maintenance.open_rows(caller, name, READ_MEMORY as u64).await?;
        let task = self.task_for(lease);
        let _stop = StopOnDrop(task.clone());
        let read = on_thread(task, move |task| {
            Ok(preview.read(task)?.map(|text| reservation.shrink_around(text.into())))
        });
        let late = || {
            let cause = format!(
                "No more rows were found within {PREVIEW_TIME:?}: narrow the filter, or use an engine"
            );
            catalog::Error::TooLarge(cause)
        };
        tokio::time::timeout(PREVIEW_TIME, read)
            .await
            .map_err(|_| late())?
            .map_err(refusal)?
            .map_err(catalog::Error::Invalid)
    }

    /// The authors and row counts of a table's snapshots and, with `all`, its other changes.
    pub async fn history(&self, caller: &Caller, name: &TableName, all: bool) -> catalog::Result<History> {
        self.report(caller, name, move |task, metadata| History::of(task, metadata, all)).await
    }

    /// A table's number of rows, and what is wrong with it.
    pub async fn health(&self, caller: &Caller, name: &TableName) -> catalog::Result<Health> {
        self.report(caller, name, |task, metadata| Health::of(task, metadata)).await
    }

    /// Both of those, for one version.
    pub async fn overview(&self, caller: &Caller, name: &TableName) -> catalog::Result<(Health, History)> {
        self.report(caller, name, |task, metadata| {
            Ok((Health::of(task, metadata)?, History::of(task, metadata, false)?))
        })
        .await
    }

    async fn report<T: Send + 'static>(
        &self,
        caller: &Caller,
        name: &TableName,
        make: impl FnOnce(&Task, &Arc<TableMetadata>) -> Result<T> + Send + 'static,
    ) -> catalog::Result<T> {
        let Reader { lease, reservation: _reservation } =
            self.catalog.maintenance.open_rows(caller, name, READ_MEMORY as u64).await?;
        let (metadata, task) = (lease.head().await?.metadata, self.task_for(lease));
        let stop = StopOnDrop(task.clone());
        let mut report = pin!(on_thread(task, move |task| make(task, &metadata)));
        if let Ok(whole) = tokio::time::timeout(REPORT_TIME, &mut report).await {
            return whole.map_err(refusal);
        }
        drop(stop);
        report.await.map_err(refusal)
    }

    pub(crate) fn task_for(&self, lease: Lease) -> Task {
        Task { lease, worker: self.clone(), runtime: Handle::current(), watch: Arc::default() }
    }
}

/// Ends the work of a request that nobody waits for any more.
struct StopOnDrop(Task);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.watch.stop.store(true, Ordering::Relaxed);
    }
}

/// The outcome comes as soon as it is known. Whatever the work wrote in vain is freed after that.
pub(crate) async fn on_thread<T: Send + 'static>(
    task: Task,
    work: impl FnOnce(&Task) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    let run = move || {
        let _ = sender.send(work(&task));
        task.discard(|_| true);
    };
    std::thread::Builder::new().name("rows".into()).spawn(run).map_err(Error::failed)?;
    outcome.await.map_err(|_| Error::failed("The work on the rows ended early"))?
}

pub(crate) fn refusal(error: Error) -> catalog::Error {
    match error {
        Error::Skipped(reason) | Error::Disabled(reason) => catalog::Error::Invalid(reason),
        Error::Gone(cause) => catalog::Error::NotFound(cause),
        Error::Stale => catalog::Error::Stale(error.to_string()),
        Error::Failed(_) | Error::NotUrgent | Error::Stopped => catalog::Error::Internal(error.to_string()),
    }
}
