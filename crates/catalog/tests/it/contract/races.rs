//! Two nodes on one database: they share no queue, so only the store keeps them apart.

use catalog::{BucketName, Caller, Error, Kind, Table};
use futures_util::future::{join, join_all};
use serde_json::json;
use store::testing::Backend;

use super::{before_next_write, drop_t};
use crate::fixture::{Commit, keyed, name, namespace, new_table, plain, start};

store::on_both_stores!(
    racing_appends_have_one_winner,
    racing_writers_lose_no_append,
    a_swap_that_loses_is_worked_out_anew,
    a_stale_token_and_a_missing_table_are_different_answers,
    a_drop_during_a_swap_is_not_undone,
    a_commit_never_lands_in_the_next_table_of_its_name,
    a_transaction_that_loses_one_table_changes_none,
    crossed_transactions_both_apply,
    a_delete_judged_before_a_commit_is_judged_again,
    a_commit_whose_list_is_deleted_first_is_refused,
    a_namespace_is_dropped_or_gets_the_table,
    racing_creates_have_one_winner,
    replaced_properties_are_never_mixed,
    twins_in_flight_apply_once,
    a_create_without_a_uuid_is_never_taken_for_a_resend,
);

/// The number of documents that commits have written.
fn commits(table: &Table) -> u32 {
    table.document.as_ref().unwrap()["metadata/".len()..][..5].parse().unwrap()
}

async fn racing_appends_have_one_winner(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let b = cluster.node().await;
    a.create("t").await;
    let mut winners = Vec::new();
    for id in [10, 20, 30, 40] {
        let (first, second) = (a.prepare("t", id).await, b.prepare("t", id + 1).await);
        winners.push(match join(a.send(&first.commit), b.send(&second.commit)).await {
            (Ok(_), Err(Error::Conflict(_))) => id,
            (Err(Error::Conflict(_)), Ok(_)) => id + 1,
            (first, second) => panic!("not one winner: {:?}, {:?}", first.err(), second.err()),
        });
    }
    assert_eq!(b.load("t").await.unwrap().snapshots(), winners);
}

async fn racing_writers_lose_no_append(backend: Backend) {
    let (cluster, first) = start(backend).await;
    first.create("t").await;
    let writer = async |number: i64| {
        let (node, mut acknowledged) = (cluster.node().await, Vec::new());
        for id in (1000 * number).. {
            match node.send(&node.prepare("t", id).await.commit).await {
                Ok(_) => acknowledged.push(id),
                Err(error) => assert!(matches!(error, Error::Conflict(_)), "{error}"),
            }
            if acknowledged.len() == 4 {
                break;
            }
        }
        acknowledged
    };
    let acknowledged = join_all((1..=3).map(writer)).await.concat();
    let seen = first.load("t").await.unwrap();
    let head = seen.metadata.current_snapshot().unwrap().id;
    let mut line: Vec<i64> = seen.metadata.ancestors(head).map(|snapshot| snapshot.id).collect();
    line.sort_unstable();
    assert_eq!(line, acknowledged);
    first.assert_whole().await;
}

async fn a_swap_that_loses_is_worked_out_anew(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, seen) = (cluster.node().await, a.create("t").await);
    let rival = seen.set_property("b", "1");
    before_next_write(&a, async move { drop(b.send(&rival).await.unwrap()) });
    let after = a.send(&seen.set_property("a", "1")).await.unwrap();
    assert_eq!([after.metadata.property("a"), after.metadata.property("b")], [Some("1"); 2]);
    assert_eq!(a.keys(&seen.table).await.unwrap().len(), 3, "the lost try left a document");
}

async fn a_stale_token_and_a_missing_table_are_different_answers(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let b = cluster.node().await;
    let rename = async |token: String| {
        a.tables.rename(&plain(), Kind::Iceberg, &name("t"), (&namespace("n"), "u"), Some(&token)).await
    };

    let (rival, token) = (b.clone(), a.create("t").await.table.version_token());
    before_next_write(&a, async move { drop(rival.append("t", 1).await) });
    assert!(matches!(rename(token).await, Err(Error::Conflict(_))));

    let token = a.load("t").await.unwrap().table.version_token();
    before_next_write(&a, async move { drop_t(&b).await });
    assert!(matches!(rename(token).await, Err(Error::NoTable(_))));
}

