//! One thing happens between a job's plan and its commit.

use std::time::Duration;

use catalog::maintenance::{Job, Outcome, Source, Wish};
use metadata::Operation;
use serde_json::json;
use store::testing::{Backend, Fault};

use crate::client::Client;
use crate::fixture::{self, DAY, Node};
use crate::{AT_ONCE, COMPACTION, assert_done, is_a_jobs_write, maintain, work};

store::on_both_stores!(
    appends_cost_a_compaction_nothing,
    a_row_that_is_deleted_meanwhile_stays_deleted,
    a_row_that_a_rollback_brings_back_stays,
    a_tag_that_is_set_meanwhile_keeps_its_snapshot,
    a_branch_that_gets_ahead_meanwhile_holds_compaction_up_for_three_days,
    an_unreadable_manifest_fails_each_job_by_name,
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
    assert_done(&maintain(&client.0, &worker, COMPACTION).await);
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
        [async move { writer.delete_by_position(0).await.and(writer.delete_by_value(1).await) }],
    );
    assert_done(&maintain(&client.0, &worker, AT_ONCE).await);
    assert_eq!(client.values().await, Vec::from_iter(2..12));
    assert_eq!(client.file_counts().await, (2, 0));
}

async fn a_row_that_a_rollback_brings_back_stays(backend: Backend) {
    let (_cluster, client, worker) = start(backend).await;
    let (writer, whole) = (client.clone(), client.seen().await.metadata.current_snapshot().unwrap().id);
    client.delete_by_position(0).await.unwrap();
    client.delete_by_value(1).await.unwrap();
    meanwhile(&worker, [async move { writer.point("main", whole).await }]);
    assert_done(&maintain(&client.0, &worker, AT_ONCE).await);
    assert_eq!(client.values().await, Vec::from_iter(0..12));
}

async fn a_tag_that_is_set_meanwhile_keeps_its_snapshot(backend: Backend) {
    let (_cluster, client, worker) = start(backend).await;
    let (writer, snapshots) = (client.clone(), client.seen().await.snapshots());
    let first = snapshots[0];
    meanwhile(&worker, [async move { writer.point("late", first).await }]);
    assert_done(&maintain(&client.0, &worker, Wish { only: Some(Job::SnapshotManagement), ..AT_ONCE }).await);
    assert_eq!(client.seen().await.snapshots(), [first, snapshots[5]]);
    client.0.assert_whole().await;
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
    meanwhile(&worker, [async move { writer.0.send(&writer.seen().await.commit(branch)).await.map(drop) }]);
    for (days, is_compacted) in [(0, false), (2, false), (1, true)] {
        cluster.clock.advance(days * DAY);
        assert!(work(&worker, Source::Background).await.unwrap());
        assert_eq!(head().await != main, is_compacted);
    }
}

async fn an_unreadable_manifest_fails_each_job_by_name(backend: Backend) {
    let (cluster, client, worker) = start(backend).await;
    let (node, seen) = (&client.0, client.seen().await);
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
