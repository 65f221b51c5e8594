//! The figures of the backup and the scrub, for Prometheus.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::now;

pub(crate) struct Metrics {
    started: i64,
    /// Every change from before this time is in the backup, or on a standby, has been applied. 0 if none is known to be.
    covered: AtomicI64,
    pub(crate) sent_bytes: Counter,
    pub(crate) failures: Counter,
    pub(crate) repairs: Counter,
    pub(crate) unrepaired: Counter,
    pub(crate) scrubbed_at: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self {
            started: now(),
            covered: AtomicI64::new(0),
            sent_bytes: Counter::default(),
            failures: Counter::default(),
            repairs: Counter::default(),
            unrepaired: Counter::default(),
            scrubbed_at: Gauge::default(),
        }
    }

    pub(crate) fn cover(&self, time: i64) {
        self.covered.fetch_max(time, Ordering::Relaxed);
    }

    /// How far the backup is behind, in milliseconds.
    pub(crate) fn lag(&self) -> i64 {
        let covered = self.covered.load(Ordering::Relaxed);
        now() - if covered == 0 { self.started } else { covered }
    }

    /// OpenMetrics text without its last line, so that more can follow.
    pub(crate) fn encode(&self, has_backup: bool, read_only: bool) -> Result<String, std::fmt::Error> {
        let (mut registry, mut text) = (Registry::with_prefix("floeberg"), String::new());
        let mut gauge = |name, help, value: f64| {
            let gauge = Gauge::<f64, AtomicU64>::default();
            gauge.set(value);
            registry.register(name, help, gauge);
        };
        gauge("read_only", "Whether this server refuses writes", f64::from(read_only));
        if has_backup {
            let (covered, lag) = (self.covered.load(Ordering::Relaxed), self.lag());
            gauge(
                "backup_timestamp_seconds",
                "Every change before this is in the backup",
                covered as f64 / 1e3,
            );
            gauge("backup_lag_seconds", "How long ago that was", lag as f64 / 1e3);
            registry.register("backup_sent_bytes", "Bytes sent to the backup", self.sent_bytes.clone());
            registry.register("backup_failures", "Tries at the backup that failed", self.failures.clone());
        }
        registry.register("repairs", "Damaged blobs that were mended", self.repairs.clone());
        registry.register("unrepaired", "Finds of damage that could not be mended", self.unrepaired.clone());
        registry.register("scrub_timestamp_seconds", "When the last scrub ended", self.scrubbed_at.clone());
        prometheus_client::encoding::text::encode_registry(&mut text, &registry).map(|()| text)
    }
}
