//! First-come queues, one for each table in use. They only save wasted work on this node: the version
//! token in the store is what keeps writers apart.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, oneshot};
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

/// A place at the head of a queue, given up on drop or when its time is over.
pub struct BriefTurn {
    _release: oneshot::Sender<()>,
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

    /// Like [`Queues::wait`], for work that may take long: after `limit`, the others go on without it.
    pub async fn wait_for_brief_turn(&self, id: Uuid, limit: Duration) -> Result<BriefTurn> {
        let (turn, (_release, released)) = (self.wait(id).await?, oneshot::channel());
        tokio::spawn(async move {
            let _turn = turn;
            tokio::time::timeout(limit, released).await
        });
        Ok(BriefTurn { _release })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_brief_turn_ends_when_its_time_is_over_or_it_is_dropped() {
        let (queues, id) = (Queues::default(), Uuid::new_v4());
        let _kept = queues.wait_for_brief_turn(id, Duration::from_millis(10)).await.unwrap();
        drop(queues.wait_for_brief_turn(id, PATIENCE * 2).await.unwrap());
        assert!(queues.wait(id).await.is_ok());
    }
}
