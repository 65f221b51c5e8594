//! All three jobs race writers, deletes, tags and drops, lose answers and are killed. The table must hold
//! exactly the rows of a model. `FLOEBERG_JOBS_SEEDS` sets how many seeds run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use catalog::maintenance::Source;
use catalog::{Caller, Kind, Result};
use fastrand::Rng;
use store::testing::{Backend, Fault};
use tokio::sync::Mutex;

use crate::client::Client;
use crate::fixture::{self, DAY, is_refusal, name, plain};
use crate::{AT_ONCE, assert_done, is_a_jobs_write, maintain, work};

const ROUNDS: usize = 6;

store::on_both_stores!(no_row_is_lost_doubled_or_revived);

struct Model {
    client: Client,
    rng: Rng,
    version: u8,
    rows: BTreeSet<i64>,
    next: i64,
    tags: BTreeMap<String, BTreeSet<i64>>,
    lineage: HashMap<i64, Option<(i64, i64)>>,
    is_dropped: bool,
}

impl Model {
    /// One change by a client. A refusal, as after a job's commit, leaves the table as it was.
    async fn step(&mut self) {
        if let Err(error) = self.try_step().await {
            assert!(is_refusal(&error), "{error}");
        }
    }

    async fn try_step(&mut self) -> Result<()> {
        let (client, victim) = (&self.client, self.rng.choice(self.rows.clone()));
        match (self.rng.u8(..20), victim) {
            _ if self.is_dropped => self.undrop().await,
            (0, _) => {
                client.0.tables.drop_table(&plain(), &name("t"), Kind::Iceberg, false, None).await?;
                self.is_dropped = true;
            }
            (1..=2, Some(_)) => {
                let tag = format!("tag{}", self.rng.u8(..2));
                client.point(&tag, client.seen().await.metadata.current_snapshot().unwrap().id).await?;
                self.tags.insert(tag, self.rows.clone());
            }
            // Format v3 has no position delete files.
            (kind @ 3..=8, Some(x)) => {
                match (kind, self.version) {
                    (..=5, 2) => client.delete_by_position(x).await?,
                    _ => client.delete_by_value(x).await?,
                }
                self.rows.remove(&x);
            }
            _ => {
                let first = self.next + self.rng.i64(0..2);
                self.next += 6;
                let rows = [first, first + 2, first + 4];
                client.append(&rows).await.map(|()| self.rows.extend(rows))?;
            }
        }
        Ok(())
    }

    async fn undrop(&mut self) {
        if std::mem::take(&mut self.is_dropped) {
            self.client.0.tables.undrop(&plain(), &name("t"), None, &name("t")).await.unwrap();
        }
    }

    async fn verify(&mut self, seed: u64) {
        self.undrop().await;
        let seen = self.client.seen().await;
        let refs = self.tags.iter().map(|(tag, rows)| (tag.as_str(), rows)).chain([("main", &self.rows)]);
        for (name, expected) in refs {
            let rows = self.client.rows(&seen, seen.metadata.refs()[name].snapshot_id).await.unwrap();
            assert!(
                rows.iter().map(|row| &row.x).eq(expected),
                "seed {seed}, {name}: {rows:?} for {expected:?}"
            );
            for row in rows {
                assert_eq!(*self.lineage.entry(row.x).or_insert(row.lineage), row.lineage, "seed {seed}");
            }
        }
        let ids: BTreeSet<_> = self.lineage.values().flatten().map(|(id, _)| id).collect();
        assert_eq!(ids.len(), if self.version == 3 { self.lineage.len() } else { 0 }, "seed {seed}");
    }
}

/// Before a write of the worker's: a client goes first, or the write fails, or the worker dies.
fn mischief(model: &Arc<Mutex<Model>>, mut rng: Rng) -> impl FnMut(u64) -> Option<Fault> + use<> {
    let (model, mut life) = (model.clone(), rng.u8(1..40));
    let mut roll = move || {
        life = life.saturating_sub(is_a_jobs_write().into());
        (life > 0).then(|| if is_a_jobs_write() { rng.u8(..40) } else { u8::MAX })
    };
    move |_| match roll() {
        None => Some(Fault::Before),
        Some(0) => Some(Fault::AnswerLost),
        Some(1) => Some(Fault::CommitLost),
        Some(2..14) => {
            let model = model.clone();
            Some(Fault::Preceded(Box::pin(async move { model.lock().await.step().await })))
        }
        _ => None,
    }
}

async fn no_row_is_lost_doubled_or_revived(backend: Backend) {
    let usual = if matches!(backend, Backend::Sqlite) { 2 } else { 1 };
    for seed in 0..std::env::var("FLOEBERG_JOBS_SEEDS").map_or(usual, |count| count.parse().unwrap()) {
        run(backend, seed).await;
    }
}

async fn run(backend: Backend, seed: u64) {
    let (mut cluster, node) = fixture::start(backend).await;
    cluster.settings.maintenance.quiet = Duration::ZERO;
    let (mut rng, version) = (Rng::with_seed(seed), 2 + (seed % 2) as u8);
    let client = Client::filled(&node, version).await;
    let (rows, (tags, lineage, is_dropped)) = ((0..12).collect(), Default::default());
    let model =
        Model { client: client.clone(), rng: rng.fork(), version, rows, next: 12, tags, lineage, is_dropped };
    let model = Arc::new(Mutex::new(model));
    for _ in 0..ROUNDS {
        for _ in 0..rng.u8(1..8) {
            model.lock().await.step().await;
        }
        model.lock().await.verify(seed).await;
        let source = if rng.bool() { Source::Requested } else { Source::Background };
        if source == Source::Requested {
            node.maintenance.request_run(&Caller::root(), &name("t"), AT_ONCE).await.unwrap();
        }
        let worker = cluster.node().await;
        worker.store_faults.plan(mischief(&model, rng.fork()));
        // A worker that has died cannot say so.
        work(&worker, source).await.ok();
        cluster.clock.advance(DAY * rng.u32(1..5));
        node.reclaimer.reclaim().await.unwrap();
        model.lock().await.verify(seed).await;
        let faults = node.findings(false).await;
        assert!(faults.is_empty(), "seed {seed}: {faults:?}");
    }
    while work(&node, Source::Requested).await.unwrap() {}
    assert_done(&maintain(&node, &node, AT_ONCE).await);
    cluster.reclaim_all(&node).await;
    model.lock().await.verify(seed).await;
    assert_eq!(client.file_counts().await, (2, 0), "seed {seed}");
    node.assert_whole().await;
    cluster.empty_out(&node).await;
}
