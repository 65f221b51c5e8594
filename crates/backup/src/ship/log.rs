//! The continuous backup of SQLite: a segment of the changed rows every second, over a base every so often.
//!
//! Nothing waits on disk. A round that fails leaves its changes marked, and the next one sends their rows as they are
//! by then. So an outage costs the points within it, and no space.

use std::sync::Arc;

use bytes::Bytes;
use store::{Capture, Cut, Mark, Snapshot, Tx};
use tokio::task::JoinSet;
use tokio::time::Instant;
use uuid::Uuid;

use super::{Rows, Shipper};
use crate::facts::{Claim, Fact, Resend};
use crate::format::{LogSummary, Position};
use crate::guard::Hold;
use crate::snapshot::Encoded;
use crate::{Error, Result, now};

pub(crate) struct Log {
    shipper: Arc<Shipper>,
    capture: Capture,
    /// The changes up to here are at the location.
    mark: Mark,
    /// `None` until a base is written, since what changed before this process began is not known.
    chain: Option<Chain>,
    /// At most one base and the pruning after it, beside the segments.
    upkeep: JoinSet<Result<()>>,
}

/// The segments that follow a base without a gap.
struct Chain {
    last: Position,
    based_at: Instant,
    since_base: LogSummary,
    /// A segment whose write failed, and may have arrived all the same. Nothing else may take its number.
    unconfirmed: Option<Segment>,
}

struct Segment {
    bytes: Bytes,
    time: i64,
    mark: Mark,
}

impl Log {
    pub(crate) fn new(shipper: Arc<Shipper>, capture: Capture) -> Self {
        Self { shipper, capture, mark: Mark::default(), chain: None, upkeep: JoinSet::new() }
    }

    /// Ships what has changed, as the owner of `epoch`.
    pub(crate) async fn round(&mut self, epoch: u64) -> Result<()> {
        if !self.is_in(epoch) {
            return self.start_chain(epoch).await;
        }
        let resend = self.shipper.guards.store.read(Resend::get).await?.is_some();
        let ended = self.upkeep.try_join_next().map(|ended| ended.unwrap_or(Err(Error::Interrupted)));
        let due = self
            .chain
            .as_ref()
            .is_some_and(|chain| resend || chain.based_at.elapsed() >= self.shipper.interval);
        self.extend_chain(due && self.upkeep.is_empty()).await?;
        ended.unwrap_or(Ok(()))
    }

    /// Ships the last changes of a server that has stopped taking writes.
    pub(crate) async fn finish(&mut self, epoch: u64) -> Result<()> {
        if self.is_in(epoch) { self.extend_chain(false).await } else { self.start_chain(epoch).await }
    }

    /// The same for a server that was replaced. Its successor may still be waiting for them.
    pub(crate) async fn hand_over(&mut self) -> Result<()> {
        self.upkeep.shutdown().await;
        self.extend_chain(false).await?;
        self.chain = None;
        Ok(())
    }

    fn is_in(&self, epoch: u64) -> bool {
        self.chain.as_ref().is_some_and(|chain| chain.last.epoch == epoch)
    }

    async fn start_chain(&mut self, epoch: u64) -> Result<()> {
        self.chain = None;
        // Pruning must not delete what the base finds at the location and so does not send.
        while self.upkeep.join_next().await.is_some() {}
        let position = self.reserve(epoch, None).await?;
        // Of two copies of one data directory, only the one that gets this number may write a base under it.
        let mut start = Encoded::default();
        (start.point.time, start.point.starts_chain) = (now(), true);
        self.write_segment(position, start.seal(&self.shipper.keys, &position.segment())?).await?;
        let (Cut { mark, snapshot, .. }, time, _hold) = self.cut().await?;
        self.shipper.send_base(position, Some((snapshot, time)), None).await?;
        self.shipper.in_flight.lock().clear();
        self.shipper.metrics.cover(time);
        self.mark = mark;
        let since_base = LogSummary { start: position.number + 1, ..LogSummary::default() };
        self.chain = Some(Chain { last: position, based_at: Instant::now(), since_base, unconfirmed: None });
        let shipper = self.shipper.clone();
        self.upkeep.spawn(async move { shipper.prune_if_due(epoch).await });
        Ok(())
    }

