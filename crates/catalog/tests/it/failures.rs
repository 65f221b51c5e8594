//! Fails each write of each change, to the store and to the blobs, before and after it lands.
//!
//! The answer must be true to what a restarted node sees, a resend must complete the change once, and
//! reclaim must find whatever was left behind.

use base64::Engine;
use blob::testing::Fault as BlobFault;
use catalog::files::CopySource;
use catalog::{BucketName, Caller, Error, Expected, Kind, Request, Result, Table};
use serde_json::{Value, json};
use store::testing::{Backend, Fault};

use crate::fixture::{
    AGES, Append, Cluster, Commit, LARGE, Node, Seen, file, is_refusal, keyed, name, namespace, new_file,
    new_table, noise, plain, start,
};

/// Makes a test on each store of `|node, scene, request| change`.
macro_rules! cases {
    ($($test:ident: |$node:ident, $scene:tt, $request:tt| $change:expr;)*) => {
        $(async fn $test(backend: Backend) {
            survives(backend, async |$node, $scene, $request| $change.map(drop)).await;
        })*
        store::on_both_stores!($($test),*);
    };
}

cases! {
    create_bucket: |node, _, request| node.buckets.create_bucket(request, "second", &Default::default()).await;
    delete_bucket: |node, _, request| node.buckets.delete_bucket(request, &BucketName::parse("spare")).await;
    create_namespace: |node, _, request| {
        node.namespaces.create_namespace(request, &BucketName::default(), &namespace("m"), &Default::default()).await
    };
    drop_namespace: |node, _, request| node.namespaces.drop_namespace(request, &BucketName::default(), &namespace("spare")).await;
    create_table: |node, _, request| node.iceberg.create_table(request, &name("new"), &new_table("new", false, json!({}))).await;
    stage_table: |node, _, request| node.iceberg.create_table(request, &name("new"), &new_table("new", true, json!({}))).await;
    commit_of_a_staged_table: |node, scene, _| node.send(&Commit::create("s", Some(scene.staged.id))).await;
    create_view: |node, _, request| node.views.create_view(request, &name("v"), &new_view()).await;
    rename: |node, _, request| node.tables.rename(request, Kind::Iceberg, &name("t"), (&namespace("n"), "r"), None).await;
    commit: |node, scene, _| node.send(&scene.append.commit).await;
    commit_of_a_large_document: |node, scene, _| node.send(&bloat(&scene.t)).await;
    transaction: |node, scene, _| node.send_all(&[scene.append.commit.clone(), scene.u.set_property("k", "v")]).await;
    move_pointer: |node, scene, request| {
        node.commits.move_pointer(request.clone(), name("t"), Expected::Token(scene.t.table.version_token()), scene.t.path(NEXT)).await
    };
    drop_table: |node, _, request| node.tables.drop_table(request, &name("t"), Kind::Iceberg, true, None).await;
    register: |node, scene, request| {
        node.iceberg.register_table(request, &name("r"), &scene.dropped.metadata_location().unwrap(), false).await
    };
    undrop: |node, _, request| node.tables.undrop(request, &name("d"), None, &name("d")).await;
    purge: |node, _, request| node.tables.purge(request, &name("d"), None).await;
    put: |node, scene, _| node.put(&scene.t.table, "new", b"small").await;
    overwrite: |node, scene, _| node.put(&scene.t.table, NEXT, &noise(LARGE, 1)).await;
    copy: |node, scene, _| copy_next(node, &scene.t.table).await;
    multipart: |node, scene, _| node.upload(&scene.t.table, "new", &noise(LARGE, 1)).await;
    delete: |node, scene, _| node.delete_all(&scene.t.table, &scene.append.files()).await;
}

store::on_both_stores!(reclaim);

/// A document that a client wrote to follow the first of `t`.
const NEXT: &str = "next.metadata.json";

/// What every change starts from.
struct Scene {
    t: Seen,
    u: Seen,
    /// Prepared for `t`.
    append: Append,
    /// The table `d`, whose document was deleted after the drop.
    dropped: Table,
    staged: Table,
}

