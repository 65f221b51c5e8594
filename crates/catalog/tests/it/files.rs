//! The guard on live files, where an S3 client cannot choose the timing.

use catalog::Error;
use store::testing::{Backend, Fault};

use crate::fixture::{Commit, Node, start};

store::on_both_stores!(
    a_verdict_falls_when_a_commit_overtakes_it,
    a_key_that_is_written_and_committed_during_a_put_is_judged,
    a_table_that_never_stands_still_changes_no_file,
    a_trashed_live_file_is_read_even_if_it_cannot_be_restored,
    lance_tables_manage_their_own_files,
);

/// Has `other` send `commit` just before a write.
fn after_commit(other: &Node, commit: Commit) -> Fault {
    let other = other.clone();
    Fault::Preceded(Box::pin(async move { _ = other.send(&commit).await.unwrap() }))
}

async fn a_verdict_falls_when_a_commit_overtakes_it(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (other, table) = (cluster.node().await, node.create("t").await.table);
    for (id, deletes) in [(1, true), (2, false)] {
        let append = node.prepare("t", id).await;
        node.store_faults.once(0, after_commit(&other, append.commit));
        let changed = if deletes {
            node.delete(&table, &append.data).await
        } else {
            node.put(&table, &append.data, b"other").await.map(drop)
        };
        assert!(matches!(changed, Err(Error::Denied(_))), "{changed:?}");
        assert_eq!(node.read(&table, &append.data).await.unwrap(), id.to_string().as_bytes());
    }
    assert_eq!(cluster.count("trash").await, 0);
}

async fn a_key_that_is_written_and_committed_during_a_put_is_judged(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (other, table) = (cluster.node().await, node.create("t").await.table);
    node.store_faults.once(0, Fault::Preceded(Box::pin(async move { _ = other.append("t", 1).await })));
    assert!(matches!(node.put(&table, "data/1", b"other").await, Err(Error::Denied(_))));
    assert_eq!(node.read(&table, "data/1").await.unwrap(), b"1");
}

async fn a_table_that_never_stands_still_changes_no_file(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (other, seen) = (cluster.node().await, node.create("t").await);
    let table = seen.table.clone();
    node.put(&table, "old", b"old").await.unwrap();
    node.store_faults
        .plan(move |write| Some(after_commit(&other, seen.set_property("n", &write.to_string()))));
    assert!(matches!(node.delete(&table, "old").await, Err(Error::Overloaded(_))));
    node.put(&table, "new", b"a new key needs no verdict").await.unwrap();
    assert_eq!(node.read(&table, "old").await.unwrap(), b"old");
}

async fn a_trashed_live_file_is_read_even_if_it_cannot_be_restored(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    let append = node.prepare("t", 1).await;
    node.delete(&table, &append.data).await.unwrap();
    assert!(matches!(node.read(&table, &append.data).await, Err(Error::File(_))));
    node.send(&append.commit).await.unwrap();

    node.store_faults.once(0, Fault::Full);
    for left_in_trash in [1, 0] {
        assert_eq!(node.read(&table, &append.data).await.unwrap(), b"1");
        assert_eq!(cluster.count("trash").await, left_in_trash);
    }
}

async fn lance_tables_manage_their_own_files(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    let append = node.append("t", 1).await;
    cluster.test.store.write(|tx| tx.execute("UPDATE tables SET kind = 'lance'", &[])).await.unwrap();
    node.put(&table, &append.data, b"other").await.unwrap();
    node.delete(&table, &append.data).await.unwrap();
    assert!(matches!(node.read(&table, &append.data).await, Err(Error::File(_))));
    assert_eq!(cluster.count("trash").await, 2);
}
