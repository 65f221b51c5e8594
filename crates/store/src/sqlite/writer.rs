//! The one thread that writes. Whatever arrives during one sync shares the next.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::checkpoint::Checkpoints;
use super::session::Session;
use crate::{Connection, Error, Lane, Verdict, Work, Written};

/// Writes that may wait in each lane; more are refused as busy.
const MAX_WAITING: usize = 8192;
/// A batch takes no further write once it holds this many, or this many bytes.
const BATCH_WRITES: usize = 256;
const BATCH_BYTES: usize = 2 << 20;

struct Job {
    work: Work,
    reply: oneshot::Sender<Written>,
}

/// Upkeep that cannot run inside a transaction.
type Chore = Box<dyn FnOnce(&mut Session) + Send>;

#[derive(Default)]
struct Waiting {
    fast: VecDeque<Job>,
    bulk: VecDeque<Job>,
    chores: VecDeque<Chore>,
    closed: bool,
}

#[derive(Default)]
struct Queue {
    waiting: Mutex<Waiting>,
    arrived: Condvar,
}

pub(super) struct Writer {
    queue: Arc<Queue>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn start(session: Session, checkpoints: Checkpoints) -> Result<Self, Error> {
        let queue = Arc::<Queue>::default();
        let shared = queue.clone();
        let thread = std::thread::Builder::new()
            .name("store-writer".into())
            .spawn(move || serve(session, checkpoints, &shared));
        Ok(Self { queue, thread: Some(thread.map_err(|error| Error::Unavailable(error.to_string()))?) })
    }

    pub(super) async fn transact(&self, lane: Lane, work: Work) -> Written {
        let (reply, answer) = oneshot::channel();
        {
            let mut waiting = self.queue.waiting.lock();
            let jobs = if lane == Lane::Fast { &mut waiting.fast } else { &mut waiting.bulk };
            if jobs.len() >= MAX_WAITING {
                return Written::Failed(Error::Busy(format!("{MAX_WAITING} writes are waiting")));
            }
            jobs.push_back(Job { work, reply });
        }
        self.queue.arrived.notify_one();
        answer.await.unwrap_or_else(|_| Written::Unknown("the writer stopped".into()))
    }

    /// Runs `chore` between two batches.
    pub(super) async fn alone<T: Send + 'static>(
        &self,
        chore: impl FnOnce(&mut Session) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.queue.waiting.lock().chores.push_back(Box::new(|session| drop(reply.send(chore(session)))));
        self.queue.arrived.notify_one();
        answer.await.unwrap_or_else(|_| Err(Error::Unavailable("the writer stopped".into())))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue.waiting.lock().closed = true;
        self.queue.arrived.notify_one();
        // A transaction's body may hold the last handle, and a thread cannot wait for itself.
        let thread = self.thread.take().filter(|thread| thread.thread().id() != std::thread::current().id());
        drop(thread.map(JoinHandle::join));
    }
}

fn serve(mut session: Session, mut checkpoints: Checkpoints, queue: &Queue) {
    loop {
        let mut waiting = queue.waiting.lock();
        while waiting.fast.is_empty() && waiting.bulk.is_empty() && waiting.chores.is_empty() {
            if waiting.closed {
                drop(waiting);
                return checkpoints.close(session);
            }
            queue.arrived.wait(&mut waiting);
        }
        let chore = waiting.chores.pop_front();
        // Each batch starts with a bulk write if one waits, so that commits cannot starve them.
        let first = waiting.bulk.pop_front().or_else(|| waiting.fast.pop_front());
        drop(waiting);
        if let Some(first) = first {
            batch(&mut session, queue, first);
        }
        if let Some(chore) = chore {
            chore(&mut session);
        }
        if let Err(error) = checkpoints.step(&mut session) {
            tracing::debug!(%error, "a checkpoint failed");
        }
    }
}

fn batch(session: &mut Session, queue: &Queue, first: Job) {
    let mut jobs = vec![first];
    let written = match fill(session, queue, &mut jobs) {
        Err(error) => Written::Failed(error),
        Ok(()) => match session.execute("COMMIT", &[]) {
            Ok(_) => Written::Done,
            // The commit record is the last thing written, so without room it was not.
            Err(Error::Full) => Written::Failed(Error::Full),
            // After a failed sync the record may still be on disk. The next write replaces it.
            Err(error) => Written::Unknown(error.to_string()),
        },
    };
    if session.in_transaction()
        && let Err(error) = session.execute("ROLLBACK", &[])
    {
        tracing::error!(%error, "could not roll back");
    }
    for Job { work, reply } in jobs {
        drop(work);
        drop(reply.send(written.clone()));
    }
}

/// Runs the last of `jobs`, and adds and runs more while they wait and the batch has room.
fn fill(session: &mut Session, queue: &Queue, jobs: &mut Vec<Job>) -> Result<(), Error> {
    session.execute("BEGIN IMMEDIATE", &[])?;
    session.bound_bytes = 0;
    while let Some(job) = jobs.last_mut() {
        session.execute("SAVEPOINT job", &[])?;
        let verdict = catch_unwind(AssertUnwindSafe(|| (job.work)(session))).unwrap_or(Verdict::Discard);
        if !session.in_transaction() {
            return Err(Error::Unavailable("a write failed, for lack of room or of a working disk".into()));
        }
        if verdict == Verdict::Discard {
            session.execute("ROLLBACK TO job", &[])?;
        }
        session.execute("RELEASE job", &[])?;
        if jobs.len() >= BATCH_WRITES || session.bound_bytes >= BATCH_BYTES {
            break;
        }
        let mut waiting = queue.waiting.lock();
        let Some(next) = waiting.fast.pop_front().or_else(|| waiting.bulk.pop_front()) else { break };
        jobs.push(next);
    }
    Ok(())
}
