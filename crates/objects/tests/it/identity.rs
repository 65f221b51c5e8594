//! A database works with its own storage and master key, and with no other.

use std::sync::Arc;

use blob::{DiskStorage, MasterKey};
use futures_util::future::try_join_all;
use objects::{Error, Objects};
use store::testing::{Backend, Fault, Faults, TestStore};

use crate::{Fixture, LARGE, noise};

store::on_both_stores!(foreign_parts_are_refused, a_first_start_may_fail_and_may_race);

fn disk(test: &TestStore, name: &str) -> Arc<DiskStorage> {
    Arc::new(DiskStorage::open(test.directory.path().join(name)).unwrap())
}

async fn foreign_parts_are_refused(backend: Backend) {
    let (ours, theirs) = (Fixture::new(backend).await, Fixture::new(backend).await);
    ours.put("key", &noise(LARGE, 1)).await.unwrap();
    let open = async |store: &store::Store, disk: &Arc<DiskStorage>, master| {
        Objects::open(store.clone(), disk.clone(), master).await.err()
    };
    assert!(matches!(open(&ours.store, &ours.disk, &theirs.master).await, Some(Error::ForeignKey)));
    assert!(matches!(open(&ours.store, &theirs.disk, &ours.master).await, Some(Error::ForeignStorage)));
    let empty = disk(&ours.test, "empty");
    assert!(matches!(open(&ours.store, &empty, &ours.master).await, Some(Error::UnmarkedStorage)));

    let new = TestStore::new(backend).await;
    assert!(matches!(open(&new.store, &ours.disk, &ours.master).await, Some(Error::ForeignStorage)));
    assert!(open(&new.store, &empty, &theirs.master).await.is_none(), "a refusal binds nothing");
    assert!(open(&ours.store, &ours.disk, &ours.master).await.is_none());

    std::fs::remove_file(ours.test.directory.path().join("blobs/identity")).unwrap();
    let new = TestStore::new(backend).await;
    assert!(matches!(open(&new.store, &ours.disk, &ours.master).await, Some(Error::ForeignStorage)));
}

async fn a_first_start_may_fail_and_may_race(backend: Backend) {
    for (number, fault) in
        [(0, Fault::Before), (0, Fault::AnswerLost), (1, Fault::Before), (1, Fault::AnswerLost)]
    {
        let (test, faults, master) =
            (TestStore::new(backend).await, Faults::default(), MasterKey::generate().unwrap());
        let open = || Objects::open(faults.attach(&test.store), disk(&test, "blobs"), &master);
        faults.once(number, fault);
        assert!(open().await.is_err());
        assert!(try_join_all([open(), open(), open()]).await.is_ok());
    }
}
