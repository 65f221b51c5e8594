//! Tables are cloned and mirrored, and then written, maintained, rolled back, dropped and purged on either side, while
//! the writes that make and advance the copies fail. No table loses a file or has a wrong row, and nothing is left in the
//! end. `FLOEBERG_JOBS_SEEDS` sets how many seeds run.

use std::collections::{BTreeSet, HashMap};

use catalog::aws::Subject;
use catalog::maintenance::{Source, Wish};
use catalog::{Caller, Error, Kind, Rollback};
use fastrand::Rng;
use store::testing::{Backend, Fault};

use crate::client::Client;
use crate::fixture::{self, Cluster, DAY, Node, name, plain};
use crate::writes::{How, Write};
use crate::{AT_ONCE, COMPACTION, work};

const STEPS: usize = 40;
const MAX_TABLES: usize = 5;

store::on_both_stores!(no_copy_loses_a_file_or_a_row);

type Rows = BTreeSet<i64>;

struct Member {
    client: Client,
    rows: Rows,
    /// The name of the table that it follows.
    source: Option<String>,
    is_dropped: bool,
}

struct Model {
    cluster: Cluster,
    node: Node,
    rng: Rng,
    seed: u64,
    tables: Vec<Member>,
    /// The rows of each snapshot that has been seen, in whichever table. Copies keep the ids.
    history: HashMap<i64, Rows>,
    next: i64,
}

impl Model {
    async fn step(&mut self) {
        let at = self.rng.usize(..self.tables.len());
        let Member { is_dropped, source, .. } = &self.tables[at];
        match (self.rng.u8(..16), is_dropped, source.is_some()) {
            (0..=7, true, _) => self.undrop(at).await,
            (_, true, _) => self.purge(at).await,
            (0, ..) => self.drop_table(at).await,
            (1..=2, ..) => self.clone_table(at).await,
            (3..=4, _, false) => self.mirror(at).await,
            (3, _, true) => self.detach(at).await,
            (5..=7, ..) => self.maintain(at).await,
            (8, _, false) => self.roll_back(at).await,
            (9, ..) => {
                self.cluster.clock.advance(DAY * self.rng.u32(1..9));
                self.node.reclaimer.reclaim().await.unwrap();
            }
            (_, _, false) => self.write(at).await,
            (_, _, true) => {
                let refused = self.tables[at].client.append(&[self.next]).await;
                assert!(matches!(refused, Err(Error::Denied(_))), "{refused:?}");
            }
        }
    }

    /// A node that fails at one of its next writes.
    async fn faulty_node(&mut self) -> Node {
        let node = self.cluster.node().await;
        let fault =
            self.rng.choice([Fault::Before, Fault::AnswerLost, Fault::CommitLost, Fault::Statement(1)]);
        node.store_faults.once(self.rng.u64(..6), fault.unwrap());
        node
    }

    async fn write(&mut self, at: usize) {
        let (first, how) =
            (self.next + self.rng.i64(0..2), self.rng.choice([How::Value, How::Position, How::Copy]));
        self.next += 6;
        let table = &mut self.tables[at];
        let victim =
            self.rng.choice(Vec::from_iter(table.rows.range(2..).copied())).filter(|_| self.rng.bool());
        let write = Write { insert: vec![first, first + 2], delete: victim.zip(how) };
        table.client.send(&table.client.prepare(&write).await.unwrap()).await.unwrap();
        table.rows.retain(|x| Some(*x) != victim);
        table.rows.extend(write.insert);
    }

    async fn maintain(&mut self, at: usize) {
        let wish: Wish = if self.rng.u8(..3) == 0 { COMPACTION } else { AT_ONCE };
        let table = name(&self.tables[at].client.name);
        self.node.maintenance.request_run(&Caller::root(), &table, wish).await.unwrap();
        while work(&self.node, Source::Requested).await.unwrap() {}
    }

    /// A retained snapshot whose rows are known.
    async fn earlier(&mut self, at: usize) -> Option<(i64, Rows)> {
        let ids = self.tables[at].client.seen().await.snapshots();
        self.rng.choice(Vec::from_iter(
            ids.into_iter().filter_map(|id| Some((id, self.history.get(&id)?.clone()))),
        ))
    }

    async fn roll_back(&mut self, at: usize) {
        let Some((id, rows)) = self.earlier(at).await else { return };
        let how = Rollback { to: id.to_string(), schema: false, schema_id: None };
        self.node.iceberg.roll_back(plain(), name(&self.tables[at].client.name), &how).await.unwrap();
        self.tables[at].rows = rows;
    }