async fn a_drop_during_a_swap_is_not_undone(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let b = cluster.node().await;
    a.create("t").await;
    let append = a.prepare("t", 1).await;
    before_next_write(&a, async move { drop_t(&b).await });
    assert!(matches!(a.send(&append.commit).await, Err(Error::NoTable(_))));
    assert!(matches!(a.load("t").await, Err(Error::NoTable(_))));
    a.tables.undrop(&plain(), &name("t"), None, &name("t")).await.unwrap();
    assert_eq!(a.load("t").await.unwrap().snapshots().len(), 0);
}

async fn a_commit_never_lands_in_the_next_table_of_its_name(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let b = cluster.node().await;
    a.create("t").await;
    // Like ClickHouse, it does not name the table's UUID.
    let mut commit = a.prepare("t", 1).await.commit;
    commit.body["requirements"].as_array_mut().unwrap().remove(0);
    before_next_write(&a, async move {
        drop_t(&b).await;
        b.create("t").await;
    });
    assert!(matches!(a.send(&commit).await, Err(Error::NoTable(_))));
    assert!(matches!(a.send(&commit).await, Err(Error::Invalid(_))));
    assert_eq!(commits(&a.load("t").await.unwrap().table), 0);
}

async fn a_transaction_that_loses_one_table_changes_none(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let tables = [a.create("t").await, a.create("u").await];
    // Tables are swapped in the order of their ids, so either may have been written when the other fails.
    for (id, lost) in [(10, "t"), (20, "u")] {
        let both = [a.prepare("t", id).await.commit, a.prepare("u", id).await.commit];
        let b = cluster.node().await;
        before_next_write(&a, async move { drop(b.append(lost, id + 1).await) });
        assert!(matches!(a.send_all(&both).await, Err(Error::Conflict(_))));
    }
    for (seen, only) in tables.iter().zip([11, 21]) {
        assert_eq!(a.load(&seen.table.name).await.unwrap().snapshots(), [only]);
    }
}

async fn crossed_transactions_both_apply(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, t, u) = (cluster.node().await, a.create("t").await, a.create("u").await);
    for value in ["1", "2", "3"] {
        let forth = [t.set_property("a", value), u.set_property("a", value)];
        let back = [u.set_property("b", value), t.set_property("b", value)];
        let (first, second) = join(a.send_all(&forth), b.send_all(&back)).await;
        first.and(second).unwrap();
    }
    for table in ["t", "u"] {
        assert_eq!(commits(&a.load(table).await.unwrap().table), 6);
    }
}

async fn a_delete_judged_before_a_commit_is_judged_again(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, table) = (cluster.node().await, a.create("t").await.table);
    let append = a.prepare("t", 1).await;
    let commit = append.commit.clone();
    before_next_write(&a, async move { drop(b.send(&commit).await.unwrap()) });
    let outcomes = a.delete_all(&table, &append.files()).await.unwrap();
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::Denied(_)))), "{outcomes:?}");
    assert_eq!(cluster.count("trash").await, 0);
}

async fn a_commit_whose_list_is_deleted_first_is_refused(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, table) = (cluster.node().await, a.create("t").await.table);
    let append = a.prepare("t", 1).await;
    before_next_write(&a, async move { b.delete(&table, &append.list).await.unwrap() });
    assert!(matches!(a.send(&append.commit).await, Err(Error::Invalid(_))));
    assert_eq!(a.load("t").await.unwrap().snapshots().len(), 0);
}

