//! The database's answer is lost, and the fence finds out what happened.

use catalog::Error;
use store::Store;
use store::testing::{Backend, Cut, Fault, Severer};

use crate::fixture::{AGES, DAY, start};

store::on_both_stores!(
    a_fence_is_tried_again,
    a_failed_fence_says_unknown_and_keeps_everything,
    a_resend_is_recognised_for_a_day,
);

/// Cuts a commit's real connection, and gives its answer and whether it applied. A resend then succeeds.
async fn commit_with(cut: Cut) -> (Option<Error>, bool) {
    let (cluster, other) = start(Backend::Postgres).await;
    let severer = Severer::start(&cluster.test.url().unwrap()).await;
    let node = cluster.node_on(&Store::postgres(severer.url()).await.unwrap()).await;
    node.create("t").await;
    let commit = node.prepare("t", 1).await.commit;
    severer.arm(cut);
    let failure = node.send(&commit).await.err();
    severer.ended().await;
    let applied = other.load("t").await.unwrap().snapshots() == [1];
    assert_eq!(node.send(&commit).await.unwrap().snapshots(), [1]);
    other.assert_whole().await;
    (failure, applied)
}

#[tokio::test]
async fn a_commit_that_is_cut_off_at_its_start_goes_over_another_connection() {
    assert!(matches!(commit_with(Cut::AtBegin).await, (None, true)));
}

#[tokio::test]
async fn a_commit_that_never_arrives_is_fenced_off() {
    assert!(matches!(commit_with(Cut::DuringCommit).await, (Some(Error::Unavailable(_)), false)));
}

#[tokio::test]
async fn a_commit_whose_answer_never_arrives_is_acknowledged() {
    assert!(matches!(commit_with(Cut::AfterCommit).await, (None, true)));
}

/// Only looking for its record would have found none.
#[tokio::test]
async fn a_commit_that_arrives_late_is_waited_for() {
    assert!(matches!(commit_with(Cut::LateCommit).await, (None, true)));
}

/// Its record goes with COMMIT, so here the fence is first.
#[tokio::test]
async fn a_commit_whose_record_arrives_after_the_fence_does_not_apply() {
    assert!(matches!(commit_with(Cut::LateBatch).await, (Some(Error::Unavailable(_)), false)));
}

fn lost(applies: bool) -> Fault {
    if applies { Fault::AnswerLost } else { Fault::CommitLost }
}

async fn a_fence_is_tried_again(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    node.create("t").await;
    for (id, applies, fence_applies) in
        [(1, true, true), (2, true, false), (3, false, true), (4, false, false)]
    {
        let commit = node.prepare("t", id).await.commit;
        node.store_faults.plan(move |write| [applies, fence_applies].get(write as usize).copied().map(lost));
        let answer = node.send(&commit).await.map(drop);
        assert_eq!(node.store_faults.clear(), 3);
        assert!(matches!((applies, &answer), (true, Ok(())) | (false, Err(Error::Unavailable(_)))));
        assert_eq!(node.load("t").await.unwrap().snapshots().contains(&id), applies);
    }
}

async fn a_failed_fence_says_unknown_and_keeps_everything(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    for (id, applies) in [(1, true), (2, false)] {
        let append = node.prepare("t", id).await;
        node.store_faults.plan(move |write| Some(if write == 0 { lost(applies) } else { Fault::Before }));
        assert!(matches!(node.send(&append.commit).await, Err(Error::Unknown(_))));
        node.store_faults.clear();
        assert_eq!(node.load("t").await.unwrap().snapshots().contains(&id), applies);
        // DuckDB now deletes its data file, and a proxy sends the commit again.
        assert_eq!(node.delete(&table, &append.data).await.is_err(), applies);
        assert_eq!(node.send(&append.commit).await.unwrap().snapshots().len() as i64, id);
    }
    cluster.reclaim_all(&node).await;
    node.assert_whole().await;
}

async fn a_resend_is_recognised_for_a_day(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let table = node.create("t").await.table;
    cluster.clock.advance(AGES);
    let append = node.append("t", 1).await;
    cluster.clock.advance(DAY - DAY / 24);
    node.reclaimer.reclaim().await.unwrap();
    assert_eq!(node.send(&append.commit).await.unwrap().snapshots(), [1]);

    cluster.clock.advance(DAY / 12);
    node.reclaimer.reclaim().await.unwrap();
    assert!(matches!(node.send(&append.commit).await, Err(Error::Conflict(_))));
    assert!(matches!(node.delete(&table, &append.data).await, Err(Error::Denied(_))));
}
