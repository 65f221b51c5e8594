//! Ties a database, a storage and a master key together, and refuses any other combination.

use std::sync::Arc;

use blob::{KeyRing, MasterKey, Storage};
use store::{Store, Tx};
use uuid::Uuid;

use crate::blobs::Pins;
use crate::facts::{self, IDENTITY, KEY_PROOF, RETIRED_KEYS, STORAGE_MARKED, settle};
use crate::lanes::Lanes;
use crate::recent::Recent;
use crate::{Error, blocking, rotate, usage};

/// Writes and reads the bytes of objects; clones share everything.
#[derive(Clone)]
pub struct Objects {
    pub(crate) store: Store,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) keys: Arc<KeyRing>,
    pub(crate) retired: Arc<[MasterKey]>,
    pub(crate) proof: Arc<[u8; 32]>,
    pub(crate) pins: Pins,
    pub(crate) lanes: Arc<Lanes>,
    pub(crate) recent: Arc<Recent>,
    /// Whether a read that meets damage has it repaired. A check must see things as they are.
    pub(crate) repairs: bool,
    /// Whether a read holds one frame at a time, and not as many as are fastest.
    pub(crate) is_frugal: bool,
    /// The reserve of each disk, unless it is the default.
    pub(crate) reserve: Option<u64>,
    pub(crate) sources: Option<Arc<dyn crate::Sources>>,
}

impl Objects {
    /// Opens the objects of `store`. The first call binds the three; later ones refuse a storage or
    /// key of another database, whose blobs reclaim would otherwise take for garbage.
    pub async fn open(store: Store, storage: Arc<dyn Storage>, master: &MasterKey) -> Result<Self, Error> {
        // Read in the reverse of the order of writing, so that nodes may start together.
        let marked = store.read(|tx| facts::get(tx, STORAGE_MARKED)).await?.is_some();
        let (asked, proof) = (storage.clone(), facts::proof(master));
        let marker = blocking(move || Ok(asked.identity()?)).await?;
        let bind = move |tx: &mut Tx| {
            let identity = identify(tx, &proof, marker.as_deref(), marked)?;
            usage::start(tx)?;
            Ok::<_, Error>((identity, facts::get(tx, RETIRED_KEYS)?))
        };
        let (identity, retired) = store.write(bind).await?;
        let retired: Arc<[MasterKey]> = rotate::retired_keys(master, retired)?.into();
        let keys = Arc::new(KeyRing::with_retired(master, &retired)?);
        let objects = Self {
            store,
            storage,
            keys,
            retired,
            proof: proof.into(),
            pins: Pins::default(),
            lanes: Arc::new(Lanes::new()),
            recent: Arc::new(Recent::new()),
            repairs: true,
            is_frugal: false,
            reserve: None,
            sources: None,
        };
        if !marked {
            objects.mark_storage(identity).await?;
        }
        Ok(objects)
    }

    /// Succeeds if the storage answers, and still has its marker.
    pub async fn probe_storage(&self) -> Result<(), Error> {
        self.on_storage(|storage| storage.identity()).await?.map(drop).ok_or(Error::UnmarkedStorage)
    }

    async fn mark_storage(&self, identity: String) -> Result<(), Error> {
        let matches = self.on_storage(move |storage| {
            let holds_blobs = storage.list()?.next().transpose()?.is_some();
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
