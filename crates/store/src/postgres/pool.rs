//! Lends connections to the primary, and keeps some of them for each kind of work.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::fault::Fault;
use super::primary::{Link, PROBE_PAUSE, Primary};
use super::wire::{Reply, Statement};
use crate::{Error, Lane};

/// The connections of a node, unless it is told otherwise, and the fewest that leave one for each kind of work.
pub const DEFAULT_CONNECTIONS: u16 = 16;
pub const MIN_CONNECTIONS: u16 = 4;
const WAIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for any answer. Longer than the server's own limit on a statement, which ends more tidily.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(35);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct Pool {
    primary: Primary,
    idle: Mutex<Vec<Link>>,
    places: Arc<Semaphore>,
    /// For reads and for writes: the places that all of them may take, and those that their bulk lane may. So a commit
    /// does not queue behind uploads, and reads go on while writes wait for a standby.
    shares: [[Arc<Semaphore>; 2]; 2],
    /// False once a pooler has turned out not to track prepared statements.
    prepares: AtomicBool,
}

impl Pool {
    pub(super) fn new(primary: Primary, size: u16) -> Arc<Self> {
        let size = usize::from(size.max(MIN_CONNECTIONS));
        let places = |count| Arc::new(Semaphore::new(count));
        let share = || [places(size * 3 / 4), places(size / 2)];
        let (idle, prepares) = (Mutex::default(), true.into());
        Arc::new(Self { primary, idle, places: places(size), shares: [share(), share()], prepares })
    }

    pub(super) async fn lease(self: &Arc<Self>, access: Access, lane: Lane) -> Result<Lease, Error> {
        let [all, bulk] = &self.shares[access as usize];
        let take = async {
            let mut places = Vec::with_capacity(3);
            for share in (lane == Lane::Bulk).then_some(bulk).into_iter().chain([all, &self.places]) {
                places.extend(share.clone().acquire_owned().await);
            }
            places
        };
        let places = timeout(WAIT_TIMEOUT, take)
            .await
            .map_err(|_| Error::Busy("every connection is in use".into()))?;
        Ok(Lease { pool: self.clone(), link: None, places, is_patient: false })
    }

    fn take_idle(&self) -> Option<Link> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop()).find(|link| self.primary.is(&link.server))
    }
}

/// The right to one connection. Unless it is given back, that is closed, since a transaction may be open on it.
pub(super) struct Lease {
    pool: Arc<Pool>,
    link: Option<Link>,
    places: Vec<OwnedSemaphorePermit>,
    /// Whether answers may take any time, as those of a migration do.
    pub is_patient: bool,
}

impl Lease {
    /// Sends the first batch, which must commit nothing: it is sent again if an idle connection turns out to be dead,
    /// or to lead to a server that is no longer the primary.
    pub(super) async fn open(&mut self, batch: &mut Vec<Statement>) -> Result<Reply, Fault> {
        if let Some(link) = self.link.take().or_else(|| self.pool.take_idle()) {
            let length = batch.len();
            batch.extend(link.doubt());
            self.link = Some(link);
            let reply = self.exchange(batch).await;
            batch.truncate(length);
            if let Ok(mut reply) = reply {
                let doubted = (reply.answers.len() > length).then(|| reply.answers.pop());
                if self.link.as_mut().is_some_and(|link| doubted.is_none_or(|answer| link.confirm(answer))) {
                    return Ok(reply);
                }
            }
            self.link = None;
            self.pool.idle.lock().clear();
        }
        self.link = Some(self.pool.primary.connect().await?);
        self.exchange(batch).await
    }

    /// After an `Err`, nothing is known of the batch.
    pub(super) async fn exchange(&mut self, batch: &[Statement]) -> Result<Reply, Fault> {
        let mut link = self.link.take().ok_or_else(|| Fault::new("the connection was lost"))?;
        let Pool { primary, prepares, idle, .. } = &*self.pool;
        let reply = {
            let mut exchange = pin!(link.wire.exchange(batch, prepares.load(Ordering::Relaxed)));
            match timeout(PROBE_PAUSE, &mut exchange).await {
                Ok(reply) => reply?,
                Err(_) => tokio::select! {
                    reply = exchange => reply?,
                    () = Box::pin(primary.replaced(&link.server)) => {
                        return Err(Fault::new("another server has become the primary"));
                    }
                    () = sleep(ANSWER_TIMEOUT - PROBE_PAUSE), if !self.is_patient => {
                        return Err(Fault::new("PostgreSQL did not answer in time"));
                    }
                },
            }
        };
        match &reply.fault {
            Some(fault) if fault.is_read_only() => idle.lock().clear(),
            Some(fault) if fault.is_of_pooler() => {
                if prepares.swap(false, Ordering::Relaxed) {
                    tracing::warn!(
                        "the pooler does not track prepared statements, so each is now parsed every time"
                    );
                }
            }
            _ => self.link = Some(link),
        }
        Ok(reply)
    }

    /// Ends the transaction, without waiting for that.
    pub(super) async fn roll_back(&mut self) {
        if let Some(mut link) = self.link.take()
            && let Ok(Ok(())) = timeout(PROBE_PAUSE, link.wire.post("ROLLBACK")).await
        {
            self.link = Some(link);
        }
    }

    /// For a connection on which no transaction is open.
    pub(super) fn give_back(self) {
        self.pool.idle.lock().extend(self.link);
    }

    /// For a COMMIT that got no answer. While that waits for a standby, its backend lives on whatever the client does.
    /// So its place stays taken, or a node would leave one backend after another behind.
    pub(super) async fn abandon(self) {
        let Self { pool, places: _places, .. } = self;
        while pool.primary.probe().await {
            sleep(PROBE_PAUSE).await;
        }
    }
}
