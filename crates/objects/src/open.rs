//! Ties a database, a storage and a master key together, and refuses any other combination.

use std::sync::Arc;

use blob::{KeyRing, MasterKey, Storage};
use store::{Store, Tx, params};
use uuid::Uuid;

use crate::blobs::Pins;
use crate::{Error, blocking};

const IDENTITY: &str = "identity";
const KEY_PROOF: &str = "master-key-proof";
/// Set once a storage carries the database's identity. From then on no other storage is given it.
const STORAGE_MARKED: &str = "storage-marked";

/// Writes and reads the bytes of objects; clones share everything.
#[derive(Clone)]
pub struct Objects {
    pub(crate) store: Store,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) keys: Arc<KeyRing>,
    pub(crate) pins: Pins,
}

impl Objects {
    /// Opens the objects of `store`. The first call binds the three; later ones refuse a storage or
    /// key of another database, whose blobs reclaim would otherwise take for garbage.
    pub async fn open(store: Store, storage: Arc<dyn Storage>, master: &MasterKey) -> Result<Self, Error> {
        let objects = Self { store, storage, keys: Arc::new(KeyRing::new(master)?), pins: Pins::default() };
        let proof = master.derive("floeberg master key proof v1");
        // Read in the reverse of the order of writing, so that nodes may start together.
        let marked = objects.store.read(|tx| fact(tx, STORAGE_MARKED)).await?.is_some();
        let marker = objects.on_storage(|storage| storage.identity()).await?;
        let identity = objects.store.write(move |tx| identify(tx, &proof, marker.as_deref(), marked)).await?;
        if !marked {
            objects.mark_storage(identity).await?;
        }
        Ok(objects)
    }

    async fn mark_storage(&self, identity: String) -> Result<(), Error> {
        let matches = self.on_storage(move |storage| {
            let holds_blobs = storage.list()?.next().is_some();
            if !holds_blobs {
                storage.set_identity(&identity)?;
            }
            Ok(storage.identity()? == Some(identity))
        });
        if !matches.await? {
            return Err(Error::ForeignStorage);
        }
        Ok(self.store.write(|tx| settle(tx, STORAGE_MARKED, b"").map(drop)).await?)
    }

    pub(crate) async fn on_storage<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Storage) -> Result<T, blob::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let storage = self.storage.clone();
        blocking(move || Ok(work(&*storage)?)).await
    }
}

/// The database's identity. A refusal undoes the transaction, so a wrong start binds nothing.
fn identify(tx: &mut Tx, proof: &[u8], marker: Option<&str>, marked: bool) -> Result<String, Error> {
    let identity = settle(tx, IDENTITY, Uuid::new_v4().to_string().as_bytes())?;
    let identity = String::from_utf8_lossy(&identity).into_owned();
    if settle(tx, KEY_PROOF, proof)? != proof {
        return Err(Error::ForeignKey);
    }
    match marker {
        Some(marker) if marker != identity => Err(Error::ForeignStorage),
        None if marked => Err(Error::UnmarkedStorage),
        _ => Ok(identity),
    }
}

fn fact(tx: &mut Tx, name: &str) -> Result<Option<Vec<u8>>, store::Error> {
    tx.value("SELECT value FROM meta WHERE name = ?1", params![name])
}

/// Records a fact unless there is one of that name, and returns the one that stands.
fn settle(tx: &mut Tx, name: &str, value: &[u8]) -> Result<Vec<u8>, store::Error> {
    tx.execute(
        "INSERT INTO meta (name, value) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
        params![name, value],
    )?;
    Ok(fact(tx, name)?.unwrap_or_default())
}
