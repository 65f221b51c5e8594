//! What this node can see of a table's writers, so that a compaction commits between their statements.
//!
//! A delete that began before a compaction costs that compaction, which has to give way. With Java it is worse: the
//! client notices by itself, and fails without asking. So a job waits while a writer is visibly at work. Beside one
//! that deletes again and again, it commits right after one of those commits, while loads of the table wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use crate::Clock;

/// The longest that a load waits for a job's commit.
pub(crate) const MAX_PAUSE: Duration = Duration::from_secs(2);
/// For how long a scan for the places of rows, or an upload, shows a statement in progress.
const AFTER_SCAN: Duration = Duration::from_secs(600);
const AFTER_UPLOAD: Duration = Duration::from_secs(30);
/// A writer that commits more often than this has no long statement, whatever it uploads.
const STREAMING: Duration = Duration::from_secs(5);
/// For how long after one delete or update the next is expected.
const RHYTHM: Duration = Duration::from_secs(3);

pub(crate) struct Writers {
    clock: Clock,
    /// The tables that a job has leased, and how many there are, which spares the others the lock.
    watched: Mutex<HashMap<Uuid, Arc<Watched>>>,
    count: AtomicUsize,
}

#[derive(Default)]
struct Watched {
    times: Mutex<Times>,
    loads: watch::Sender<Loads>,
}

#[derive(Default, Clone, Copy)]
struct Times {
    /// Of an upload that no commit has followed.
    uploaded: Option<i64>,
    committed: Option<i64>,
    changed_rows: Option<i64>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Loads {
    #[default]
    Answered,
    /// They are to wait once a writer has committed more than an append.
    AboutToPause,
    Paused,
}

impl Writers {
    pub(crate) fn new(clock: Clock) -> Arc<Self> {
        Arc::new(Self { clock, watched: Mutex::default(), count: 0.into() })
    }

    fn watched(&self, table: Uuid) -> Option<Arc<Watched>> {
        (self.count.load(Ordering::Relaxed) > 0).then(|| self.watched.lock().get(&table).cloned())?
    }

    pub(crate) fn watch(self: &Arc<Self>, table: Uuid) -> Watch {
        let watched = Arc::<Watched>::default();
        self.watched.lock().insert(table, watched.clone());
        self.count.fetch_add(1, Ordering::Relaxed);
        Watch { writers: self.clone(), table, watched }
    }

    pub(crate) fn note_upload(&self, table: Uuid) {
        if let Some(watched) = self.watched(table) {
            watched.times.lock().uploaded = Some(self.clock.now());
        }
    }

    /// Is called before the writer gets its answer.
    pub(crate) fn note_commit(&self, table: Uuid, changes_rows: bool) {
        let (Some(watched), now) = (self.watched(table), Some(self.clock.now())) else { return };
        let mut times = watched.times.lock();
        *times = Times {
            uploaded: None,
            committed: now,
            changed_rows: now.filter(|_| changes_rows).or(times.changed_rows),
        };
        if changes_rows && *watched.loads.borrow() == Loads::AboutToPause {
            watched.loads.send_replace(Loads::Paused);
        }
    }

    /// Waits while the loads of a table are paused, and says whether they were.
    pub(crate) async fn wait_for_pause(&self, table: Uuid) -> bool {
        let Some(watched) = self.watched(table).filter(|it| *it.loads.borrow() == Loads::Paused) else {
            return false;
        };
        let mut loads = watched.loads.subscribe();
        if tokio::time::timeout(MAX_PAUSE, loads.wait_for(|it| *it != Loads::Paused)).await.is_err() {
            watched.loads.send_replace(Loads::Answered);
        }
        true
    }
}

/// A job's watch on the writers of its table.
pub(crate) struct Watch {
    writers: Arc<Writers>,
    table: Uuid,
    watched: Arc<Watched>,
}

/// Keeps the table's loads waiting, until it is dropped.
pub struct Pause(Arc<Watched>);

impl Watch {
    /// Whether a delete or an update is in progress, or is likely to be. `scanned` is when an engine began one, and
    /// `changed_rows` when the job knows that one was committed.
    pub(crate) fn expects_commit(&self, scanned: Option<i64>, changed_rows: Option<i64>) -> bool {
        let (clock, times) = (&self.writers.clock, *self.watched.times.lock());
        let within = |time: Option<i64>, age| {
            time.is_some_and(|time| (clock.before(age)..=clock.after(age)).contains(&time))
        };
        within(scanned, AFTER_SCAN)
            || (within(times.uploaded, AFTER_UPLOAD) && !within(times.committed, STREAMING))
            || within(times.changed_rows.max(changed_rows), RHYTHM)
    }

    /// Waits up to `limit` for a writer to commit more than an append.
    pub(crate) async fn pause_after_commit(&self, limit: Duration) -> Option<Pause> {
        let (pause, mut loads) = (Pause(self.watched.clone()), self.watched.loads.subscribe());
        self.watched.loads.send_replace(Loads::AboutToPause);
        let paused = tokio::time::timeout(limit, loads.wait_for(|it| *it == Loads::Paused)).await.is_ok();
        paused.then_some(pause)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.loads.send_replace(Loads::Answered);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = self.writers.watched.lock();
        // A lease that has lapsed may outlive the next.
        if watched.get(&self.table).is_some_and(|it| Arc::ptr_eq(it, &self.watched)) {
            watched.remove(&self.table);
        }
        self.writers.count.fetch_sub(1, Ordering::Relaxed);
    }
}
