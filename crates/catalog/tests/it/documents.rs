//! Each document that a commit wrote reads as it was answered, however it is stored.

use store::testing::Backend;

use crate::fixture::{Node, Seen, start};

store::on_both_stores!(a_history_reads_back_on_every_node, a_commit_outlasts_the_base_of_its_patch);

/// Adds snapshots that all name one manifest list, and gives the table after each.
async fn grow(node: &Node, ids: std::ops::Range<i64>) -> Vec<Seen> {
    let mut history = vec![node.load("t").await.unwrap()];
    for id in ids {
        let commit = history.last().unwrap().add_snapshot(id, "metadata/snap-1.avro", node.now());
        history.push(node.send(&commit).await.unwrap());
    }
    history
}

async fn stored(node: &Node, seen: &Seen) -> Vec<u8> {
    node.read(&seen.table, seen.table.document.as_ref().unwrap()).await.unwrap()
}

async fn a_history_reads_back_on_every_node(backend: Backend) {
    let (cluster, node) = start(backend).await;
    node.create("t").await;
    node.append("t", 1).await;
    let other = cluster.node().await;
    let mut history = grow(&node, 2..60).await;
    history.extend(grow(&other, 60..70).await);
    history.push(node.send(&history[0].expire(&[5, 30, 31, 65])).await.unwrap());
    history.extend(grow(&node, 70..80).await);
    assert!(cluster.count("objects WHERE LENGTH(content) > 25").await > 30, "most are patches");

    let fresh = cluster.node().await;
    for seen in &history {
        assert!(stored(&fresh, seen).await == *seen.metadata.json());
    }
    let limit = history[0].set_property("write.metadata.previous-versions-max", "1");
    let last = node.send(&limit).await.unwrap();
    cluster.reclaim_all(&fresh).await;
    assert!(fresh.load("t").await.unwrap().metadata.json() == last.metadata.json());
    fresh.assert_whole().await;
    cluster.empty_out(&fresh).await;
}

async fn a_commit_outlasts_the_base_of_its_patch(backend: Backend) {
    let (cluster, node) = start(backend).await;
    node.create("t").await;
    node.append("t", 1).await;
    for seen in grow(&node, 2..40).await {
        node.put(&seen.table, seen.table.document.as_ref().unwrap(), seen.metadata.json()).await.unwrap();
    }
    cluster.reclaim_all(&node).await;
    assert_eq!(cluster.count("trash").await, 0);

    let last = grow(&node, 40..41).await.pop().unwrap();
    assert!(stored(&cluster.node().await, &last).await == *last.metadata.json());
    node.assert_whole().await;
}