    async fn extend_chain(&mut self, with_base: bool) -> Result<()> {
        self.confirm().await?;
        let Some(position) = self.chain.as_ref().map(|chain| chain.last.next()) else { return Ok(()) };
        let asked = now();
        if !with_base && !self.capture.has_changes(self.mark).await? {
            self.shipper.metrics.cover(asked);
            return Ok(());
        }
        self.reserve(position.epoch, Some(position.number)).await?;
        let (Cut { mark, changes, snapshot }, time, hold) = self.cut().await?;
        let Some(changes) = changes else {
            tracing::warn!("more has changed than is remembered, so the backup starts from a new base");
            self.chain = None;
            return Ok(());
        };
        let rows = Rows::Changed(self.capture.schema().clone(), changes);
        let (mut encoded, snapshot) = self.shipper.send_chunks(Some(snapshot), rows).await?;
        let snapshot = snapshot.filter(|_| with_base);

        let mut blobs = std::mem::take(&mut encoded.blobs);
        blobs.retain(|blob| !*self.shipper.in_flight.lock().entry(blob.id).or_default());
        let problems = self.shipper.send_blobs(blobs).await?;
        encoded.point.time = time;
        if let Some(chain) = &mut self.chain {
            chain.since_base.blobs.extend(&encoded.point.blobs);
            chain.since_base.chunks.extend(encoded.point.chunks.iter().map(|chunk| chunk.id));
            chain.unconfirmed =
                Some(Segment { bytes: encoded.seal(&self.shipper.keys, &position.segment())?, time, mark });
        }
        self.confirm().await?;
        if let Some(snapshot) = snapshot {
            self.start_base(snapshot, time, hold);
        }
        self.shipper.report(problems).await;
        Ok(())
    }

    /// Writes the segment that is waiting, if there is one.
    async fn confirm(&mut self) -> Result<()> {
        let Some(Chain { last, unconfirmed: Some(segment), .. }) = &self.chain else { return Ok(()) };
        let (position, time, mark) = (last.next(), segment.time, segment.mark);
        self.write_segment(position, segment.bytes.clone()).await?;
        if let Some(chain) = &mut self.chain {
            (chain.last, chain.unconfirmed, self.mark) = (position, None, mark);
        }
        self.shipper.in_flight.lock().clear();
        self.shipper.metrics.cover(time);
        Ok(())
    }

    /// Sends the state of the last segment as a base, while segments go on.
    fn start_base(&mut self, snapshot: Snapshot, time: i64, hold: Hold) {
        let Some(chain) = &mut self.chain else { return };
        let (shipper, position) = (self.shipper.clone(), chain.last);
        let next = LogSummary { start: position.number + 1, ..LogSummary::default() };
        let log = std::mem::replace(&mut chain.since_base, next);
        chain.based_at = Instant::now();
        self.upkeep.spawn(async move {
            shipper.send_base(position, Some((snapshot, time)), Some(log)).await?;
            drop(hold);
            shipper.prune_if_due(position.epoch).await
        });
    }

    /// A snapshot, a time before which everything is in it, and a hold on the blobs that it names.
    async fn cut(&self) -> Result<(Cut, i64, Hold)> {
        let (hold, time) = (self.shipper.guards.hold(), now());
        Ok((self.capture.cut(self.mark).await?, time, hold))
    }

    /// Records a point's number before the point is written. Without one, takes the next.
    async fn reserve(&self, epoch: u64, number: Option<u64>) -> Result<Position> {
        let reserve = move |tx: &mut Tx| {
            let claim = Claim::get(tx)?.unwrap_or_default();
            let number = number.unwrap_or(claim.number + 1);
            Claim { epoch, number, ..claim }.set(tx).map(|()| Position { epoch, number })
        };
        self.shipper.guards.store.write(reserve).await
    }

    async fn write_segment(&mut self, position: Position, bytes: Bytes) -> Result<()> {
        let len = bytes.len() as u64;
        if self.shipper.location.create(&position.segment(), bytes).await? {
            self.shipper.metrics.sent_bytes.inc_by(len);
            return Ok(());
        }
        self.chain = None;
        self.upkeep.shutdown().await;
        self.shipper
            .guards
            .store
            .write(|tx| Claim { token: Uuid::new_v4(), ..Claim::default() }.set(tx))
            .await?;
        Err(Error::Forked)
    }
}
