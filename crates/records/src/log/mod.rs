//! The one way in which the catalog or access changes.
//!
//! A change's transaction also writes its record in the change log, and the record by which a resend is recognised.
//! It ends applied or not applied, even when the store's answer is lost.

mod change;
mod claims;
mod idempotency;
mod order;
mod read;
pub mod words;

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use serde::Serialize;
use store::{Outcome, Store, Tx, params};
use tokio::sync::Notify;
use uuid::Uuid;

pub use self::change::{Author, Change, MAX_LISTED, Verb, name_list};
pub use self::claims::Claim;
pub use self::idempotency::{Answer, Receipt};
pub use self::read::{About, Batch, Record};
use crate::{Clock, Error, Queues, Result, audit};

/// The pause before each try at the fence.
const FENCE_PAUSES_MS: [u64; 3] = [0, 100, 1000];

/// Applies changes, each at most once, and keeps their records in order.
pub struct ChangeLog {
    store: Store,
    clock: Clock,
    counters: Counters,
    /// Copies of one request take turns.
    in_flight: Queues,
    appended: Notify,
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
        Self { store, clock, counters, in_flight: Queues::default(), appended: Notify::new() }
    }

    /// Runs `body`, which makes `changes`, as one durable transaction. A resend under `receipt` gets its result.
    pub async fn apply<T, F>(
        &self,
        receipt: Receipt,
        changes: impl IntoIterator<Item = Change>,
        mut body: F,
    ) -> Result<T>
    where
        F: FnMut(&mut Tx) -> Result<T> + Send + 'static,
        T: Serialize + Send + 'static,
    {
        let (changes, clock): (Vec<Change>, _) = (changes.into_iter().collect(), self.clock.clone());
        self.commit(move |tx, id| {
            let value = body(tx)?;
            receipt.record(tx, &clock, id, &idempotency::encode(Ok(&value))?)?;
            changes.iter().try_for_each(|change| order::append(tx, change, clock.now()))?;
            Ok(value)
        })
        .await
    }

    /// Like [`ChangeLog::apply`], for a change whose resend is carried out again. `body` says what it changed.
    pub async fn write<T, F>(&self, mut body: F) -> Result<T>
    where
        F: FnMut(&mut Tx) -> Result<(T, Option<Change>)> + Send + 'static,
        T: Send + 'static,
    {
        let clock = self.clock.clone();
        self.commit(move |tx, id| {
            let (value, change) = body(tx)?;
            Receipt::default().record(tx, &clock, id, &idempotency::encode(Ok(&()))?)?;
            change.iter().try_for_each(|change| order::append(tx, change, clock.now()))?;
            Ok(value)
        })
        .await
    }

    /// Like [`ChangeLog::write`], for a change that is known beforehand.
    pub async fn write_one<T, F>(&self, change: Change, mut body: F) -> Result<T>
    where
        F: FnMut(&mut Tx) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        self.write(move |tx| Ok((body(tx)?, Some(change.clone())))).await
    }

    /// Comes before the answer to a request that finds its change made already. See [`Store::settle`].
    pub async fn settle(&self) -> Result<()> {
        Ok(self.store.settle().await?)
    }

    /// `body` must record its change under the id that it is given, for the fence to find.
    async fn commit<T, F>(&self, mut body: F) -> Result<T>
    where
        F: FnMut(&mut Tx, Uuid) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        audit::note(|notes| notes.changes = true);
        let id = self.clock.new_id();
        let outcome = self.store.commit(move |tx| body(tx, id)).await;
        self.appended.notify_waiters();
        match outcome {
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