    async fn clone_table(&mut self, at: usize) {
        self.catch_up().await;
        let earlier = if self.rng.bool() { self.earlier(at).await } else { None };
        let (from, to) = (name(&self.tables[at].client.name), self.new_name());
        let when = earlier.as_ref().map(|(id, _)| id.to_string());
        let outcome = self.faulty_node().await.clones.clone_table(plain(), from, name(&to), when).await;
        let rows = earlier.map_or_else(|| self.tables[at].rows.clone(), |(_, rows)| rows);
        self.admit(to, outcome.is_ok(), rows, None).await;
    }

    async fn mirror(&mut self, at: usize) {
        let (from, to) = (self.tables[at].client.name.clone(), self.new_name());
        let outcome = self
            .faulty_node()
            .await
            .mirrors
            .create(plain(), (name(&from), name(&to)), Default::default())
            .await;
        self.admit(to, outcome.is_ok(), self.tables[at].rows.clone(), Some(from)).await;
    }

    fn new_name(&mut self) -> String {
        self.next += 6;
        format!("copy{}", self.next)
    }

    /// A copy is there whole, or not at all.
    async fn admit(&mut self, new: String, was_made: bool, rows: Rows, source: Option<String>) {
        if let Err(error) = self.node.load(&new).await {
            return assert!(!was_made && matches!(error, Error::NoTable(_)), "seed {}: {error}", self.seed);
        }
        self.tables.push(Member { client: self.tables[0].client.of(&new), rows, source, is_dropped: false });
        if self.tables.len() > MAX_TABLES {
            if !self.tables[0].is_dropped {
                self.drop_table(0).await;
            }
            self.purge(0).await;
        }
    }

    async fn detach(&mut self, at: usize) {
        self.catch_up().await;
        self.node
            .mirrors
            .detach(&plain(), &Subject::Table(name(&self.tables[at].client.name)))
            .await
            .unwrap();
        self.tables[at].source = None;
    }

    async fn drop_table(&mut self, at: usize) {
        self.catch_up().await;
        let table = name(&self.tables[at].client.name);
        self.node.tables.drop_table(&plain(), &table, Kind::Iceberg, false, None).await.unwrap();
        self.tables[at].is_dropped = true;
    }

    async fn undrop(&mut self, at: usize) {
        let table = name(&self.tables[at].client.name);
        self.node.tables.undrop(&plain(), &table, None, &table).await.unwrap();
        self.tables[at].is_dropped = false;
    }

    async fn purge(&mut self, at: usize) {
        if self.tables.len() > 1 {
            self.node.tables.purge(&plain(), &name(&self.tables.remove(at).client.name), None).await.unwrap();
            self.cluster.reclaim_all(&self.node).await;
        }
    }

    /// Loads each mirror, after a step in the background that may have failed half way.
    async fn catch_up(&mut self) {
        self.faulty_node().await.mirrors.follow_all().await.ok();
        for at in 0..self.tables.len() {
            let Member { source: Some(source), is_dropped: false, client, .. } = &self.tables[at] else {
                continue;
            };
            client.seen().await;
            if let Some(source) = self.tables.iter().find(|it| it.client.name == *source && !it.is_dropped) {
                self.tables[at].rows = source.rows.clone();
            }
        }
    }

    async fn verify(&mut self) {
        self.catch_up().await;
        let seed = self.seed;
        for Member { client, rows, .. } in self.tables.iter().filter(|it| !it.is_dropped) {
            assert!(client.values().await.iter().eq(rows), "seed {seed}, {}: not {rows:?}", client.name);
            let seen = client.seen().await;
            for id in seen.snapshots() {
                let found: Rows = client.rows(&seen, id).await.unwrap().iter().map(|row| row.x).collect();
                assert_eq!(*self.history.entry(id).or_insert_with(|| found.clone()), found, "seed {seed}");
            }
        }
        let faults = self.node.findings(false).await;
        assert!(faults.is_empty(), "seed {seed}: {faults:?}");
    }
}

async fn no_copy_loses_a_file_or_a_row(backend: Backend) {
    let usual = if matches!(backend, Backend::Sqlite) { 4 } else { 1 };
    for seed in 0..std::env::var("FLOEBERG_JOBS_SEEDS").map_or(usual, |count| count.parse().unwrap()) {
        let (cluster, node) = fixture::start(backend).await;
        let client = Client::filled(&node, 2 + (seed % 2) as u8).await;
        let tables = vec![Member { client, rows: (0..12).collect(), source: None, is_dropped: false }];
        let mut model = Model {
            cluster,
            node,
            rng: Rng::with_seed(seed),
            seed,
            tables,
            history: HashMap::new(),
            next: 12,
        };
        for _ in 0..STEPS {
            model.step().await;
            if model.rng.u8(..3) == 0 {
                model.verify().await;
            }
        }
        model.verify().await;
        model.node.assert_whole().await;
        model.cluster.empty_out(&model.node).await;
        assert_eq!(model.cluster.count("mirrors").await, 0, "seed {seed}");
    }
}
