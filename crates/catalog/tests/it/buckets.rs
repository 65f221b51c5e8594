//! A table bucket is created and deleted whole or not at all, whatever fails and whoever races.

use catalog::aws::{Options, StorageClass, Subject, Tags};
use catalog::{BucketName, Caller, Error, Kind, Request, Result, TableName};
use store::on_both_stores;
use store::testing::{Backend, Fault};

use crate::fixture::{self, Cluster, Node, keyed, name, namespace, plain};

on_both_stores!(
    a_create_is_whole_whichever_step_fails,
    a_delete_is_whole_whichever_step_fails,
    an_outcome_that_stays_unknown_is_learnt_by_a_resend,
    a_create_inside_that_lands_first_stops_the_delete,
    what_comes_after_the_delete_leaves_no_trace,
);

fn lake() -> BucketName {
    BucketName::parse("lake")
}

fn in_lake(table: &str) -> TableName {
    TableName { bucket: lake(), ..name(table) }
}

fn tags() -> Tags {
    [("a".into(), "1".into()), ("b".into(), "2".into())].into()
}

/// With three attributes.
async fn create(node: &Node, request: &Request) -> Result<String> {
    let options =
        Options { encryption: None, storage_class: Some(StorageClass::IntelligentTiering), tags: tags() };
    node.buckets.create_bucket(request, "lake", &options).await
}

async fn create_namespace(node: &Node) -> Result<()> {
    node.aws.create_aws_namespace(&plain(), &lake(), "n", &Default::default()).await
}

async fn tear_down(node: Node) {
    node.namespaces.drop_namespace(&plain(), &lake(), &namespace("n")).await.unwrap();
    node.buckets.delete_bucket(&plain(), &lake()).await.unwrap();
}

/// The numbers of buckets beside the default one, of attributes, and of tables that are not purged.
async fn rows(cluster: &Cluster) -> [i64; 3] {
    let tables = cluster.count("tables WHERE state <> 'purged'").await;
    [cluster.count("buckets").await - 1, cluster.count("attributes").await, tables]
}

/// Fails `change` before it runs, at its COMMIT, and then at each of its statements, until none is left to
/// fail and it applies. Each failure must be reported, and must leave the rows as they were.
async fn fail_each_step<T>(cluster: &Cluster, node: &Node, change: impl AsyncFn() -> Result<T>) {
    let before = rows(cluster).await;
    let faults =
        [Fault::Before, Fault::Full, Fault::CommitLost].into_iter().chain((0..).map(Fault::Statement));
    for (step, fault) in faults.enumerate() {
        node.store_faults.once(0, fault);
        let Err(error) = change().await else {
            assert!(step > 6, "only {step} steps failed");
            return;
        };
        assert!(matches!(error, Error::Unavailable(_) | Error::Full), "step {step}: {error:?}");
        assert_eq!(rows(cluster).await, before, "step {step}");
    }
}

async fn a_create_is_whole_whichever_step_fails(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    fail_each_step(&cluster, &node, async || create(&node, &plain()).await).await;
    assert_eq!(rows(&cluster).await, [1, 3, 0]);
    assert_eq!(node.configuration.tags(&Caller::root(), &Subject::Bucket(lake())).await.unwrap(), tags());
}

async fn a_delete_is_whole_whichever_step_fails(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    create(&node, &plain()).await.unwrap();
    create_namespace(&node).await.unwrap();
    for (table, staged) in [("staged", true), ("dropped", false)] {
        let new = fixture::new_table(table, staged, serde_json::json!({}));
        node.iceberg.create_table(&plain(), &in_lake(table), &new).await.unwrap();
    }
    node.tables.drop_table(&plain(), &in_lake("dropped"), Kind::Iceberg, true, None).await.unwrap();
    node.namespaces.drop_namespace(&plain(), &lake(), &namespace("n")).await.unwrap();
    assert_eq!(rows(&cluster).await, [1, 3, 2]);

    fail_each_step(&cluster, &node, async || node.buckets.delete_bucket(&plain(), &lake()).await).await;

    assert_eq!(rows(&cluster).await, [0, 0, 0]);
    cluster.reclaim_all(&node).await;
    assert_eq!((cluster.count("tables").await, cluster.count("objects").await), (0, 0));
}

async fn an_outcome_that_stays_unknown_is_learnt_by_a_resend(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    node.store_faults.once(0, Fault::AnswerLost);
    create(&node, &plain()).await.unwrap();

    node.store_faults.plan(|write| Some(if write == 0 { Fault::AnswerLost } else { Fault::Before }));
    let outcome = node.buckets.delete_bucket(&keyed("delete"), &lake()).await;
    assert!(matches!(outcome, Err(Error::Unknown(_))), "{outcome:?}");
    node.store_faults.clear();

    create(&node, &plain()).await.unwrap();
    node.buckets.delete_bucket(&keyed("delete"), &lake()).await.unwrap();
    assert_eq!(rows(&cluster).await, [1, 3, 0], "the resend spares the new bucket of that name");
}

async fn a_create_inside_that_lands_first_stops_the_delete(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let other = cluster.node().await;
    create(&node, &plain()).await.unwrap();

    node.store_faults
        .once(0, Fault::Preceded(Box::pin(async move { create_namespace(&other).await.unwrap() })));
    let refusal = node.buckets.delete_bucket(&plain(), &lake()).await;

    assert!(matches!(refusal, Err(Error::NotEmpty(_))), "{refusal:?}");
    node.namespaces.load_namespace(&Caller::root(), &lake(), &namespace("n")).await.unwrap();
    assert_eq!(rows(&cluster).await, [1, 3, 0]);
}

/// Each of these has found the bucket, and been authorised, before it goes.
async fn what_comes_after_the_delete_leaves_no_trace(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let (other, root) = (cluster.node().await, Caller::root());
    for step in 0..4 {
        create(&node, &plain()).await.unwrap();
        create_namespace(&node).await.unwrap();
        node.store_faults.once(0, Fault::Preceded(Box::pin(tear_down(other.clone()))));
        let refusal = match step {
            0 => node.aws.create_aws_namespace(&plain(), &lake(), "late", &tags()).await,
            1 => {
                node.aws.create_aws_table(&plain(), &in_lake("t"), None, &Options::default()).await.map(drop)
            }
            2 => node.configuration.tag(&root, &Subject::Bucket(lake()), tags()).await,
            _ => node.configuration.set_storage_class(&root, &lake(), StorageClass::Standard).await,
        };
        assert!(
            matches!(refusal, Err(Error::NoBucket(_) | Error::NoNamespace(_))),
            "step {step}: {refusal:?}"
        );
        assert_eq!(rows(&cluster).await, [0, 0, 0], "step {step}");
    }
}
