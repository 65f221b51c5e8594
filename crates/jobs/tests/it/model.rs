//! All three jobs race writers, deletes, tags and drops, lose answers and are killed. The table must hold
//! exactly the rows of a model, and no writer may lose to a job.
//! `FLOEBERG_JOBS_SEEDS` sets how many seeds run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use catalog::maintenance::Source;
use catalog::properties::{ISOLATION_LEVELS, MERGE_APPENDS};
use catalog::{Caller, Kind, Result};
use fastrand::Rng;
use store::testing::{Backend, Fault};
use tokio::sync::Mutex;

use crate::client::Client;
use crate::fixture::{self, DAY, is_refusal, name, plain};
use crate::writes::{How, Prepared, Write};
use crate::{AT_ONCE, COMPACTION, assert_done, is_a_jobs_write, maintain, work};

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
    /// Whether commits may follow the appends of other writers.
    is_streaming: bool,
    slow: Option<Slow>,
}

/// A commit that was prepared a while ago.
struct Slow {
    write: Write,
    prepared: Prepared,
    /// Whether another writer's commit has come since that it may not follow.
    has_rival: bool,
}

impl Model {
    /// One change by a client. A refusal leaves the table as it was.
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
                client.node.tables.drop_table(&plain(), &name("t"), Kind::Iceberg, false, None).await?;
                self.is_dropped = true;
            }
            (1..=2, Some(_)) => {
                let tag = format!("tag{}", self.rng.u8(..2));
                client.point(&tag, client.seen().await.metadata.current_snapshot().unwrap().id).await?;
                self.tags.insert(tag, self.rows.clone());
            }
            (3..=4, _) => self.end_slow().await,
            (5, _) => self.begin_slow().await?,
            _ => {
                let write = self.pick_write();
                self.client.send(&self.client.prepare(&write).await?).await?;
                self.apply(&write);
            }
        }
        Ok(())
    }

    /// An append, a delete or an update.
    fn pick_write(&mut self) -> Write {
        let (first, kind) = (self.next + self.rng.i64(0..2), self.rng.u8(..4));
        self.next += 6;
        let how = self.rng.choice([How::Value, How::Position, How::Position, How::Copy]);
        // A few rows stay, so that both partitions have a file.
        let delete =
            self.rng.choice(self.rows.range(2..).copied().collect::<Vec<_>>()).zip(how).filter(|_| kind < 2);
        Write {
            insert: if kind == 0 && delete.is_some() { vec![] } else { vec![first, first + 2, first + 4] },
            delete,
        }
    }

    fn apply(&mut self, write: &Write) {
        if let Some(slow) = &mut self.slow {
            slow.has_rival |= !self.is_streaming || write.delete.is_some();
        }
        if let Some((x, _)) = write.delete {
            assert!(self.rows.remove(&x), "two commits deleted {x}");
        }
        self.rows.extend(&write.insert);
    }

    async fn begin_slow(&mut self) -> Result<()> {
        if self.slow.is_none() {
            let write = self.pick_write();
            self.slow = Some(Slow { prepared: self.client.prepare(&write).await?, write, has_rival: false });
        }
        Ok(())
    }

    /// Sends the commit, and sometimes again, as after a reply that was lost.
    async fn end_slow(&mut self) {
        self.undrop().await;
        let Some(Slow { write, prepared, has_rival }) = self.slow.take() else { return };
        let parent = prepared.seen.metadata.current_snapshot().unwrap().id;
        match self.client.send(&prepared).await {
            Ok(()) if self.rng.bool() => self.client.resend(&prepared).await.unwrap(),
            Ok(()) => {}
            Err(error) => {
                let is_expired = self.client.seen().await.metadata.snapshot(parent).is_none();
                return assert!(
                    is_refusal(&error) && (has_rival || is_expired),
                    "{write:?} lost to a job: {error}"
                );
            }
        }
        self.apply(&write);
    }

    async fn undrop(&mut self) {
        if std::mem::take(&mut self.is_dropped) {
            self.client.node.tables.undrop(&plain(), &name("t"), None, &name("t")).await.unwrap();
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
    let usual = if matches!(backend, Backend::Sqlite) { 4 } else { 1 };
    for seed in 0..std::env::var("FLOEBERG_JOBS_SEEDS").map_or(usual, |count| count.parse().unwrap()) {
        run(backend, seed).await;
    }
}

async fn run(backend: Backend, seed: u64) {
    let (mut cluster, node) = fixture::start(backend).await;
    cluster.settings.maintenance.quiet = Duration::ZERO;
    let (mut rng, version) = (Rng::with_seed(seed), 2 + (seed % 2) as u8);
    let client = Client::filled(&node, version).await;
    let is_streaming = seed % 4 >= 2;
    let streaming =
        ISOLATION_LEVELS.map(|level| (level, "snapshot")).into_iter().chain([(MERGE_APPENDS, "true")]);
    for (property, value) in streaming.filter(|_| is_streaming) {
        node.send(&client.seen().await.set_property(property, value)).await.unwrap();
    }
    let (rows, (tags, lineage, is_dropped)) = ((0..12).collect(), Default::default());
    let model = Model {
        client: client.clone(),
        rng: rng.fork(),
        version,
        rows,
        next: 12,
        tags,
        lineage,
        is_dropped,
        is_streaming,
        slow: None,
    };
    let model = Arc::new(Mutex::new(model));
    for _ in 0..ROUNDS {
        for _ in 0..rng.u8(1..8) {
            model.lock().await.step().await;
        }
        model.lock().await.verify(seed).await;
        model.lock().await.begin_slow().await.unwrap();
        let source = if rng.bool() { Source::Requested } else { Source::Background };
        if source == Source::Requested {
            node.maintenance
                .request_run(&Caller::root(), &name("t"), if rng.bool() { AT_ONCE } else { COMPACTION })
                .await
                .unwrap();
        }
        let worker = cluster.node().await;
        worker.store_faults.plan(mischief(&model, rng.fork()));
        // A worker that has died cannot say so.
        work(&worker, source).await.ok();
        model.lock().await.end_slow().await;
        cluster.clock.advance(DAY * rng.u32(1..5));
        node.reclaimer.reclaim().await.unwrap();
        model.lock().await.verify(seed).await;
        let faults = node.findings(false).await;
        assert!(faults.is_empty(), "seed {seed}: {faults:?}");
    }
    while work(&node, Source::Requested).await.unwrap() {}
    model.lock().await.end_slow().await;
    assert_done(&maintain(&node, &node, AT_ONCE).await);
    cluster.reclaim_all(&node).await;
    model.lock().await.verify(seed).await;
    assert_eq!(client.file_counts().await, (2, 0), "seed {seed}");
    node.assert_whole().await;
    cluster.empty_out(&node).await;
}
