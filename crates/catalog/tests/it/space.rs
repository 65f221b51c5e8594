//! The count of stored bytes, quotas, the disk's reserve, and reclaim beside a blob that will not go.

use std::time::Duration;

use blob::Space;
use catalog::{BucketName, Caller, Error, Kind};
use futures_util::future::join_all;
use objects::usage::Usage;
use store::testing::Backend;

use crate::fixture::{AGES, LARGE, name, noise, plain, start};

store::on_both_stores!(
    every_way_of_naming_and_dropping_bytes_is_counted,
    a_database_without_counts_is_counted_at_its_start,
    racing_uploads_fill_a_quota_exactly,
    the_reserve_stops_uploads_and_then_commits_but_never_what_makes_room,
    a_blob_that_cannot_be_deleted_stops_no_other,
);

async fn every_way_of_naming_and_dropping_bytes_is_counted(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    let document = cluster.assert_counted().await.stored;
    let expect = async |stored: usize, trashed: usize| {
        assert_eq!(
            cluster.assert_counted().await,
            Usage { stored: document + stored as u64, trashed: trashed as u64 }
        );
    };
    node.put(&table, "a", &[0; 10]).await.unwrap();
    node.upload(&table, "b", &noise(LARGE, 1)).await.unwrap();
    expect(10 + LARGE, 0).await;
    node.put(&table, "a", &[0; 100]).await.unwrap();
    expect(110 + LARGE, 10).await;
    cluster.clock.advance(Duration::from_secs(1));
    node.tables.drop_table(&plain(), &name("t"), Kind::Iceberg, false, None).await.unwrap();
    node.delete(&table, "b").await.unwrap();
    expect(110 + LARGE, 10 + LARGE).await;
    node.tables.undrop(&plain(), &name("t"), None, &name("t")).await.unwrap();
    expect(110 + LARGE, 10).await;
    cluster.reclaim_all(&node).await;
    expect(100 + LARGE, 0).await;
    cluster.empty_out(&node).await;
}

async fn a_database_without_counts_is_counted_at_its_start(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    for size in [1, 20, LARGE] {
        node.put(&table, "a", &noise(size, 1)).await.unwrap();
    }
    let before = cluster.assert_counted().await;
    for sql in ["DELETE FROM space_used", "DELETE FROM meta WHERE name = 'space-counted'"] {
        cluster.test.store.write(move |tx| tx.execute(sql, &[])).await.unwrap();
    }
    join_all([cluster.node(), cluster.node()]).await;
    assert_eq!((cluster.assert_counted().await, before.trashed), (before, 21));
}

async fn racing_uploads_fill_a_quota_exactly(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (table, root, bucket) = (node.create("t").await.table, Caller::root(), BucketName::default());
    let limit = cluster.assert_counted().await.stored + 5 * LARGE as u64;
    node.quotas.set_quota(&root, &bucket, Some(limit)).await.unwrap();
    let put = async |number: u64| node.put(&table, &number.to_string(), &noise(LARGE, number)).await;
    let mut outcomes = join_all((0..12).map(put)).await;
    for number in 12..20 {
        outcomes.push(put(number).await);
    }
    assert!(outcomes.iter().all(|it| matches!(it, Ok(_) | Err(Error::OverQuota(_)))), "{outcomes:?}");
    assert_eq!(cluster.assert_counted().await.stored, limit);
    assert!(matches!(cluster.node().await.put(&table, "more", b"x").await, Err(Error::OverQuota(_))));
}

async fn the_reserve_stops_uploads_and_then_commits_but_never_what_makes_room(backend: Backend) {
    let (mut cluster, node) = start(backend).await;
    let seen = node.create("t").await;
    node.put(&seen.table, "a", b"x").await.unwrap();
    cluster.settings.disk_reserve = Some(1 << 20);
    let node = cluster.node().await;
    node.blob_faults.claim(Space { total: 1 << 30, free: (1 << 20) + 1000 });
    assert!(matches!(node.put(&seen.table, "b", &noise(LARGE, 1)).await, Err(Error::Full)));
    assert_eq!(cluster.blob_files(), 0);
    node.blob_faults.claim(Space { total: 1 << 30, free: (1 << 20) - 1 });
    assert!(matches!(node.put(&seen.table, "b", b"x").await, Err(Error::Full)));
    let seen = node.send(&seen.set_property("a", "1")).await.unwrap();

    cluster.settings.disk_reserve = Some(u64::MAX);
    let node = cluster.node().await;
    node.blob_faults.claim(Space { total: 1 << 30, free: 1 << 20 });
    assert!(matches!(node.send(&seen.set_property("b", "1")).await, Err(Error::Full)));
    node.delete(&seen.table, "a").await.unwrap();
    cluster.empty_out(&node).await;
}

async fn a_blob_that_cannot_be_deleted_stops_no_other(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    let stuck = node.put(&table, "stuck", &noise(LARGE, 0)).await.unwrap().version;
    for seed in 1..40 {
        node.put(&table, "stuck", &noise(LARGE, seed)).await.unwrap();
    }
    node.delete(&table, "stuck").await.unwrap();
    let shard = cluster.test.directory.path().join(format!("blobs/{:02x}", stuck.as_bytes()[15]));
    let path = shard.read_dir().unwrap().map(|it| it.unwrap().path());
    let path = path
        .into_iter()
        .find(|it| it.to_string_lossy().replace('-', "").ends_with(&stuck.simple().to_string()))
        .unwrap();
    std::fs::remove_file(&path).and_then(|()| std::fs::create_dir(&path)).unwrap();
    cluster.reclaim_all(&node).await;
    cluster.clock.advance(AGES);
    assert_eq!((node.reclaimer.reclaim().await.unwrap().in_doubt, cluster.blob_files()), (1, 1));
    std::fs::remove_dir(&path).unwrap();
    cluster.empty_out(&node).await;
}
