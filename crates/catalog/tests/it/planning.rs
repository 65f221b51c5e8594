//! Plans across nodes and time. What they hold is tested in the `scan` crate.

use catalog::{Caller, Error};
use serde_json::Value;
use store::testing::Backend;

use crate::fixture::{DAY, name, start};

#[tokio::test]
async fn another_node_serves_a_plan_as_it_was_for_a_day() {
    let (cluster, node) = start(Backend::Sqlite).await;
    let (root, table, seen) = (Caller::root(), name("t"), node.create("t").await);
    let append = node.prepare("t", 1).await;
    node.delete(&seen.table, &append.manifest).await.unwrap();
    node.send(&append.commit).await.unwrap();
    let json = node.plans.plan_scan(&root, &table, serde_json::from_str("{}").unwrap()).await.unwrap();
    let first: Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(first["file-scan-tasks"][0]["data-file"]["file-path"], seen.path(&append.data));

    node.append("t", 2).await;
    let (other, id) = (cluster.node().await, first["plan-id"].as_str().unwrap());
    let again: Value =
        serde_json::from_slice(&other.plans.plan_result(&root, &table, id).await.unwrap()).unwrap();
    assert_eq!(again["file-scan-tasks"], first["file-scan-tasks"]);

    cluster.clock.advance(DAY);
    let refusal = other.plans.plan_result(&root, &table, id).await.unwrap_err();
    assert!(matches!(&refusal, Error::NotFound(why) if why.contains("expired")), "{refusal}");
}
