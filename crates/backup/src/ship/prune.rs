//! Deletes the points that the retention has passed, and then whatever no other point names.
//!
//! No base is being written meanwhile. Segments are, so the order matters: files are listed first, then what is in
//! flight is noted, and then the points are read. A listed file is therefore in flight, named by a point, or garbage.

use std::collections::{BTreeSet, HashSet};

use futures_util::TryStreamExt;
use store::Row;
use tokio::time::Instant;
use uuid::Uuid;

use super::Shipper;
use crate::format::{BaseName, Point, Position, STORED_BLOBS, names};
use crate::history::{self, History};
use crate::{Error, Result, millis, now};

/// Pruning reads every base, so it runs only this many times within the retention.
pub(crate) const PRUNES_IN_RETENTION: u32 = 16;
/// Deletes between two looks at the epoch.
const BATCH: usize = 256;

impl Shipper {
    pub(super) async fn prune_if_due(&self, epoch: u64) -> Result<()> {
        if self.pruned_at.lock().is_none_or(|at| at.elapsed() >= self.retention / PRUNES_IN_RETENTION) {
            self.prune(epoch).await?;
            *self.pruned_at.lock() = Some(Instant::now());
        }
        Ok(())
    }

    async fn prune(&self, epoch: u64) -> Result<()> {
        let blobs: Vec<Uuid> =
            self.location.list(names::BLOBS, None, |name, _| names::parse_id(name)).await?;
        let chunks: Vec<Uuid> =
            self.location.list(names::CHUNKS, None, |name, _| names::parse_id(name)).await?;
        let mut needed: HashSet<Uuid> = self.in_flight.lock().keys().copied().collect();
        let mut bases = history::bases(&self.location).await?;
        let mut segments: BTreeSet<Position> =
            self.location.list(names::LOG, None, |name, _| Position::parse(name)).await?;

        // The state at the start of the retention rests on the last base before it.
        let horizon = now() - millis(self.retention);
        if let Some(oldest) = bases.iter().rfind(|base| base.time <= horizon).copied() {
            let (kept_bases, kept_segments) =
                (bases.split_off(&oldest), segments.split_off(&oldest.position.next()));
            self.delete(epoch, bases.into_iter().map(BaseName::path).collect()).await?;
            self.delete(epoch, segments.into_iter().map(Position::segment).collect()).await?;
            (bases, segments) = (kept_bases, kept_segments);
        }
        match self.mark(&bases, segments, &mut needed).await {
            Err(cause @ (Error::Damaged { .. } | Error::WrongKey)) => {
                tracing::warn!(%cause, "the backup frees no blobs until an unreadable point has left the retention");
                return Ok(());
            }
            marked => marked?,
        }
        let garbage = |ids: Vec<Uuid>| ids.into_iter().filter(|id| !needed.contains(id));
        self.delete(
            epoch,
            garbage(blobs).map(names::blob).chain(garbage(chunks).map(names::chunk)).collect(),
        )
        .await?;
        self.location.remove_drafts().await
    }

    /// Adds the blobs and chunks that these points name.
    async fn mark(
        &self,
        bases: &BTreeSet<BaseName>,
        mut segments: BTreeSet<Position>,
        needed: &mut HashSet<Uuid>,
    ) -> Result<()> {
        let (history, mut lists) = (History::new(self.location.clone(), self.keys.clone()), HashSet::new());
        for base in bases {
            let point = history.point(base.path()).await?;
            needed.extend(point.chunks.iter().map(|chunk| chunk.id));
            lists.extend(
                point.chunks.iter().filter(|chunk| chunk.section == STORED_BLOBS).map(|chunk| chunk.id),
            );
            if let Some(log) = point.log {
                needed.extend(log.blobs.iter().chain(&log.chunks));
                for number in log.start..=base.position.number {
                    segments.remove(&Position { number, ..base.position });
                }
            }
        }
        let mut blocks = history.read_all(lists.into_iter().map(names::chunk).collect());
        while let Some(mut block) = blocks.try_next().await? {
            needed.extend(block.take(STORED_BLOBS, Row::take::<Uuid>)?);
        }
        let mut blocks = history.read_all(segments.into_iter().map(Position::segment).collect());
        while let Some(mut block) = blocks.try_next().await? {
            let point = Point::take_from(&mut block)?;
            needed.extend(point.chunks.iter().map(|chunk| chunk.id).chain(point.blobs));
        }
        Ok(())
    }

    /// A successor's files are named by no point that this server has read, so it must not delete once there is one.
    async fn delete(&self, epoch: u64, names: Vec<String>) -> Result<()> {
        for batch in names.chunks(BATCH) {
            if self.location.head(&names::epoch(epoch + 1)).await?.is_some() {
                return Err(Error::Interrupted);
            }
            self.location.delete_all(batch.to_vec()).await?;
        }
        Ok(())
    }
}
