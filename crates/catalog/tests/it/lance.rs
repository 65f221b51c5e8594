//! Overwriting a Lance table, while writes fail and other nodes interfere.

use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema};
use catalog::lance::{Detail, Mode};
use catalog::{Caller, Error, Kind, Result, Table};
use store::testing::{Backend, Fault};

use crate::fixture::{Cluster, Node, name, plain, start};

store::on_both_stores!(
    a_failure_at_any_step_leaves_one_whole_dataset,
    a_passing_failure_is_retried,
    an_unknown_outcome_removes_neither_dataset,
    a_lost_race_is_retried_and_a_rejected_switch_removes_what_was_staged,
    a_dataset_that_reclaim_took_is_not_switched_to,
    a_write_that_an_overwrite_overtakes_is_refused,
    an_undrop_leaves_a_replaced_dataset_in_the_trash,
);

/// Creates or overwrites `t` with one column of this name.
async fn overwrite(node: &Node, column: &str) -> Result<Table> {
    let schema = Schema::new(vec![Field::new(column, DataType::Int64, true)]);
    let stream = StreamWriter::try_new(Vec::new(), &schema).unwrap().into_inner().unwrap().into();
    Ok(node
        .lance
        .create_lance(&plain(), &name("t"), Mode::Overwrite, &stream, &Default::default())
        .await?
        .table)
}

async fn column(node: &Node) -> String {
    let found = node.lance.describe_lance(&Caller::root(), &name("t"), None, Detail::Manifest).await.unwrap();
    found.manifest.unwrap().columns()[0].name.clone()
}

/// Asserts that reclaim leaves the current dataset's one manifest, and nothing else.
async fn assert_only(cluster: &Cluster, node: &Node, expected: &str) {
    cluster.reclaim_all(node).await;
    assert_eq!(column(node).await, expected);
    for (rows, count) in [("objects", 1), ("trash", 0), ("lance_leftovers", 0)] {
        assert_eq!(cluster.count(rows).await, count, "{rows}");
    }
}

async fn a_failure_at_any_step_leaves_one_whole_dataset(backend: Backend) {
    let (cluster, node) = start(backend).await;
    overwrite(&node, "old").await.unwrap();
    // Every write fails from this one on, as if the node had died: the staging, then the switch.
    for step in 0..2 {
        node.store_faults.plan(move |write| (write >= step).then_some(Fault::Before));
        assert!(matches!(overwrite(&node, "new").await, Err(Error::Unavailable(_))));
        node.store_faults.clear();
        assert_eq!((column(&node).await, cluster.count("objects").await), ("old".into(), 1 + step as i64));
        assert_only(&cluster, &node, "old").await;
    }
    overwrite(&node, "new").await.unwrap();
    node.store_faults.plan(|_| Some(Fault::Statement(4)));
    node.reclaimer.reclaim().await.unwrap_err();
    node.store_faults.clear();
    assert_only(&cluster, &node, "new").await;
    cluster.empty_out(&node).await;
}

async fn a_passing_failure_is_retried(backend: Backend) {
    let (cluster, node) = start(backend).await;
    overwrite(&node, "old").await.unwrap();
    for step in 0..2 {
        for (number, fault) in [Fault::Before, Fault::CommitLost, Fault::AnswerLost].into_iter().enumerate() {
            let new = format!("new_{step}_{number}");
            node.store_faults.once(step, fault);
            overwrite(&node, &new).await.unwrap();
            assert_only(&cluster, &node, &new).await;
        }
    }
}

async fn an_unknown_outcome_removes_neither_dataset(backend: Backend) {
    let (cluster, node) = start(backend).await;
    overwrite(&node, "old").await.unwrap();
    for (fault, winner) in [(Fault::CommitLost, "old"), (Fault::AnswerLost, "new")] {
        let mut fault = Some(fault);
        node.store_faults.plan(move |write| (write > 0).then(|| fault.take().unwrap_or(Fault::Before)));
        assert!(matches!(overwrite(&node, "new").await, Err(Error::Unknown(_))));
        node.store_faults.clear();
        assert_eq!(cluster.count("objects").await, 2);
        assert_only(&cluster, &node, winner).await;
    }
}

async fn a_lost_race_is_retried_and_a_rejected_switch_removes_what_was_staged(backend: Backend) {
    let (cluster, node) = start(backend).await;
    overwrite(&node, "old").await.unwrap();
    let rival = cluster.node().await;
    let other = rival.clone();
    node.store_faults
        .once(1, Fault::Preceded(Box::pin(async move { drop(overwrite(&other, "rival").await.unwrap()) })));
    overwrite(&node, "new").await.unwrap();
    assert_only(&cluster, &node, "new").await;

    let drops =
        async move { rival.tables.drop_table(&plain(), &name("t"), Kind::Lance, false, None).await.unwrap() };
    node.store_faults.once(1, Fault::Preceded(Box::pin(drops)));
    assert!(matches!(overwrite(&node, "late").await, Err(Error::NoTable(_))));
    assert_eq!((cluster.count("objects").await, cluster.count("lance_leftovers").await), (1, 0));
}

async fn a_dataset_that_reclaim_took_is_not_switched_to(backend: Backend) {
    let (cluster, node) = start(backend).await;
    overwrite(&node, "old").await.unwrap();
    let (other, clock) = (cluster.node().await, cluster.clock.clone());
    let reclaims = async move {
        clock.advance(other.settings().reclaim_grace * 2);
        assert_eq!(other.reclaimer.reclaim().await.unwrap().dataset_files, 1);
    };
    node.store_faults.once(1, Fault::Preceded(Box::pin(reclaims)));
    assert!(matches!(overwrite(&node, "new").await, Err(Error::Conflict(_))));
    assert_only(&cluster, &node, "old").await;
}

async fn a_write_that_an_overwrite_overtakes_is_refused(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (old, other) = (overwrite(&node, "old").await.unwrap(), cluster.node().await);
    node.store_faults
        .once(0, Fault::Preceded(Box::pin(async move { drop(overwrite(&other, "new").await.unwrap()) })));
    let key = format!("{}/_versions/2.manifest", old.document.as_ref().unwrap());
    assert!(matches!(node.put(&old, &key, b"late").await, Err(Error::Denied(_))));
    assert!(matches!(node.upload(&old, &key, b"late").await, Err(Error::Denied(_))));
    assert_only(&cluster, &node, "new").await;
}

async fn an_undrop_leaves_a_replaced_dataset_in_the_trash(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let old = overwrite(&node, "old").await.unwrap();
    // More than one transaction clears.
    let prefix = old.document.as_ref().unwrap();
    let keys: Vec<_> = (0..300).map(|number| format!("{prefix}/data/{number}")).collect();
    futures_util::future::try_join_all(keys.iter().map(|key| node.put(&old, key, b"rows"))).await.unwrap();
    let location = format!("{}/", old.dataset_location());
    overwrite(&node, "new").await.unwrap();
    let back = node.lance.register_lance(&plain(), &name("t"), &location, true, None).await;
    assert!(matches!(back, Err(Error::Invalid(cause)) if cause.contains("being removed")));
    node.tables.drop_table(&plain(), &name("t"), Kind::Lance, false, None).await.unwrap();
    assert_eq!(node.reclaimer.reclaim().await.unwrap().dataset_files, 301);
    node.tables.undrop(&plain(), &name("t"), None, &name("t")).await.unwrap();
    assert_eq!(cluster.count("trash").await, 301);
    assert_only(&cluster, &node, "new").await;
}
