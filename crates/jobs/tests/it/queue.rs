//! When background work happens, and when it does not.

use std::time::Duration;

use catalog::aws::Subject;
use catalog::maintenance::Source::{Background, Requested, Urgent};
use catalog::maintenance::{Job, Outcome, Report};
use catalog::properties::MAX_SNAPSHOTS;
use catalog::{BucketName, Caller, Kind};
use store::testing::Backend;

use crate::client::Client;
use crate::fixture::{self, Cluster, DAY, Node, name, plain};
use crate::{AT_ONCE, maintain, work};

const MINUTE: Duration = Duration::from_secs(60);

store::on_both_stores!(
    a_table_is_maintained_as_things_come_of_age_and_then_costs_nothing,
    a_job_waits_for_quiet_but_not_for_ever,
    a_table_that_is_never_quiet_is_kept_small,
    a_run_outlives_its_worker,
    a_bucket_sets_the_age_of_orphans_and_their_time_in_the_trash,
    dropped_and_staged_tables_keep_their_files,
    a_manifest_outside_the_table_stops_orphan_removal,
);

/// Lets time pass, and counts the times that a table then has work.
async fn after(cluster: &Cluster, node: &Node, time: Duration) -> usize {
    cluster.clock.advance(time);
    let mut runs = 0;
    while work(node, Background).await.unwrap() {
        runs += 1;
    }
    runs
}

async fn a_table_is_maintained_as_things_come_of_age_and_then_costs_nothing(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    node.create("never written").await;
    let client = Client::create(&node, 2).await;
    for x in [0, 2, 4, 6, 8] {
        client.append(&[x]).await.unwrap();
    }
    let table = client.seen().await.table;
    node.put(&table, "orphan", b"x").await.unwrap();
    let state = async || {
        let orphans = cluster.count("trash").await;
        (client.file_counts().await.0, client.seen().await.snapshots().len(), orphans)
    };
    assert_eq!(after(&cluster, &node, 4 * MINUTE).await, 0);
    assert_eq!((after(&cluster, &node, MINUTE).await, state().await), (1, (1, 6, 0)));
    assert_eq!((after(&cluster, &node, 2 * DAY).await, state().await), (1, (1, 6, 0)));
    assert_eq!((after(&cluster, &node, DAY).await, state().await), (1, (1, 6, 1)));
    // Five data files, five manifests and five lists join the orphan.
    assert_eq!((after(&cluster, &node, 2 * DAY).await, state().await), (1, (1, 1, 16)));
    assert_eq!(after(&cluster, &node, DAY).await, 1);
    assert_eq!(after(&cluster, &node, 1000 * DAY).await, 0);
    assert_eq!(cluster.count("upkeep WHERE changed_at IS NOT NULL OR due_at IS NOT NULL").await, 0);
    assert_eq!(client.values().await, [0, 2, 4, 6, 8]);
    cluster.empty_out(&node).await;
    assert_eq!(cluster.count("upkeep").await, 0);
}

async fn a_job_waits_for_quiet_but_not_for_ever(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::create(&node, 2).await;
    let busy_for = async |minutes: i64| {
        for x in 0..minutes / 4 {
            cluster.clock.advance(4 * MINUTE);
            client.append(&[x]).await.unwrap();
        }
    };
    busy_for(4).await;
    cluster.clock.advance(5 * MINUTE);
    let lease = node.maintenance.lease(Background).await.unwrap().unwrap();
    assert!(lease.may_commit().await.unwrap());
    busy_for(52).await;
    assert!(!lease.may_commit().await.unwrap());
    assert!(node.maintenance.lease(Background).await.unwrap().is_none());
    busy_for(12).await;
    assert!(lease.may_commit().await.unwrap());
    assert!(node.maintenance.lease(Background).await.unwrap().is_some());
}

