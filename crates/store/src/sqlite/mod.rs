//! SQLite in WAL mode: one group-committing writer thread, and a pool of readers.

mod capture;
mod checkpoint;
mod log_check;
mod replica;
mod session;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

pub use self::capture::{Capture, Change, Cut, Mark, Snapshot};
use self::checkpoint::Checkpoints;
pub use self::log_check::check_log;
pub use self::replica::Replica;
use self::session::Session;
use self::writer::Writer;
use crate::{Connection, Driver, Error, Lane, Work, Written};

/// Reader connections kept open between uses.
const IDLE_READERS: usize = 8;
/// Long reads that run at once; others wait their turn.
const SCANS: usize = 4;
/// Free pages given back per write, so that commits get in between.
const VACUUM_STEP: &str = "PRAGMA incremental_vacuum(128)";
/// How long a wipe waits for readers to let go of the log.
const WIPE_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Sqlite {
    // Declared first, so closed first: the last connection to close folds the log into the file.
    readers: Arc<Readers>,
    scans: tokio::sync::Semaphore,
    writer: Writer,
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let writer = Writer::start(Session::writer(path)?, Checkpoints::new(path)?)?;
        let readers = Arc::new(Readers { path: path.to_owned(), idle: Mutex::default() });
        Ok(Self { readers, scans: tokio::sync::Semaphore::new(SCANS), writer })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.readers.path
    }

    /// Builds the file anew, so that no page holds anything that was deleted, and empties the log. False if a long read keeps
    /// the log from being emptied.
    pub(crate) async fn wipe(&self) -> Result<bool, Error> {
        let path = self.path().to_owned();
        // The writer's own connection would hold the whole copy in memory.
        let folder = path.parent().map(|it| it.to_string_lossy().replace('\'', "''")).unwrap_or_default();
        let script = format!(
            "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 0; PRAGMA temp_store = FILE;
             PRAGMA temp_store_directory = '{folder}'; VACUUM"
        );
        self.writer.alone(move |_| Session::open(&path, &script).map(drop)).await?;
        let began = Instant::now();
        while !self.writer.alone(Session::truncate_log).await? {
            if began.elapsed() > WIPE_PATIENCE {
                return Ok(false);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(true)
    }

    /// The log's file is cut back to its limit whenever it starts afresh, so a longer one is being held up by a reader.
    pub(crate) fn log_is_overdue(&self) -> bool {
        let mut log = self.readers.path.clone().into_os_string();
        log.push("-wal");
        std::fs::metadata(log).is_ok_and(|log| log.len() > session::LOG_BYTES)
    }
}

/// An empty database that lasts as long as its one connection.
pub(crate) fn in_memory() -> Result<impl Connection, Error> {
    Session::writer(Path::new(":memory:"))
}

#[async_trait]
impl Driver for Sqlite {
    async fn read(&self, lane: Lane, work: Work) -> Result<(), Error> {
        if lane != Lane::Bulk {
            return self.readers.run(work);
        }
        let _turn = self.scans.acquire().await;
        let readers = self.readers.clone();
        let read = tokio::task::spawn_blocking(move || readers.run(work));
        read.await.map_err(|error| Error::Unexpected(error.to_string()))?
    }

    async fn write(&self, lane: Lane, work: Work) -> Written {
        self.writer.transact(lane, work).await
    }

    async fn compact(&self) -> Result<(), Error> {
        let step = |session: &mut Session| {
            session.query(VACUUM_STEP, &[])?;
            session.query("PRAGMA freelist_count", &[])?.pop().map_or(Ok(0), |mut row| row.take::<i64>())
        };
        let mut free = i64::MAX;
        loop {
            let began = Instant::now();
            let left = self.writer.alone(step).await?;
            if left == 0 || left >= free {
                break;
            }
            free = left;
            tokio::time::sleep(began.elapsed()).await;
        }
        self.writer.alone(Session::truncate_log).await.map(drop)
    }
}

struct Readers {
    path: PathBuf,
    /// Each with the thread that used it last.
    idle: Mutex<Vec<(ThreadId, Session)>>,
}

impl Readers {
    fn run(&self, mut work: Work) -> Result<(), Error> {
        let thread = thread::current().id();
        let mut session = self.take_idle(thread).map_or_else(|| Session::reader(&self.path), Ok)?;
        session.execute("BEGIN", &[])?;
        work(&mut session);
        session.execute("ROLLBACK", &[])?;
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_READERS {
            idle.push((thread, session));
        }
        Ok(())
    }

    /// Prefers the thread's own, whose statements and pages are still in its core's cache.
    fn take_idle(&self, thread: ThreadId) -> Option<Session> {
        let mut idle = self.idle.lock();
        let own = idle.iter().rposition(|(last, _)| *last == thread);
        own.map(|index| idle.remove(index)).or_else(|| idle.pop()).map(|(_, session)| session)
    }
}
