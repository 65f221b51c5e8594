//! Keys, the trash, and the references that they hold.

use std::time::Duration;

use futures_util::future::{join, join_all};
use objects::{Error, Freed, index};
use store::testing::{Backend, Fault};

use crate::{Fixture, LARGE, TABLE, noise, now};

store::on_both_stores!(
    the_trash_gives_back_what_went_last,
    restore_since_brings_back_only_what_is_missing,
    shared_bytes_go_with_their_last_name,
    expiry_is_tied_to_the_version,
    racing_creates_have_one_winner,
    racing_changes_lose_no_reference,
    a_claimed_blob_cannot_be_named,
    a_blob_that_is_named_just_before_its_claim_stays,
);

const HOUR: Duration = Duration::from_secs(3600);

async fn the_trash_gives_back_what_went_last(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let (first, second) = (noise(10, 1), noise(LARGE, 2));
    fixture.put("key", &first).await.unwrap();
    fixture.put("key", &second).await.unwrap();
    assert!(fixture.write(|tx| index::trash(tx, TABLE, "key", 0)).await, "a clock that went back");
    assert!(!fixture.write(|tx| index::trash(tx, TABLE, "key", 0)).await);
    fixture.reclaim().await.unwrap();
    assert_eq!(fixture.get("key").await, None);
    for _ in 0..2 {
        fixture.write(|tx| index::restore(tx, TABLE, "key")).await.unwrap();
        assert!(fixture.get("key").await == Some(second.clone()));
    }
    let due = fixture.write(|tx| index::trashed_before(tx, i64::MAX, None, 9)).await.remove(0);
    assert!(fixture.write(move |tx| index::discard(tx, &due, now())).await);
    assert_eq!(fixture.reclaim().await.unwrap(), Freed { released: 1, ..Freed::default() });
    fixture.assert_nothing_leaks().await;
}

async fn restore_since_brings_back_only_what_is_missing(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    for (key, at) in [("before", 99), ("twice", 100), ("twice", 100), ("after", 101), ("rewritten", 102)] {
        fixture.put(key, &noise(10, at)).await.unwrap();
        fixture.write(move |tx| index::trash(tx, TABLE, key, at as i64)).await;
    }
    fixture.put("rewritten", &noise(10, 7)).await.unwrap();
    assert_eq!(fixture.write(|tx| index::restore_since(tx, TABLE, 100)).await, 2);
    for (key, seed) in [("before", None), ("twice", Some(100)), ("after", Some(101)), ("rewritten", Some(7))]
    {
        assert_eq!(fixture.get(key).await, seed.map(|seed| noise(10, seed)), "{key}");
    }
    fixture.assert_nothing_leaks().await;
}

async fn shared_bytes_go_with_their_last_name(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    for bytes in [noise(10, 1), noise(LARGE, 1)] {
        let original = fixture.put("original", &bytes).await.unwrap();
        fixture.name("copy", original.copy()).await.unwrap();
        fixture.write(|tx| index::remove(tx, TABLE, "original", now())).await;
        assert_eq!(fixture.reclaim().await.unwrap(), Freed::default());
        assert!(fixture.get("copy").await == Some(bytes.clone()));

        fixture.write(|tx| index::remove(tx, TABLE, "copy", now())).await;
        assert_eq!(fixture.objects.reclaim_blobs(now(), HOUR).await.unwrap(), Freed::default());
        assert!(fixture.objects.read_all(&original).await.unwrap() == bytes, "readable during the grace");
        assert_eq!(fixture.reclaim().await.unwrap().released, 1);
        assert!(matches!(fixture.name("late", original.copy()).await, Err(Error::Reclaimed(_))));
    }
    fixture.assert_nothing_leaks().await;
}

