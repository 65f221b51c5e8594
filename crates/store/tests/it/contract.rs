use futures_util::future::join_all;
use store::testing::{Backend, Fault, Faults, TestStore};
use store::{Error, Outcome, Row, SCHEMA_VERSION, params};
use uuid::Uuid;

use crate::{insert, value_of};

store::on_both_stores!(
    values_come_back_as_they_went_in,
    a_refusal_undoes_only_its_own_writes,
    a_failed_statement_fails_the_transaction,
    a_statement_that_is_not_waited_for_can_fail_the_transaction,
    answers_may_be_taken_in_any_order,
    a_lookup_may_need_more_than_it_asked_at_first,
    constraints_are_told_apart,
    conditional_increments_lose_nothing,
    opposite_lock_orders_both_succeed,
    bytes_sort_as_bytes,
    reads_cannot_write,
    a_newer_schema_is_refused,
    an_unknown_outcome_keeps_the_result,
);

async fn values_come_back_as_they_went_in(backend: Backend) {
    let test = TestStore::new(backend).await;
    let (id, odd) = (Uuid::new_v4(), "'); DROP TABLE meta; -- é?1");
    let sql = "INSERT INTO buckets (id, account, region, name, created_at) VALUES (?1, ?3, ?3, ?2, ?4)";
    test.store.write(move |tx| tx.execute(sql, params![id, b"\0\xff", odd, i64::MIN])).await.unwrap();
    let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?, row.take()?, row.take()?));
    let sql = "SELECT id, account, name, created_at, NULL FROM buckets";
    let found = test.reopen().await.unwrap().scan(move |tx| tx.one(sql, &[], read)).await.unwrap();
    assert_eq!(found, Some((id, odd.to_owned(), b"\0\xff".to_vec(), i64::MIN, None::<i64>)));
}

async fn a_refusal_undoes_only_its_own_writes(backend: Backend) {
    let test = TestStore::new(backend).await;
    let write = |number: u32| {
        test.store.write(move |tx| {
            insert(tx, &format!("n{number}"), b"")?;
            if number % 2 == 1 { Err(Error::Full) } else { Ok(()) }
        })
    };
    let kept = join_all((0..40).map(write)).await.iter().filter(|result| result.is_ok()).count();
    let count = test.store.read(|tx| tx.value::<i64>("SELECT COUNT(*) FROM meta", &[])).await.unwrap();
    assert_eq!((kept, count), (20, Some(20)));
    assert_eq!((value_of(&test.store, "n2").await, value_of(&test.store, "n3").await), (Some(vec![]), None));
}

async fn a_failed_statement_fails_the_transaction(backend: Backend) {
    let test = TestStore::new(backend).await;
    let swallowed = test.store.write(|tx| {
        insert(tx, "a", b"1")?;
        Ok::<_, Error>(insert(tx, "a", b"2").is_err())
    });
    assert!(matches!(swallowed.await, Err(Error::Duplicate(_))));
    assert_eq!(value_of(&test.store, "a").await, None);
}

async fn a_statement_that_is_not_waited_for_can_fail_the_transaction(backend: Backend) {
    let test = TestStore::new(backend).await;
    for waits_first in [false, true] {
        let twice = test.store.write(move |tx| {
            waits_first.then(|| insert(tx, "b", b"")).transpose()?;
            (0..2).try_for_each(|_| tx.send("INSERT INTO meta (name, value) VALUES ('a', '')", &[]).map(drop))
        });
        assert!(matches!(twice.await, Err(Error::Duplicate(_))));
        assert_eq!((value_of(&test.store, "a").await, value_of(&test.store, "b").await), (None, None));
    }
}

/// There are more than are sent at a time, and more bytes than a socket holds in either direction.
async fn answers_may_be_taken_in_any_order(backend: Backend) {
    let test = TestStore::new(backend).await;
    let sql = "INSERT INTO meta (name, value) VALUES (?1, ?2) RETURNING name, value";
    let write = move |tx: &mut store::Tx| {
        let ask = |number: u32| tx.ask(sql, params![number.to_string(), [7; 4000]], Row::take::<String>);
        let asked: Vec<_> = (0..5000).map(ask).collect::<Result<_, _>>()?;
        asked.into_iter().rev().map(|it| it.one(tx)).collect::<Result<Vec<_>, Error>>()
    };
    let expected = Vec::from_iter((0..5000).rev().map(|number| Some(number.to_string())));
    assert_eq!(test.store.write(write).await.unwrap(), expected);
}

async fn a_lookup_may_need_more_than_it_asked_at_first(backend: Backend) {
    let test = TestStore::new(backend).await;
    test.store.write(|tx| insert(tx, "a", b"b").and(insert(tx, "b", b"c"))).await.unwrap();
    for (steps, expected) in [(0, "a"), (1, "b"), (2, "c")] {
        let follow = move |tx: &mut store::Tx| {
            (0..steps).try_fold("a".to_owned(), |name, _| {
                Ok::<_, Error>(tx.value("SELECT value FROM meta WHERE name = ?1", params![name])?.unwrap())
            })
        };
        assert_eq!(test.store.lookup(follow).await.unwrap(), expected);
    }
}

