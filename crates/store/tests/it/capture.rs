//! The changed rows that a continuous backup is told of.

use floeberg_store::{Capture, Cell, Error, Mark, Store, Tx};
use tempfile::TempDir;

async fn captured() -> (TempDir, Store, Capture) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::sqlite(&dir.path().join("db")).await.unwrap();
    let capture = store.capture().await.unwrap().unwrap();
    (dir, store, capture)
}

async fn run(store: &Store, sql: &'static str) -> u64 {
    store.write(move |tx| tx.execute(sql, &[])).await.unwrap()
}

#[tokio::test]
async fn a_cut_has_the_committed_changes_and_a_snapshot_that_stands_still() {
    let (_dir, store, capture) = captured().await;
    assert_eq!(run(&store, "INSERT INTO meta VALUES ('a', X'01'), ('b', X'01'), ('c', X'01')").await, 3);
    let first = capture.cut(Mark::default()).await.unwrap().mark;
    let undone = |tx: &mut Tx| tx.execute("DELETE FROM meta", &[]).and(Err::<(), _>(Error::Full));
    store.write(undone).await.unwrap_err();
    assert!(!capture.has_changes(first).await.unwrap());

    run(&store, "UPDATE meta SET name = 'd' WHERE name = 'a'").await;
    run(&store, "UPDATE meta SET value = X'02' WHERE name = 'b'").await;
    // A cut that was not shipped leaves its changes to the next.
    drop(capture.cut(first).await.unwrap());
    let mut cut = capture.cut(first).await.unwrap();
    run(&store, "DELETE FROM meta").await;

    let key = |name: &str| vec![Cell::Bytes(name.into())];
    let changes: Vec<_> = cut.changes.unwrap().into_iter().map(|it| (it.key, it.inserted)).collect();
    assert_eq!(changes, [(key("a"), false), (key("b"), false), (key("d"), true)]);
    let rows = cut.snapshot.read(|tx| tx.value::<i64>("SELECT COUNT(*) FROM meta", &[]));
    assert_eq!(rows.unwrap(), Some(3));
    assert_eq!(capture.cut(cut.mark).await.unwrap().changes.unwrap().len(), 3);
}

#[tokio::test]
async fn more_changes_than_are_remembered_are_reported_as_unknown() {
    let (_dir, store, capture) = captured().await;
    let sql = "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 502000)
        INSERT INTO meta SELECT i, X'' FROM n";
    run(&store, sql).await;
    let kept = store.write(|tx| tx.value::<i64>("SELECT COUNT(*) FROM temp.captured", &[])).await;
    assert!(kept.unwrap() < Some(502_000));
    let cut = capture.cut(Mark::default()).await.unwrap();
    assert!(cut.changes.is_none());
    run(&store, "DELETE FROM meta WHERE name = '7'").await;
    assert_eq!(capture.cut(cut.mark).await.unwrap().changes.unwrap().len(), 1);
}