async fn a_table_that_is_never_quiet_is_kept_small(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::create(&node, 2).await;
    node.send(&client.seen().await.set_property(MAX_SNAPSHOTS, "50")).await.unwrap();
    let mut most = (0, 0);
    for x in 0..140 {
        client.append(&[x]).await.unwrap();
        cluster.clock.advance(Duration::from_secs(1));
        assert!(!work(&node, Background).await.unwrap());
        if work(&node, Urgent).await.unwrap() {
            most =
                (most.0.max(client.file_counts().await.0), most.1.max(client.seen().await.snapshots().len()));
        }
    }
    assert!((40..50).contains(&most.0) && (50..60).contains(&most.1), "{most:?}");
    assert_eq!(client.values().await, Vec::from_iter(0..140));
}

async fn a_run_outlives_its_worker(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::filled(&node, 2).await;
    let id = node.maintenance.request_run(&Caller::root(), &name("t"), AT_ONCE).await.unwrap().to_string();
    let dead = node.maintenance.lease(Requested).await.unwrap().unwrap();
    let left = futures_util::stream::iter([Ok("half done".into())]);
    dead.write("left behind".into(), left).await.unwrap();
    assert!(!work(&node, Requested).await.unwrap(), "the table is leased");
    cluster.clock.advance(MINUTE);
    assert!(work(&cluster.node().await, Requested).await.unwrap());
    assert!(!dead.renew(Report::default()).await.unwrap());
    dead.finish(Report::default(), None).await.unwrap();
    assert_eq!(node.maintenance.run_report(&Caller::root(), &name("t"), &id).await.unwrap().jobs.len(), 3);
    assert_eq!((client.file_counts().await, client.values().await), ((2, 0), Vec::from_iter(0..12)));
    assert!(node.read(&client.seen().await.table, "left behind").await.is_err());
}

async fn a_bucket_sets_the_age_of_orphans_and_their_time_in_the_trash(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::create(&node, 2).await;
    client.append(&[0]).await.unwrap();
    node.put(&client.seen().await.table, "orphan", b"x").await.unwrap();
    after(&cluster, &node, 5 * MINUTE).await;
    let job = Job::UnreferencedFileRemoval.name();
    let value = serde_json::json!({"settings": {job: {"unreferencedDays": 1, "nonCurrentDays": 20}}});
    let (bucket, value) = (Subject::Bucket(BucketName::default()), serde_json::from_value(value).unwrap());
    node.configuration.set_maintenance(&Caller::root(), &bucket, job, value).await.unwrap();
    for (days, in_trash) in [(1, 1), (19, 1), (1, 0)] {
        after(&cluster, &node, days * DAY).await;
        node.reclaimer.reclaim().await.unwrap();
        assert_eq!(cluster.count("trash").await, in_trash);
    }
}

async fn dropped_and_staged_tables_keep_their_files(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::filled(&node, 2).await;
    let new = fixture::new_table("staged", true, serde_json::json!({}));
    let staged = node.iceberg.create_table(&plain(), &name("staged"), &new).await.unwrap().table;
    node.put(&staged, "data", b"x").await.unwrap();
    node.tables.drop_table(&plain(), &name("t"), Kind::Iceberg, false, None).await.unwrap();
    after(&cluster, &node, 30 * DAY).await;
    assert_eq!(cluster.count("trash").await, 0);
    node.tables.undrop(&plain(), &name("t"), None, &name("t")).await.unwrap();
    assert_eq!(client.seen().await.snapshots().len(), 6);
    // The snapshot before the compaction stays for a while, for a writer that began from it.
    for snapshots in [2, 1] {
        assert_eq!(
            (after(&cluster, &node, DAY).await, client.seen().await.snapshots().len()),
            (1, snapshots)
        );
    }
}

async fn a_manifest_outside_the_table_stops_orphan_removal(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let seen = node.create("t").await;
    node.put(&seen.table, "list", &manifest::write::list(&[("s3://elsewhere/m.avro", 1)], 1)).await.unwrap();
    node.put(&seen.table, "perhaps-live.parquet", b"rows").await.unwrap();
    node.send(&seen.add_snapshot(1, "list", node.now())).await.unwrap();
    let outcomes = maintain(&node, &node, AT_ONCE).await;
    assert!(matches!(&outcomes[2], Outcome::Skipped(reason) if reason.contains("m.avro")), "{outcomes:?}");
    assert_eq!(cluster.count("trash").await, 0);
}
