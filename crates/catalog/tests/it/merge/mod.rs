//! Appends that lose their race.

mod faults;
mod refusals;

use catalog::{Error, Result};
use metadata::COMPACTION_MARK;
use serde_json::json;
use store::testing::Backend;

use crate::fixture::{Append, Cluster, Draft, Node, Seen, name, new_table, plain, start};

store::on_both_stores!(
    appends_from_one_parent_all_land,
    a_manifest_is_reused_only_if_it_suits_any_parent,
    an_append_that_lost_to_compaction_alone_needs_no_property,
    a_stream_of_merges_keeps_the_list_short,
    an_append_that_lost_its_sequence_number_is_merged,
    a_merged_append_is_replayed_and_protected,
    files_that_are_sent_again_are_never_doubled,
    a_resend_does_not_cost_another_principal_its_append,
);

const MERGE_APPENDS: &str = "floeberg.commit.merge-appends";

/// One table, and a node to use it through.
struct Scene {
    node: Node,
    table: String,
}

impl Scene {
    /// A new table of a format version that merges appends, with a snapshot for each of `ids`.
    async fn new(node: &Node, version: u8, ids: &[i64]) -> Self {
        let table = uuid::Uuid::new_v4().to_string();
        let new =
            new_table(&table, false, json!({"format-version": version.to_string(), MERGE_APPENDS: "true"}));
        node.iceberg.create_table(&plain(), &name(&table), &new).await.unwrap();
        let scene = Self { node: node.clone(), table };
        for id in ids {
            scene.append(*id).await;
        }
        scene
    }

    async fn start(backend: Backend, ids: &[i64]) -> (Cluster, Self) {
        let (cluster, node) = start(backend).await;
        let scene = Self::new(&node, 2, ids).await;
        (cluster, scene)
    }

    async fn seen(&self) -> Seen {
        self.node.load(&self.table).await.unwrap()
    }

    /// Writes the snapshot `id` on the table as it is now, as `edit` makes it.
    async fn prepare(&self, id: i64, edit: impl FnOnce(Draft) -> Draft) -> Append {
        edit(self.node.draft(&self.seen().await, id).await.unwrap()).write(&self.node).await.unwrap()
    }

    async fn send(&self, append: &Append) -> Result<Seen> {
        self.node.send(&append.commit).await
    }

    async fn commit(&self, id: i64, edit: impl FnOnce(Draft) -> Draft) {
        self.send(&self.prepare(id, edit).await).await.unwrap();
    }

    async fn append(&self, id: i64) {
        self.commit(id, |draft| draft).await;
    }

    /// Puts the file `id` in place of all others, in a snapshot whose mark says `mark`.
    async fn compact(&self, id: i64, mark: i64) {
        self.commit(id, |it| it.overwriting().saying("operation", "replace").saying(COMPACTION_MARK, mark))
            .await;
    }

    async fn set(&self, property: &str, value: &str) {
        self.node.send(&self.seen().await.set_property(property, value)).await.unwrap();
    }

    async fn files(&self) -> Vec<i64> {
        let seen = self.seen().await;
        self.node.sound_files(&seen, seen.metadata.current_snapshot().unwrap()).await
    }

    /// The keys of the current manifests.
    async fn manifests(&self) -> Vec<String> {
        let seen = self.seen().await;
        let list = self.node.list_of(&seen, seen.metadata.current_snapshot().unwrap()).await.unwrap();
        list.iter().map(|row| seen.key(&row.path)).collect()
    }

    /// Asserts that `append` gets a conflict that gives `reason`, and that it leaves no trace.
    async fn assert_refused(&self, append: &Append, reason: &str) {
        let before = self.seen().await.table;
        let keys = self.node.keys(&before).await.unwrap();
        let answer = self.send(append).await.map(drop);
        assert!(
            matches!(&answer, Err(Error::Conflict(text)) if text.contains(reason)),
            "{reason}: {answer:?}"
        );
        assert_eq!(
            (self.seen().await.table.token, self.node.keys(&before).await.unwrap()),
            (before.token, keys)
        );
    }
}

