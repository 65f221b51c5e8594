//! Hashes uploads for their ETags, two on each thread.
//!
//! MD5 is the largest cost of an upload, and two streams cost little more than one. No upload waits for a partner: pairs
//! form when backlogs do, which is when the processor is what holds uploads up.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use etag::Md5;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Error;

/// Batches of one upload that may be unhashed: one in work, and one for the thread to go on with.
const BACKLOG: u32 = 2;
/// Bytes of an upload that are hashed before a thread looks for a partner again.
const TURN_BYTES: usize = 128 << 10;

/// The hashing threads. There are none while nothing is to be hashed.
pub(crate) struct Lanes {
    pool: Mutex<Pool>,
    max_threads: usize,
}

#[derive(Default)]
struct Pool {
    /// A backlog is here, or in a thread's hands, exactly while it has pieces.
    waiting: VecDeque<Backlog>,
    /// How many are here or in those hands.
    backlogs: usize,
    threads: usize,
}

/// The digest of one upload.
pub(crate) struct Lane {
    lanes: Arc<Lanes>,
    backlog: Backlog,
    room: Arc<Semaphore>,
}

#[derive(Clone, Default)]
struct Backlog(Arc<Mutex<Progress>>);

#[derive(Default)]
struct Progress {
    md5: Md5,
    /// The pieces of a batch share its place in the lane.
    pieces: VecDeque<(Bytes, Arc<OwnedSemaphorePermit>)>,
}

impl Lanes {
    pub(crate) fn new() -> Self {
        let max_threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { pool: Mutex::default(), max_threads }
    }

    pub(crate) fn open(self: &Arc<Self>) -> Lane {
        let room = Arc::new(Semaphore::new(BACKLOG as usize));
        Lane { lanes: self.clone(), backlog: Backlog::default(), room }
    }

    fn threads_for(&self, backlogs: usize) -> usize {
        backlogs.div_ceil(2).min(self.max_threads)
    }

    fn add(self: &Arc<Self>, backlog: Backlog) {
        let mut pool = self.pool.lock();
        pool.waiting.push_back(backlog);
        pool.backlogs += 1;
        if pool.threads < self.threads_for(pool.backlogs) {
            pool.threads += 1;
            drop(pool);
            let lanes = self.clone();
            tokio::task::spawn_blocking(move || lanes.work());
        }
    }

    fn work(&self) {
        let mut pool = self.pool.lock();
        while pool.threads <= self.threads_for(pool.backlogs)
            && let Some(one) = pool.waiting.pop_front()
        {
            let other = pool.waiting.pop_front();
            drop(pool);
            let unfinished = take_turn(one, other.as_ref());
            pool = self.pool.lock();
            pool.backlogs -= 1 + usize::from(other.is_some()) - unfinished.iter().flatten().count();
            pool.waiting.extend(unfinished.into_iter().flatten());
        }
        pool.threads -= 1;
    }
}

/// Hashes the next bytes of one backlog or two, and gives back those that have more.
fn take_turn(one: Backlog, other: Option<&Backlog>) -> [Option<Backlog>; 2] {
    let (mut md5, bytes) = one.next();
    let Some(other) = other else {
        md5.update(&bytes);
        return [one.advance(md5, bytes.len()), None];
    };
    let (mut others_md5, others) = other.next();
    let len = bytes.len().min(others.len());
    Md5::update_both((&mut md5, &bytes[..len]), (&mut others_md5, &others[..len]));
    [one.advance(md5, len), other.advance(others_md5, len)]
}

impl Backlog {
    /// Copies, so that the upload can add pieces while these are hashed.
    fn next(&self) -> (Md5, Bytes) {
        let progress = self.0.lock();
        let bytes = progress.pieces.front().map(|(piece, _)| piece.slice(..piece.len().min(TURN_BYTES)));
        (progress.md5.clone(), bytes.unwrap_or_default())
    }

    /// Records that `len` bytes are hashed, and gives the backlog again if it has more.
    fn advance(&self, md5: Md5, len: usize) -> Option<Self> {
        let mut progress = self.0.lock();
        progress.md5 = md5;
        progress.pieces.pop_front_if(|(piece, _)| {
            piece.advance(len);
            piece.is_empty()
        });
        (!progress.pieces.is_empty()).then(|| self.clone())
    }
}

impl Lane {
    /// Waits for room, and not for the hashing.
    pub(crate) async fn push(&self, batch: Vec<Bytes>) -> Result<(), Error> {
        let place = Arc::new(self.room.clone().acquire_owned().await.map_err(|_| Error::Interrupted)?);
        let mut progress = self.backlog.0.lock();
        let was_idle = progress.pieces.is_empty();
        progress.pieces.extend(batch.into_iter().map(|piece| (piece, place.clone())));
        if was_idle && !progress.pieces.is_empty() {
            drop(progress);
            self.lanes.add(self.backlog.clone());
        }
        Ok(())
    }

    pub(crate) async fn finish(self) -> Result<[u8; 16], Error> {
        let _all = self.room.acquire_many(BACKLOG).await.map_err(|_| Error::Interrupted)?;
        Ok(self.backlog.0.lock().md5.clone().finish())
    }
}
