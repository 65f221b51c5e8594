//! SQLite's log under a steady stream of writes and reads.

use futures_util::future::join_all;
use store::testing::{Backend, TestStore};

use crate::{insert, value_of};

#[tokio::test(flavor = "multi_thread")]
async fn the_log_stays_short_and_loses_nothing() {
    const ROWS: u8 = 100;
    let test = TestStore::new(Backend::Sqlite).await;
    let size = |suffix: &str| {
        let files = test.directory.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.to_string_lossy().ends_with(suffix))
            .map(|path| path.metadata().unwrap().len())
            .sum::<u64>()
    };
    test.store.write(|tx| insert(tx, "first", b"1")).await.unwrap();
    let write = async |writer| {
        for row in 0..ROWS {
            test.store
                .write(move |tx| insert(tx, &format!("{writer} {row}"), &[row; 250_000]))
                .await
                .unwrap();
            assert_eq!(value_of(&test.store, "first").await, Some(b"1".into()));
        }
    };
    join_all((0..4).map(write)).await;
    assert!(size("-wal") < size(".db"), "most of 100 MB has left the log");

    let sql = "SELECT COUNT(*) FROM meta WHERE LENGTH(value) = 250000";
    let other = test.reopen().await.unwrap();
    assert_eq!(other.scan(move |tx| tx.value::<i64>(sql, &[])).await.unwrap(), Some(4 * i64::from(ROWS)));
    assert_eq!(
        other.scan(|tx| tx.value::<String>("PRAGMA integrity_check", &[])).await.unwrap().unwrap(),
        "ok"
    );
}
