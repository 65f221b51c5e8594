//! Of all nodes, one makes each pass. The lease's position is the time at which the last one ended.

use std::time::Duration;

use records::lease;
use store::Tx;
use uuid::Uuid;

use super::{Reclaimed, Reclaimer};
use crate::{Error, Result};

const PASS: &str = "reclaim";
const SEARCH: &str = "strays";
/// How long a node that has died keeps others from the next pass.
const LEASE: Duration = Duration::from_secs(15);

/// How often reclaim works.
#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    /// Between two passes.
    pub pause: Duration,
    /// Between two that search the storage for strays.
    pub stray_pause: Duration,
}

impl Reclaimer {
    /// Makes a pass, unless another node is making one or has within the pause. If `stop` ends first, the pass
    /// is given up, and any node may begin it again at once.
    pub async fn reclaim_in_turn(&self, schedule: Schedule, stop: impl Future) -> Result<Option<Reclaimed>> {
        let (holder, is_shared) = (Uuid::new_v4(), self.store.is_shared());
        let (now, since) = (self.clock.now(), self.clock.before(schedule.pause));
        // The only node must not wait for the lease of its own last run.
        let times = [if is_shared { now } else { i64::MAX }, self.clock.after(LEASE)];
        let take = move |tx: &mut Tx| {
            lease::register(tx, PASS, 0)?;
            lease::register(tx, SEARCH, 0)?;
            let is_due = !is_shared
                || !lease::position(tx, PASS)?.is_some_and(|ended| (since + 1..=now).contains(&ended));
            if is_due && lease::take(tx, PASS, holder, times)?.is_some() {
                return lease::take(tx, SEARCH, holder, [i64::MAX, 0]);
            }
            Ok(None)
        };
        let searched = match self.store.write(take).await {
            // A pass is what makes room.
            Err(Error::Full) => return self.reclaim().await.map(Some),
            taken => taken?,
        };
        let Some(searched) = searched else { return Ok(None) };
        let searches = !(self.clock.before(schedule.stray_pause) + 1..=now).contains(&searched);
        let pass = tokio::select! {
            pass = self.pass(searches) => pass,
            lost = self.renew(holder) => return Err(lost),
            _ = stop => {
                return self.store.write(move |tx| lease::release(tx, PASS, holder, 0, 0)).await.map(|()| None);
            }
        };
        // What could not be deleted is a stray now.
        let searched = match &pass {
            Ok(pass) if pass.undeletable > 0 => 0,
            Ok(_) if searches => now,
            _ => searched,
        };
        let ended = self.clock.now();
        let release = move |tx: &mut Tx| {
            lease::release(tx, PASS, holder, ended, 0)?;
            lease::release(tx, SEARCH, holder, searched, 0)
        };
        self.store.write(release).await.and(pass).map(Some)
    }

    /// Ends only if another node has taken the lease.
    async fn renew(&self, holder: Uuid) -> Error {
        loop {
            tokio::time::sleep(LEASE / 3).await;
            let times = [self.clock.now(), self.clock.after(LEASE)];
            if let Ok(None) = self.store.write(move |tx| lease::take(tx, PASS, holder, times)).await {
                return Error::Unavailable("Another node has taken reclaim over".into());
            }
        }
    }
}