impl Scene {
    async fn set(node: &Node) -> Self {
        let (t, u, dropped) = (node.create("t").await, node.create("u").await, node.create("d").await.table);
        node.put(&t.table, NEXT, t.metadata.json()).await.unwrap();
        node.tables.drop_table(&plain(), &name("d"), Kind::Iceberg, false, None).await.unwrap();
        node.delete(&dropped, dropped.document.as_ref().unwrap()).await.unwrap();
        // These outlast the tables, so an earlier case may have done either already.
        let bucket = BucketName::default();
        drop(node.buckets.create_bucket(&plain(), "spare", &Default::default()).await);
        drop(
            node.namespaces
                .create_namespace(&plain(), &bucket, &namespace("spare"), &Default::default())
                .await,
        );
        drop(node.buckets.delete_bucket(&plain(), &BucketName::parse("second")).await);
        drop(node.namespaces.drop_namespace(&plain(), &bucket, &namespace("m")).await);
        let staged = node.iceberg.create_table(&plain(), &name("s"), &new_table("s", true, json!({}))).await;
        Self { append: node.prepare("t", 1).await, t, u, dropped, staged: staged.unwrap().table }
    }
}

fn new_view() -> metadata::NewView {
    let sql = json!({"type": "sql", "sql": "SELECT 1", "dialect": "spark"});
    let version = json!({
        "version-id": 1, "schema-id": 0, "timestamp-ms": 1, "summary": {}, "default-namespace": ["n"],
        "representations": [sql],
    });
    let schema = json!({"type": "struct", "fields": []});
    let body = json!({"name": "v", "schema": schema, "view-version": version, "properties": {}});
    serde_json::from_str(&body.to_string()).unwrap()
}

/// A commit whose document is too large for the store, even compressed.
fn bloat(table: &Seen) -> Commit {
    let value = base64::prelude::BASE64_STANDARD.encode(noise(1_100_000, 1));
    table.set_property("k", &value).keyed(&table.table.id.to_string())
}

async fn copy_next(node: &Node, table: &Table) -> Result<catalog::files::Object> {
    let source = CopySource { name: file(table, NEXT), conditions: Default::default() };
    node.files.copy_file(&Caller::root(), source, new_file(table, "new"), None, None).await
}

/// What users can see, without the ids that differ from one scene to the next.
async fn look(cluster: &Cluster, node: &Node) -> Value {
    let mut tables = Vec::new();
    for dropped in [false, true] {
        let all =
            node.tables.inventory(&Caller::root(), &BucketName::default(), dropped, Default::default()).await;
        for table in all.unwrap().items {
            // A document's key starts with its number, and goes on with an id.
            let short = |key: &String| key.chars().take("metadata/00000".len()).collect::<String>();
            let mut files = Vec::new();
            for key in node.keys(&table).await.unwrap() {
                let is_large =
                    !key.starts_with("metadata/") && node.read(&table, &key).await.unwrap().len() == LARGE;
                files.push((short(&key), is_large));
            }
            tables.push(format!(
                "{} {dropped} {:?} {files:?}",
                table.name,
                table.document.as_ref().map(short)
            ));
        }
    }
    tables.sort();
    let staged = cluster.count("tables WHERE state = 'staged'").await;
    json!([tables, staged, cluster.count("namespaces").await, cluster.count("buckets").await])
}

/// One way for one write to fail.
#[derive(Debug, Clone, Copy)]
enum Failure {
    Before,
    CommitLost,
    AnswerLost,
    Blob(BlobFault),
}

impl Failure {
    const ALL: [Self; 5] = [
        Self::Before,
        Self::CommitLost,
        Self::AnswerLost,
        Self::Blob(BlobFault::Full),
        Self::Blob(BlobFault::After),
    ];

    fn arm(self, node: &Node, write: u64) {
        match self {
            Self::Before => node.store_faults.once(write, Fault::Before),
            Self::CommitLost => node.store_faults.once(write, Fault::CommitLost),
            Self::AnswerLost => node.store_faults.once(write, Fault::AnswerLost),
            Self::Blob(fault) => node.blob_faults.once(write, fault),
        }
    }