async fn appends_from_one_parent_all_land(backend: Backend) {
    let (cluster, node) = start(backend).await;
    for (version, old) in [(1, &[1][..]), (2, &[]), (2, &[1]), (3, &[]), (3, &[1])] {
        let scene = Scene::new(&node, version, old).await;
        let mut appends = vec![
            scene.prepare(2, |draft| draft).await,
            scene.prepare(3, |draft| draft.saying("manifests-kept", 1).saying("mine", "stays")).await,
            scene.prepare(4, Draft::explicit).await,
            scene.prepare(5, Draft::merging).await,
        ];
        if old.is_empty() {
            appends[2].commit.body["requirements"] = json!([]);
        }
        for append in &appends {
            cluster.clock.advance(std::time::Duration::from_secs(1));
            scene.send(append).await.unwrap();
        }
        let (seen, all) = (scene.seen().await, [old, &[2, 3, 4, 5]].concat());
        assert_eq!((scene.files().await, seen.snapshots()), (all.clone(), all));
        for [earlier, later] in Vec::from_iter(seen.metadata.snapshots()).array_windows() {
            assert_eq!(later.parent_id, Some(earlier.id));
            assert_eq!(later.sequence_number, earlier.sequence_number + i64::from(version > 1));
            assert!(later.id == 2 || later.timestamp_ms > earlier.timestamp_ms + 900);
            assert_eq!(later.added_rows, (version > 2).then_some(later.id));
        }
        let summary = seen.metadata.summary(3).unwrap();
        assert_eq!((summary.get("manifests-kept"), &*summary["mine"]), (None, "stays"));
    }
    assert!(node.metrics.render(&node.memory).unwrap().contains("floeberg_merged_appends_total 15\n"));
    node.assert_whole().await;
}

async fn a_manifest_is_reused_only_if_it_suits_any_parent(backend: Backend) {
    let (_cluster, scene) = Scene::start(backend, &[1]).await;
    let appends = [
        scene.prepare(2, |draft| draft).await,
        scene.prepare(3, Draft::explicit).await,
        scene.prepare(4, Draft::merging).await,
    ];
    scene.append(5).await;
    for append in &appends {
        scene.send(append).await.unwrap();
    }
    let manifests = scene.manifests().await;
    assert_eq!(appends.map(|append| manifests.contains(&append.manifest)), [true, false, false]);
}

async fn an_append_that_lost_to_compaction_alone_needs_no_property(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    for version in 1..=3 {
        let scene = Scene::new(&node, version, &[1]).await;
        scene.set(MERGE_APPENDS, "false").await;
        let (first, second) = (scene.prepare(2, |draft| draft).await, scene.prepare(3, |draft| draft).await);
        scene.compact(4, 4).await;
        scene.compact(5, 5).await;
        scene.send(&first).await.unwrap();
        scene.assert_refused(&second, "branch main has changed").await;
        assert_eq!(scene.files().await, [2, 5]);

        // A client's own replace, which has copied the mark of an earlier snapshot.
        let third = scene.prepare(6, |draft| draft).await;
        scene.compact(7, 5).await;
        scene.assert_refused(&third, "branch main has changed").await;
        scene.compact(8, 8).await;
        scene.assert_refused(&third, "branch main has changed").await;
    }
}

async fn a_stream_of_merges_keeps_the_list_short(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    let scene = Scene::new(&node, 3, &[]).await;
    scene.set("commit.manifest.min-count-to-merge", "4").await;
    let mut waiting = scene.prepare(1, |draft| draft).await;
    for id in 2..=14 {
        let next = scene.prepare(id, |draft| draft).await;
        scene.send(&std::mem::replace(&mut waiting, next)).await.unwrap();
        assert!(scene.manifests().await.len() <= 4);
    }
    assert_eq!(scene.files().await, Vec::from_iter(1..=13));
    node.assert_whole().await;
}

async fn an_append_that_lost_its_sequence_number_is_merged(backend: Backend) {
    let (_cluster, scene) = Scene::start(backend, &[1]).await;
    let (append, mut side) = (scene.prepare(2, |draft| draft).await, scene.prepare(3, |draft| draft).await);
    side.commit.body["updates"][1]["ref-name"] = "side".into();
    scene.send(&side).await.unwrap();
    let seen = scene.send(&append).await.unwrap();
    assert_eq!((scene.files().await, seen.metadata.last_sequence_number()), (vec![1, 2], 3));
}

