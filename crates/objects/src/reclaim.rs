//! Frees the blobs that nothing names.
//!
//! A blob in the storage is claimed in the store first, and deleted only once the claim is known to
//! be durable. Naming a claimed blob fails, so no row ever names bytes that are gone.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use store::{Row, Tx, params};
use uuid::Uuid;

use crate::stage::MAX_STAGING_TIME;
use crate::{Error, Object, Objects, backup, blocking};

/// Blobs per transaction.
const BATCH: usize = 128;
/// Fewer of those that may be in the store, whose pages are freed in that transaction.
const RELEASED_BATCH: u64 = 16;
/// Files without a row for which every object's row is read once.
const STRAYS: usize = 100_000;
/// How long a claim stays after its blob has gone, to refuse an upload that was still running.
const CLAIM_LIFETIME_MS: i64 = 7 * MAX_STAGING_TIME.as_millis() as i64;

/// The time at which to release a blob that no request can be reading, so that it needs no grace.
pub const UNREAD: i64 = 0;

/// What one pass over the blobs freed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Freed {
    /// Blobs whose last name had gone.
    pub released: u64,
    /// Blobs that were never named, or whose deletion had been interrupted.
    pub stray: u64,
    /// Those that the storage would not delete. Each pass tries them again.
    pub undeletable: u64,
}

impl Objects {
    /// Frees every blob that has had no name for `grace`, in bounded memory. It lists the whole storage.
    pub async fn reclaim_blobs(&self, now: i64, grace: Duration) -> Result<Freed, Error> {
        let Freed { released, .. } = self.reclaim_released(now, grace).await?;
        let (stray, undeletable) = self.free_stray(cutoff(now, grace), now).await?;
        while self.store.write(move |tx| forget_claims(tx, now)).await? > 0 {}
        Ok(Freed { released, stray, undeletable })
    }

    /// Frees only those of them that the store knows of. One that cannot be deleted becomes a stray.
    pub async fn reclaim_released(&self, now: i64, grace: Duration) -> Result<Freed, Error> {
        self.free_released(cutoff(now, grace), now).await
    }

    /// Frees the blobs that were released as [`UNREAD`].
    pub async fn reclaim_unread(&self, now: i64) -> Result<(), Error> {
        self.free_released(UNREAD, now).await.map(drop)
    }

    /// Destroys the key of every blob that has no name, without grace. False if a backup that is running holds them.
    pub async fn destroy_released(&self, now: i64) -> Result<bool, Error> {
        let is_held = || self.store.read(move |tx| backup::is_held(tx, now));
        let was_held = is_held().await?;
        self.free_released(now, now).await?;
        Ok(!was_held && !is_held().await?)
    }

    /// How many of these objects have a blob that still has a name.
    pub async fn count_shared(&self, objects: Vec<Object>) -> Result<u64, Error> {
        let count = move |tx: &mut Tx| {
            let mut shared = 0;
            for object in &objects {
                let is_named = |id| tx.exists("SELECT 1 FROM blobs WHERE id = ?1 AND refs > 0", params![id]);
                shared +=
                    u64::from(!keep_if(&Vec::from_iter(object.blobs().map(|it| it.0)), is_named)?.is_empty());
            }
            Ok(shared)
        };
        self.store.scan(count).await
    }

    /// It rests as long as it has worked, so that uploads and commits find the writer free.
    async fn free_released(&self, cutoff: i64, now: i64) -> Result<Freed, Error> {
        let mut freed = Freed::default();
        loop {
            let began = Instant::now();
            let (count, in_storage) = self.store.write(move |tx| claim_released(tx, cutoff, now)).await?;
            if count == 0 {
                return Ok(freed);
            }
            let rest = began.elapsed();
            let failed = self.delete_claimed(in_storage).await?;
            (freed.released, freed.undeletable) =
                (freed.released + count - failed, freed.undeletable + failed);
            if count == RELEASED_BATCH {
                tokio::time::sleep(rest).await;
            }
        }
    }

    /// Counts those that went, and those that would not.
    async fn free_stray(&self, cutoff: i64, now: i64) -> Result<(u64, u64), Error> {
        let (mut freed, mut kept, mut strays) = (0, 0, HashSet::new());
        let mut listing = self.on_storage(|storage| storage.list()).await?;
        loop {
            let mut ids: Vec<Uuid>;
            (ids, listing) =
                blocking(move || Ok((listing.by_ref().take(BATCH).collect::<Result<_, _>>()?, listing)))
                    .await?;
            let is_done = ids.is_empty();
            ids.retain(|id| created_at(*id).is_some_and(|at| at <= cutoff) && !self.pins.holds(*id));
            strays.extend(self.store.scan(move |tx| strays_among(tx, &ids)).await?);
            if !strays.is_empty() && (is_done || strays.len() >= STRAYS) {
                for batch in
                    self.unnamed(std::mem::take(&mut strays)).await?.chunks(BATCH).map(<[Uuid]>::to_vec)
                {
                    let claimed =
                        self.store.write(move |tx| keep_if(&batch, |id| claim_stray(tx, id, now))).await?;
                    let (count, failed) = (claimed.len() as u64, self.delete_claimed(claimed).await?);
                    (freed, kept) = (freed + count - failed, kept + failed);
                }
            }
            if is_done {
                return Ok((freed, kept));
            }
        }
    }

