//! Work that holds memory never waits for more of the same budget.

use futures_util::future::join_all;
use store::testing::Backend;

use crate::fixture::start;

store::on_both_stores!(commits_that_fill_the_budget_can_still_read_manifests);

async fn commits_that_fill_the_budget_can_still_read_manifests(backend: Backend) {
    let (mut cluster, node) = start(backend).await;
    let mut commits = Vec::new();
    for table in 0..8 {
        let created = node.create(&format!("t{table}")).await;
        let large = node.send(&created.set_property("pad", &"x".repeat(60_000))).await.unwrap();
        let mut commit = node.draft(&large, 1).await.unwrap().write(&node).await.unwrap().commit;
        // As DuckDB does. The server then reads the manifests, to supply the total.
        let summary = commit.body["updates"][0]["snapshot"]["summary"].as_object_mut().unwrap();
        summary.remove("total-files-size").unwrap();
        commits.push(commit);
    }

    // Each of these commits takes all the memory that there is for documents of its size.
    cluster.settings.memory_budget = 1 << 20;
    let small = cluster.node().await;
    let send = async |commit| small.send(commit).await.unwrap().metadata.summary(1).unwrap();
    for summary in join_all(commits.iter().map(send)).await {
        assert_eq!(summary["total-files-size"], "10");
    }
    let metrics = small.metrics.render(&small.memory).unwrap();
    let refusals: Vec<_> = metrics.lines().filter(|line| line.contains("admission_refusals_total")).collect();
    assert!(!refusals.is_empty() && refusals.iter().all(|line| line.ends_with(" 0")), "{refusals:?}");
}
