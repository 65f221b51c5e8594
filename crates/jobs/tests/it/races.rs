//! One thing happens between a job's plan and its commit.

use std::time::Duration;

use blob::Space;
use catalog::maintenance::{Job, Outcome, Source, Wish};
use metadata::Operation;
use serde_json::json;
use store::testing::{Backend, Fault};

use crate::client::Client;
use crate::fixture::{self, DAY, Node};
use crate::writes::{How, Write};
use crate::{AT_ONCE, COMPACTION, assert_done, is_a_jobs_write, maintain, work};

store::on_both_stores!(
    appends_cost_a_compaction_nothing,
    a_row_that_is_deleted_meanwhile_stays_deleted,
    a_delete_that_arrives_meanwhile_follows_its_row,
    compaction_gives_way_only_to_a_writer_that_names_its_files,
    a_row_that_a_rollback_brings_back_stays,
    a_tag_that_is_set_meanwhile_keeps_its_snapshot,
    a_branch_that_gets_ahead_meanwhile_holds_compaction_up_for_three_days,
    an_unreadable_manifest_fails_each_job_by_name,
    the_last_tenth_of_the_disk_is_left_to_writers,
    work_that_is_discarded_is_reported_and_its_space_freed_at_once,
);

/// A filled table, and another node to maintain it.
async fn start(backend: Backend) -> (fixture::Cluster, Client, Node) {
    let (cluster, node) = fixture::start(backend).await;
    let (client, worker) = (Client::filled(&node, 2).await, cluster.node().await);
    (cluster, client, worker)
}

/// Has each of `changes` go before one of the worker's writes, from the first that follows its plan.
fn meanwhile<F>(worker: &Node, changes: impl IntoIterator<Item = F>)
where
    F: Future<Output = catalog::Result<()>> + Send + 'static,
{
    // The first write records the job's start, and comes before the plan.
    let mut changes = Vec::from_iter([None].into_iter().chain(changes.into_iter().map(Some))).into_iter();
    worker.store_faults.plan(move |_| {
        let change = is_a_jobs_write().then(|| changes.next())???;
        Some(Fault::Preceded(Box::pin(async { change.await.unwrap() })))
    });
}

async fn appends_cost_a_compaction_nothing(backend: Backend) {
    let (_cluster, client, worker) = start(backend).await;
    let append = |(x, writer): (i64, Client)| async move { writer.append(&[x]).await };
    meanwhile(&worker, (12..20).zip(std::iter::repeat(client.clone())).map(append));
    assert_done(&maintain(&client.node, &worker, COMPACTION).await);
    assert_eq!(client.values().await, Vec::from_iter(0..20));
    // Starting over would have taken in the appended files.
    assert_eq!(client.file_counts().await, (2 + 8, 0));
    let seen = client.seen().await;
    assert_eq!(seen.metadata.snapshots().filter(|it| it.operation == Some(Operation::Replace)).count(), 1);
}

async fn a_row_that_is_deleted_meanwhile_stays_deleted(backend: Backend) {
    let (_cluster, client, worker) = start(backend).await;
    let writer = client.clone();
    meanwhile(
        &worker,
        [async move { writer.delete(0, How::Position).await.and(writer.delete(1, How::Value).await) }],
    );
    assert_done(&maintain(&client.node, &worker, AT_ONCE).await);
    assert_eq!((client.values().await, client.file_counts().await), (Vec::from_iter(2..12), (2, 2)));
    assert_done(&maintain(&client.node, &worker, AT_ONCE).await);
    assert_eq!((client.values().await, client.file_counts().await), (Vec::from_iter(2..12), (2, 0)));
}

async fn a_delete_that_arrives_meanwhile_follows_its_row(backend: Backend) {
    for version in [2, 3] {
        let (cluster, node) = fixture::start(backend).await;
        let (client, worker) = (Client::filled(&node, version).await, cluster.node().await);
        let writer = client.clone();
        meanwhile(&worker, [async move { writer.delete(6, How::Position).await }]);
        assert_done(&maintain(&node, &worker, COMPACTION).await);
        assert_eq!(client.values().await, Vec::from_iter((0..12).filter(|x| *x != 6)));
        let seen = client.seen().await;
        let first = seen.metadata.snapshots().find(|it| it.operation == Some(Operation::Replace)).unwrap();
        assert_eq!(client.entries(&seen, first.id).await.unwrap().len(), 2 + 1);
    }
}

async fn compaction_gives_way_only_to_a_writer_that_names_its_files(backend: Backend) {
    for (version, how, undone) in [
        (2, How::Value, 0),
        (2, How::Position, 1),
        (2, How::Copy, 1),
        (3, How::Position, 1),
        (3, How::Copy, 1),
    ] {
        let (_cluster, node) = fixture::start(backend).await;
        let client = Client::filled(&node, version).await;
        let slow = client.prepare(&Write { insert: vec![12], delete: Some((6, how)) }).await.unwrap();
        assert_done(&maintain(&node, &node, COMPACTION).await);
        let compaction = client.seen().await.metadata.current_snapshot().unwrap().id;
        client.send(&slow).await.unwrap();
        assert_eq!(client.values().await, Vec::from_iter((0..13).filter(|x| *x != 6)));
        let metadata = client.seen().await.metadata;
        let history = Vec::from_iter(metadata.ancestors(metadata.current_snapshot().unwrap().id));
        assert_eq!(history.iter().filter(|it| metadata.is_own_undo(it)).count(), undone, "{how:?}");
        assert!(history.iter().any(|it| it.id == compaction));
        node.assert_whole().await;
    }
}

