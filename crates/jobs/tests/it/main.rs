//! The jobs against a real catalog, with writers that race them and faults between their steps.
#![allow(clippy::unwrap_used, clippy::panic)]

mod client;
mod copies;
#[path = "../../../catalog/tests/it/fixture/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the catalog's tests use the rest")]
mod fixture;
mod model;
mod parking;
mod queue;
mod races;
mod writes;

use std::num::NonZeroUsize;

use catalog::Caller;
use catalog::maintenance::{Job, Outcome, Source, Wish};
use floeberg_jobs::Worker;

use crate::fixture::{Node, name};

/// All three jobs, with no grace for snapshots or orphans.
const AT_ONCE: Wish = Wish { only: None, older_than_ms: Some(0), dry_run: false };
const COMPACTION: Wish = Wish { only: Some(Job::Compaction), ..AT_ONCE };

/// Has `node` maintain the next table that has work, and says whether there was one.
async fn work(node: &Node, source: Source) -> catalog::Result<bool> {
    Worker::new(node.catalog.clone(), NonZeroUsize::MIN).run_next(source).await
}

/// Asks `front` for a run on the table `t`, has `node` do it, and gives the outcome of each job.
async fn maintain(front: &Node, node: &Node, wish: Wish) -> Vec<Outcome> {
    let id = front.maintenance.request_run(&Caller::root(), &name("t"), wish).await.unwrap();
    assert!(work(node, Source::Requested).await.unwrap());
    let report = front.maintenance.run_report(&Caller::root(), &name("t"), &id.to_string()).await.unwrap();
    assert!(report.done);
    report.jobs.into_iter().map(|job| job.outcome).collect()
}

fn assert_done(outcomes: &[Outcome]) {
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Done(_))), "{outcomes:?}");
}

/// A job makes each call in a task of its own. Its lease is taken, and renewed by the clock, in the test's.
fn is_a_jobs_write() -> bool {
    tokio::task::try_id().is_some()
}
