//! What the operator of a server needs: readiness, how full it is, and rotation of the master key.

use std::sync::Arc;
use std::time::{Duration, Instant};

use access::Accounts;
use objects::{Objects, usage};
use store::Store;
use tokio::sync::Mutex;

use crate::catalog::Services;
use crate::{Metrics, Result};

/// How long the database and the storage get to answer a probe.
const PROBE_TIME: Duration = Duration::from_secs(3);
/// How long a probe's result stands. Anyone may ask, and must not be able to load the upstream so.
const PROBE_LIFETIME: Duration = Duration::from_secs(1);
const MAX_COUNT_LIFETIME: Duration = Duration::from_secs(30);

/// Why a node cannot serve. The text is fit for strangers; the cause is logged.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum NotReady {
    #[error("the database is unavailable")]
    Database,
    #[error("the storage is unavailable")]
    Storage,
}

/// The last probe, and when it ended.
#[derive(Default)]
pub(crate) struct Readiness(Mutex<Option<(Instant, Result<(), NotReady>)>>);

/// The keys that a rotation encrypted anew.
#[derive(Debug, Clone, Copy)]
pub struct Rewrapped {
    pub blob_keys: u64,
    pub secret_keys: u64,
}

/// Readiness, space and key rotation.
pub struct Operator {
    objects: Objects,
    accounts: Arc<Accounts>,
    store: Store,
    metrics: Arc<Metrics>,
    readiness: Readiness,
    /// Before this, the stored bytes are not added up again.
    counted_until: Mutex<Instant>,
}

impl Operator {
    pub(crate) fn new(services: &Services, accounts: &Arc<Accounts>) -> Arc<Self> {
        Arc::new(Self {
            objects: services.objects.clone(),
            accounts: accounts.clone(),
            store: services.store.clone(),
            metrics: services.metrics.clone(),
            readiness: Readiness::default(),
            counted_until: Instant::now().into(),
        })
    }

    /// Succeeds if the database and the storage answer.
    pub async fn ready(self: &Arc<Self>) -> Result<(), NotReady> {
        // Detached, so that the result is kept even if whoever asked hangs up.
        let this = self.clone();
        tokio::spawn(async move { this.probe_both().await }).await.unwrap_or(Err(NotReady::Database))
    }

    async fn probe_both(&self) -> Result<(), NotReady> {
        let mut last = self.readiness.0.lock().await;
        if let Some((_, result)) = last.filter(|(at, _)| at.elapsed() < PROBE_LIFETIME) {
            return result;
        }
        let (database, storage) = tokio::join!(
            probe(NotReady::Database, self.objects.key_is_current()),
            probe(NotReady::Storage, self.objects.probe_storage())
        );
        last.insert((Instant::now(), database.and(storage))).1
    }

    /// Brings the metrics of space up to date. Anyone may ask, so counting takes at most a fiftieth of the time, and if
    /// the database is slow the last count stands.
    pub async fn measure_space(self: &Arc<Self>) {
        for (name, disk) in
            [("storage", self.objects.storage_disk()), ("database", self.objects.database_disk())]
        {
            disk.inspect(|disk| self.metrics.set_disk(name, *disk));
        }
        let this = self.clone();
        let count = async move {
            let Some(mut until) =
                this.counted_until.try_lock().ok().filter(|until| **until <= Instant::now())
            else {
                return;
            };
            let began = Instant::now();
            match this.store.scan(usage::total).await {
                Ok(usage) => this.metrics.set_usage(usage),
                Err(error) => tracing::debug!(%error, "the stored bytes could not be counted"),
            }
            *until = began + (began.elapsed() * 50).min(MAX_COUNT_LIFETIME);
        };
        drop(tokio::time::timeout(PROBE_LIFETIME, tokio::spawn(count)).await);
    }

    /// Whether the master key that this node started with is still the database's.
    pub async fn master_key_is_current(&self) -> Result<bool> {
        Ok(self.objects.key_is_current().await?)
    }

    /// Why this node must stop, if another has migrated the database past its release.
    pub async fn newer_schema(&self) -> Option<store::Error> {
        self.store
            .check_schema()
            .await
            .err()
            .filter(|error| matches!(error, store::Error::NewerSchema { .. }))
    }

    /// Encrypts under the current master key whatever is still under a retired one.
    pub async fn rewrap_keys(&self) -> Result<Rewrapped> {
        Ok(Rewrapped {
            secret_keys: self.accounts.reseal_secrets().await?,
            blob_keys: self.objects.rewrap_keys().await?,
        })
    }
}

async fn probe<T>(
    part: NotReady,
    ask: impl Future<Output = Result<T, objects::Error>>,
) -> Result<(), NotReady> {
    let cause = match tokio::time::timeout(PROBE_TIME, ask).await {
        Ok(Ok(_) | Err(objects::Error::Store(store::Error::Busy(_)))) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {PROBE_TIME:?}"),
    };
    tracing::warn!(?cause, "{part}");
    Err(part)
}
