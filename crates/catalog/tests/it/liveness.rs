//! Which files are live, as seen by which deletes are refused.

use std::collections::{BTreeMap, BTreeSet};

use blob::Storage;
use catalog::Error;
use fastrand::Rng;
use manifest::{Status, write};
use serde_json::json;
use store::testing::Backend;

use crate::fixture::{Node, Seen, start};

store::on_both_stores!(
    refusals_follow_a_model_through_commits_expiry_and_rewrites,
    the_document_protects_its_log_its_statistics_and_nothing_outside,
    a_manifest_that_was_deleted_before_its_commit_still_protects_its_files,
    a_missing_manifest_stops_deletes_until_it_is_written,
    a_manifest_is_read_once_for_all_later_commits,
    a_table_over_the_memory_budget_takes_deletes_again_once_it_has_shrunk,
);

/// Tries to delete `keys`, and returns those that were refused as live.
async fn refused(node: &Node, seen: &Seen, keys: &[String]) -> BTreeSet<String> {
    let outcomes = keys.iter().zip(node.delete_all(&seen.table, keys).await.unwrap());
    let refusals = outcomes.filter_map(|(key, outcome)| Some((key, outcome.err()?)));
    refusals
        .inspect(|(_, error)| assert!(matches!(error, Error::Denied(_))))
        .map(|(key, _)| key.clone())
        .collect()
}

async fn put_manifest(node: &Node, seen: &Seen, key: &str, files: &[(Status, String)]) {
    let files: Vec<_> = files.iter().map(|(status, path)| (*status, path.as_str())).collect();
    node.put(&seen.table, key, &write::manifest(&files, 1)).await.unwrap();
}

/// Commits the snapshot `id`, whose list is `list-{id}` and names the manifests at these paths.
async fn add_snapshot(node: &Node, seen: &Seen, id: i64, manifests: &[String]) -> Seen {
    let (key, manifests): (_, Vec<_>) =
        (format!("list-{id}"), manifests.iter().map(|path| (&**path, 1)).collect());
    node.put(&seen.table, &key, &write::list(&manifests, id)).await.unwrap();
    node.send(&seen.add_snapshot(id, &key, node.now())).await.unwrap()
}

/// Commits the snapshot `id` with one manifest, of so many files that it is stored as a blob file.
async fn add_large_snapshot(node: &Node, seen: &Seen, id: i64, files: usize) -> Seen {
    let files: Vec<_> = (0..files).map(|at| (Status::Added, seen.path(&format!("data/{at}")))).collect();
    put_manifest(node, seen, "large", &files).await;
    add_snapshot(node, seen, id, &[seen.path("large")]).await
}

fn some<T: Clone>(rng: &mut Rng, items: &[T]) -> Vec<T> {
    items.iter().filter(|_| rng.u8(..4) == 0).cloned().collect()
}

/// One node writes, and another, which misses most versions of the table, is asked to delete everything.
async fn refusals_follow_a_model_through_commits_expiry_and_rewrites(backend: Backend) {
    let (cluster, writer) = start(backend).await;
    let (deleter, mut seen, mut rng) = (cluster.node().await, writer.create("t").await, Rng::with_seed(3));
    let keys = |kind: &str, count| (0..count).map(|at| format!("{kind}/{at}")).collect::<Vec<_>>();
    let (manifests, data) = (keys("manifest", 8), keys("data", 12));
    // What each snapshot and each manifest keeps alive.
    let (mut snapshots, mut entries) =
        (BTreeMap::<i64, Vec<String>>::new(), BTreeMap::<String, Vec<String>>::new());
    let mut gone = data.clone();
    for id in 1..=40 {
        for key in gone.drain(..).filter(|key| data.contains(key)) {
            writer.put(&seen.table, &key, b"rows").await.unwrap();
        }
        let named = some(&mut rng, &manifests);
        for key in named.iter().filter(|key| !snapshots.values().any(|others| others.contains(key))) {
            let statuses = [Status::Added, Status::Existing, Status::Deleted];
            let files: Vec<_> =
                some(&mut rng, &data).into_iter().map(|key| (rng.choice(statuses).unwrap(), key)).collect();
            let paths: Vec<_> = files.iter().map(|(status, key)| (*status, seen.path(key))).collect();
            put_manifest(&writer, &seen, key, &paths).await;
            entries
                .insert(key.clone(), files.into_iter().filter(|it| it.0.is_live()).map(|it| it.1).collect());
        }
        seen = add_snapshot(&writer, &seen, id, &named.iter().map(|key| seen.path(key)).collect::<Vec<_>>())
            .await;
        let expired: Vec<i64> = snapshots.keys().copied().filter(|_| rng.bool()).collect();
        seen = writer.send(&seen.expire(&expired)).await.unwrap();
        snapshots.retain(|id, _| !expired.contains(id));
        snapshots.insert(id, named);
        if rng.u8(..3) == 0 {
            let lists = snapshots.keys().map(|id| format!("list-{id}"));
            let reached =
                snapshots.values().flatten().flat_map(|key| entries[key].iter().chain([key])).cloned();
            let all =
                [manifests.clone(), data.clone(), (1..=id).map(|id| format!("list-{id}")).collect()].concat();
            let live: BTreeSet<String> = reached.chain(lists).collect();
            assert_eq!(refused(&deleter, &seen, &all).await, live, "after snapshot {id}");
            gone = all.into_iter().filter(|key| !live.contains(key)).collect();
        }
    }
    writer.assert_whole().await;
}

