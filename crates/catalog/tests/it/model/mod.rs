//! Clients, faults, crashes and reclaim in a seeded interleaving, judged by a small [`Ledger`].
//!
//! A run has several rounds. In each, every actor does one piece of work on a node of its own. Only one
//! runs at a time, and the seed decides at each transaction who goes on and what fails. Between rounds,
//! days may pass and the tables are audited. Ids and the time of day are not seeded, so a failing seed
//! may need a few tries to fail again.

mod clients;
mod ledger;
mod merges;
mod operator;
mod planted;
mod seat;
mod stage;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::LocalBoxFuture;
use store::Store;
use store::testing::Backend;

use self::ledger::Ledger;
use self::seat::Seat;
use self::stage::Stage;
use crate::fixture::{self, AGES, DAY, Node, name, plain};

/// One piece of work. An actor calls the catalog through its seat, and tells the ledger what it was
/// told. A background job joins the test with a function of this kind in [`ACTORS`].
type Actor = for<'a> fn(&'a Seat) -> LocalBoxFuture<'a, ()>;

const ACTORS: [Actor; 6] = [
    |seat| Box::pin(clients::write(seat)),
    |seat| Box::pin(clients::write(seat)),
    |seat| Box::pin(clients::echo(seat)),
    |seat| Box::pin(clients::tidy(seat)),
    |seat| Box::pin(operator::manage(seat)),
    |seat| Box::pin(operator::reclaim(seat)),
];
const TABLES: [&str; 2] = ["a", "b"];
const ROUNDS: usize = 6;

/// Names the seeds to run on SQLite, as `COUNT` or `FIRST..END`.
const SEEDS_VARIABLE: &str = "FLOEBERG_MODEL_SEEDS";
/// More than there are cores, because a failed fence sleeps.
const THREADS: usize = 8;

/// Runs one seed on the database as `view` shows it, and panics if a promise breaks.
fn run(seed: u64, backend: Backend, view: impl FnOnce(&Store) -> Store) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (cluster, auditor) = fixture::start(backend).await;
        let mut ledger = Ledger::default();
        for table in TABLES {
            let new = operator::forgetful(table, seed.is_multiple_of(2));
            ledger.created(&auditor.iceberg.create_table(&plain(), &name(table), &new).await.unwrap().table);
        }
        let stage = Arc::new(Stage::new(seed, view(&cluster.test.store), cluster, ledger));
        let seats = ACTORS.map(|_| Seat::new(stage.clone()));
        for round in 1..=ROUNDS {
            stage.play(ACTORS.iter().zip(&seats).map(|(act, seat)| act(seat))).await;
            stage.ledger.lock().outbox.clear();
            audit(&stage, &auditor, round == ROUNDS).await;
            if stage.chance(2) {
                stage.cluster.clock.advance(stage.pick(&[DAY / 12, 2 * DAY, AGES, AGES]));
            }
        }
        stage.cluster.empty_out(&auditor).await;
    });
}

/// Reading rows brings live files back from the trash, which would hide what reclaim does to them. So it
/// is done only now and then, and after the check.
async fn audit(stage: &Stage, auditor: &Node, last: bool) {
    let faults = auditor.findings(last).await;
    assert!(faults.is_empty(), "a file is lost: {faults:?}");
    for table in TABLES {
        if last || stage.chance(4) {
            match auditor.load(table).await {
                Ok(seen) => {
                    let rows = clients::rows(auditor, &seen).await.expect("a file is lost");
                    stage.ledger.lock().observed(seen.table.id, &rows);
                }
                Err(error) => assert!(!stage.ledger.lock().is_live(table), "{table} is lost: {error}"),
            }
        }
    }
}

fn seeds() -> Range<u64> {
    let text = std::env::var(SEEDS_VARIABLE).unwrap_or_else(|_| "60".into());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().expect(SEEDS_VARIABLE)..end.parse().expect(SEEDS_VARIABLE)
}

/// The seeds that fail on the database as `view` shows it.
fn failures(
    seeds: Range<u64>,
    backend: Backend,
    view: impl Fn(&Store) -> Store + Sync,
) -> Vec<(u64, String)> {
    failing(seeds, |seed| run(seed, backend, &view))
}

/// Runs `seeds` on several threads, and gives those that failed with their messages. It begins no further
/// seed after a failure.
fn failing(seeds: Range<u64>, run: impl Fn(u64) + Sync) -> Vec<(u64, String)> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        loop {
            let seed = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < seeds.end)?;
            if seed % 100 == 99 {
                println!("model: at seed {seed}");
            }
            let attempt = std::panic::AssertUnwindSafe(|| run(seed));
            if let Err(panic) = std::panic::catch_unwind(attempt) {
                next.store(seeds.end, Ordering::Relaxed);
                return Some((seed, panic.downcast_ref::<String>().cloned().unwrap_or_default()));
            }
        }
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn promises_hold_on_sqlite() {
    assert_eq!(failures(seeds(), Backend::Sqlite, Store::clone), []);
}

#[test]
fn promises_hold_on_postgres() {
    assert_eq!(failures(0..6, Backend::Postgres, Store::clone), []);
}
