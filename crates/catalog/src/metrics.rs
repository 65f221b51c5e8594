//! What this node has done since it started, for Prometheus. No label holds anything that a caller chose.

use std::time::Duration;

use objects::Disk;
use objects::usage::Usage;
use parking_lot::Mutex;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use records::log::Counters;
use uuid::Uuid;

use crate::maintenance::{Job, JobReport, Outcome};
use crate::{Error, Memory, Reclaimed, Result};

const LATENCY_SECONDS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Status = [(&'static str, u16); 1];

/// The node's counters.
#[derive(Default)]
pub struct Metrics {
    requests: Family<(Labels<2>, Status), Counter>,
    latency: Latency,
    /// The requests that maintenance gives way to.
    pub(crate) foreground: Counter,
    conflicts: Counter,
    pub(crate) merges: Counter,
    pub(crate) undone_compactions: Counter,
    pub(crate) large_documents: Counter,
    pub(crate) duplicate_appends: Counter,
    pub(crate) accepted_rows: Counter,
    pub(crate) failed_flushes: Counter,
    pub(crate) mirror_steps: Counter,
    pub(crate) failed_mirror_steps: Counter,
    pub(crate) delivered_changes: Counter,
    pub(crate) failed_deliveries: Counter,
    pub(crate) changes: Counters,
    pub(crate) live_refusals: Counter,
    pub(crate) metadata_uploads: Counter,
    pub(crate) metadata_adoptions: Counter,
    pub(crate) cache_hits: Counter,
    pub(crate) cache_misses: Counter,
    jobs: Family<Labels<2>, Counter>,
    parked: Mutex<Vec<(Uuid, Job)>>,
    reclaimed: Family<Labels<1>, Counter>,
    reclaim_doubts: Gauge,
    reclaimed_at: Gauge,
    disk_free: Family<Labels<1>, Gauge>,
    disk_reserve: Family<Labels<1>, Gauge>,
    stored: Gauge,
    trashed: Gauge,
}

struct Latency(Family<Labels<2>, Histogram>);

impl Default for Latency {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| Histogram::new(LATENCY_SECONDS)))
    }
}

impl Metrics {
    pub(crate) fn commit_failed(&self, error: &Error) {
        if matches!(error, Error::Conflict(_) | Error::Stale(_)) {
            self.conflicts.inc();
        }
    }

    pub(crate) fn job_ended(&self, report: &JobReport) {
        let outcome = match report.outcome {
            Outcome::Done(_) => "done",
            Outcome::Disabled(_) => "disabled",
            Outcome::Skipped(_) => "skipped",
            Outcome::Failed(_) => "failed",
        };
        self.jobs.get_or_create(&[("job_type", report.job.label()), ("outcome", outcome)]).inc();
    }

    pub(crate) fn set_parked(&self, jobs: Vec<(Uuid, Job)>) {
        *self.parked.lock() = jobs;
    }

    pub(crate) fn count_reclaimed(&self, pass: &Reclaimed) {
        for (kind, count) in [
            ("tables", pass.tables),
            ("trash", pass.trash),
            ("documents", pass.documents),
            ("uploads", pass.uploads),
            ("commits", pass.commits),
            ("changes", pass.changes),
            ("blobs", pass.blobs),
        ] {
            self.reclaimed.get_or_create(&[("kind", kind)]).inc_by(count);
        }
    }

    pub(crate) fn reclaim_ended(&self, pass: &Reclaimed, now: i64) {
        self.reclaim_doubts.set(i64::try_from(pass.in_doubt).unwrap_or(i64::MAX));
        self.reclaimed_at.set(now / 1000);
    }

    pub(crate) fn set_disk(&self, name: &'static str, disk: Disk) {
        self.disk_free.get_or_create(&[("disk", name)]).set(disk.free.cast_signed());
        self.disk_reserve.get_or_create(&[("disk", name)]).set(disk.reserve.cast_signed());
    }

    pub(crate) fn set_usage(&self, usage: Usage) {
        self.stored.set(usage.stored.cast_signed());
        self.trashed.set(usage.trashed.cast_signed());
    }

