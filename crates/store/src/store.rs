use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;

use crate::postgres::Postgres;
use crate::sqlite::Sqlite;
use crate::{Capture, DEFAULT_CONNECTIONS, Driver, Error, Lane, Row, Tx, Verdict, Work, Written, migrate};

/// The rows over which a shared database spreads each counter.
const COUNTER_SLOTS: i64 = 16;

/// The three ends of a write.
#[derive(Debug)]
#[must_use]
pub enum Outcome<T, E> {
    /// Applied and synced.
    Committed(T),
    /// Provably not applied.
    Rejected(E),
    /// Sent and not answered. `T` is the result if it turns out to have applied.
    Unknown(T, Error),
}

/// Where a database is.
#[derive(Clone, Copy)]
pub enum Address<'a> {
    /// A file, which is created if need be.
    Sqlite(&'a Path),
    /// A `postgres://` URL, and the most connections to open.
    Postgres(&'a str, u16),
}

/// A handle to the database; clones share it.
#[derive(Clone)]
pub struct Store {
    driver: Arc<dyn Driver>,
    /// The same database without any wrapper, if it is a file.
    sqlite: Option<Arc<Sqlite>>,
}

impl Store {
    /// Opens or creates a SQLite file, and migrates it.
    pub async fn sqlite(path: &Path) -> Result<Self, Error> {
        Self::connect(Address::Sqlite(path))?.migrated().await
    }

    /// Connects to a `postgres://` URL, and migrates its database.
    pub async fn postgres(url: &str) -> Result<Self, Error> {
        Self::connect(Address::Postgres(url, DEFAULT_CONNECTIONS))?.migrated().await
    }

    /// A database as it is, which may be without a schema.
    pub fn connect(address: Address) -> Result<Self, Error> {
        Ok(match address {
            Address::Sqlite(path) => {
                let sqlite = Arc::new(Sqlite::open(path)?);
                Self { driver: sqlite.clone(), sqlite: Some(sqlite) }
            }
            Address::Postgres(url, connections) => {
                Self { driver: Arc::new(Postgres::connect(url, connections)?), sqlite: None }
            }
        })
    }

    /// Brings the schema up to this release's. Of nodes that start together, one does it.
    pub async fn migrated(self) -> Result<Self, Error> {
        self.write(migrate::run).await?;
        self.driver.watch_schema();
        Ok(self)
    }

    /// Fails with [`Error::NewerSchema`] if another node has migrated the database past this release.
    pub async fn check_schema(&self) -> Result<(), Error> {
        migrate::known(self.lookup(migrate::version).await?).map(drop)
    }

    /// The same database, seen through a wrapper around its driver.
    pub fn wrap(&self, wrap: impl FnOnce(Arc<dyn Driver>) -> Arc<dyn Driver>) -> Self {
        Self { driver: wrap(self.driver.clone()), sqlite: self.sqlite.clone() }
    }

    /// Like [`Store::read`], for a body that [asks](Tx::ask) all that it usually needs before it waits. Each statement
    /// may see later writes than the one before it.
    pub async fn lookup<T, E, F>(&self, body: F) -> Result<T, E>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.read_in(Lane::Lookup, body).await
    }

    /// Reads a few rows by key, from one snapshot. On SQLite this runs on the caller's thread.
    pub async fn read<T, E, F>(&self, body: F) -> Result<T, E>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.read_in(Lane::Fast, body).await
    }

    /// Reads many rows, from one snapshot, on a thread that may block.
    pub async fn scan<T, E, F>(&self, body: F) -> Result<T, E>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.read_in(Lane::Bulk, body).await
    }

    /// Writes and syncs; an `Err` from `body` undoes its writes. An unanswered COMMIT gives
    /// [`Error::Unknown`].
    pub async fn write<T, E, F>(&self, body: F) -> Result<T, E>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        match self.run(Lane::Bulk, body).await {
            Outcome::Committed(value) => Ok(value),
            Outcome::Rejected(error) => Err(error),
            Outcome::Unknown(_, cause) => Err(cause.into()),
        }
    }

    /// Like [`Store::write`], but goes before those, and leaves an unknown outcome to the caller.
    pub async fn commit<T, E, F>(&self, body: F) -> Outcome<T, E>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.run(Lane::Fast, body).await
    }

    /// Waits until all that has been read is as durable as a write. PostgreSQL shows a commit whose wait for a standby
    /// was cut short, so call this before telling a client, from a read, that its change has applied.
    pub async fn settle(&self) -> Result<(), Error> {
        if !self.is_shared() {
            return Ok(());
        }
        match self.commit(|_| Ok(())).await {
            Outcome::Committed(()) => Ok(()),
            Outcome::Rejected(cause) | Outcome::Unknown((), cause) => {
                Err(Error::Unavailable(cause.to_string()))
            }
        }
    }

    /// Gives the space of deleted records back to the file system.
    pub async fn compact(&self) -> Result<(), Error> {
        self.driver.compact().await
    }

    /// Leaves nothing that was deleted in SQLite's file or log, and says whether it could. Writes wait meanwhile.
    pub async fn wipe(&self) -> Result<bool, Error> {
        let Some(sqlite) = &self.sqlite else { return Ok(true) };
        sqlite.wipe().await
    }

    /// For a process that is about to end: waits for the transactions that have begun, and begins no other.
    pub async fn close(&self) {
        self.driver.close().await;
    }

    /// Whether other nodes may be using the database too.
    pub fn is_shared(&self) -> bool {
        self.sqlite.is_none()
    }

    /// The database's file, if it is one.
    pub fn file(&self) -> Option<&Path> {
        self.sqlite.as_deref().map(Sqlite::path)
    }

    /// The bytes that the database takes on its disk.
    pub async fn size(&self) -> Result<u64, Error> {
        let Some(file) = self.file() else {
            let sql = "SELECT pg_database_size(current_database())";
            return Ok(self.scan(|tx| tx.value(sql, &[])).await?.unwrap_or(0));
        };
        let size = |suffix| {
            let mut path = file.as_os_str().to_owned();
            path.push(suffix);
            std::fs::metadata(path).map_or(0, |it| it.len())
        };
        Ok(size("") + size("-wal"))
    }

    /// Starts to note which rows change, unless the database is shared. It can be called once.
    pub async fn capture(&self) -> Result<Option<Capture>, Error> {
        let Some(sqlite) = self.sqlite.clone() else { return Ok(None) };
        Capture::start(sqlite).await.map(Some)
    }

    /// Whether a long read has made SQLite's log outgrow its limit.
    pub fn log_is_overdue(&self) -> bool {
        self.sqlite.as_ref().is_some_and(|sqlite| sqlite.log_is_overdue())
    }

    /// Reads every page and index of SQLite's file, and returns the first few faults. PostgreSQL has its own tools.
    pub async fn check_integrity(&self) -> Result<Vec<String>, Error> {
        if self.is_shared() {
            return Ok(Vec::new());
        }
        match self.scan(|tx| tx.all("PRAGMA integrity_check(10)", &[], Row::take::<String>)).await {
            Ok(found) => Ok(found.into_iter().filter(|line| line != "ok").collect()),
            // Some damage stops the check itself.
            Err(Error::Unavailable(cause)) => Ok(vec![cause]),
            Err(error) => Err(error),
        }
    }

    async fn read_in<T, E, F>(&self, lane: Lane, body: F) -> Result<T, E>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (work, result) = erase(body, 0);
        self.driver.read(lane, work).await?;
        result.take()
    }

    async fn run<T, E, F>(&self, lane: Lane, body: F) -> Outcome<T, E>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        static WRITES: AtomicI64 = AtomicI64::new(0);
        let slot = if self.is_shared() { WRITES.fetch_add(1, Ordering::Relaxed) % COUNTER_SLOTS } else { 0 };
        let (work, result) = erase(body, slot);
        match (self.driver.write(lane, work).await, result.take()) {
            (Written::Done, Ok(value)) => Outcome::Committed(value),
            (Written::Done, Err(error)) => Outcome::Rejected(error),
            (Written::Failed(cause), _) => Outcome::Rejected(cause.into()),
            (Written::Unknown(cause), Ok(value)) => Outcome::Unknown(value, Error::Unknown(cause)),
            // The body wrote nothing, but its refusal may rest on a neighbour's write that is in doubt.
            (Written::Unknown(cause), Err(_)) => Outcome::Rejected(Error::Unavailable(cause).into()),
        }
    }
}

/// Where a transaction's body leaves its latest result.
struct Slot<T, E>(Arc<Mutex<Option<Result<T, E>>>>);

impl<T, E: From<Error>> Slot<T, E> {
    fn take(self) -> Result<T, E> {
        let result = self.0.lock().take();
        result.unwrap_or_else(|| Err(Error::Unexpected("the transaction did not run".into()).into()))
    }
}

fn erase<T, E, F>(mut body: F, counter_slot: i64) -> (Work, Slot<T, E>)
where
    F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    let slot = Arc::new(Mutex::new(None));
    let shared = slot.clone();
    let work: Work = Box::new(move |connection| {
        let mut tx = Tx::new(connection);
        let result = body(&mut tx).inspect(|_| tx.add_up(counter_slot));
        let result = match (result, tx.into_failure()) {
            (Ok(_), Some(failure)) => Err(failure.into()),
            (result, _) => result,
        };
        let verdict = if result.is_ok() { Verdict::Keep } else { Verdict::Discard };
        *shared.lock() = Some(result);
        verdict
    });
    (work, Slot(slot))
}
