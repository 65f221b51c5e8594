//! Reclaim takes each thing when its time has come, and not before.

use std::time::Duration;

use catalog::files::NewUpload;
use catalog::{Caller, Error, Kind, Reclaimed};
use serde_json::json;
use store::testing::Backend;

use crate::fixture::{AGES, Cluster, DAY, LARGE, Node, Seen, file, name, new_table, noise, plain, start};

store::on_both_stores!(
    the_trash_goes_after_its_retention_and_its_bytes_after_the_grace,
    a_live_file_leaves_the_trash_and_its_older_versions_go,
    files_in_doubt_stay_and_hold_up_no_other_table,
    documents_go_a_grace_after_leaving_the_log,
    a_staged_table_lapses_three_days_after_its_last_write,
    only_a_drop_with_purge_ends_by_itself,
    idle_uploads_and_old_commits_go,
    a_file_that_became_no_table_goes_after_an_hour,
);

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// A pass after `time` more.
async fn pass(cluster: &Cluster, node: &Node, time: Duration) -> Reclaimed {
    cluster.clock.advance(time);
    node.reclaimer.reclaim().await.unwrap()
}

async fn the_trash_goes_after_its_retention_and_its_bytes_after_the_grace(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    // More than one transaction takes.
    let keys: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    for key in &keys {
        node.put(&table, key, b"small").await.unwrap();
    }
    node.put(&table, "0", &noise(LARGE, 0)).await.unwrap();
    node.delete_all(&table, &keys).await.unwrap();

    assert_eq!(pass(&cluster, &node, 7 * DAY - HOUR).await.trash, 0);
    assert_eq!(pass(&cluster, &node, 2 * HOUR).await, Reclaimed { trash: 301, ..Default::default() });
    assert_eq!((pass(&cluster, &node, HOUR / 2).await.blobs, cluster.blob_files()), (0, 1));
    assert_eq!((pass(&cluster, &node, HOUR).await.blobs, cluster.blob_files()), (301, 0));
    assert_eq!(cluster.count("bodies").await, 1, "the table's document");
}

async fn a_live_file_leaves_the_trash_and_its_older_versions_go(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    node.put(&table, "data/1", b"a draft").await.unwrap();
    let append = node.prepare("t", 1).await;
    node.delete_all(&table, &[&append.data, &append.manifest]).await.unwrap();
    node.send(&append.commit).await.unwrap();

    cluster.reclaim_all(&node).await;
    assert_eq!(cluster.count("trash").await, 0);
    assert_eq!(node.read(&table, &append.data).await.unwrap(), b"1");
    node.assert_whole().await;
}

async fn files_in_doubt_stay_and_hold_up_no_other_table(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (damaged, whole) = (node.create("damaged").await, node.create("whole").await);
    for table in [&damaged.table, &whole.table] {
        node.put(table, "data/f", b"maybe live").await.unwrap();
        node.delete(table, "data/f").await.unwrap();
    }
    node.put(&damaged.table, "list", b"not Avro").await.unwrap();
    node.send(&damaged.add_snapshot(1, "list", node.now())).await.unwrap();

    let reclaimed = pass(&cluster, &node, AGES).await;
    assert_eq!((reclaimed.trash, reclaimed.in_doubt), (1, 1));
    node.send(&damaged.expire(&[1])).await.unwrap();
    let reclaimed = pass(&cluster, &node, MINUTE).await;
    assert_eq!((reclaimed.trash, reclaimed.in_doubt), (1, 0));
}

async fn documents_go_a_grace_after_leaving_the_log(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let seen = node.create("t").await;
    let mut documents = vec![seen.table.document.clone().unwrap()];
    for (name, value) in [("write.metadata.previous-versions-max", "1"), ("n", "1"), ("n", "2")] {
        documents.extend(node.send(&seen.set_property(name, value)).await.unwrap().table.document);
    }
    assert_eq!(pass(&cluster, &node, HOUR / 2).await.documents, 0);
    assert_eq!(node.keys(&seen.table).await.unwrap(), documents);
    assert_eq!(pass(&cluster, &node, HOUR).await.documents, 2);
    assert_eq!(node.keys(&seen.table).await.unwrap(), documents[2..]);

    // As a rollback leaves them: marked, and live again.
    cluster.test.store.write(|tx| tx.execute("UPDATE objects SET expires_at = 0", &[])).await.unwrap();
    assert_eq!(pass(&cluster, &node, MINUTE).await.documents, 0);
    assert_eq!(cluster.count("objects WHERE expires_at IS NULL").await, 2);
}