async fn constraints_are_told_apart(backend: Backend) {
    let test = TestStore::new(backend).await;
    let sql = "INSERT INTO namespaces (bucket, path, id, created_at, created_by) VALUES (?1, ?1, ?1, 0, '')";
    let orphan = test.store.write(move |tx| tx.execute(sql, params![Uuid::nil()])).await;
    assert!(matches!(orphan, Err(Error::Reference(_))), "{orphan:?}");
    let misspelt = test.store.write(|tx| tx.execute("UPDATE nothing_here SET a = 1", &[])).await;
    assert!(matches!(misspelt, Err(Error::Unexpected(_))), "{misspelt:?}");
}

async fn conditional_increments_lose_nothing(backend: Backend) {
    let test = TestStore::new(backend).await;
    test.store.write(|tx| insert(tx, "count", &[0])).await.unwrap();
    let increment = async |_| {
        let mut done = 0;
        while done < 10 {
            let old = value_of(&test.store, "count").await.unwrap();
            let sql = "UPDATE meta SET value = ?2 WHERE name = 'count' AND value = ?1";
            done += test.store.write(move |tx| tx.execute(sql, params![old, [old[0] + 1]])).await.unwrap();
        }
    };
    join_all((0..5).map(increment)).await;
    assert_eq!(value_of(&test.store, "count").await, Some(vec![50]));
}

async fn opposite_lock_orders_both_succeed(backend: Backend) {
    let test = TestStore::new(backend).await;
    test.store.write(|tx| insert(tx, "a", b"").and(insert(tx, "b", b""))).await.unwrap();
    let write = |order: [&'static str; 2]| {
        test.store.write(move |tx| {
            for name in order {
                tx.exists("SELECT 1 FROM meta WHERE name = ?1 FOR UPDATE", params![name])?;
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
            insert(tx, &order.concat(), b"")
        })
    };
    assert_eq!(tokio::try_join!(write(["a", "b"]), write(["b", "a"])).unwrap(), (1, 1));
}

async fn bytes_sort_as_bytes(backend: Backend) {
    let test = TestStore::new(backend).await;
    let sorted = ["10", "9", "B", "a", "a-b", "a/b", "a0", "é"];
    let fill = move |tx: &mut store::Tx| {
        sorted.iter().rev().try_for_each(|it| insert(tx, it, it.as_bytes()).map(drop))
    };
    test.store.write(fill).await.unwrap();
    let listed =
        test.store.scan(|tx| tx.all("SELECT value FROM meta ORDER BY value", &[], Row::take::<String>));
    assert_eq!(listed.await.unwrap(), sorted);
}

async fn reads_cannot_write(backend: Backend) {
    let test = TestStore::new(backend).await;
    assert!(test.store.read(|tx| insert(tx, "a", b"")).await.is_err());
    assert_eq!(value_of(&test.store, "a").await, None);
}

async fn a_newer_schema_is_refused(backend: Backend) {
    let test = TestStore::new(backend).await;
    let sql = "INSERT INTO schema_versions (version) VALUES (?1)";
    test.store.write(move |tx| tx.execute(sql, params![SCHEMA_VERSION + 1])).await.unwrap();
    let refusal = test.reopen().await.err().unwrap();
    assert!(matches!(refusal, Error::NewerSchema { found, .. } if found == SCHEMA_VERSION + 1));
    assert!(matches!(test.store.check_schema().await, Err(Error::NewerSchema { .. })));
    if test.store.is_shared() {
        assert!(matches!(test.store.write(|tx| insert(tx, "a", b"")).await, Err(Error::NewerSchema { .. })));
        assert_eq!(value_of(&test.store, "a").await, None);
    }
}

async fn an_unknown_outcome_keeps_the_result(backend: Backend) {
    let (test, faults) = (TestStore::new(backend).await, Faults::default());
    let store = faults.attach(&test.store);
    for (fault, name, applied) in [(Fault::CommitLost, "a", false), (Fault::AnswerLost, "b", true)] {
        faults.once(0, fault);
        assert!(matches!(store.commit(move |tx| insert(tx, name, b"")).await, Outcome::Unknown(1, _)));
        assert_eq!(value_of(&store, name).await.is_some(), applied);
    }
}

#[tokio::test]
async fn compacting_sqlite_returns_the_space() {
    let test = TestStore::new(Backend::Sqlite).await;
    let size = || -> u64 {
        test.directory.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
    };
    test.store.write(|tx| insert(tx, "large", &vec![7; 20 << 20])).await.unwrap();
    test.store.write(|tx| tx.execute("DELETE FROM meta", &[])).await.unwrap();
    assert!(size() > 20 << 20);
    test.store.compact().await.unwrap();
    assert!(size() < 1 << 20, "{} bytes are left", size());
}