async fn a_merged_append_is_replayed_and_protected(backend: Backend) {
    let (cluster, scene) = Scene::start(backend, &[1]).await;
    let append = scene.prepare(2, Draft::explicit).await;
    scene.append(3).await;
    let seen = scene.send(&append).await.unwrap();
    let list = seen.key(seen.metadata.snapshot(2).unwrap().manifest_list.as_ref().unwrap());
    let needed = [scene.manifests().await, vec![list, append.data.clone()]].concat();
    let outcomes = scene.node.delete_all(&seen.table, &needed).await.unwrap();
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::Denied(_)))), "{outcomes:?}");
    // What a client deletes once it sees that its snapshot names other files.
    for key in [&append.manifest, &append.list] {
        scene.node.delete(&seen.table, key).await.unwrap();
    }
    assert_eq!(cluster.node().await.send(&append.commit).await.unwrap().snapshots(), [1, 3, 2]);

    // Even with its snapshot gone and its parent the head again, a resend applies nothing.
    let other = scene.prepare(4, |draft| draft).await;
    scene.append(5).await;
    let seen = scene.send(&other).await.unwrap();
    scene.node.send(&seen.roll_back(2)).await.unwrap();
    scene.node.send(&seen.expire(&[4, 5])).await.unwrap();
    assert_eq!(scene.send(&other).await.unwrap().snapshots(), [1, 3, 2]);
    cluster.reclaim_all(&scene.node).await;
    scene.node.assert_whole().await;
    assert_eq!(scene.files().await, [1, 2, 3]);
}

/// ClickHouse builds its append again under a new id, and Java under the same.
async fn files_that_are_sent_again_are_never_doubled(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    let again = |mut draft: Draft| {
        draft.entries[0].file.path = draft.base.path("data/2");
        draft
    };
    for compacts in [false, true] {
        let scene = Scene::new(&node, 2, &[1]).await;
        let (first, beside) = (scene.prepare(2, Draft::explicit).await, scene.prepare(10, again).await);
        scene.append(3).await;
        scene.send(&first).await.unwrap();
        let after = scene.prepare(11, again).await;
        if compacts {
            scene.compact(4, 4).await;
        }
        scene.set("commit.manifest.min-count-to-merge", "2").await;
        let folding = scene.prepare(6, |draft| draft).await;
        scene.append(5).await;
        scene.send(&folding).await.unwrap();
        assert_eq!(scene.manifests().await.len(), 2);
        let expected = scene.files().await;

        let mut same_id = first.clone();
        same_id.commit.body["updates"][0]["snapshot"]["timestamp-ms"] = 1.into();
        scene.assert_refused(&same_id, "has a snapshot 2 already").await;
        scene.assert_refused(&beside, "another append has added 1 of its files").await;
        // Each of these is told that the table has its rows: two have lost a race, and one has not.
        for rebuilt in [&beside, &after, &scene.prepare(12, again).await] {
            assert!(!scene.send(rebuilt).await.unwrap().snapshots().contains(&rebuilt.id));
        }
        assert_eq!(scene.files().await, expected);
    }
}

async fn a_resend_does_not_cost_another_principal_its_append(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    let ada = crate::access::holder(&node, &crate::access::user(&node, "ada").await).await.unwrap();
    let first = node.draft(&node.create("t").await, 1).await.unwrap().write(&node).await.unwrap();
    node.send(&first.commit).await.unwrap();
    let seen = node.send(&first.commit).await.unwrap();
    let mut again = node.draft(&seen, 2).await.unwrap();
    again.entries[0].file.path = seen.path(&first.data);
    let again = again.write(&node).await.unwrap().commit;

    assert_eq!(node.send(&again).await.unwrap().snapshots(), [1]);
    assert!(node.metrics.render(&node.memory).unwrap().contains("duplicate_appends_total 1\n"));
    let request = catalog::Request::new(ada, None, &[]).unwrap();
    let loaded = node.commits.commit_table(request, crate::fixture::name("t"), again.change()).await.unwrap();
    assert_eq!(Seen::from(loaded).snapshots(), [1, 2]);
}
