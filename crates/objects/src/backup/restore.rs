//! From a backup to an empty database and an empty storage.
//!
//! The copy gets an identity of its own, so that it can never be started on the original's storage, nor
//! the original on its. Until the records are loaded, in one transaction, a restore can be run again.

use std::sync::Arc;

use blob::{KeyRing, MasterKey, Reader, Storage};
use futures_util::{StreamExt, TryStreamExt, stream};
use store::{Store, Tx, dump};
use uuid::Uuid;

use super::archive::{self, Archive};
use super::{end_holds, next_chunk};
use crate::facts::{self, IDENTITY, KEY_PROOF, RETIRED_KEYS};
use crate::{Error, blocking, rotate};

/// Blobs that are checked and copied at once.
const COPIES: usize = 8;

/// Restores `archive` into a store that is not migrated. Returns the number of blobs in the storage.
pub async fn restore(
    archive: Archive,
    master: &MasterKey,
    store: &Store,
    storage: Arc<dyn Storage>,
) -> Result<u64, Error> {
    let known = &archive.records.facts;
    if known.get(KEY_PROOF).is_none_or(|proof| *proof != facts::proof(master)) {
        return Err(Error::Backup("the master key is not the one that this backup was made with".into()));
    }
    let retired = rotate::retired_keys(master, known.get(RETIRED_KEYS).cloned())?;
    let keys = KeyRing::with_retired(master, &retired)?;
    if !store.write(dump::is_empty).await? {
        return Err(Error::Backup("the database is not empty".into()));
    }
    let copier = Arc::new(Copier { archive, keys, storage });
    copier.run(Copier::check_target).await?;
    let blobs = stream::iter(copier.run(|copier| copier.archive.records.blobs()).await?);
    let copies = blobs.map(|blob| copier.run(move |copier| blob.and_then(|(id, key)| copier.copy(id, &key))));
    let count = copies.buffer_unordered(COPIES).try_fold(0, async |count, ()| Ok(count + 1)).await?;

    let (records, identity) = (copier.archive.records.clone(), Uuid::new_v4());
    let load = move |tx: &mut Tx| {
        dump::load(tx, archive::read(records.path())?)?;
        end_holds(tx, i64::MAX)?;
        Ok::<_, Error>(facts::set(tx, IDENTITY, identity.to_string().as_bytes())?)
    };
    store.write(load).await?;
    copier.run(move |copier| Ok(copier.storage.set_identity(&identity.to_string())?)).await?;
    Ok(count)
}

struct Copier {
    archive: Archive,
    keys: KeyRing,
    storage: Arc<dyn Storage>,
}

impl Copier {
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let copier = self.clone();
        blocking(move || work(&copier)).await
    }

    /// What an interrupted restore of this backup left is allowed.
    fn check_target(&self) -> Result<(), Error> {
        if self.storage.identity()?.is_some() {
            return Err(Error::ForeignStorage);
        }
        for id in self.storage.list()? {
            if self.archive.blobs.len(id?).is_err() {
                return Err(Error::Backup("the storage is not empty".into()));
            }
        }
        Ok(())
    }

    fn copy(&self, id: Uuid, wrapped_key: &[u8]) -> Result<(), Error> {
        let unusable = |cause| Error::Backup(format!("the backup is truncated or damaged: {cause}"));
        let len = self.authenticate(id, wrapped_key).map_err(unusable)?;
        match self.storage.len(id) {
            Ok(found) if found == len => return Ok(()),
            Ok(_) => self.storage.delete(id)?,
            Err(blob::Error::Missing(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let (mut source, mut sink) = (self.archive.blobs.read(id, 0..len)?, self.storage.create(id)?);
        while let Some(chunk) = next_chunk(&mut source)? {
            sink.write(&chunk)?;
        }
        Ok(sink.finish()?)
    }

    /// Proves that the backup's copy is whole, and gives its stored length.
    fn authenticate(&self, id: Uuid, wrapped_key: &[u8]) -> Result<u64, blob::Error> {
        let (key, len) = (self.keys.open(id, wrapped_key)?, self.archive.blobs.len(id)?);
        let mut reader = Reader::open(&self.archive.blobs, key, blob::plain_len(len), 0..u64::MAX)?;
        while reader.next_chunk()?.is_some() {}
        Ok(len)
    }
}
