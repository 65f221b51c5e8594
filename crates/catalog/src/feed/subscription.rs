//! A reader of the whole log whose cursor the server keeps. One node serves it at a time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use records::lease;
use records::log::{Batch, Record};
use store::Tx;
use uuid::Uuid;

use super::{Feed, MAX_LIMIT, PACE};
use crate::{Error, Result};

/// How long a node may take over the records that it was given, before another goes on in its place.
const TERM: Duration = Duration::from_secs(20);

/// Gives every record in order, and again until it is acknowledged. It authorises nothing.
pub struct Subscription {
    feed: Arc<Feed>,
    name: Arc<str>,
    holder: Uuid,
}

impl Feed {
    /// The subscription of this name. A new one begins with the next change.
    pub async fn subscribe(self: &Arc<Self>, name: &str) -> Result<Subscription> {
        let name: Arc<str> = name.into();
        let holder = if self.store.is_shared() { Uuid::new_v4() } else { Uuid::nil() };
        let subscription = Subscription { feed: self.clone(), name: name.clone(), holder };
        if subscription.position().await?.is_none() {
            let end = self.log.end().await?;
            self.store.write(move |tx| lease::register(tx, &name, end)).await?;
        }
        Ok(subscription)
    }
}

impl Subscription {
    /// Waits for records that are not acknowledged, and for this node's turn. `None` if `stop` ends first.
    pub async fn next(&self, stop: impl Future) -> Result<Option<Vec<Record>>> {
        let (Feed { store, clock, log, .. }, mut stop) = (&*self.feed, pin!(stop));
        loop {
            let (grown, position) = (log.grown(), self.position().await?);
            let Batch { mut records, more, .. } = self.read(position).await?;
            if !records.is_empty() {
                let (name, holder, term) = (self.name.clone(), self.holder, [clock.now(), clock.after(TERM)]);
                if let Some(position) = store.write(move |tx| lease::take(tx, &name, holder, term)).await? {
                    records.retain(|record| record.cursor > position);
                    return Ok(Some(records));
                }
            }
            let pause = async {
                if !more || !records.is_empty() {
                    grown.await;
                }
                tokio::time::sleep(PACE).await;
            };
            tokio::select! {
                () = pause => {}
                _ = &mut stop => return Ok(None),
            }
        }
    }

    /// Ends this node's turn. `delivered` are the first of the records that it was given.
    pub async fn acknowledge(&self, delivered: &[Record], has_failed: bool) -> Result<()> {
        let Feed { store, metrics, .. } = &*self.feed;
        metrics.delivered_changes.inc_by(delivered.len() as u64);
        metrics.failed_deliveries.inc_by(has_failed.into());
        let (name, holder, last) = (self.name.clone(), self.holder, delivered.last().map(|it| it.cursor));
        let release = move |tx: &mut Tx| {
            let position = last.or(lease::position(tx, &name)?).unwrap_or_default();
            lease::release(tx, &name, holder, position, 0)
        };
        store.write(release).await
    }

    async fn position(&self) -> Result<Option<i64>> {
        let name = self.name.clone();
        self.feed.store.read(move |tx| lease::position(tx, &name)).await
    }

    async fn read(&self, after: Option<i64>) -> Result<Batch> {
        match self.feed.log.read(after, MAX_LIMIT, None).await {
            Err(Error::Invalid(cause)) => {
                let batch = self.feed.log.read(None, MAX_LIMIT, None).await?;
                if !batch.records.is_empty() {
                    tracing::error!(cause, "a webhook has missed changes, and goes on with the oldest");
                }
                Ok(batch)
            }
            read => read,
        }
    }
}
