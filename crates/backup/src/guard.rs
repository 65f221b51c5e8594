//! What stands between the catalog and its database and storage when there is a continuous backup: a gate that refuses
//! writes on any server but the primary, a delay for the deletion of blobs that are being shipped, and read repair.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use blob::{BlobIds, Sink, Source, Space, Storage};
use parking_lot::Mutex;
use store::{Driver, Lane, Store, Work, Written};
use tokio::runtime::Handle;
use tokio::sync::watch;
use uuid::Uuid;

use crate::repair::Repairer;
use crate::{Result, blocking};

/// The longest that a deletion waits. A snapshot that is older still may find a blob gone, and is then taken again.
const MAX_DELAY: Duration = Duration::from_secs(3600);

/// A database and a storage, and the views of them that the catalog is to use.
#[derive(Clone)]
pub struct Guards {
    pub(crate) store: Store,
    pub(crate) storage: Arc<dyn Storage>,
    /// Why writes are refused, if they are.
    pub(crate) refusal: watch::Sender<Option<&'static str>>,
    pub(crate) repairer: Arc<OnceLock<(Weak<Repairer>, Handle)>>,
    deletions: Arc<Mutex<Deletions>>,
}

#[derive(Default)]
struct Deletions {
    holds: BTreeSet<u64>,
    next_hold: u64,
    /// Each with the number of the first hold that began after it, and its time.
    delayed: HashMap<Uuid, (u64, Instant)>,
}

/// While this lives, no blob that was in the storage at its start is deleted.
pub(crate) struct Hold(Arc<Mutex<Deletions>>, u64);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.lock().holds.remove(&self.1);
    }
}

impl Guards {
    /// Until a [`Service`](crate::Service) is opened on them, the views change nothing.
    pub fn new(store: Store, storage: Arc<dyn Storage>) -> Self {
        Self {
            store,
            storage,
            refusal: watch::Sender::new(None),
            repairer: Arc::default(),
            deletions: Arc::default(),
        }
    }

    /// The database and the storage for the catalog. A server without a continuous backup needs no guards.
    pub fn views(&self, guarded: bool) -> (Store, Arc<dyn Storage>) {
        if guarded {
            (self.gated_store(), Arc::new(self.clone()))
        } else {
            (self.store.clone(), self.storage.clone())
        }
    }

    pub(crate) fn gated_store(&self) -> Store {
        let refusal = self.refusal.subscribe();
        self.store.wrap(|inner| Arc::new(Gate { inner, refusal }))
    }

    pub(crate) fn hold(&self) -> Hold {
        let mut deletions = self.deletions.lock();
        let number = deletions.next_hold;
        deletions.next_hold += 1;
        deletions.holds.insert(number);
        Hold(self.deletions.clone(), number)
    }

    /// Deletes what no hold protects any more. Reclaim finds whatever a failure or a kill leaves.
    pub(crate) async fn delete_delayed(&self) -> Result<()> {
        let due: Vec<Uuid> = {
            let mut deletions = self.deletions.lock();
            let oldest = deletions.holds.first().copied().unwrap_or(u64::MAX);
            let due =
                deletions.delayed.extract_if(|_, (after, at)| *after <= oldest || at.elapsed() > MAX_DELAY);
            due.map(|(id, _)| id).collect()
        };
        let storage = self.storage.clone();
        blocking(move || Ok(due.into_iter().try_for_each(|id| storage.delete(id))?)).await
    }
}

impl Storage for Guards {
    fn create(&self, id: Uuid) -> Result<Box<dyn Sink>, blob::Error> {
        let refusal = *self.refusal.borrow();
        refusal.map_or_else(|| self.storage.create(id), |why| Err(blob::Error::ReadOnly(why)))
    }

    fn read(&self, id: Uuid, range: Range<u64>) -> Result<Box<dyn Source>, blob::Error> {
        self.storage.read(id, range)
    }

    fn len(&self, id: Uuid) -> Result<u64, blob::Error> {
        self.storage.len(id)
    }

    fn delete(&self, id: Uuid) -> Result<(), blob::Error> {
        let mut deletions = self.deletions.lock();
        if deletions.holds.is_empty() {
            drop(deletions);
            return self.storage.delete(id);
        }
        let after = deletions.next_hold;
        deletions.delayed.entry(id).or_insert((after, Instant::now()));
        Ok(())
    }

    fn list(&self) -> Result<BlobIds, blob::Error> {
        self.storage.list()
    }

    fn identity(&self) -> Result<Option<String>, blob::Error> {
        self.storage.identity()
    }

    fn set_identity(&self, identity: &str) -> Result<(), blob::Error> {
        self.storage.set_identity(identity)
    }

    fn space(&self) -> Result<Option<Space>, blob::Error> {
        self.storage.space()
    }

    fn repair(&self, id: Uuid) -> bool {
        let Some((repairer, runtime)) = self.repairer.get() else { return false };
        // As a task, so that a runtime which shuts down ends the wait.
        let Some(repairer) = repairer.upgrade() else { return false };
        runtime.block_on(runtime.spawn(async move { repairer.repair_for_read(id).await })).unwrap_or(false)
    }
}

struct Gate {
    inner: Arc<dyn Driver>,
    refusal: watch::Receiver<Option<&'static str>>,
}

#[async_trait]
impl Driver for Gate {
    async fn read(&self, lane: Lane, work: Work) -> Result<(), store::Error> {
        self.inner.read(lane, work).await
    }

    async fn write(&self, lane: Lane, work: Work) -> Written {
        let refusal = *self.refusal.borrow();
        match refusal {
            Some(why) => Written::Failed(store::Error::ReadOnly(why)),
            None => self.inner.write(lane, work).await,
        }
    }

    async fn compact(&self) -> Result<(), store::Error> {
        self.inner.compact().await
    }
}