async fn a_namespace_is_dropped_or_gets_the_table(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, bucket, n) = (cluster.node().await, BucketName::default(), namespace("n"));
    let create =
        async || a.iceberg.create_table(&plain(), &name("t"), &new_table("t", false, json!({}))).await;

    let rival = b.clone();
    before_next_write(&a, async move {
        rival.namespaces.drop_namespace(&plain(), &BucketName::default(), &namespace("n")).await.unwrap();
    });
    assert!(matches!(create().await, Err(Error::NoNamespace(_))));

    for _ in 0..10 {
        a.namespaces.create_namespace(&plain(), &bucket, &n, &Default::default()).await.unwrap();
        match join(create(), b.namespaces.drop_namespace(&plain(), &bucket, &n)).await {
            (Err(Error::NoNamespace(_)), Ok(())) => {}
            (Ok(_), Err(Error::NotEmpty(_))) => {
                drop_t(&a).await;
                a.namespaces.drop_namespace(&plain(), &bucket, &n).await.unwrap();
            }
            (created, dropped) => panic!("not one winner: {:?}, {dropped:?}", created.err()),
        }
    }

    a.namespaces.create_namespace(&plain(), &bucket, &n, &Default::default()).await.unwrap();
    before_next_write(&a, async move { drop(b.create("t").await) });
    assert!(matches!(a.namespaces.drop_namespace(&plain(), &bucket, &n).await, Err(Error::NotEmpty(_))));
}

async fn racing_creates_have_one_winner(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let b = cluster.node().await;
    before_next_write(&a, async move { drop(b.create("t").await) });
    let created = a.iceberg.create_table(&plain(), &name("t"), &new_table("t", false, json!({}))).await;
    assert!(matches!(created, Err(Error::Exists(_))));
    assert_eq!([cluster.count("tables").await, cluster.count("objects").await], [1, 1]);
}

async fn twins_in_flight_apply_once(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let (b, seen) = (cluster.node().await, a.create("t").await);
    // On one node, on two at once, and on two with the second overtaking the first.
    for (id, twin) in [(1, &a), (2, &b)] {
        let commit = a.prepare("t", id).await.commit;
        let (first, second) = join(a.send(&commit), twin.send(&commit)).await;
        assert_eq!(first.unwrap().table.token, second.unwrap().table.token);
    }
    let commit = seen.set_property("k", "first").keyed("key");
    let (rival, twin, later) = (b.clone(), commit.clone(), seen.set_property("k", "later"));
    before_next_write(&a, async move {
        rival.send(&twin).await.unwrap();
        rival.send(&later).await.unwrap();
    });
    let after = a.send(&commit).await.unwrap();
    assert_eq!((after.metadata.property("k"), commits(&after.table)), (Some("later"), 4));

    // The twin of a drop does not drop the table that has taken the name.
    before_next_write(&a, async move {
        b.tables.drop_table(&keyed("drop"), &name("t"), Kind::Iceberg, false, None).await.unwrap();
        b.create("t").await;
    });
    a.tables.drop_table(&keyed("drop"), &name("t"), Kind::Iceberg, false, None).await.unwrap();
    a.tables.describe(&Caller::root(), &name("t"), Kind::Iceberg).await.unwrap();
}

async fn a_create_without_a_uuid_is_never_taken_for_a_resend(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    let create = Commit::create("t", None);
    let first = node.send(&create).await.unwrap().table.id;
    drop_t(&node).await;
    node.send(&create).await.unwrap();
    assert_ne!(node.load("t").await.unwrap().table.id, first);
}

async fn replaced_properties_are_never_mixed(backend: Backend) {
    let (cluster, a) = start(backend).await;
    let only = |key: &str| metadata::Properties::from([(key.to_owned(), "1".to_owned())]);
    let (b, bucket, name) = (cluster.node().await, BucketName::default(), namespace("n"));
    let rival = (bucket.clone(), name.clone(), only("b"));
    before_next_write(&a, async move {
        b.namespaces.replace_namespace_properties(&plain(), &rival.0, &rival.1, &rival.2).await.unwrap();
    });
    a.namespaces.replace_namespace_properties(&plain(), &bucket, &name, &only("a")).await.unwrap();
    assert_eq!(
        a.namespaces.load_namespace(&Caller::root(), &bucket, &name).await.unwrap().properties,
        only("a")
    );
}