async fn a_staged_table_lapses_three_days_after_its_last_write(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let stage = async |table| {
        let staged =
            node.iceberg.create_table(&plain(), &name(table), &new_table(table, true, json!({}))).await;
        Seen::from(staged.unwrap()).table
    };
    let (idle, busy) = (stage("idle").await, stage("busy").await);
    assert_eq!(pass(&cluster, &node, 2 * DAY).await.tables, 0);
    node.put(&busy, "data/f", &noise(LARGE, 0)).await.unwrap();

    assert_eq!(pass(&cluster, &node, 2 * DAY).await.tables, 1);
    assert!(matches!(node.put(&idle, "data/f", b"late").await, Err(Error::NoBucket(_))));
    assert_eq!(node.keys(&busy).await.unwrap(), ["data/f"]);
    assert_eq!(pass(&cluster, &node, DAY + MINUTE).await.tables, 1);
    cluster.reclaim_all(&node).await;
    assert_eq!((cluster.count("tables").await, cluster.blob_files()), (0, 0));
}

async fn only_a_drop_with_purge_ends_by_itself(backend: Backend) {
    let (cluster, node) = start(backend).await;
    for (table, purge) in [("kept", false), ("purged", true)] {
        let record = node.create(table).await.table;
        node.append(table, 1).await;
        node.put(&record, "trashed", b"").await.unwrap();
        node.files
            .create_upload(&Caller::root(), &file(&record, "open"), NewUpload::default())
            .await
            .unwrap();
        node.tables.drop_table(&plain(), &name(table), Kind::Iceberg, purge, None).await.unwrap();
        cluster.clock.advance(MINUTE);
        node.delete(&record, "trashed").await.unwrap();
    }
    assert_eq!(pass(&cluster, &node, 7 * DAY - HOUR).await.tables, 0);
    assert_eq!(pass(&cluster, &node, 2 * HOUR).await.tables, 1);
    cluster.reclaim_all(&node).await;
    node.tables.undrop(&plain(), &name("kept"), None, &name("kept")).await.unwrap();
    node.assert_whole().await;

    node.tables.drop_table(&plain(), &name("kept"), Kind::Iceberg, false, None).await.unwrap();
    node.tables.purge(&plain(), &name("kept"), None).await.unwrap();
    assert_eq!(pass(&cluster, &node, Duration::ZERO).await.tables, 1);
    cluster.reclaim_all(&node).await;
    for rest in ["tables", "objects", "trash", "uploads", "blobs", "bodies"] {
        assert_eq!(cluster.count(rest).await, 0, "{rest}");
    }
}

async fn idle_uploads_and_old_commits_go(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    node.files.create_upload(&Caller::root(), &file(&table, "open"), NewUpload::default()).await.unwrap();
    let commits = cluster.count("commits").await as u64;
    assert!(commits > 0);
    assert_eq!(pass(&cluster, &node, DAY - HOUR).await, Reclaimed::default());
    assert_eq!(pass(&cluster, &node, 2 * HOUR).await, Reclaimed { commits, ..Default::default() });
    assert_eq!(pass(&cluster, &node, DAY).await, Reclaimed::default());
    assert_eq!(pass(&cluster, &node, DAY).await, Reclaimed { uploads: 1, ..Default::default() });
}

async fn a_file_that_became_no_table_goes_after_an_hour(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (root, rows) = (Caller::root(), noise(LARGE, 0));
    let id = node.uploads.keep(&root, &name("t"), rows.clone().into()).await.unwrap();
    pass(&cluster, &node, HOUR - MINUTE).await;
    assert_eq!(node.uploads.read(&root, id).await.unwrap(), rows);

    pass(&cluster, &node, 2 * MINUTE).await;
    assert!(matches!(node.uploads.read(&root, id).await, Err(Error::NotFound(_))));
    pass(&cluster, &node, 2 * HOUR).await;
    assert_eq!(cluster.blob_files(), 0);
}