async fn a_row_that_a_rollback_brings_back_stays(backend: Backend) {
    let (_cluster, client, worker) = start(backend).await;
    let (writer, whole) = (client.clone(), client.seen().await.metadata.current_snapshot().unwrap().id);
    client.delete(0, How::Position).await.unwrap();
    client.delete(1, How::Value).await.unwrap();
    meanwhile(&worker, [async move { writer.point("main", whole).await }]);
    assert_done(&maintain(&client.node, &worker, AT_ONCE).await);
    assert_eq!(client.values().await, Vec::from_iter(0..12));
}

async fn a_tag_that_is_set_meanwhile_keeps_its_snapshot(backend: Backend) {
    let (_cluster, client, worker) = start(backend).await;
    let (writer, snapshots) = (client.clone(), client.seen().await.snapshots());
    let first = snapshots[0];
    meanwhile(&worker, [async move { writer.point("late", first).await }]);
    assert_done(
        &maintain(&client.node, &worker, Wish { only: Some(Job::SnapshotManagement), ..AT_ONCE }).await,
    );
    assert_eq!(client.seen().await.snapshots(), [first, snapshots[5]]);
    client.node.assert_whole().await;
}

async fn a_branch_that_gets_ahead_meanwhile_holds_compaction_up_for_three_days(backend: Backend) {
    let (mut cluster, client, _) = start(backend).await;
    cluster.settings.maintenance.quiet = Duration::ZERO;
    let (worker, head) =
        (cluster.node().await, async || client.seen().await.metadata.current_snapshot().unwrap().id);
    let main = head().await;
    client.append(&[12]).await.unwrap();
    let branch = json!([{"action": "set-snapshot-ref", "ref-name": "audit", "type": "branch", "snapshot-id": head().await}]);
    client.point("main", main).await.unwrap();
    let writer = client.clone();
    meanwhile(
        &worker,
        [async move { writer.node.send(&writer.seen().await.commit(branch)).await.map(drop) }],
    );
    for (days, is_compacted) in [(0, false), (2, false), (1, true)] {
        cluster.clock.advance(days * DAY);
        assert!(work(&worker, Source::Background).await.unwrap());
        assert_eq!(head().await != main, is_compacted);
    }
}

async fn an_unreadable_manifest_fails_each_job_by_name(backend: Backend) {
    let (cluster, client, worker) = start(backend).await;
    let (node, seen) = (&client.node, client.seen().await);
    node.put(&seen.table, "damaged.avro", b"Obj\x01 and no more").await.unwrap();
    node.put(&seen.table, "list.avro", &manifest::write::list(&[(&seen.path("damaged.avro"), 16)], 1))
        .await
        .unwrap();
    let token = node.send(&seen.add_snapshot(1, "list.avro", node.now())).await.unwrap().table.token;
    node.put(&seen.table, "perhaps-live.parquet", b"rows").await.unwrap();
    let outcomes = maintain(node, &worker, AT_ONCE).await;
    let named =
        |outcome: &&Outcome| matches!(outcome, Outcome::Failed(cause) if cause.contains("damaged.avro"));
    assert_eq!(outcomes.iter().filter(named).count(), 3, "{outcomes:?}");
    assert_eq!((client.seen().await.table.token, cluster.count("trash").await), (token, 0));
}

async fn the_last_tenth_of_the_disk_is_left_to_writers(backend: Backend) {
    let (_cluster, client, worker) = start(backend).await;
    worker.blob_faults.claim(Space { total: 10_000_000_000, free: 1_000_000_100 });
    let outcomes = maintain(&client.node, &worker, COMPACTION).await;
    assert!(matches!(&outcomes[..], [Outcome::Skipped(why)] if why.contains("lacks room")), "{outcomes:?}");
    assert_eq!(client.file_counts().await, (6, 0));
    worker.blob_faults.claim(Space { total: 10_000_000_000, free: 1_000_010_000 });
    assert_done(&maintain(&client.node, &worker, COMPACTION).await);
    assert_eq!(client.file_counts().await, (2, 0));
}

async fn work_that_is_discarded_is_reported_and_its_space_freed_at_once(backend: Backend) {
    let (cluster, client, worker) = start(backend).await;
    let writer = client.clone();
    meanwhile(&worker, [async move { writer.delete(0, How::Copy).await }]);
    let outcomes = maintain(&client.node, &worker, COMPACTION).await;
    let [Outcome::Done(changes)] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert_eq!(changes.iter().find(|it| it.what.contains("discarded")).map(|it| it.after.count), Some(3));
    assert_eq!((client.file_counts().await, cluster.count("blobs WHERE refs = 0").await), ((2, 0), 0));
}