    /// A file without a row is garbage, unless the row is what was damaged. Then the file may be the only good copy.
    async fn unnamed(&self, mut strays: HashSet<Uuid>) -> Result<Vec<Uuid>, Error> {
        let asked = strays.clone();
        let named = move |tx: &mut Tx| {
            let held: Vec<Uuid> = backup::holders(tx, &asked)?.iter().map(|holder| holder.blob).collect();
            strays_among(tx, &held)
        };
        for id in self.store.scan(named).await? {
            if strays.remove(&id) {
                tracing::error!(%id, "a blob that an object names has lost its row, and is kept: run `floeberg check`");
            }
        }
        Ok(Vec::from_iter(strays))
    }

    /// Counts those that could not be deleted. It fails only if the storage does not answer at all.
    async fn delete_claimed(&self, ids: Vec<Uuid>) -> Result<u64, Error> {
        let delete = move |storage: &dyn blob::Storage| {
            let mut failed = 0;
            for id in ids {
                if let Err(error) = storage.delete(id) {
                    storage.identity()?;
                    tracing::warn!(%id, cause = ?error.to_string(), "a blob could not be deleted, and is left to the next pass");
                    failed += 1;
                }
            }
            Ok(failed)
        };
        self.on_storage(delete).await
    }
}

fn cutoff(now: i64, grace: Duration) -> i64 {
    now.saturating_sub(i64::try_from(grace.as_millis()).unwrap_or(i64::MAX))
}

/// Claims a batch, and deletes the inline blobs among it. Returns its size, and the other blobs.
/// SQLite uses a partial index only if the query repeats its condition, here `refs <= 0`. The newest go first, since
/// they are nearest the end of its file, and their pages need not be filled from there.
fn claim_released(tx: &mut Tx, cutoff: i64, now: i64) -> Result<(u64, Vec<Uuid>), store::Error> {
    if backup::is_held(tx, now)? {
        return Ok((0, Vec::new()));
    }
    let sql = "UPDATE blobs SET refs = -1, released_at = ?2, wrapped_key = ?3 WHERE refs = 0 AND id IN
        (SELECT id FROM blobs WHERE refs <= 0 AND refs = 0 AND released_at <= ?1 ORDER BY released_at DESC LIMIT ?4)
        RETURNING id";
    let claimed: Vec<Uuid> = tx.all(sql, params![cutoff, now, b"", RELEASED_BATCH], Row::take)?;
    let in_storage = keep_if(&claimed, |id| {
        let inline = tx.execute("DELETE FROM bodies WHERE blob = ?1", params![id])? == 1;
        if inline {
            tx.execute("DELETE FROM blobs WHERE id = ?1", params![id])?;
        }
        Ok(!inline)
    })?;
    tx.give_back_space()?;
    Ok((claimed.len() as u64, in_storage))
}

fn strays_among(tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<Uuid>, store::Error> {
    let ask = |id| tx.ask("SELECT 1 FROM blobs WHERE id = ?1 AND refs >= 0", params![id], |_| Ok(()));
    let mut rows = ids.iter().map(ask).collect::<Result<Vec<_>, _>>()?.into_iter();
    keep_if(ids, |_| rows.next().map_or(Ok(false), |row| Ok(row.one(tx)?.is_none())))
}

/// The insert races the one that names the blob, and the key lets only one of them win.
fn claim_stray(tx: &mut Tx, id: Uuid, now: i64) -> Result<bool, store::Error> {
    let sql = "INSERT INTO blobs (id, refs, wrapped_key, released_at) VALUES (?1, -1, ?2, ?3)
        ON CONFLICT (id) DO UPDATE SET released_at = ?3 WHERE blobs.refs = -1";
    Ok(tx.execute(sql, params![id, b"", now])? == 1)
}

fn forget_claims(tx: &mut Tx, now: i64) -> Result<u64, store::Error> {
    let sql = "DELETE FROM blobs WHERE id IN
        (SELECT id FROM blobs WHERE refs <= 0 AND refs = -1 AND released_at <= ?1 LIMIT ?2)";
    tx.execute(sql, params![now.saturating_sub(CLAIM_LIFETIME_MS), BATCH])
}

fn keep_if(
    ids: &[Uuid],
    mut test: impl FnMut(Uuid) -> Result<bool, store::Error>,
) -> Result<Vec<Uuid>, store::Error> {
    ids.iter().filter_map(|id| test(*id).map(|keep| keep.then_some(*id)).transpose()).collect()
}

/// When a blob was started, in milliseconds. An id without a time is none of ours.
fn created_at(id: Uuid) -> Option<i64> {
    let (seconds, nanos) = id.get_timestamp()?.to_unix();
    i64::try_from(Duration::new(seconds, nanos).as_millis()).ok()
}
