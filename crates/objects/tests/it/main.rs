//! One contract for objects on both databases.
#![cfg(test)]

extern crate floeberg_objects as objects;

mod bodies;
mod faults;
mod identity;
mod listing;
mod names;
mod patches;
mod uploads;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use blob::{DiskStorage, MasterKey, Storage};
use bytes::Bytes;
use futures_util::{Stream, stream};
use objects::{Error, Expected, Freed, Object, Objects, Piece, Staged, index};
use store::testing::{Backend, TestStore};
use store::{Store, Tx};
use uuid::Uuid;

const TABLE: Uuid = Uuid::from_u128(1);
/// Too large for the store, and more than one batch.
const LARGE: usize = 600_000;

struct Fixture {
    objects: Objects,
    store: Store,
    disk: Arc<DiskStorage>,
    master: MasterKey,
    store_faults: store::testing::Faults,
    storage_faults: blob::testing::Faults,
    test: TestStore,
}

impl Fixture {
    async fn new(backend: Backend) -> Self {
        let test = TestStore::new(backend).await;
        let disk = Arc::new(DiskStorage::open(test.directory.path().join("blobs")).unwrap());
        let (store_faults, storage_faults) =
            (store::testing::Faults::default(), blob::testing::Faults::default());
        let (store, master) = (store_faults.attach(&test.store), MasterKey::generate().unwrap());
        let objects =
            Objects::open(store.clone(), storage_faults.attach(disk.clone()), &master).await.unwrap();
        Self { objects, store, disk, master, store_faults, storage_faults, test }
    }

    /// A second node, which knows nothing of this one's uploads and has no faults.
    async fn other_node(&self) -> Objects {
        Objects::open(self.test.store.clone(), self.disk.clone(), &self.master).await.unwrap()
    }

    /// A write that must succeed.
    async fn write<T: Send + 'static, E: Into<Error>>(
        &self,
        mut body: impl FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
    ) -> T {
        self.test.store.write(move |tx| body(tx).map_err(Into::into)).await.unwrap()
    }

    async fn stage(&self, bytes: &Bytes) -> Result<Staged, Error> {
        self.objects.stage(pieces(bytes, 100_000), &Expected::default()).await
    }

    async fn name(&self, key: &'static str, staged: Staged) -> Result<Object, Error> {
        self.store.write(move |tx| replace(tx, key, &staged)).await
    }

    async fn put(&self, key: &'static str, bytes: &Bytes) -> Result<Object, Error> {
        self.name(key, self.stage(bytes).await?).await
    }

    async fn get(&self, key: &'static str) -> Option<Bytes> {
        let object = self.store.read(move |tx| index::get(tx, TABLE, key)).await.unwrap()?;
        self.objects.verify(&object, true).await.unwrap();
        Some(self.objects.read_all(&object).await.unwrap())
    }

    async fn reclaim(&self) -> Result<Freed, Error> {
        self.objects.reclaim_blobs(now() + 1, Duration::ZERO).await
    }

    fn files(&self) -> Vec<Uuid> {
        self.disk.list().unwrap().map(Result::unwrap).collect()
    }

    /// Purges the table. A reference that was counted wrongly leaves something behind, or has made a
    /// read fail before.
    async fn assert_nothing_leaks(&self) {
        while self.write(|tx| index::purge(tx, TABLE, 2, now())).await > 0 {}
        self.reclaim().await.unwrap();
        assert_eq!(self.files(), [] as [Uuid; 0]);
        for rest in ["objects", "trash", "uploads", "parts", "bodies", "blobs WHERE refs >= 0"] {
            assert!(!self.write(move |tx| tx.exists(&format!("SELECT 1 FROM {rest}"), &[])).await, "{rest}");
        }
    }
}

/// Names `staged`, and trashes whatever the key held.
fn replace(tx: &mut Tx, key: &str, staged: &Staged) -> Result<Object, Error> {
    loop {
        if let Some(object) = index::create(tx, TABLE, key, staged, now())? {
            return Ok(object);
        }
        index::trash(tx, TABLE, key, now())?;
    }
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn noise(len: usize, seed: u64) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

fn pieces(bytes: &Bytes, size: usize) -> impl Stream<Item = Result<Piece, Error>> + use<> {
    let pieces: Vec<_> = bytes.chunks(size).map(|piece| Ok(Piece::Data(bytes.slice_ref(piece)))).collect();
    stream::iter(pieces)
}
