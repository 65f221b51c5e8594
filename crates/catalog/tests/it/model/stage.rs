//! What the actors of one run share: the dice, the ledger, and the turn that only one of them holds.

use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use store::Store;
use tokio::sync::oneshot;

use super::Ledger;
use crate::fixture::Cluster;

pub struct Stage {
    pub cluster: Cluster,
    /// The database as the actors' nodes see it.
    pub store: Store,
    pub ledger: Mutex<Ledger>,
    /// One in so many writes fails.
    pub fault_odds: u32,
    /// Another actor goes on at one in so many reads. Seeds differ, to have both long runs and close races.
    switch_odds: u32,
    dice: Mutex<Rng>,
    waiting: Mutex<Vec<oneshot::Sender<()>>>,
}

impl Stage {
    pub fn new(seed: u64, store: Store, cluster: Cluster, ledger: Ledger) -> Self {
        let mut dice = Rng::with_seed(seed);
        let (fault_odds, switch_odds) = (dice.u32(5..40), dice.u32(1..16));
        let (ledger, dice) = (Mutex::new(ledger), Mutex::new(dice));
        Self { cluster, store, ledger, fault_odds, switch_odds, dice, waiting: Mutex::default() }
    }

    pub fn below(&self, end: usize) -> usize {
        self.dice.lock().usize(..end)
    }

    /// True one time in `odds`.
    pub fn chance(&self, odds: u32) -> bool {
        self.dice.lock().u32(..odds) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Runs `parts` to their ends, one at a time.
    pub async fn play(&self, parts: impl Iterator<Item = impl Future<Output = ()>>) {
        let in_turn = |part| {
            let turn = self.queue();
            async move {
                turn.await.unwrap();
                part.await;
                self.pass();
            }
        };
        let parts: Vec<_> = parts.map(in_turn).collect();
        self.pass();
        join_all(parts).await;
    }

    /// Lets any actor go on, this one included, and returns when it is this one's turn again.
    pub async fn give_way(&self) {
        let turn = self.queue();
        self.pass();
        turn.await.unwrap();
    }

    pub async fn before_read(&self) {
        if self.chance(self.switch_odds) {
            self.give_way().await;
        }
    }

    /// Whether every other actor is done.
    pub fn is_alone(&self) -> bool {
        self.waiting.lock().is_empty()
    }

    fn queue(&self) -> oneshot::Receiver<()> {
        let (call, turn) = oneshot::channel();
        self.waiting.lock().push(call);
        turn
    }

    fn pass(&self) {
        let mut waiting = self.waiting.lock();
        if !waiting.is_empty() {
            let next = self.below(waiting.len());
            waiting.swap_remove(next).send(()).unwrap();
        }
    }
}
