//! Commits and renames by clients that write their own metadata.

use std::time::Duration;

use catalog::aws::Existing;
use catalog::{Caller, Error, Expected, Request, Result, Version};
use store::on_both_stores;
use store::testing::{Backend, Fault};

use crate::fixture::{self, DAY, Node, Seen, name, plain};

on_both_stores!(
    a_file_that_changes_after_it_was_validated_fails_the_swap,
    a_commit_that_lands_first_makes_the_token_stale,
    a_lost_answer_of_the_store_is_resolved,
    a_former_name_lapses_after_a_day,
    a_rename_that_loses_to_a_commit_does_not_happen,
);

const KEY: &str = "metadata/next.metadata.json";

/// The table `t`, with a copy of its document at [`KEY`].
async fn table_with_copy(node: &Node) -> Seen {
    let seen = node.create("t").await;
    node.put(&seen.table, KEY, seen.metadata.json()).await.unwrap();
    seen
}

async fn point_at_copy(node: &Node, seen: &Seen) -> Result<Version> {
    let request = Request::new(Caller::root(), None, &[KEY.as_bytes()])?;
    node.commits
        .move_pointer(request, name("t"), Expected::Token(seen.table.version_token()), seen.path(KEY))
        .await
}

async fn rename(node: &Node, seen: &Seen, to: &str) -> Result<()> {
    let location = seen.table.metadata_location().unwrap();
    node.aws.name_glue_table(&plain(), &name(to), Existing { location: &location, copied_token: None }).await
}

/// Has another node append to `t` just before the next write.
fn append_first(node: &Node, other: Node) {
    node.store_faults.once(0, Fault::Preceded(Box::pin(async move { drop(other.append("t", 1).await) })));
}

async fn a_file_that_changes_after_it_was_validated_fails_the_swap(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let seen = table_with_copy(&node).await;
    let (other, table) = (cluster.node().await, seen.table.clone());
    let overwrite = async move { drop(other.put(&table, KEY, b"not a document").await.unwrap()) };
    node.store_faults.once(0, Fault::Preceded(Box::pin(overwrite)));

    let refusal = point_at_copy(&node, &seen).await;

    assert!(matches!(&refusal, Err(Error::Conflict(why)) if why.contains("changed while")), "{refusal:?}");
    assert_eq!(node.load("t").await.unwrap().table.token, seen.table.token);
    node.assert_whole().await;
}

async fn a_commit_that_lands_first_makes_the_token_stale(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let seen = table_with_copy(&node).await;
    append_first(&node, cluster.node().await);

    let refusal = point_at_copy(&node, &seen).await;

    assert!(matches!(refusal, Err(Error::Conflict(_))), "{refusal:?}");
    assert_eq!(node.load("t").await.unwrap().snapshots(), [1]);
}

async fn a_lost_answer_of_the_store_is_resolved(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let seen = table_with_copy(&node).await;
    node.store_faults.once(0, Fault::CommitLost);
    assert!(matches!(point_at_copy(&node, &seen).await, Err(Error::Unavailable(_))));
    assert_eq!(node.load("t").await.unwrap().table.token, seen.table.token);

    node.store_faults.once(0, Fault::AnswerLost);
    let first = point_at_copy(&node, &seen).await.unwrap();

    assert_eq!(node.load("t").await.unwrap().table.version_token(), first.token);
    assert_eq!(point_at_copy(&cluster.node().await, &seen).await.unwrap(), first);
}

async fn a_former_name_lapses_after_a_day(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let (seen, minute) = (node.create("t").await, Duration::from_secs(60));
    rename(&node, &seen, "u").await.unwrap();

    cluster.clock.advance(DAY - minute);
    node.aws.drop_glue_table(&plain(), &name("t")).await.unwrap();
    cluster.clock.advance(minute);
    assert!(matches!(node.aws.drop_glue_table(&plain(), &name("t")).await, Err(Error::NoTable(_))));
    assert!(matches!(rename(&node, &seen, "u").await, Err(Error::Exists(_))));

    rename(&node, &seen, "v").await.unwrap();
    assert_eq!(cluster.count("former_names").await, 1);
    assert_eq!(node.load("v").await.unwrap().table.id, seen.table.id);
}

async fn a_rename_that_loses_to_a_commit_does_not_happen(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let seen = node.create("t").await;
    append_first(&node, cluster.node().await);

    assert!(matches!(rename(&node, &seen, "u").await, Err(Error::Exists(_))));

    assert_eq!(node.load("t").await.unwrap().snapshots(), [1]);
    assert_eq!(cluster.count("former_names").await, 0);
}