async fn expiry_is_tied_to_the_version(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    for key in ["expired", "kept", "rewritten"] {
        fixture.put(key, &noise(10, 1)).await.unwrap();
        fixture.write(move |tx| index::expire_at(tx, TABLE, key, 100)).await;
    }
    assert_eq!(fixture.write(|tx| index::expired(tx, 99, None, 9)).await, []);
    let all = fixture.write(|tx| index::expired(tx, 100, None, 9)).await;
    let first = all[0].clone();
    assert_eq!(fixture.write(move |tx| index::expired(tx, 100, Some(&first), 9)).await, all[1..]);
    fixture.write(|tx| index::keep(tx, TABLE, "kept")).await;
    fixture.put("rewritten", &noise(10, 2)).await.unwrap();
    for due in all {
        let expected = due.key == "expired";
        assert_eq!(fixture.write(move |tx| index::remove_expired(tx, &due, now())).await, expected);
    }
    fixture.assert_nothing_leaks().await;
}

async fn racing_creates_have_one_winner(backend: Backend) {
    let fixture = &Fixture::new(backend).await;
    let create = async |seed| {
        let staged = fixture.stage(&noise(10, seed)).await.unwrap();
        fixture
            .write(move |tx| index::create(tx, TABLE, "key", &staged, now()))
            .await
            .map(|_| noise(10, seed))
    };
    let winners: Vec<_> = join_all((0..8).map(create)).await.into_iter().flatten().collect();
    assert_eq!(winners, [fixture.get("key").await.unwrap()]);
    fixture.assert_nothing_leaks().await;
}

async fn racing_changes_lose_no_reference(backend: Backend) {
    let fixture = &Fixture::new(backend).await;
    let shared = &fixture.put("original", &noise(LARGE, 0)).await.unwrap();
    let client = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..15 {
            match random.u8(..5) {
                0 => _ = fixture.put("key", &noise(10, seed)).await.unwrap(),
                1 => _ = fixture.name("key", shared.copy()).await.unwrap(),
                2 => _ = fixture.write(|tx| index::trash(tx, TABLE, "key", now())).await,
                3 => _ = fixture.write(|tx| index::restore(tx, TABLE, "key")).await,
                _ => {
                    for due in fixture.write(|tx| index::trashed_before(tx, i64::MAX, None, 1)).await {
                        fixture.write(move |tx| index::discard(tx, &due, now())).await;
                    }
                }
            }
        }
    };
    join(join_all((0..6).map(client)), fixture.reclaim()).await.1.unwrap();
    let surplus =
        "SELECT CAST(SUM(refs) - (SELECT COUNT(*) FROM objects) - (SELECT COUNT(*) FROM trash) AS BIGINT)
        FROM blobs WHERE refs > 0";
    assert_eq!(fixture.write(move |tx| tx.value::<i64>(surplus, &[])).await, Some(0));
    fixture.assert_nothing_leaks().await;
}

async fn a_claimed_blob_cannot_be_named(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let staged = fixture.stage(&noise(LARGE, 1)).await.unwrap();
    assert_eq!(fixture.reclaim().await.unwrap().stray, 0, "a node spares its own uploads");
    let other = fixture.other_node().await;
    assert_eq!(other.reclaim_blobs(now(), HOUR).await.unwrap().stray, 0);
    assert_eq!(other.reclaim_blobs(now() + 1, Duration::ZERO).await.unwrap().stray, 1);
    assert!(matches!(fixture.name("key", staged).await, Err(Error::Reclaimed(_))));
    assert_eq!(fixture.get("key").await, None);

    other.reclaim_blobs(now() + 8 * 24 * 3_600_000, HOUR).await.unwrap();
    assert!(!fixture.write(|tx| tx.exists("SELECT 1 FROM blobs", &[])).await, "claims are forgotten");
}

async fn a_blob_that_is_named_just_before_its_claim_stays(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let bytes = noise(LARGE, 1);
    let body = crate::pieces(&bytes, LARGE);
    let staged = fixture.other_node().await.stage(body, &objects::Expected::default()).await.unwrap();
    let store = fixture.test.store.clone();
    let name =
        async move { _ = store.write(move |tx| index::create(tx, TABLE, "key", &staged, 0)).await.unwrap() };
    // The pass looks for released blobs, and then claims the stray that it has seen.
    fixture.store_faults.once(1, Fault::Preceded(Box::pin(name)));
    assert_eq!(fixture.reclaim().await.unwrap(), Freed::default());
    assert!(fixture.get("key").await == Some(bytes));
}
