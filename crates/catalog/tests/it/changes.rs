//! Every change has one record, written with it, and a reader misses none.

use std::time::Duration;

use catalog::access::EntityName;
use catalog::log::{Author, Record};
use catalog::{BucketName, Caller, Clock, Kind, PolicyHolder, Request};
use futures_util::future::join_all;
use serde_json::{Value, json};
use store::testing::{Backend, Fault};

use crate::access::{holder, user};
use crate::fixture::{DAY, Node, name, namespace, plain, start};

store::on_both_stores!(
    a_record_says_who_changed_what,
    a_change_and_its_record_apply_together_and_once,
    a_reader_among_racing_writers_gets_every_record_in_order,
    records_expire_and_cursors_are_never_used_again,
);

async fn since(node: &Node, cursor: i64) -> Vec<Record> {
    node.log.read(Some(cursor).filter(|it| *it > 0), 1000, None).await.unwrap().records
}

async fn end(node: &Node) -> i64 {
    since(node, 0).await.last().unwrap().cursor
}

fn kinds(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| &*record.change.kind).collect()
}

fn details(record: &Record) -> Value {
    record.change.details.clone().into()
}

async fn a_record_says_who_changed_what(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let (root, key) = (Caller::root(), user(&node, "ada").await);
    let ada = holder(&node, &key).await.unwrap();
    let as_ada = Request::new(ada.clone(), None, &[]).unwrap();
    let created = node.create("t").await;
    let append =
        node.draft(&created, 7).await.unwrap().saying("added-records", 7).write(&node).await.unwrap();
    let seen = node.send(&append.commit).await.unwrap();
    node.send(&seen.set_property("token", "hidden")).await.unwrap();
    node.send(&seen.add_column()).await.unwrap();
    node.tables.rename(&as_ada, Kind::Iceberg, &name("t"), (&namespace("n"), "u"), None).await.unwrap();
    node.grants.set_table_owner(&root, &name("u"), ada.arn()).await.unwrap();
    node.grants.delete_resource_policy(&ada, PolicyHolder::Bucket(&BucketName::default())).await.unwrap();
    node.tables.drop_table(&plain(), &name("u"), Kind::Iceberg, false, None).await.unwrap();
    node.tables.undrop(&plain(), &name("u"), None, &name("u")).await.unwrap();
    node.tables.drop_table(&plain(), &name("u"), Kind::Iceberg, true, None).await.unwrap();
    node.iam.delete_access_key(&root, EntityName::User("ada"), &key.id).await.unwrap();
    cluster.reclaim_all(&node).await;

    let records = since(&node, 0).await;
    let expected = "namespace.create user.create user.put-policy user.create-key table.create table.commit \
                    table.commit table.commit table.rename table.set-owner bucket.delete-policy table.drop \
                    table.undrop table.drop user.delete-key table.purge";
    assert_eq!(kinds(&records).join(" "), expected);
    let added = json!([{"snapshot-id": 7, "operation": "append", "added-records": 7}]);
    assert_eq!(details(&records[5]), json!({"current-snapshot-id": 7, "added-snapshots": added}));
    assert_eq!(details(&records[6])["updated-properties"], json!(["token"]));
    assert_eq!(details(&records[7])["added-columns"].as_array().unwrap().len(), 1);
    let rename = &records[8].change;
    assert_eq!((&rename.author, &rename.subject), (&Author::principal(ada.arn()), &seen.table.arn()));
    assert_eq!((rename.name.as_deref(), details(&records[8])), (Some("n.u"), json!({"from": "n.t"})));
    assert_eq!(records[15].change.author, Author::job("reclaim"));
    let text = format!("{records:?}");
    assert!(!text.contains("hidden") && !text.contains(key.secret.expose()));
}

async fn a_change_and_its_record_apply_together_and_once(backend: Backend) {
    let (_cluster, node) = start(backend).await;
    let commit = node.create("t").await.set_property("a", "1").keyed("once");
    let cursor = end(&node).await;
    node.store_faults.once(0, Fault::CommitLost);
    assert!(node.send(&commit).await.is_err());
    for statement in 0.. {
        assert!(since(&node, cursor).await.is_empty());
        assert_eq!(node.load("t").await.unwrap().metadata.property("a"), None);
        node.store_faults.once(0, Fault::Statement(statement));
        if node.send(&commit).await.is_ok() {
            break;
        }
    }
    node.store_faults.clear();
    let seen = node.send(&commit).await.unwrap();
    node.send(&seen.commit(json!([]))).await.unwrap();
    assert_eq!(kinds(&since(&node, cursor).await), ["table.commit"]);
}

async fn a_reader_among_racing_writers_gets_every_record_in_order(backend: Backend) {
    const TABLES: usize = 4;
    const COMMITS: usize = 10;
    let (mut cluster, node) = start(backend).await;
    cluster.clock = Clock::default();
    cluster.clock.advance(Duration::from_secs(20));
    let nodes = [node.clone(), cluster.node().await];
    let tables = join_all((0..TABLES).map(async |table| node.create(&format!("t{table}")).await)).await;
    let first = end(&node).await;

    // Each table's commits alternate between a slow clock and a fast one.
    let write = join_all(tables.iter().map(async |seen| {
        for step in 0..COMMITS {
            nodes[step % 2].send(&seen.set_property(&step.to_string(), "x")).await.unwrap();
        }
    }));
    let follow = join_all(nodes.iter().map(async |node| {
        let mut seen: Vec<Record> = Vec::new();
        while seen.len() < TABLES * COMMITS {
            seen.extend(since(node, seen.last().map_or(first, |last| last.cursor)).await);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        seen
    }));
    let (_, readers) = tokio::join!(write, tokio::time::timeout(Duration::from_secs(300), follow));
    for records in readers.expect("a reader missed a record") {
        for seen in &tables {
            let own = records.iter().filter(|record| record.change.subject == seen.table.arn());
            let steps: Vec<Value> =
                own.map(|record| details(record)["updated-properties"][0].clone()).collect();
            assert_eq!(steps, Vec::from_iter((0..COMMITS).map(|step| json!(step.to_string()))));
        }
    }
}

async fn records_expire_and_cursors_are_never_used_again(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let cursor = end(&node).await;
    node.create("unread").await;
    cluster.clock.advance(29 * DAY);
    assert_eq!(node.reclaimer.reclaim().await.unwrap().changes, 0);
    node.create("young").await;
    cluster.clock.advance(2 * DAY);
    assert_eq!(node.reclaimer.reclaim().await.unwrap().changes, 2);

    let left = since(&node, 0).await;
    assert_eq!(Vec::from_iter(left.iter().map(|record| record.change.name.as_deref())), [Some("n.young")]);
    assert!(left[0].cursor > cursor);
}
