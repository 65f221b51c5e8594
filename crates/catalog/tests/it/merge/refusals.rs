//! Whatever is not provably a pure append that lost only its race gets a conflict.

use manifest::{FileContent, ManifestFile, Status};
use serde_json::{Value, json};
use store::testing::Backend;

use super::{MERGE_APPENDS, Scene};
use crate::fixture::{Draft, start};

store::on_both_stores!(
    a_snapshot_that_does_more_than_add_files_is_refused,
    a_request_that_does_more_than_append_is_refused,
    an_append_is_refused_once_its_table_has_changed_course,
    a_first_append_is_refused_unless_the_branch_has_only_grown,
    an_append_whose_files_are_deleted_or_damaged_is_refused,
);

async fn a_snapshot_that_does_more_than_add_files_is_refused(backend: Backend) {
    /// An edit of the merging draft, whose entries are the new file and then the parent's two.
    type Edit = fn(&mut Draft);
    let cases: [(&str, Edit); 11] = [
        ("removes or changes data/1", |it| it.entries.retain(|entry| entry.snapshot_id != Some(1))),
        ("removes or changes data/", |it| it.entries[1].status = Status::Deleted),
        ("as a file of another snapshot", |it| it.entries[1].sequence_number = Some(0)),
        ("as a file of another snapshot", |it| it.entries[0].sequence_number = Some(1)),
        ("as a file of another snapshot", |it| it.entries[0].status = Status::Existing),
        ("as a file of another snapshot", |it| it.entries[0].snapshot_id = Some(1)),
        ("as a file of another snapshot", |it| it.entries[0].file.first_row_id = Some(0)),
        ("adds the delete file", |it| it.entries[0].file.content = FileContent::EqualityDeletes),
        ("twice", |it| it.entries.push(it.entries[0].clone())),
        ("which its parent has", |it| it.entries[0].file.path = it.base.path("data/1")),
        ("out of range", |it| it.entries[0].file.size = -1),
    ];
    let (_cluster, node) = start(backend).await;
    let (scene, mut appends) = (Scene::new(&node, 3, &[1, 2]).await, Vec::new());
    for (id, (reason, edit)) in (10..).zip(cases) {
        let edited = |draft: Draft| {
            let mut draft = draft.merging();
            edit(&mut draft);
            draft
        };
        appends.push((reason, scene.prepare(id, edited).await));
    }
    let twice = |mut draft: Draft| {
        draft.kept.push(draft.kept[0].clone());
        draft
    };
    let beside = |count: usize| {
        move |mut draft: Draft| {
            let row = |at| ManifestFile { path: format!("s3://another/{at}.avro"), ..draft.kept[0].clone() };
            draft.kept.extend(Vec::from_iter((0..count).map(row)));
            draft
        }
    };
    appends.extend([
        ("it is not in the table", scene.prepare(28, beside(1)).await),
        ("reading more than 4096 files", scene.prepare(29, beside(4096)).await),
        ("removes or changes", scene.prepare(30, |it| it.overwriting().saying("operation", "append")).await),
        ("lists a manifest of its parent twice", scene.prepare(31, twice).await),
        ("isolation-level to snapshot", scene.prepare(32, |it| it.saying("operation", "overwrite")).await),
    ]);
    scene.append(3).await;
    for (reason, append) in &appends {
        scene.assert_refused(append, reason).await;
    }
}

