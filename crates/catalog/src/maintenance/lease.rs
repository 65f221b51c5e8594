//! A worker's hold on one table.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use objects::index::Due;
use parking_lot::Mutex;
use records::table;
use store::Tx;
use uuid::Uuid;

use super::queue::{self, Cutoffs};
use super::{Job, LastRun, MaintenanceQueue, Outcome, Policy, Report, Timing, Wish, runs, urgent};
use crate::properties::Defaults;
use crate::writers::Watch;
use crate::{Error, Result, Settings, State, Table, TableName};

/// How long a lease lasts unless it is renewed.
const TERM: Duration = Duration::from_secs(15);

/// Where work comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Runs that someone asked for.
    Requested,
    /// Tables whose latest commits may have made work urgent.
    Urgent,
    /// Tables that changed, or whose time has come.
    Background,
}

/// The right to maintain one table. Clones share it.
#[derive(Clone)]
pub struct Lease {
    pub(super) maintenance: Arc<MaintenanceQueue>,
    pub(super) table: Uuid,
    /// The table as it was when it was leased, and for whom.
    pub(super) permit: Arc<Permit>,
    id: Uuid,
    work: Work,
    /// `None` for work on rows, which no writer is to wait for.
    pub(super) watch: Option<Arc<Watch>>,
    /// The files that were written and are not committed.
    pub(super) scratch: Arc<Mutex<HashMap<String, Due>>>,
    /// The token that the last commit under this lease made.
    pub(super) own_token: Arc<Mutex<Option<Uuid>>>,
}

#[derive(Clone, Copy)]
enum Work {
    Run {
        id: Uuid,
        wish: Wish,
        starts: u32,
    },
    Urgent {
        since: i64,
    },
    Background {
        waiting_since: i64,
    },
    /// Writing or reading rows for a request. It is not in the queue, and goes on beside maintenance.
    Rows,
    /// The same, for files that are made from the table's own.
    Rewrite,
}

impl MaintenanceQueue {
    /// Leases the next table that has work, if there is one.
    pub async fn lease(self: &Arc<Self>, source: Source) -> Result<Option<Lease>> {
        loop {
            let Timing { quiet, patience, urgent_delay } = self.settings.maintenance;
            let pressed_by = self.clock.before(urgent_delay);
            let (now, until, retry_at) = (self.clock.now(), self.clock.after(TERM), self.clock.after(quiet));
            let cutoffs =
                Cutoffs { now, quiet: self.clock.before(quiet), overdue: self.clock.before(patience) };
            let find = move |tx: &mut Tx| match source {
                Source::Requested => runs::next(tx, now),
                Source::Urgent => urgent::next(tx, now, pressed_by),
                Source::Background => queue::next(tx, cutoffs),
            };
            let Some(table) = self.store.scan(find).await? else { return Ok(None) };
            let id = Uuid::new_v4();
            let take = move |tx: &mut Tx| -> Result<Option<(Work, Table)>> {
                let Some(record) = table::by_id(tx, table)? else { return Ok(None) };
                if !queue::take(tx, table, id, now, until)? {
                    return Ok(None);
                }
                let work = match runs::start(tx, table)? {
                    Some((id, wish, starts)) => Work::Run { id, wish, starts },
                    None if source == Source::Urgent => {
                        urgent::relieve(tx, table).map(|()| Work::Urgent { since: now })?
                    }
                    None => {
                        Work::Background { waiting_since: queue::unmark(tx, table, retry_at)?.unwrap_or(now) }
                    }
                };
                Ok(Some((work, record)))
            };
            if let Some((work, record)) = self.store.write(take).await? {
                let watch = Some(Arc::new(self.writers.watch(table)));
                return Ok(Some(Lease { id, work, watch, ..self.for_rows(Permit::for_server(record)) }));
            }
        }
    }

    pub(super) fn for_rows(self: &Arc<Self>, permit: Permit) -> Lease {
        let (maintenance, table, (id, watch, scratch, own_token)) =
            (self.clone(), permit.id, Default::default());
        Lease { maintenance, table, permit: permit.into(), id, work: Work::Rows, watch, scratch, own_token }
    }

    pub(crate) fn for_rewrite(self: &Arc<Self>, permit: Permit) -> Lease {
        Lease { work: Work::Rewrite, ..self.for_rows(permit) }
    }
}

impl Lease {
    /// The table's id.
    pub fn table_id(&self) -> Uuid {
        self.table
    }

    /// The table's name when it was leased.
    pub fn table_name(&self) -> TableName {
        self.permit.full_name()
    }

    /// What was asked for; `None` for background work.
    pub fn wish(&self) -> Option<Wish> {
        match self.work {
            Work::Run { wish, .. } => Some(wish),
            _ => None,
        }
    }

    /// Whether only work that cannot wait is to be done.
    pub fn is_urgent(&self) -> bool {
        matches!(self.work, Work::Urgent { .. })
    }

    /// Whether an urgent lease would be taken, but for this one.
    pub async fn is_pressed(&self) -> Result<bool> {
        let (table, by) =
            (self.table, self.maintenance.clock.before(self.settings().maintenance.urgent_delay));
        self.maintenance.store.read(move |tx| urgent::is_pressed(tx, table, by)).await
    }

