//! Fails each write of each operation in turn, before and after it lands.

use bytes::Bytes;
use objects::{Error, index};
use store::testing::{Backend, Fault};

use crate::uploads::listing;
use crate::{Fixture, TABLE, noise, now};

store::on_both_stores!(
    a_failed_write_leaves_the_old_bytes_or_the_new,
    a_failed_reclaim_is_finished_by_the_next
);

/// Just too large for the store.
const FILE: usize = 70_000;
/// Just large enough to be paced.
const BATCH: usize = 530_000;

#[derive(Debug, Clone, Copy)]
enum Failure {
    Store(fn() -> Fault),
    Storage(blob::testing::Fault),
}

const FAILURES: [Failure; 7] = [
    Failure::Store(|| Fault::Before),
    Failure::Store(|| Fault::Full),
    Failure::Store(|| Fault::CommitLost),
    Failure::Store(|| Fault::AnswerLost),
    Failure::Storage(blob::testing::Fault::Before),
    Failure::Storage(blob::testing::Fault::Full),
    Failure::Storage(blob::testing::Fault::After),
];

/// Runs `operation` with its `number`th write failing. `None` if it made fewer writes.
async fn failing<T>(
    fixture: &Fixture,
    failure: Failure,
    number: u64,
    operation: impl Future<Output = Result<T, Error>>,
) -> Option<Error> {
    let (error, struck) = strike(fixture, failure, number, operation).await;
    assert_eq!(error.is_some(), struck, "{failure:?} at write {number} gave {error:?}");
    error
}

/// The same for an operation that may go on after the failure. Also says whether it made that many writes.
async fn strike<T>(
    fixture: &Fixture,
    failure: Failure,
    number: u64,
    operation: impl Future<Output = Result<T, Error>>,
) -> (Option<Error>, bool) {
    match failure {
        Failure::Store(fault) => fixture.store_faults.once(number, fault()),
        Failure::Storage(fault) => fixture.storage_faults.once(number, fault),
    }
    let error = operation.await.err();
    let (writes, spared) = (fixture.store_faults.clear(), fixture.storage_faults.clear());
    let struck = if matches!(failure, Failure::Store(_)) { writes > number } else { !spared };
    (error, struck)
}

#[derive(Debug, Clone, Copy)]
enum Way {
    Put,
    Copy,
    Parts,
    Paced,
}

async fn write(fixture: &Fixture, way: Way, bytes: &Bytes) -> Result<objects::Object, Error> {
    match way {
        Way::Put => fixture.put("key", bytes).await,
        Way::Copy => fixture.name("key", fixture.put("source", bytes).await?.copy()).await,
        Way::Paced => {
            let staged = fixture.objects.stage_paced(futures_util::stream::iter([Ok(bytes.clone())])).await?;
            fixture.name("key", staged).await
        }
        Way::Parts => {
            let upload = fixture.start_upload(None, false).await?;
            fixture.complete(&upload, listing(&[&fixture.put_part(&upload, 1, bytes).await?])).await
        }
    }
}

async fn a_failed_write_leaves_the_old_bytes_or_the_new(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let mut held = None;
    let mut seeds = 0..;
    let ways = [(Way::Put, 10), (Way::Put, FILE), (Way::Copy, FILE), (Way::Parts, FILE), (Way::Paced, BATCH)];
    for (way, size) in ways {
        for failure in FAILURES {
            for number in 0.. {
                let new = noise(size, seeds.next().unwrap());
                let error = failing(&fixture, failure, number, write(&fixture, way, &new)).await;
                let old = std::mem::replace(&mut held, fixture.get("key").await);
                let (kept, replaced) = (held == old, held == Some(new));
                match error {
                    None => {
                        assert!(replaced);
                        break;
                    }
                    Some(Error::Store(store::Error::Unknown(_))) => assert!(kept || replaced),
                    Some(error) => assert!(kept, "{way:?} changed the key and gave {error}"),
                }
            }
            fixture.reclaim().await.unwrap();
            assert!(fixture.get("key").await == held);
        }
    }
    fixture.assert_nothing_leaks().await;
}

async fn a_failed_reclaim_is_finished_by_the_next(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let kept = noise(FILE, 0);
    fixture.put("kept", &kept).await.unwrap();
    for failure in FAILURES {
        for number in 0.. {
            for size in [10, FILE] {
                fixture.put("removed", &noise(size, 1)).await.unwrap();
                fixture.write(|tx| index::remove(tx, TABLE, "removed", now())).await;
            }
            drop(fixture.stage(&noise(FILE, 2)).await.unwrap());
            let (error, struck) = strike(&fixture, failure, number, fixture.reclaim()).await;
            assert_eq!(
                error.is_some(),
                struck && matches!(failure, Failure::Store(_)),
                "{failure:?} at {number}"
            );
            fixture.reclaim().await.unwrap();
            assert_eq!(fixture.files().len(), 1);
            assert!(fixture.get("kept").await == Some(kept.clone()));
            if !struck {
                break;
            }
        }
    }
    fixture.assert_nothing_leaks().await;
}
