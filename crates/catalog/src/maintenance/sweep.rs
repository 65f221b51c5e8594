//! Tells which of a table's files are live, and moves those that are not to the trash.

use std::collections::HashSet;
use std::time::Duration;

use access::Permit;
use objects::index;
use store::Tx;
use uuid::Uuid;

use super::{Lease, Tally};
use crate::files::guard::{self, Retries};
use crate::swap::until_fresh;
use crate::{Error, Result, State};

/// Files that are judged at a time.
const PAGE: usize = 10_000;
/// Files that are trashed in one transaction, few enough that commits do not wait long behind it.
pub(super) const BATCH: usize = 256;
/// Each try at liveness takes up where the one before ran out of time.
const LIVENESS_TRIES: usize = 30;

/// A file of the table, as it was listed.
#[derive(Debug, Clone)]
pub struct Stored {
    pub key: String,
    pub version: Uuid,
    pub size: u64,
    /// Milliseconds since the epoch.
    pub written_at: i64,
    /// Whether a version of the table that is no older than the listing needs it.
    pub live: bool,
}

impl Lease {
    /// The next files after the key `after`; none at the end. If a manifest cannot be read, this fails
    /// rather than call a file dead.
    pub async fn files_after(&self, after: String) -> Result<Vec<Stored>> {
        let id = self.table;
        let page = self.maintenance.store.scan(move |tx| index::page(tx, id, &after, PAGE)).await?;
        let keys: Vec<String> = page.iter().map(|(key, _)| key.clone()).collect();
        let live = until_fresh(|| async { self.live(&self.record().await?, &keys).await }).await?;
        let stored = |(key, object): (String, objects::Object)| Stored {
            live: live.contains(&key),
            key,
            version: object.version,
            size: object.size,
            written_at: object.modified_at,
        };
        Ok(page.into_iter().map(stored).collect())
    }

    /// The keys and sizes of the next files after the key `after`, for which no manifest is read.
    pub async fn sizes_after(&self, after: String) -> Result<Vec<(String, u64)>> {
        let id = self.table;
        let page = self.maintenance.store.scan(move |tx| index::page(tx, id, &after, PAGE)).await?;
        Ok(page.into_iter().map(|(key, object)| (key, object.size)).collect())
    }

    /// Trashes those of `files` that are unchanged and still not live, and counts them. They can be restored
    /// for `retention`, or else for as long as any deleted file.
    pub async fn trash(&self, files: &[Stored], retention: Option<Duration>) -> Result<Tally> {
        let (mut trashed, mut rest) = (Tally::default(), files);
        let mut retries = Retries::new(self.record().await?);
        while !rest.is_empty() {
            let (batch, later) = rest.split_at(rest.len().min(BATCH));
            let tried = self.try_trash(retries.table.clone(), batch.to_vec(), retention).await;
            if let Some(sizes) = retries.settle(&self.maintenance.guard, tried).await? {
                sizes.into_iter().for_each(|size| trashed.add(size));
                (rest, retries) = (later, Retries::new(retries.table));
            }
        }
        Ok(trashed)
    }

    async fn try_trash(
        &self,
        table: Permit,
        files: Vec<Stored>,
        retention: Option<Duration>,
    ) -> Result<Vec<u64>> {
        if table.state != State::Live {
            return Err(table.kind.missing(&table.full_name()));
        }
        let live = self.live(&table, &files.iter().map(|file| file.key.clone()).collect::<Vec<_>>()).await?;
        // The trash has one retention, so a file that is to have another is dated by the difference.
        let (clock, usual) = (&self.maintenance.clock, self.maintenance.settings.trash_retention);
        let (now, retention) = (clock.now(), retention.unwrap_or(usual));
        let at = retention
            .checked_sub(usual)
            .map_or_else(|| clock.before(usual - retention), |more| clock.after(more));
        let apply = move |tx: &mut Tx| {
            guard::lock_version(tx, &table)?;
            let dead = files.iter().filter(|file| !live.contains(&file.key));
            let locked = index::lock_all(tx, table.id, dead.clone().map(|file| file.key.as_str()))?;
            let unchanged = dead
                .zip(locked)
                .filter(|(file, now)| now.as_ref().is_some_and(|it| it.version == file.version));
            let (keys, sizes): (Vec<_>, _) =
                unchanged.map(|(file, _)| (file.key.as_str(), file.size)).unzip();
            index::trash_all(tx, table.id, keys, now, at)?;
            Ok(sizes)
        };
        self.maintenance.store.write(apply).await
    }

    pub(super) async fn live(&self, table: &Permit, keys: &[String]) -> Result<HashSet<String>> {
        for _ in 1..LIVENESS_TRIES {
            match self.maintenance.guard.protected(table, keys).await {
                Err(Error::Overloaded(_)) => {}
                judged => return judged,
            }
        }
        self.maintenance.guard.protected(table, keys).await
    }
}