    fn register(&self, registry: &mut Registry) {
        registry.register("disk_free_bytes", "Free space on a disk", self.disk_free.clone());
        registry.register(
            "disk_reserve_bytes",
            "The free space below which uploads are refused",
            self.disk_reserve.clone(),
        );
        registry.register(
            "stored_bytes",
            "What all tables store, with their history and trash",
            self.stored.clone(),
        );
        registry.register("trash_bytes", "The part of that which is in the trash", self.trashed.clone());
        registry.register("requests", "Requests answered", self.requests.clone());
        registry.register("request_duration_seconds", "Time to the head of a reply", self.latency.0.clone());
        for (name, help, counter) in [
            ("commit_conflicts", "Commits refused as out of date", &self.conflicts),
            ("merged_appends", "Commits that lost their race and were rebased", &self.merges),
            ("undone_compactions", "Times that compaction gave way to a writer", &self.undone_compactions),
            (
                "large_documents",
                "Commits whose document is over half of the size limit",
                &self.large_documents,
            ),
            (
                "duplicate_appends",
                "Appends left out because their files were committed",
                &self.duplicate_appends,
            ),
            ("accepted_rows", "Rows that were sent without an engine, and stored", &self.accepted_rows),
            ("failed_flushes", "Times that waiting rows could not be committed", &self.failed_flushes),
            ("mirror_steps", "Commits that brought a mirror up to its source", &self.mirror_steps),
            ("failed_mirror_steps", "Times that a mirror could not follow", &self.failed_mirror_steps),
            ("webhook_deliveries", "Changes that a webhook's receiver took", &self.delivered_changes),
            ("webhook_failures", "Posts to a webhook that failed", &self.failed_deliveries),
            ("replays", "Resends that were given their first answer", &self.changes.replays),
            (
                "resolved_outcomes",
                "Changes whose lost answer from the database was worked out",
                &self.changes.fenced,
            ),
            ("unknown_outcomes", "Changes whose outcome could not be worked out", &self.changes.unknown),
            ("live_file_refusals", "Deletes and overwrites of live files refused", &self.live_refusals),
            ("metadata_uploads", "Metadata files that clients wrote through S3", &self.metadata_uploads),
            ("metadata_adoptions", "Such files that became a table's current one", &self.metadata_adoptions),
            ("document_cache_hits", "Documents found parsed in memory", &self.cache_hits),
            ("document_cache_misses", "Documents read and parsed", &self.cache_misses),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register("jobs", "Maintenance jobs ended", self.jobs.clone());
        let parked = Family::<[(&str, String); 2], Gauge>::default();
        for (table, job) in self.parked.lock().iter() {
            parked.get_or_create(&[("table_id", table.to_string()), ("job_type", job.label().into())]).set(1);
        }
        registry.register("parked_jobs", "Maintenance jobs that kept dying, and no longer run", parked);
        registry.register("reclaimed", "Things that reclaim freed", self.reclaimed.clone());
        registry.register(
            "reclaim_in_doubt",
            "Objects that the last pass kept in doubt, and blobs that it could not delete",
            self.reclaim_doubts.clone(),
        );
        registry.register("reclaim_timestamp_seconds", "When the last pass ended", self.reclaimed_at.clone());
    }

    /// Counts a request that was answered after `elapsed`.
    pub fn count_request(&self, api: &'static str, method: &'static str, status: u16, elapsed: Duration) {
        let labels = [("api", api), ("method", method)];
        self.requests.get_or_create(&(labels, [("status", status)])).inc();
        self.latency.0.get_or_create(&labels).observe(elapsed.as_secs_f64());
        // Probes and scrapes never cease, and `floeberg maintain` polls its own run.
        if !matches!(api, "admin" | "status") {
            self.foreground.inc();
        }
    }

    /// Every metric, as OpenMetrics text.
    pub fn render(&self, memory: &Memory) -> Result<String> {
        let (reserved, refusals) =
            (Family::<Labels<1>, Gauge>::default(), Family::<Labels<1>, Counter>::default());
        for (name, budget) in memory.budgets() {
            reserved.get_or_create(&[("budget", name)]).set(budget.reserved().cast_signed());
            refusals.get_or_create(&[("budget", name)]).inc_by(budget.refusals());
        }
        let (mut registry, mut text) = (Registry::with_prefix("floeberg"), String::new());
        self.register(&mut registry);
        registry.register("admission_reserved_bytes", "Memory that work holds", reserved);
        registry.register("admission_refusals", "Work that was shed for want of memory", refusals);
        text::encode(&mut text, &registry).map_err(|error| Error::Internal(error.to_string()))?;
        Ok(text)
    }
}
