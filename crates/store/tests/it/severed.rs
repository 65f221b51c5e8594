//! A real connection to PostgreSQL, cut around COMMIT.

use store::testing::{Backend, Cut, Severer, TestStore};
use store::{Error, Outcome, Store};

use crate::{insert, value_of};

async fn write_with(cut: Cut) -> (Outcome<u64, Error>, bool) {
    let test = TestStore::new(Backend::Postgres).await;
    let severer = Severer::start(&test.url().unwrap()).await;
    let store = Store::postgres(severer.url()).await.unwrap();
    severer.arm(cut);
    let outcome = store.commit(|tx| insert(tx, "a", b"").and(insert(tx, "b", b""))).await;
    // Waits for the first write's lock, so it sees how that write ended.
    let sql = "INSERT INTO meta (name, value) VALUES ('a', 'second') ON CONFLICT DO NOTHING";
    store.write(move |tx| tx.execute(sql, &[])).await.unwrap();
    (outcome, value_of(&store, "a").await == Some(vec![]))
}

#[tokio::test]
async fn a_connection_that_died_while_idle_is_replaced() {
    assert!(matches!(write_with(Cut::AtBegin).await, (Outcome::Committed(1), true)));
}

#[tokio::test]
async fn a_cut_before_commit_is_a_rejection() {
    assert!(matches!(write_with(Cut::BeforeCommit).await, (Outcome::Rejected(Error::Unavailable(_)), false)));
}

#[tokio::test]
async fn a_lost_commit_is_unknown() {
    assert!(matches!(write_with(Cut::DuringCommit).await, (Outcome::Unknown(1, _), false)));
}

#[tokio::test]
async fn a_lost_answer_is_unknown() {
    assert!(matches!(write_with(Cut::AfterCommit).await, (Outcome::Unknown(1, _), true)));
}

#[tokio::test]
async fn a_commit_still_in_flight_is_unknown() {
    assert!(matches!(write_with(Cut::LateCommit).await, (Outcome::Unknown(1, _), true)));
}
