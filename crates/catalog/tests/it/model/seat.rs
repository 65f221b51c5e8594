//! One actor's node, which waits for its turn at each transaction, fails, crashes and starts again.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use blob::testing::Fault as BlobFault;
use catalog::{Error, Result};
use store::testing::Fault;
use store::{Driver, Lane, Work, Written};
use tokio::sync::Notify;

use super::Stage;
use crate::fixture::Node;

pub struct Seat {
    stage: Arc<Stage>,
    running: RefCell<Option<(Node, Arc<Life>)>>,
}

/// The time from one start of a node to its crash.
#[derive(Default)]
struct Life {
    started: AtomicBool,
    crashed: Notify,
}

impl Deref for Seat {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Seat {
    pub fn new(stage: Arc<Stage>) -> Self {
        Self { stage, running: RefCell::default() }
    }

    /// Makes requests of the node. If that crashes, their outcome is unknown.
    pub async fn call<T>(&self, requests: impl AsyncFnOnce(&Node) -> Result<T>) -> Result<T> {
        let (node, life) = match self.running.take() {
            Some(running) => running,
            None => self.start().await,
        };
        if self.chance(self.fault_odds) {
            node.blob_faults.once(self.below(3) as u64, self.pick(&[BlobFault::Before, BlobFault::After]));
        }
        let result = tokio::select! {
            result = requests(&node) => result,
            () = life.crashed.notified() => return Err(Error::Unknown("the node crashed".into())),
        };
        self.running.replace(Some((node, life)));
        result
    }

    async fn start(&self) -> (Node, Arc<Life>) {
        let (stage, life) = (self.stage.clone(), Arc::<Life>::default());
        let store =
            self.store.wrap(|inner| Arc::new(Gate { inner, stage: stage.clone(), life: life.clone() }));
        let node = self.cluster.node_on(&store).await;
        life.started.store(true, Ordering::Relaxed);
        node.store_faults.plan(move |_| {
            stage.chance(stage.fault_odds).then(|| match stage.below(6) {
                0 => Fault::Before,
                1 => Fault::Full,
                2 | 3 => Fault::CommitLost,
                _ => Fault::AnswerLost,
            })
        });
        (node, life)
    }
}

struct Gate {
    inner: Arc<dyn Driver>,
    stage: Arc<Stage>,
    life: Arc<Life>,
}

impl Gate {
    fn is_open(&self) -> bool {
        !self.life.started.load(Ordering::Relaxed)
    }

    /// Does not return if the node crashes, so that its detached tasks stop where they are too.
    async fn maybe_crash(&self) {
        if self.stage.chance(5 * self.stage.fault_odds) {
            self.life.crashed.notify_one();
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Driver for Gate {
    async fn read(&self, _: Lane, work: Work) -> Result<(), store::Error> {
        if !self.is_open() {
            self.stage.before_read().await;
            if self.stage.chance(10 * self.stage.fault_odds) {
                return Err(store::Error::Unavailable("injected fault".into()));
            }
        }
        // Nothing else runs meanwhile, so a thread of its own would only cost time.
        self.inner.read(Lane::Fast, work).await
    }

    async fn write(&self, lane: Lane, work: Work) -> Written {
        if self.is_open() {
            return self.inner.write(lane, work).await;
        }
        self.stage.give_way().await;
        self.maybe_crash().await;
        let written = self.inner.write(lane, work).await;
        self.maybe_crash().await;
        written
    }

    /// It changes no record, and is slow.
    async fn compact(&self) -> Result<(), store::Error> {
        Ok(())
    }
}
