//! Takes trashed objects and superseded documents whose time is over, unless they are live after all.

use std::collections::{BTreeMap, HashSet};

use access::Permit;
use objects::index::{self, Due};
use records::sweep_mark;
use store::Tx;
use uuid::Uuid;

use super::BATCH;
use crate::files::guard::{self, Retries};
use crate::{Reclaimer, Result};

/// Which objects to look at.
#[derive(Clone, Copy)]
pub(super) enum Sweep {
    Trash,
    Superseded,
}

#[derive(Default)]
pub(super) struct Swept {
    pub(super) taken: u64,
    pub(super) in_doubt: u64,
}

impl Reclaimer {
    pub(super) async fn sweep(&self, sweep: Sweep) -> Result<Swept> {
        let (now, trashed_before) = (self.clock.now(), self.clock.before(self.settings.trash_retention));
        let (mut swept, mut after) = (Swept::default(), None);
        loop {
            let find = move |tx: &mut Tx| match sweep {
                Sweep::Trash => index::trashed_before(tx, trashed_before, after.as_ref(), BATCH),
                Sweep::Superseded => index::expired(tx, now, after.as_ref(), BATCH),
            };
            let page = self.store.scan(find).await?;
            let Some(last) = page.last().cloned() else { return Ok(swept) };
            after = Some(last);
            let mut by_table = BTreeMap::<Uuid, Vec<Due>>::new();
            page.into_iter().for_each(|due| by_table.entry(due.table).or_default().push(due));
            for (table, due) in by_table {
                match self.sweep_table(sweep, table, &due).await {
                    Ok(taken) => swept.taken += taken,
                    Err(error) => {
                        tracing::warn!(%table, %error, files = due.len(), "reclaim kept files in doubt");
                        swept.in_doubt += due.len() as u64;
                    }
                }
            }
        }
    }

    async fn sweep_table(&self, sweep: Sweep, id: Uuid, due: &[Due]) -> Result<u64> {
        if id == crate::uploads::HOLDER {
            let (due, now) = (due.to_vec(), self.clock.now());
            let take =
                move |tx: &mut Tx| due.iter().map(|due| sweep.take(tx, due, false, now).map(u64::from)).sum();
            return self.store.write(take).await;
        }
        // The files of a purged table go with it.
        let Some(table) = self.store.read(move |tx| records::table::by_id(tx, id)).await? else {
            return Ok(0);
        };
        let mut retries = Retries::new(Permit::for_server(table));
        loop {
            let tried = self.try_sweep(sweep, retries.table.clone(), due.to_vec()).await;
            if let Some(taken) = retries.settle(&self.guard, tried).await? {
                return Ok(taken);
            }
        }
    }

    async fn try_sweep(&self, sweep: Sweep, table: Permit, due: Vec<Due>) -> Result<u64> {
        let live = self.still_needed(&table, &due).await?;
        let now = self.clock.now();
        let apply = move |tx: &mut Tx| {
            guard::lock_version(tx, &table)?;
            let takes =
                due.iter().map(|due| sweep.take(tx, due, live.contains(&due.key), now).map(u64::from));
            let taken = takes.sum::<Result<u64>>()?;
            if taken > 0 && matches!(sweep, Sweep::Trash) {
                sweep_mark::renew(tx, table.id)?;
            }
            Ok(taken)
        };
        self.store.write(apply).await
    }

    /// A dropped table gives up only what was deleted after the drop. A live file from before it is in the
    /// trash because a delete raced its commit, and an undrop needs it.
    async fn still_needed(&self, table: &Permit, due: &[Due]) -> Result<HashSet<String>> {
        match table.dropped_at {
            Some(at) => {
                let earlier = due.iter().filter(|due| due.at <= at).map(|due| due.key.clone());
                self.formats.of(table).live_keys(table, earlier.collect()).await
            }
            None => {
                self.guard.protected(table, &due.iter().map(|due| due.key.clone()).collect::<Vec<_>>()).await
            }
        }
    }
}

impl Sweep {
    /// Says whether the object went.
    fn take(self, tx: &mut Tx, due: &Due, live: bool, now: i64) -> Result<bool> {
        match self {
            Self::Trash => {
                // What is left in the trash after this is a version that the key no longer holds.
                if live {
                    index::restore(tx, due.table, &due.key)?;
                }
                Ok(index::discard(tx, due, now)?)
            }
            // A table that was rolled back lists its old documents again.
            Self::Superseded if live => Ok(index::keep(tx, due.table, &due.key).map(|()| false)?),
            Self::Superseded => Ok(index::remove_expired(tx, due, now)?),
        }
    }
}
