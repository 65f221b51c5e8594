//! The catalog's side of maintenance: which table is next, and what a job may do to it.
//!
//! A commit marks its table as changed. A worker takes a [`Lease`] on a marked table, and reaches that
//! table, and no other, through it. A lease only saves duplicate work: the version token is what makes
//! a job safe, so one that outlives its lease does no harm.

mod activity;
mod commit;
mod erasure;
mod files;
mod inspect;
mod lease;
mod parking;
pub(crate) mod queue;
mod report;
mod rows;
mod runs;
mod sweep;
pub(crate) mod urgent;

use std::sync::Arc;
use std::time::Duration;

use access::Authorizer;
use objects::Objects;
use records::Queues;
use records::log::ChangeLog;
use serde::Serialize;
use serde::de::DeserializeOwned;
use store::Store;
use tokio::sync::Notify;

pub use self::activity::Activity;
pub use self::commit::{Head, Priority};
pub use self::inspect::Upkeep;
pub use self::lease::{Lease, Source};
pub use self::parking::{MAX_DEATHS, ParkedJob, Standing};
pub use self::report::{Change, JobReport, LastRun, LeftFile, Outcome, Progress, Report, Tally, Wish};
pub use self::rows::{Origin, Reader};
pub use self::sweep::Stored;
pub use crate::aws::{Job, Policy, Strategy};
use crate::catalog::Services;
use crate::copies::Latest;
use crate::documents::Documents;
use crate::files::guard::FileGuard;
use crate::ingest::Backlog;
pub use crate::writers::Pause;
use crate::writers::Writers;
use crate::{Clock, Commits, Error, Memory, Metrics, Quotas, Resolver, Result, Settings};

/// When background jobs may commit.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// How long a table must go without a commit before work that is not urgent commits.
    pub quiet: Duration,
    /// How long a job waits for that.
    pub patience: Duration,
    /// How long after a commit a worker looks whether it has made work urgent.
    pub urgent_delay: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            quiet: Duration::from_secs(300),
            patience: Duration::from_secs(3600),
            urgent_delay: Duration::from_secs(1),
        }
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(unusable)
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(unusable)
}

fn unusable(error: serde_json::Error) -> Error {
    Error::Internal(format!("A record of maintenance is unusable: {error}"))
}

/// The tables and requested runs that wait for maintenance, and the leases on them.
pub struct MaintenanceQueue {
    store: Store,
    objects: Objects,
    clock: Clock,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    memory: Arc<Memory>,
    quotas: Arc<Quotas>,
    queues: Queues,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    backlog: Arc<Backlog>,
    latest: Arc<Latest>,
    documents: Arc<Documents>,
    guard: Arc<FileGuard>,
    commits: Arc<Commits>,
    writers: Arc<Writers>,
    run_requested: Notify,
}

impl MaintenanceQueue {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        guard: &Arc<FileGuard>,
        commits: &Arc<Commits>,
        latest: &Arc<Latest>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            metrics: services.metrics.clone(),
            memory: services.memory.clone(),
            quotas: services.quotas.clone(),
            queues: services.queues.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            backlog: services.backlog.clone(),
            documents: documents.clone(),
            guard: guard.clone(),
            commits: commits.clone(),
            latest: latest.clone(),
            writers: services.writers.clone(),
            run_requested: Notify::new(),
        })
    }
}