    /// Runs `change` without a fault, and lists every way in which one of its writes can fail.
    async fn all_of(node: &Node, change: impl Future<Output = Result<()>>) -> Vec<(Self, u64)> {
        node.store_faults.clear();
        node.blob_faults.clear();
        change.await.unwrap();
        let (to_store, to_blobs) = (node.store_faults.clear(), node.blob_faults.changes());
        assert_ne!(to_store, 0);
        // The writes in the middle of a long blob are all alike.
        let is_worth = |failure, at| match failure {
            Self::Blob(_) => at < to_blobs && (at < 2 || at + 2 >= to_blobs),
            _ => at < to_store,
        };
        let all = (0..to_store.max(to_blobs)).flat_map(|at| Self::ALL.map(|failure| (failure, at)));
        all.filter(|(failure, at)| is_worth(*failure, *at)).collect()
    }
}

async fn survives(backend: Backend, change: impl AsyncFn(&Node, &Scene, &Request) -> Result<()>) {
    let (cluster, node) = start(backend).await;
    let scene = Scene::set(&node).await;
    let before = look(&cluster, &node).await;
    let failures = Failure::all_of(&node, change(&node, &scene, &keyed("control"))).await;
    let after = look(&cluster, &node).await;
    assert_ne!(before, after);
    for (failure, write) in failures {
        cluster.empty_out(&node).await;
        let (scene, case) = (Scene::set(&node).await, format!("{failure:?} at write {write}"));
        failure.arm(&node, write);
        let answer = change(&node, &scene, &keyed(&case)).await;
        let restarted = cluster.node().await;
        let seen = look(&cluster, &restarted).await;
        match answer {
            Ok(()) => assert_eq!(seen, after, "{case}"),
            Err(Error::Unknown(_)) => assert!(seen == before || seen == after, "{case}: {seen}"),
            Err(error) => assert_eq!((&seen, is_refusal(&error)), (&before, false), "{case}: {error}"),
        }
        change(&restarted, &scene, &keyed(&case)).await.expect(&case);
        assert_eq!(look(&cluster, &restarted).await, after, "{case}");
        restarted.assert_whole().await;
    }
    cluster.empty_out(&node).await;
}

/// Leaves work for every step of a pass, beside a live file that is in the trash.
async fn litter(cluster: &Cluster, node: &Node) -> Table {
    let properties = json!({"write.metadata.previous-versions-max": "1"});
    let created = node.iceberg.create_table(&plain(), &name("t"), &new_table("t", false, properties)).await;
    let table = created.unwrap().table;
    node.put(&table, "released", &noise(LARGE, 1)).await.unwrap();
    node.delete(&table, "released").await.unwrap();
    cluster.clock.advance(AGES);
    node.reclaimer.reclaim().await.unwrap();

    node.append("t", 1).await;
    let raced = node.prepare("t", 2).await;
    node.put(&table, "trashed", b"").await.unwrap();
    node.delete_all(&table, &[&raced.data, "trashed"]).await.unwrap();
    node.send(&raced.commit).await.unwrap();
    node.files.create_upload(&Caller::root(), &file(&table, "abandoned"), Default::default()).await.unwrap();
    node.store_faults.once(0, Fault::Before);
    node.put(&table, "stray", &noise(LARGE, 2)).await.unwrap_err();
    node.create("d").await;
    node.tables.drop_table(&plain(), &name("d"), Kind::Iceberg, true, None).await.unwrap();
    cluster.clock.advance(AGES);
    table
}

async fn reclaim(backend: Backend) {
    let (cluster, node) = start(backend).await;
    litter(&cluster, &node).await;
    let failures = Failure::all_of(&node, async { node.reclaimer.reclaim().await.map(drop) }).await;
    let after = look(&cluster, &node).await;
    for (failure, write) in failures {
        cluster.empty_out(&node).await;
        let (table, case) = (litter(&cluster, &node).await, format!("{failure:?} at write {write}"));
        failure.arm(&node, write);
        drop(node.reclaimer.reclaim().await);
        node.store_faults.clear();
        node.assert_whole().await;
        node.reclaimer.reclaim().await.expect(&case);
        assert_eq!(look(&cluster, &node).await, after, "{case}");
        assert_eq!((cluster.count("trash").await, cluster.blob_files()), (0, 0), "{case}");
        assert_eq!(node.read(&table, "data/2").await.expect(&case), b"2");
    }
}
