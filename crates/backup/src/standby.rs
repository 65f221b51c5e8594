//! Keeps a SQLite database and its storage at the newest point of a continuous backup.

use std::sync::Arc;
use std::time::{Duration, Instant};

use objects::backup::{self as blobs, Blob};
use store::{Replica, Tx};
use tokio::task::block_in_place;
use uuid::Uuid;

use crate::facts::{self, Claim, Fact, Following};
use crate::format::{BaseName, Point};
use crate::history::{self, History};
use crate::ship::Shipper;
use crate::{Error, Problems, Result, fault, now, restore, snapshot};

/// How often the blobs that the primary has freed are deleted here.
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub(crate) struct Follower {
    shipper: Arc<Shipper>,
    history: History,
    replica: Replica,
    reached: Following,
    swept_at: Instant,
}

impl Follower {
    pub(crate) fn new(shipper: Arc<Shipper>, replica: Replica, reached: Following) -> Self {
        let history = History::new(shipper.location.clone(), shipper.keys.clone());
        shipper.metrics.cover(reached.time);
        Self { shipper, history, replica, reached, swept_at: Instant::now() }
    }

    /// Applies every point that is there. Each is one transaction, after its blobs, so readers see whole states only.
    pub(crate) async fn catch_up(&mut self) -> Result<()> {
        let caught_up = self.apply_all().await;
        self.replica.rollback()?;
        for fault in self.history.take_faults() {
            tracing::warn!(fault = ?fault.to_string(), "a file of the backup is damaged");
        }
        caught_up?;
        if self.swept_at.elapsed() >= SWEEP_INTERVAL {
            block_in_place(|| self.sweep())?;
        }
        Ok(())
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.reached.position.epoch
    }

    /// Ends the following, and gives the database the right to write the backup.
    pub(crate) fn become_owner(&mut self, claim: &Claim) -> Result<()> {
        self.replica.begin()?;
        self.replica.run(|tx| Following::remove(tx).and_then(|()| claim.set(tx)))?;
        Ok(block_in_place(|| self.replica.commit())?)
    }

    async fn apply_all(&mut self) -> Result<()> {
        loop {
            // Listed first: the segment that leads to a base is written before the base.
            let (asked, newest) = (now(), history::bases(&self.history.location).await?.pop_last());
            let stopped = loop {
                match self.apply_next_segment().await {
                    Ok(true) => {}
                    Ok(false) => break Ok(()),
                    Err(damage @ Error::Damaged { .. }) => break Err(damage),
                    Err(error) => return Err(error),
                }
            };
            match newest.ok_or_else(|| self.history.location.gone())? {
                base if base.position > self.reached.position => self.reload(base).await?,
                _ => return stopped.map(|()| self.shipper.metrics.cover(asked)),
            }
        }
    }

    async fn apply_next_segment(&mut self) -> Result<bool> {
        let position = self.reached.position.next();
        let Some(mut block) = self.history.find(position.segment()).await? else { return Ok(false) };
        let point = Point::take_from(&mut block)?;
        if point.starts_chain {
            return Ok(false);
        }
        self.replica.begin()?;
        self.history.apply(&point, block, &mut self.replica).await?;
        let find = |tx: &mut Tx| {
            point.blobs.iter().map(|id| blobs::stored_blob(tx, *id)).collect::<Result<Vec<_>, _>>()
        };
        let new = self.replica.run(find)?.into_iter().flatten().collect();
        self.commit(new, Following { position, time: point.time }).await.map(|()| true)
    }

    /// After the primary has restarted, or pruning has overtaken this standby.
    async fn reload(&mut self, base: BaseName) -> Result<()> {
        // A blob that a kill left half written must not be taken for one that is here.
        self.replica.rollback()?;
        block_in_place(|| self.sweep())?;
        let (identity, keys) = (self.replica.run(blobs::identity)?, self.history.keys.clone());
        self.replica.begin()?;
        let time = self.history.load(base.path(), &mut self.replica).await?;
        self.replica.run(|tx| blobs::adopt(tx, &identity, &keys.master, &keys.retired))?;
        let (storage, mut lacking) = (&self.shipper.guards.storage, Vec::new());
        let note = |blob: Blob| {
            lacking.extend(storage.len(blob.id).is_err().then_some(blob));
            Ok(())
        };
        block_in_place(|| self.replica.run(|tx| snapshot::for_each_blob(tx, blobs::stored_blobs, note)))?;
        self.commit(lacking, Following { position: base.position, time }).await
    }

    async fn commit(&mut self, blobs: Vec<Blob>, reached: Following) -> Result<()> {
        let (History { location, keys, .. }, guards) = (&self.history, &self.shipper.guards);
        let problems: Problems = restore::fetch_all(location, keys, blobs, Some(&guards.storage)).await?;
        self.replica.run(|tx| facts::forget_original(tx).and_then(|()| reached.set(tx)))?;
        block_in_place(|| self.replica.commit())?;
        self.reached = reached;
        self.shipper.metrics.cover(reached.time);
        if !problems.is_empty() {
            self.shipper.metrics.unrepaired.inc_by(problems.len() as u64);
            fault::log(&guards.store, problems, "the backup's copy of a file is damaged").await;
        }
        Ok(())
    }

    /// Deletes the blobs that have no row. It must run between transactions.
    fn sweep(&mut self) -> Result<()> {
        let storage = &self.shipper.guards.storage;
        for id in storage.list()? {
            let id: Uuid = id?;
            if self.replica.run(|tx| blobs::stored_blob(tx, id))?.is_none() {
                storage.delete(id)?;
            }
        }
        self.swept_at = Instant::now();
        Ok(())
    }
}