    /// The catalog's settings.
    pub fn settings(&self) -> &Settings {
        &self.maintenance.settings
    }

    /// What the namespaces above the table set for it.
    pub async fn defaults(&self) -> Result<Defaults> {
        let table = self.record().await?;
        self.maintenance.store.read(move |tx| Defaults::of(tx, &table)).await
    }

    /// The id of the requested run, if this is one.
    pub(super) fn run_id(&self) -> Option<Uuid> {
        match self.work {
            Work::Run { id, .. } => Some(id),
            _ => None,
        }
    }

    /// How many workers began this run and did not end it.
    pub fn earlier_starts(&self) -> u32 {
        match self.work {
            Work::Run { starts, .. } => starts.saturating_sub(1),
            _ => 0,
        }
    }

    /// Milliseconds since the epoch, by the catalog's clock.
    pub fn now(&self) -> i64 {
        self.maintenance.clock.now()
    }

    /// How many requests of clients this node has answered.
    pub fn requests_served(&self) -> u64 {
        self.maintenance.metrics.foreground.get()
    }

    /// The table's configuration of maintenance.
    pub async fn policy(&self) -> Result<Policy> {
        let table = self.record().await?;
        self.maintenance.store.read(move |tx| Policy::of(tx, &table)).await
    }

    /// Whether a job may commit now. A background job waits for the table to be quiet, though not for ever.
    pub async fn may_commit(&self) -> Result<bool> {
        let Work::Background { waiting_since } = self.work else { return Ok(true) };
        let (table, clock) = (self.record().await?, &self.maintenance.clock);
        let Timing { quiet, patience, .. } = self.maintenance.settings.maintenance;
        Ok(table.modified_at <= clock.before(quiet)
            || waiting_since <= clock.before(patience)
            || *self.own_token.lock() == Some(table.token))
    }

    /// Extends the lease and publishes the report. False if the work should stop: the lease is lost, or a
    /// requested run is waiting behind background work.
    pub async fn renew(&self, report: Report) -> Result<bool> {
        let Self { table, id, work, .. } = *self;
        let (now, until) = (self.now(), self.maintenance.clock.after(TERM));
        let renew = move |tx: &mut Tx| match work {
            _ if !queue::extend(tx, table, id, until)? => Ok(false),
            Work::Run { id, .. } => runs::update(tx, id, &report, now).map(|()| true),
            _ => Ok(runs::waiting(tx, table)? == 0),
        };
        self.maintenance.store.write(renew).await
    }

    /// Records how the jobs ended, and gives the table up. `due_at` is when it next has work if nothing
    /// changes; it is put off until the patience has passed, so that a long history goes in few commits.
    pub async fn finish(&self, report: Report, due_at: Option<i64>) -> Result<()> {
        let Self { table, id, work, .. } = *self;
        let (now, soonest) =
            (self.now(), self.maintenance.clock.after(self.maintenance.settings.maintenance.patience));
        let counts = !self.wish().is_some_and(|wish| wish.dry_run);
        report.jobs.iter().filter(|_| counts).for_each(|job| self.maintenance.metrics.job_ended(job));
        let report = Report { progress: None, done: true, ..report };
        let finish = move |tx: &mut Tx| {
            if !queue::release(tx, table, id)? {
                return Ok(());
            }
            let mut last = queue::last_runs(tx, table)?;
            for job in report.jobs.iter().filter(|_| counts) {
                // Only the status of row expiry shows tallies.
                let outcome = match &job.outcome {
                    Outcome::Done(_) if job.job != Job::RecordExpiration => Outcome::Done(Vec::new()),
                    other => other.clone(),
                };
                last.insert(job.job, LastRun { at: now, outcome });
            }
            queue::set_last_runs(tx, table, &last)?;
            match work {
                Work::Run { id, .. } => runs::update(tx, id, &report, now),
                Work::Urgent { since } => urgent::rest(
                    tx,
                    table,
                    now + urgent::rest_ms(&report, now - since),
                    due_at.filter(|at| *at <= now),
                ),
                Work::Background { .. } => queue::set_due(tx, table, due_at.map(|at| at.max(soonest))),
                Work::Rows | Work::Rewrite => Ok(()),
            }
        };
        self.maintenance.store.write(finish).await?;
        self.maintenance.run_requested.notify_one();
        Ok(())
    }

    /// Whether rows were erased from the table since it was leased.
    pub async fn is_overtaken(&self) -> Result<bool> {
        Ok(self.record().await?.erased_at != self.permit.erased_at)
    }

    /// Keeps the table for a new file. What was made from its own files is stale after an erasure.
    pub(super) fn keep(&self) -> impl Fn(&mut Tx) -> Result<()> + use<> {
        let (table, is_from_outside) = (self.permit.clone(), matches!(self.work, Work::Rows));
        move |tx| if is_from_outside { table::keep(tx, table.id) } else { table::keep_unerased(tx, &table) }
    }

    /// The table's record, while it is in use.
    pub(super) async fn record(&self) -> Result<Permit> {
        let id = self.table;
        match self.maintenance.store.read(move |tx| table::by_id(tx, id)).await? {
            Some(table) if table.state == State::Live => Ok(self.permit.at(table)),
            gone => Err(Error::NoTable(gone.map_or(id.to_string(), |table| table.full_name().to_string()))),
        }
    }
}
