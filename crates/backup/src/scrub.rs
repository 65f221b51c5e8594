//! Reads every blob and the database, so that damage is found while the backup still has what it took.

use std::sync::Arc;
use std::time::{Duration, Instant};

use objects::backup as blobs;
use serde::{Deserialize, Serialize};
use store::Tx;
use uuid::Uuid;

use crate::facts::{Fact, Lease, Resend};
use crate::format::Keys;
use crate::metrics::Metrics;
use crate::repair::Outcome;
use crate::ship::Shipper;
use crate::{Error, Fault, Guards, Problems, Result, copy, fault, millis, now};

/// A step begins no new blob after this long.
const STRIDE: Duration = Duration::from_millis(500);
/// The background scrub rests this many times as long as it has worked.
const REST: u32 = 9;
/// The longest wait before it looks again whether a pass is due.
const LOOK_INTERVAL: Duration = Duration::from_secs(600);

/// What one step of a scrub found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScrubReport {
    pub blobs: u64,
    /// Files that were damaged, here or in the backup, and are whole again.
    pub mended: Vec<Fault>,
    /// Files that are still damaged here.
    pub faults: Vec<Fault>,
    /// Where to go on, unless the scrub is done.
    pub next: Option<Uuid>,
}

/// How far the background scrub has come.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Progress {
    /// When the last pass began, or else the first server that had a scrub.
    began: i64,
    ended: i64,
    next: Option<Uuid>,
}

impl Fact for Progress {
    const NAME: &str = "copy-scrub";
}

#[derive(Clone)]
pub(crate) struct Scrubber {
    pub(crate) guards: Guards,
    pub(crate) keys: Arc<Keys>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Scrubber {
    /// Starts a pass every `interval`, on one node at a time. A pass outlasts a restart.
    pub(crate) async fn run(self, interval: Duration) {
        let lease = Lease::new("copy-scrub-lease");
        loop {
            tokio::time::sleep(interval.min(LOOK_INTERVAL)).await;
            if let Err(error) =
                lease.run(&self.guards.store, self.pass(interval)).await.and_then(Option::transpose)
            {
                tracing::warn!(cause = ?error.to_string(), "the scrub stopped, and will go on later");
            }
        }
    }

    async fn pass(&self, interval: Duration) -> Result<()> {
        let store = &self.guards.store;
        let save = async |progress: Progress| store.write(move |tx| progress.set(tx)).await;
        let Some(mut progress) = store.read(Progress::get).await? else {
            return save(Progress { began: now(), ended: 0, next: None }).await;
        };
        if progress.next.is_none() && now() - progress.began >= millis(interval) {
            (progress.began, progress.next) = (now(), Some(Uuid::nil()));
            for fault in self.check_database().await? {
                tracing::error!(fault = ?fault.to_string(), "the scrub found damage that only a restore can mend");
            }
        }
        while let Some(after) = progress.next {
            let began = Instant::now();
            let report = self.step(after, None).await?;
            for fault in report.faults {
                tracing::error!(fault = ?fault.to_string(), "the scrub found damage that it could not mend");
            }
            progress.next = report.next;
            if report.next.is_none() {
                progress.ended = now();
            }
            save(progress).await?;
            tokio::time::sleep(began.elapsed() * REST).await;
        }
        self.metrics.scrubbed_at.set(progress.ended / 1000);
        Ok(())
    }

    pub(crate) async fn check_database(&self) -> Result<Vec<Fault>> {
        let problems = self.guards.store.check_integrity().await?;
        self.metrics.unrepaired.inc_by(problems.len() as u64);
        let fault = |found| Fault {
            table: None,
            location: "the database".into(),
            problem: format!("is damaged: {found}"),
        };
        Ok(problems.into_iter().map(fault).collect())
    }

    /// Goes on for a moment from the blob after `after`. With `backup`, also mends its copies from the server's.
    pub(crate) async fn step(&self, after: Uuid, backup: Option<&Shipper>) -> Result<ScrubReport> {
        let (store, began) = (&self.guards.store, Instant::now());
        let (mut report, mut mended, mut lost) = (ScrubReport::default(), Problems::new(), Problems::new());
        for id in store.scan(move |tx| blobs::named_blobs(tx, after)).await? {
            match self.scrub_blob(id, backup).await? {
                Outcome::Whole => {}
                Outcome::Mended(problem) => drop(mended.insert(id, problem)),
                Outcome::Lost(problem) => drop(lost.insert(id, problem)),
            }
            (report.blobs, report.next) = (report.blobs + 1, Some(id));
            if began.elapsed() >= STRIDE {
                break;
            }
        }
        // Mended small blobs and damaged chunks are put right at the location by a base that sends everything.
        if backup.is_some() && report.next.is_none() {
            store.write(|tx| Resend.set(tx)).await?;
        }
        let name = move |tx: &mut Tx| Ok::<_, Error>((fault::name(tx, &mended)?, fault::name(tx, &lost)?));
        (report.mended, report.faults) = store.scan(name).await?;
        Ok(report)
    }

    async fn scrub_blob(&self, id: Uuid, backup: Option<&Shipper>) -> Result<Outcome> {
        let find = async || self.guards.store.read(move |tx| blobs::blob(tx, id)).await;
        let Some(blob) = find().await? else { return Ok(Outcome::Whole) };
        if let Some(problem) = copy::problem_of(&self.keys, &self.guards.storage, &blob).await? {
            return match self.guards.repairer.get().and_then(|(repairer, _)| repairer.upgrade()) {
                Some(repairer) => repairer.repair(id).await,
                // Reclaim may have taken it meanwhile.
                None if find().await?.is_none() => Ok(Outcome::Whole),
                None => {
                    self.metrics.unrepaired.inc();
                    Ok(Outcome::Lost(problem))
                }
            };
        }
        // A copy that is absent may only be on its way, and is left to the next base.
        if let Some(shipper) = backup.filter(|_| blob.body.is_none())
            && shipper.location.head(&crate::format::names::blob(id)).await?.is_some()
            && let Some(problem) = copy::fetch(&shipper.location, &self.keys, &blob, None).await?
        {
            shipper.send_blob(&blob).await?;
            self.metrics.repairs.inc();
            return Ok(Outcome::Mended(format!("has a copy in the backup that {problem}")));
        }
        Ok(Outcome::Whole)
    }
}
