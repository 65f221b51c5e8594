//! A change ends applied or not applied, even when the store's answer is lost.

mod idempotency;

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use serde::Serialize;
use store::{Outcome, Store, Tx, params};
use uuid::Uuid;

pub use self::idempotency::{Answer, Receipt};
use crate::{Clock, Error, Queues, Result};

/// The pause before each try at the fence.
const FENCE_PAUSES_MS: [u64; 3] = [0, 100, 1000];

/// Applies changes, each at most once.
pub struct ChangeLog {
    store: Store,
    clock: Clock,
    counters: Counters,
    /// Copies of one request take turns.
    in_flight: Queues,
}

/// The rare outcomes of a change, for metrics.
#[derive(Clone, Default)]
pub struct Counters {
    /// Resends that were given their first answer.
    pub replays: Counter,
    /// Lost answers of the database that were resolved.
    pub fenced: Counter,
    /// Those that were not.
    pub unknown: Counter,
}

impl ChangeLog {
    pub fn new(store: Store, clock: Clock, counters: Counters) -> Self {
        Self { store, clock, counters, in_flight: Queues::default() }
    }

    /// Runs `body` as one durable transaction, and records its result under `receipt`.
    pub async fn apply<T, F>(&self, receipt: Receipt, mut body: F) -> Result<T>
    where
        F: FnMut(&mut Tx) -> Result<T> + Send + 'static,
        T: Serialize + Send + 'static,
    {
        let (id, clock) = (self.clock.new_id(), self.clock.clone());
        let recorded = move |tx: &mut Tx| {
            let value = body(tx)?;
            receipt.record(tx, &clock, id, &idempotency::encode(Ok(&value))?)?;
            Ok(value)
        };
        match self.store.commit(recorded).await {
            Outcome::Committed(value) => Ok(value),
            Outcome::Rejected(error) => Err(error),
            Outcome::Unknown(value, cause) => match Box::pin(self.fence(id)).await {
                Some(true) => Ok(value),
                Some(false) => Err(Error::Unavailable(format!("The change was not applied: {cause}"))),
                None => Err(cause.into()),
            },
        }
    }

    /// Whether the change `id` applied. Looking is not enough, since it may still be in flight: so this
    /// competes with it for its record, and whichever insert wins is the outcome.
    async fn fence(&self, id: Uuid) -> Option<bool> {
        let compete = move |tx: &mut Tx| {
            tx.execute("INSERT INTO commits (id) VALUES (?1) ON CONFLICT DO NOTHING", params![id])?;
            tx.exists("SELECT 1 FROM commits WHERE id = ?1 AND outcome IS NOT NULL", params![id])
        };
        for pause in FENCE_PAUSES_MS {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            if let Outcome::Committed(applied) = self.store.commit(compete).await {
                tracing::warn!(%id, applied, "a lost answer of the database was resolved");
                self.counters.fenced.inc();
                return Some(applied);
            }
        }
        tracing::error!(%id, "the outcome of a change is unknown");
        self.counters.unknown.inc();
        None
    }
}