async fn the_document_protects_its_log_its_statistics_and_nothing_outside(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    let (first, other) = (node.create("t").await, node.create("other").await);
    let keys = ["by-s3a", "statistics", "namesake", "named-abroad"].map(String::from);
    for key in &keys {
        node.put(&first.table, key, b"x").await.unwrap();
    }
    let by_s3a = first.path("by-s3a").replace("s3:", "s3a:");
    put_manifest(&node, &first, "own", &[(Status::Added, by_s3a), (Status::Added, other.path("namesake"))])
        .await;
    put_manifest(&node, &other, "abroad", &[(Status::Added, first.path("named-abroad"))]).await;
    let second = add_snapshot(&node, &first, 1, &[first.path("own"), other.path("abroad")]).await;
    let statistics =
        json!({"snapshot-id": 1, "statistics-path": first.path("statistics"), "file-size-in-bytes": 1});
    let set = json!([{"action": "set-partition-statistics", "partition-statistics": statistics}]);
    let third = node.send(&second.commit(set)).await.unwrap();

    let documents = [&first, &second, &third].map(|seen| seen.table.document.clone().unwrap());
    let live = documents.iter().chain(&keys[..2]).cloned().collect();
    assert_eq!(refused(&node, &third, &[&keys[..], &documents].concat()).await, live);
}

async fn a_manifest_that_was_deleted_before_its_commit_still_protects_its_files(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    let seen = node.create("t").await;
    let append = node.prepare("t", 1).await;
    node.delete(&seen.table, &append.manifest).await.unwrap();
    node.send(&append.commit).await.unwrap();
    assert!(matches!(node.delete(&seen.table, &append.data).await, Err(Error::Denied(_))));
    node.assert_whole().await;
}

async fn a_missing_manifest_stops_deletes_until_it_is_written(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    node.create("t").await;
    let known = node.append("t", 1).await;
    let seen = node.load("t").await.unwrap();
    let seen = add_snapshot(&node, &seen, 2, &[seen.path("late")]).await;
    let keys = ["named", "stray"].map(String::from);
    for key in &keys {
        node.put(&seen.table, key, b"x").await.unwrap();
    }
    let doubt = node.delete(&seen.table, "stray").await.unwrap_err();
    assert!(matches!(&doubt, Error::Unavailable(why) if why.ends_with("late is missing")), "{doubt}");
    assert!(matches!(node.delete(&seen.table, &known.data).await, Err(Error::Denied(_))));

    put_manifest(&node, &seen, "late", &[(Status::Added, seen.path("named"))]).await;
    assert_eq!(refused(&node, &seen, &keys).await, ["named".into()].into());
}

async fn a_manifest_is_read_once_for_all_later_commits(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let seen = add_large_snapshot(&node, &node.create("t").await, 1, 2000).await;
    let keys = ["data/7", "stray"].map(String::from);
    node.put(&seen.table, "data/7", b"x").await.unwrap();
    assert_eq!(refused(&node, &seen, &keys).await.len(), 1);

    cluster.disk.list().unwrap().for_each(|blob| cluster.disk.delete(blob.unwrap()).unwrap());
    let seen = add_snapshot(&node, &seen, 2, &[seen.path("large")]).await;
    let seen = node.send(&seen.expire(&[1])).await.unwrap();
    node.put(&seen.table, "stray", b"x").await.unwrap();
    let doubt = cluster.node().await.delete(&seen.table, "stray").await.unwrap_err();
    assert!(matches!(&doubt, Error::Unavailable(why) if why.contains("large is damaged")), "{doubt}");
    assert_eq!(refused(&node, &seen, &keys).await, ["data/7".into()].into());
}

async fn a_table_over_the_memory_budget_takes_deletes_again_once_it_has_shrunk(backend: Backend) {
    let (mut cluster, _) = start(backend).await;
    cluster.settings.memory_budget = 100_000;
    let node = cluster.node().await;
    let seen = add_large_snapshot(&node, &node.create("t").await, 1, 5000).await;
    node.put(&seen.table, "data/7", b"x").await.unwrap();
    let doubt = node.delete(&seen.table, "data/7").await.unwrap_err();
    assert!(matches!(&doubt, Error::Unavailable(why) if why.contains("--memory-budget")), "{doubt}");

    let seen = add_snapshot(&node, &seen, 2, &[]).await;
    node.send(&seen.expire(&[1])).await.unwrap();
    node.delete(&seen.table, "data/7").await.unwrap();
}
