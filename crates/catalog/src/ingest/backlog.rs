//! Has waiting rows committed: when they are due, and before anyone reads the table or changes its schema.
//!
//! The commit that takes batches removes them in its transaction, so two nodes that both try do no harm.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use parking_lot::Mutex;
use records::{Queues, table};
use store::Store;
use tokio::sync::{Notify, mpsc, oneshot};
use uuid::Uuid;

use super::channel;
use crate::{Clock, Error, Metrics, Result};

/// The least time between two commits to one table.
const PACE_MS: i64 = 1000;
/// How often due tables are looked for, and how long after a failure the next try comes.
const POLL_MS: i64 = 1000;
const RETRY: Duration = Duration::from_secs(10);
/// The tables that the background works on at once.
const AT_ONCE: usize = 16;

/// A wish that a table's waiting rows be committed.
pub struct Flush {
    pub table: Uuid,
    /// When the reader that waits for it arrived.
    pub asked_at: i64,
    /// Takes the cause of a failure.
    pub done: oneshot::Sender<Result<(), String>>,
}

/// Decides when waiting rows are committed. A worker does that.
pub struct Backlog {
    store: Store,
    clock: Clock,
    metrics: Arc<Metrics>,
    turns: Queues,
    worker: Mutex<Option<mpsc::UnboundedSender<Flush>>>,
    /// The tables that the background is working on.
    busy: Mutex<HashSet<Uuid>>,
    due_sooner: Notify,
}

impl Backlog {
    pub(crate) fn new(store: Store, clock: Clock, metrics: Arc<Metrics>) -> Arc<Self> {
        let (turns, worker, busy, due_sooner) = Default::default();
        Arc::new(Self { store, clock, metrics, turns, worker, busy, due_sooner })
    }

    /// Makes the caller the worker, for as long as it keeps the receiver. A server without one, such as a standby,
    /// answers without the waiting rows. There is at most one wish for each table.
    pub fn attach(&self) -> mpsc::UnboundedReceiver<Flush> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.worker.lock() = Some(sender);
        receiver
    }

    /// The table's record once the rows that wait now are committed.
    pub(crate) async fn flushed(&self, table: Permit) -> Result<Permit> {
        let id = table.id;
        let Some(last) = self.store.read(move |tx| channel::last_waiting(tx, id)).await? else {
            return Ok(table);
        };
        self.flush_through(id, last).await?;
        let now = self.store.read(move |tx| table::by_id(tx, id)).await?.filter(|it| it.is_listed());
        now.map(|now| table.at(now)).ok_or_else(|| Error::NoTable(table.full_name().to_string()))
    }

    /// Waits until the batches up to `last` are committed, or that has failed: a table must stay readable then.
    pub(crate) async fn flush_through(&self, table: Uuid, last: i64) -> Result<()> {
        let asked_at = self.clock.now();
        let Some(worker) = self.worker.lock().clone().filter(|it| !it.is_closed()) else { return Ok(()) };
        let _turn = self.turns.wait(table).await?;
        loop {
            let now = self.store.read(move |tx| channel::get(tx, table)).await?;
            let is_settled = |it: &channel::Channel| {
                it.committed >= last || (it.failure.is_some() && it.tried_at >= asked_at)
            };
            let Some(now) = now.filter(|it| !is_settled(it)) else { return Ok(()) };
            if let rest @ 1..=PACE_MS = now.tried_at + PACE_MS - self.clock.now() {
                tokio::time::sleep(Duration::from_millis(rest.unsigned_abs())).await;
                continue;
            }
            let (done, outcome) = oneshot::channel();
            let _ = worker.send(Flush { table, asked_at, done });
            match outcome.await {
                Ok(Ok(())) => {}
                Ok(Err(cause)) if !self.note_failure(table, now.committed, cause.clone()).await => {}
                _ => return Ok(()),
            }
        }
    }

    /// False if it was none, since another node has committed the rows.
    async fn note_failure(&self, table: Uuid, committed: i64, cause: String) -> bool {
        let (times, text) = ([self.clock.now(), self.clock.after(RETRY)], cause.clone());
        let noted = self.store.write(move |tx| channel::fail(tx, table, committed, &text, times)).await;
        let has_failed = !matches!(noted, Ok(false));
        if has_failed {
            tracing::warn!(%table, ?cause, "waiting rows could not be committed, and are kept");
            self.metrics.failed_flushes.inc();
        }
        has_failed
    }

    /// Notes that rows fall due in so many milliseconds, which may be before the next look.
    pub(super) fn expect_within(&self, delay_ms: i64) {
        if delay_ms < POLL_MS {
            self.due_sooner.notify_one();
        }
    }

    /// Has rows committed as they fall due, for as long as it is polled.
    pub async fn watch(self: &Arc<Self>) {
        loop {
            let soonest = self.store.read(|tx| channel::soonest(tx, 2 * AT_ONCE)).await;
            let soonest =
                soonest.inspect_err(|error| tracing::debug!(%error, "could not look for waiting rows"));
            let (now, mut rest) = (self.clock.now(), POLL_MS);
            for (table, due_at, last) in soonest.unwrap_or_default() {
                let mut busy = self.busy.lock();
                if due_at > now {
                    rest = rest.min(due_at - now);
                } else if busy.len() < AT_ONCE && busy.insert(table) {
                    tokio::spawn(self.clone().flush_due(table, last));
                }
            }
            let _ =
                tokio::time::timeout(Duration::from_millis(rest.unsigned_abs()), self.due_sooner.notified())
                    .await;
        }
    }

    async fn flush_due(self: Arc<Self>, table: Uuid, last: i64) {
        if let Err(error) = self.flush_through(table, last).await {
            tracing::debug!(%table, %error, "waiting rows are left to the next round");
        }
        // A table whose failure could not even be noted is still due.
        tokio::time::sleep(Duration::from_millis(PACE_MS.unsigned_abs() / 2)).await;
        self.busy.lock().remove(&table);
        self.due_sooner.notify_one();
    }
}
