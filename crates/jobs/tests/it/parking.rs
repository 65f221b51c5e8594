//! Which jobs count as having died.

use std::num::NonZeroUsize;
use std::time::Duration;

use catalog::maintenance::Source::Background;
use catalog::maintenance::{Job, Lease, MAX_DEATHS, Report, Standing, Wish};
use floeberg_jobs::Worker;
use store::testing::{Backend, Fault};
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::client::Client;
use crate::fixture::{self, Cluster, Node};
use crate::{AT_ONCE, COMPACTION, assert_done, is_a_jobs_write, maintain, work};

const QUIET: Duration = Duration::from_secs(300);

store::on_both_stores!(
    only_deaths_in_a_row_park_a_job_and_only_its_own_run_releases_it,
    a_suspect_waits_until_it_is_alone,
    a_job_that_waits_for_quiet_is_off_the_record,
);

/// A worker starts a compaction on the next table, and is not heard of again.
async fn die(cluster: &Cluster, node: &Node) -> Lease {
    cluster.clock.advance(QUIET);
    let lease = node.maintenance.lease(Background).await.unwrap().unwrap();
    lease.record_start(Job::Compaction, Uuid::new_v4()).await.unwrap();
    lease
}

async fn only_deaths_in_a_row_park_a_job_and_only_its_own_run_releases_it(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::filled(&node, 2).await;
    for (deaths, parked) in [(MAX_DEATHS - 1, 0), (MAX_DEATHS - 1, 0), (MAX_DEATHS, 1)] {
        client.append(&[0]).await.unwrap();
        for _ in 0..deaths {
            die(&cluster, &node).await;
        }
        cluster.clock.advance(QUIET);
        assert!(work(&node, Background).await.unwrap());
        assert_eq!(node.maintenance.refresh_parked_jobs().await.unwrap().len(), parked);
    }
    let expiry = Wish { only: Some(Job::SnapshotManagement), ..AT_ONCE };
    assert_done(&maintain(&node, &node, expiry).await);
    let parked = node.maintenance.refresh_parked_jobs().await.unwrap();
    assert_eq!(Vec::from_iter(parked.iter().map(|it| (&*it.table.name, it.job))), [("t", Job::Compaction)]);
    assert_done(&maintain(&node, &node, COMPACTION).await);
    assert_eq!(cluster.count("job_starts").await, 0);
    die(&cluster, &node).await;
    cluster.empty_out(&node).await;
    assert_eq!(cluster.count("job_starts").await, 0);
}

/// Holds the second write of the node's jobs, which follows the record of a start. Says when, and takes the word
/// to go on.
fn hold_a_job(node: &Node) -> (oneshot::Receiver<()>, oneshot::Sender<()>) {
    let ((arrive, arrived), (resume, resumed)) = (oneshot::channel(), oneshot::channel());
    let mut pause = Some(Fault::Preceded(Box::pin(async move {
        arrive.send(()).unwrap();
        resumed.await.unwrap();
    })));
    let mut writes = 0;
    node.store_faults.plan(move |_| {
        writes += u32::from(is_a_jobs_write());
        pause.take_if(|_| writes == 2)
    });
    (arrived, resume)
}

async fn a_suspect_waits_until_it_is_alone(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::filled(&node, 2).await;
    let dead = die(&cluster, &node).await;
    let other = node.create("other").await;
    node.put(&other.table, "list", &manifest::write::list(&[], 1)).await.unwrap();
    node.send(&other.add_snapshot(1, "list", node.now())).await.unwrap();
    cluster.clock.advance(QUIET);
    // The dead worker's lease is stretched by 15 seconds, so that the other table is taken first.
    assert!(dead.renew(Report::default()).await.unwrap());
    cluster.clock.advance(Duration::from_secs(10));
    let worker = Worker::new(node.catalog.clone(), NonZeroUsize::MIN);
    let (arrived, resume) = hold_a_job(&node);
    let suspect = async {
        arrived.await.unwrap();
        cluster.clock.advance(Duration::from_secs(10));
        let watch = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            assert_eq!((cluster.count("job_starts").await, client.file_counts().await.0), (2, 6));
            resume.send(()).unwrap();
        };
        tokio::join!(worker.run_next(Background), watch).0
    };
    let (first, second) = tokio::join!(worker.run_next(Background), suspect);
    assert!(first.unwrap() && second.unwrap());
    assert_eq!(dead.judge(Job::Compaction).await.unwrap(), Standing::Sound);
}

async fn a_job_that_waits_for_quiet_is_off_the_record(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let client = Client::filled(&node, 2).await;
    client.append(&[12]).await.unwrap();
    client.append(&[14]).await.unwrap();
    cluster.clock.advance(QUIET);
    let worker = cluster.node().await;
    let (arrived, resume) = hold_a_job(&worker);
    let writer = async {
        arrived.await.unwrap();
        assert_eq!(cluster.count("job_starts").await, 1);
        client.append(&[1]).await.unwrap();
        resume.send(()).unwrap();
        while cluster.count("job_starts").await > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert_eq!(client.file_counts().await.0, 9, "it has not committed");
        cluster.clock.advance(QUIET);
    };
    assert!(tokio::join!(work(&worker, Background), writer).0.unwrap());
    assert_eq!((cluster.count("job_starts").await, client.file_counts().await.0), (0, 5));
}