async fn a_request_that_does_more_than_append_is_refused(backend: Backend) {
    let (_cluster, scene) = Scene::start(backend, &[1]).await;
    let (append, other) = (scene.prepare(2, |draft| draft).await, scene.prepare(3, |draft| draft).await);
    scene.append(4).await;
    let additions: [(&str, Value, &str); 5] = [
        ("updates", json!({"action": "set-properties", "updates": {"offset": "7"}}), "came first"),
        ("updates", other.commit.body["updates"][0].clone(), "than extend one branch"),
        (
            "requirements",
            json!({"type": "assert-current-schema-id", "current-schema-id": 9}),
            "schema changed",
        ),
        (
            "requirements",
            json!({"type": "assert-ref-snapshot-id", "ref": "b", "snapshot-id": 1}),
            "b is missing",
        ),
        (
            "requirements",
            json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 4}),
            "than extend one branch",
        ),
    ];
    for (part, addition, reason) in additions {
        let mut longer = append.clone();
        longer.commit.body[part].as_array_mut().unwrap().push(addition);
        scene.assert_refused(&longer, reason).await;
    }
    let mut unconditional = append.clone();
    unconditional.commit.body["requirements"].as_array_mut().unwrap().pop();
    scene.assert_refused(&unconditional, "than extend one branch").await;

    scene.set(MERGE_APPENDS, "false").await;
    scene.assert_refused(&append, "branch main has changed").await;
    scene.set(MERGE_APPENDS, "TRUE").await;
    scene.send(&append).await.unwrap();
}

async fn an_append_is_refused_once_its_table_has_changed_course(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    for (change, reason) in [
        ("rollback", "does not descend from its parent"),
        ("replace", "does not descend from its parent"),
        ("expiry", "has expired"),
        ("schema", "not written for the current schema"),
        ("upgrade", "not written for format v3"),
        ("removal", "main is not a branch"),
    ] {
        let scene = Scene::new(&node, 2, &[1, 2]).await;
        let append = scene.prepare(3, |draft| draft).await;
        scene.append(4).await;
        let seen = scene.seen().await;
        let commit = match change {
            "rollback" => seen.roll_back(1),
            "replace" => scene.prepare(5, Draft::overwriting).await.replacing().commit,
            "expiry" => seen.expire(&[1, 2]),
            "schema" => seen.add_column(),
            "upgrade" => seen.commit(json!([{"action": "upgrade-format-version", "format-version": 3}])),
            _ => seen.commit(json!([{"action": "remove-snapshot-ref", "ref-name": "main"}])),
        };
        node.send(&commit).await.unwrap();
        scene.assert_refused(&append, reason).await;
    }
}

async fn a_first_append_is_refused_unless_the_branch_has_only_grown(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    for (version, change) in
        [1, 2].into_iter().flat_map(|it| ["overwrite", "replace", "rollback"].map(|to| (it, to)))
    {
        let scene = Scene::new(&node, version, &[]).await;
        let (merged, refused) =
            (scene.prepare(1, |draft| draft).await, scene.prepare(2, |draft| draft).await);
        scene.append(3).await;
        scene.compact(4, 4).await;
        let seen = scene.send(&merged).await.unwrap();
        let anew = |draft: Draft| draft.overwriting().saying("operation", "append");
        let commit = match change {
            "overwrite" => scene.prepare(5, Draft::overwriting).await.commit,
            "replace" => scene.prepare(5, anew).await.replacing().commit,
            _ => seen.roll_back(3),
        };
        node.send(&commit).await.unwrap();
        scene.assert_refused(&refused, "more than appends and compactions").await;
    }

    // A replace of a table that was empty means to leave nothing of what has come since.
    let scene = Scene::new(&node, 3, &[]).await;
    let replace = scene.prepare(1, |draft| draft).await.replacing();
    scene.append(2).await;
    scene.assert_refused(&replace, "than extend one branch").await;
}

async fn an_append_whose_files_are_deleted_or_damaged_is_refused(backend: Backend) {
    let (_cluster, scene) = Scene::start(backend, &[1]).await;
    let mut appends = Vec::new();
    for id in 2..6 {
        appends.push(scene.prepare(id, |draft| draft).await);
    }
    scene.append(9).await;
    let (node, table) = (&scene.node, scene.seen().await.table);
    node.delete_all(&table, &[&appends[0].data, &appends[1].list]).await.unwrap();
    node.put(&table, &appends[2].manifest, b"Obj\x01 and no more").await.unwrap();
    node.put(&table, &appends[3].list, b"not Avro").await.unwrap();
    for (append, reason) in
        appends.iter().zip(["has been deleted", "has been deleted", "cannot read", "cannot read"])
    {
        scene.assert_refused(append, reason).await;
    }
}
