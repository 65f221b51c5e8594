//! Changes the master key in two steps, each of which may be interrupted and run again.
//!
//! The switch is one transaction, after which only the new key opens the database. It keeps the old key,
//! encrypted under the new one, so whatever is not rewrapped yet stays readable.

use std::sync::Arc;

use blob::{KeyRing, MasterKey, Storage};
use store::{Store, Tx, params};
use uuid::Uuid;

use crate::facts::{self, KEY_PROOF, RETIRED_KEYS};
use crate::{Error, Objects};

/// Keys per transaction.
const BATCH: usize = 512;

/// Makes `new` the master key of `store`, unless it is already. A storage that is not its own is refused
/// before anything changes.
pub async fn switch_master_key(
    store: &Store,
    storage: Arc<dyn Storage>,
    old: &MasterKey,
    new: &MasterKey,
) -> Result<(), Error> {
    let proof = store.read(|tx| facts::get(tx, KEY_PROOF)).await?.ok_or(Error::Unused)?;
    Objects::open(store.clone(), storage, if proof == facts::proof(new) { new } else { old }).await?;
    let (old, new) = (old.clone(), new.clone());
    let switch = move |tx: &mut Tx| {
        let sql = "SELECT value FROM meta WHERE name = ?1 FOR UPDATE";
        let proof: Vec<u8> = tx.value(sql, params![KEY_PROOF])?.ok_or(Error::Unused)?;
        if proof == facts::proof(&new) {
            return Ok(());
        }
        if proof != facts::proof(&old) {
            return Err(Error::ForeignKey);
        }
        let mut retired = retired_keys(&old, facts::get(tx, RETIRED_KEYS)?)?;
        if retired.iter().any(|key| facts::proof(key) == facts::proof(&new)) {
            return Err(Error::RetiredKey);
        }
        retired.push(old.clone());
        facts::set(tx, RETIRED_KEYS, &KeyRing::new(&new)?.seal_masters(&retired)?)?;
        Ok(facts::set(tx, KEY_PROOF, &facts::proof(&new))?)
    };
    store.write(switch).await
}

/// The keys in the fact [`RETIRED_KEYS`], oldest first.
pub(crate) fn retired_keys(master: &MasterKey, sealed: Option<Vec<u8>>) -> Result<Vec<MasterKey>, Error> {
    let Some(sealed) = sealed else { return Ok(Vec::new()) };
    Ok(KeyRing::new(master)?.open_masters(&sealed)?)
}

impl Objects {
    /// The master keys from before each rotation, oldest first.
    pub fn retired_keys(&self) -> &[MasterKey] {
        &self.retired
    }

    /// Whether the database still has the master key that this was opened with.
    pub async fn key_is_current(&self) -> Result<bool, Error> {
        let proof = self.store.read(|tx| facts::get(tx, KEY_PROOF)).await?;
        Ok(proof.is_some_and(|proof| proof == self.proof.as_slice()))
    }

    /// Wraps under the current master key each blob key that is under a retired one, and counts them.
    pub async fn rewrap_keys(&self) -> Result<u64, Error> {
        let (mut total, mut next) = (0, Some(Uuid::nil()));
        while let Some(after) = next {
            let (keys, count);
            keys = self.keys.clone();
            (count, next) = self.store.write(move |tx| rewrap_batch(tx, &keys, after)).await?;
            total += count;
        }
        Ok(total)
    }
}

/// Returns how many changed, and the last id that it saw.
fn rewrap_batch(tx: &mut Tx, keys: &KeyRing, after: Uuid) -> Result<(u64, Option<Uuid>), Error> {
    let sql = "SELECT id, wrapped_key FROM blobs WHERE id > ?1 AND refs >= 0 ORDER BY id LIMIT ?2";
    let rows: Vec<(Uuid, Vec<u8>)> =
        tx.all(sql, params![after, BATCH], |row| Ok((row.take()?, row.take()?)))?;
    let mut count = 0;
    for (id, wrapped) in &rows {
        if let Some(rewrapped) = keys.rewrap(*id, wrapped)? {
            let sql = "UPDATE blobs SET wrapped_key = ?2 WHERE id = ?1 AND refs >= 0";
            count += tx.execute(sql, params![id, rewrapped])?;
        }
    }
    Ok((count, rows.last().map(|(id, _)| *id)))
}
