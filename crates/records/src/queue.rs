//! First-come queues, one for each table in use. They only save wasted work on this node: the version
//! token in the store is what keeps writers apart.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use crate::{Error, Result};

const MAX_WAITING: usize = 256;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Queues(Arc<Mutex<HashMap<Uuid, Queue>>>);

#[derive(Default)]
struct Queue {
    head: Arc<tokio::sync::Mutex<()>>,
    length: usize,
}

/// A place in a queue, given up on drop.
pub struct Turn {
    queues: Queues,
    id: Uuid,
    waited: bool,
    head: Option<OwnedMutexGuard<()>>,
}

impl Turn {
    /// Whether others went first, so that what was read before queueing is probably out of date.
    pub fn waited(&self) -> bool {
        self.waited
    }
}

impl Queues {
    /// Waits until those who came earlier for `id` are done.
    pub async fn wait(&self, id: Uuid) -> Result<Turn> {
        let busy =
            || Error::Overloaded("Too many changes are waiting for this table; try again shortly".into());
        let (head, length) = {
            let mut queues = self.0.lock();
            let queue = queues.entry(id).or_default();
            queue.length += 1;
            (queue.head.clone(), queue.length)
        };
        let mut turn = Turn { queues: self.clone(), id, waited: length > 1, head: None };
        if length > MAX_WAITING {
            return Err(busy());
        }
        turn.head = Some(tokio::time::timeout(PATIENCE, head.lock_owned()).await.map_err(|_| busy())?);
        Ok(turn)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut queues = self.queues.0.lock();
        let Some(queue) = queues.get_mut(&self.id) else { return };
        queue.length -= 1;
        if queue.length == 0 {
            queues.remove(&self.id);
        }
    }
}
