//! Frees what is no longer needed. Each step is a small transaction that is safe to lose, to repeat,
//! and to run on several nodes at once.

mod files;
mod schedule;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use objects::{Objects, multipart};
use records::log::ChangeLog;
use store::{Store, Tx, params};

use self::files::Sweep;
pub use self::schedule::Schedule;
use crate::catalog::Services;
use crate::files::guard::FileGuard;
use crate::format::Formats;
use crate::lance::Datasets;
use crate::{Clock, Error, Metrics, Result, Settings};

/// Rows per transaction, few enough that commits do not wait long behind one.
const BATCH: usize = 128;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long an upload may go without a new part, as on AWS.
const UPLOAD_LIFETIME: Duration = DAY.saturating_mul(3);
/// How long a resend is recognised.
const COMMIT_LIFETIME: Duration = DAY;

/// What one pass of [`Reclaimer::reclaim`] did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reclaimed {
    /// Staged tables that lapsed, and dropped ones that were purged.
    pub tables: u64,
    /// Files of Lance datasets that were replaced, or staged in vain.
    pub dataset_files: u64,
    /// Objects whose time in the trash was over.
    pub trash: u64,
    /// Metadata documents that had left the log.
    pub documents: u64,
    /// Objects that were kept because their table's manifests could not be read, and blobs that could not be deleted.
    pub in_doubt: u64,
    /// Multipart uploads that were abandoned.
    pub uploads: u64,
    /// Records of old commits.
    pub commits: u64,
    /// Records of the change log whose retention was over.
    pub changes: u64,
    /// Blobs that nothing named.
    pub blobs: u64,
    /// Those that the storage would not delete.
    pub undeletable: u64,
}

/// Frees what has outlived its retention.
pub struct Reclaimer {
    store: Store,
    objects: Objects,
    clock: Clock,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    log: Arc<ChangeLog>,
    datasets: Arc<Datasets>,
    guard: Arc<FileGuard>,
    formats: Arc<Formats>,
}

impl Reclaimer {
    pub(crate) fn new(
        services: &Services,
        datasets: &Arc<Datasets>,
        guard: &Arc<FileGuard>,
        formats: &Arc<Formats>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            metrics: services.metrics.clone(),
            log: services.log.clone(),
            datasets: datasets.clone(),
            guard: guard.clone(),
            formats: formats.clone(),
        })
    }

    /// Runs one pass over everything that can be freed, in bounded memory, and gives the space back.
    /// Bytes that lose their last name in this pass are freed by the first one after the grace period.
    /// A step that fails does not stop the later ones, and the first failure is returned.
    pub async fn reclaim(&self) -> Result<Reclaimed> {
        self.pass(true).await
    }

    async fn pass(&self, searches_storage: bool) -> Result<Reclaimed> {
        let (failure, now) = (&mut None, self.clock.now());
        let tables = or_note(failure, self.reclaim_tables().await);
        let dataset_files = or_note(failure, self.datasets.reclaim_datasets().await);
        let trash = or_note(failure, self.sweep(Sweep::Trash).await);
        let documents = or_note(failure, self.sweep(Sweep::Superseded).await);
        let (idle_since, forget_before) =
            (self.clock.before(UPLOAD_LIFETIME), self.clock.before(COMMIT_LIFETIME));
        let uploads = or_note(
            failure,
            self.until_none(move |tx| Ok(multipart::close_idle(tx, idle_since, BATCH, now)?)).await,
        );
        let commits = or_note(failure, self.until_none(move |tx| forget_commits(tx, forget_before)).await);
        let changes =
            or_note(failure, self.log.expire(self.clock.before(self.settings.history_retention)).await);
        let (now, grace) = (self.clock.now(), self.settings.reclaim_grace);
        let blobs = if searches_storage {
            or_note(failure, self.objects.reclaim_blobs(now, grace).await)
        } else {
            or_note(failure, self.objects.reclaim_released(now, grace).await)
        };
        or_note(failure, self.store.compact().await);
        let pass = Reclaimed {
            tables,
            dataset_files,
            trash: trash.taken,
            documents: documents.taken,
            in_doubt: trash.in_doubt + documents.in_doubt + blobs.undeletable,
            uploads,
            commits,
            changes,
            blobs: blobs.released + blobs.stray,
            undeletable: blobs.undeletable,
        };
        self.metrics.count_reclaimed(&pass);
        failure.take().map_or(Ok(()), Err)?;
        self.metrics.reclaim_ended(&pass, self.clock.now());
        Ok(pass)
    }

    /// Repeats a write until it finds nothing to do, and adds up its counts.
    async fn until_none(&self, step: impl Fn(&mut Tx) -> Result<u64> + Copy + Send + 'static) -> Result<u64> {
        let mut total = 0;
        loop {
            match self.store.write(step).await? {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }
}

/// What a step did, or nothing if it failed. The first failure is kept.
fn or_note<T: Default>(failure: &mut Option<Error>, outcome: Result<T, impl Into<Error>>) -> T {
    outcome.unwrap_or_else(|error| {
        failure.get_or_insert(error.into());
        T::default()
    })
}

/// A commit's id starts with its time in 48 bits, so those that sort before that prefix are older.
fn forget_commits(tx: &mut Tx, before: i64) -> Result<u64> {
    let prefix = (before.max(0) << 16).to_be_bytes();
    let sql = "DELETE FROM commits WHERE id IN (SELECT id FROM commits WHERE id < ?1 LIMIT ?2)";
    Ok(tx.execute(sql, params![prefix, BATCH])?)
}
