//! A table that comes back, or goes back to an older document, has all of its files.

use catalog::{Clock, Error, Result, Table};
use serde_json::{Value, json};
use store::testing::{Backend, Fault};

use super::{before_next_write, drop_t};
use crate::fixture::{AGES, DAY, Node, name, plain, start};

store::on_both_stores!(
    an_undrop_that_reclaim_overtakes_is_refused,
    an_undrop_is_refused_once_the_document_is_gone,
    a_rollback_that_reclaim_overtakes_is_refused,
    a_dropped_table_keeps_a_live_file_that_was_in_the_trash,
    an_undrop_restores_what_a_node_with_a_slow_clock_deleted,
    a_metadata_log_cannot_destroy_a_live_file,
);

async fn undrop_t(node: &Node) -> Result<()> {
    node.tables.undrop(&plain(), &name("t"), None, &name("t")).await
}

async fn register_t(node: &Node, table: &Table, key: &str) -> Result<()> {
    node.iceberg
        .register_table(&plain(), &name("t"), &format!("{}/{key}", table.location()), true)
        .await
        .map(drop)
}

async fn an_undrop_that_reclaim_overtakes_is_refused(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, table) = (cluster.node().await, a.create("t").await.table);
    let append = a.append("t", 1).await;
    drop_t(&a).await;
    a.delete(&table, &append.data).await.unwrap();
    cluster.clock.advance(AGES);
    before_next_write(&a, async move { assert_eq!(b.reclaimer.reclaim().await.unwrap().trash, 1) });
    assert!(matches!(undrop_t(&a).await, Err(Error::Invalid(why)) if why.contains(&append.data)));
}

async fn an_undrop_is_refused_once_the_document_is_gone(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    let document = table.document.clone().unwrap();
    drop_t(&node).await;
    // An undrop that fails at its swap leaves the parsed document behind.
    node.store_faults.once(0, Fault::Before);
    undrop_t(&node).await.unwrap_err();
    node.delete(&table, &document).await.unwrap();
    cluster.reclaim_all(&node).await;
    assert!(matches!(undrop_t(&node).await, Err(Error::Invalid(why)) if why.contains(&document)));
}

async fn a_rollback_that_reclaim_overtakes_is_refused(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, table) = (cluster.node().await, a.create("t").await.table);
    let first = a.append("t", 1).await;
    let older = a.load("t").await.unwrap();
    a.send(&a.prepare_beside(&older, 2, b"2", Vec::new()).await.unwrap().commit).await.unwrap();
    a.send(&older.expire(&[1])).await.unwrap();
    a.delete(&table, &first.data).await.unwrap();
    cluster.clock.advance(AGES);
    before_next_write(&a, async move { assert_eq!(b.reclaimer.reclaim().await.unwrap().trash, 1) });
    let rolled_back = register_t(&a, &table, older.table.document.as_ref().unwrap()).await;
    assert!(matches!(rolled_back, Err(Error::Invalid(why)) if why.contains(&first.data)));
    a.assert_whole().await;
}

async fn a_dropped_table_keeps_a_live_file_that_was_in_the_trash(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    let append = node.prepare("t", 1).await;
    node.delete(&table, &append.data).await.unwrap();
    node.send(&append.commit).await.unwrap();
    drop_t(&node).await;
    cluster.reclaim_all(&node).await;
    undrop_t(&node).await.unwrap();
    assert_eq!(node.read(&table, &append.data).await.unwrap(), b"1");
}

async fn an_undrop_restores_what_a_node_with_a_slow_clock_deleted(backend: Backend) {
    let (mut cluster, fast) = start(backend).await;
    cluster.clock.advance(DAY / 24);
    cluster.clock = Clock::default();
    let (slow, table) = (cluster.node().await, fast.create("t").await.table);
    fast.append("t", 1).await;
    let keys = fast.keys(&table).await.unwrap();
    drop_t(&fast).await;
    slow.delete_all(&table, &keys).await.unwrap();
    undrop_t(&fast).await.unwrap();
    assert_eq!(fast.keys(&table).await.unwrap(), keys);
    assert_eq!(slow.load("t").await.unwrap().snapshots(), [1]);
}

async fn a_metadata_log_cannot_destroy_a_live_file(backend: Backend) {
    let (cluster, node) = start(backend).await;
    node.create("t").await;
    let append = node.append("t", 1).await;
    let seen = node.load("t").await.unwrap();
    let mut document: Value = serde_json::from_slice(seen.metadata.json()).unwrap();
    document["metadata-log"][0]["metadata-file"] = seen.path(&append.data).into();
    document["properties"] = json!({
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "1",
    });
    node.put(&seen.table, "mistaken.metadata.json", document.to_string().as_bytes()).await.unwrap();
    register_t(&node, &seen.table, "mistaken.metadata.json").await.unwrap();
    node.append("t", 2).await;
    cluster.reclaim_all(&node).await;
    node.assert_whole().await;
}
