//! The time, which tests can move.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use uuid::{NoContext, Timestamp, Uuid};

/// The system's clock, plus whatever [`Clock::advance`] has added. Clones share that.
#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    /// Milliseconds since the epoch.
    pub fn now(&self) -> i64 {
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        millis(since_epoch).saturating_add(self.0.load(Ordering::Relaxed))
    }

    /// The time when `duration` from now has passed.
    pub fn after(&self, duration: Duration) -> i64 {
        self.now().saturating_add(millis(duration))
    }

    /// The time `duration` ago.
    pub fn before(&self, duration: Duration) -> i64 {
        self.now().saturating_sub(millis(duration))
    }

    /// A new id that starts with this clock's time, so that records under it age by this clock.
    pub fn new_id(&self) -> Uuid {
        let now = Duration::from_millis(self.now().unsigned_abs());
        Uuid::new_v7(Timestamp::from_unix(NoContext, now.as_secs(), now.subsec_nanos()))
    }

    /// Skips ahead.
    pub fn advance(&self, duration: Duration) {
        self.0.fetch_add(millis(duration), Ordering::Relaxed);
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}
