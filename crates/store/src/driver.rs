//! The seam between transactions and a database. Fault injectors plug in here too.

use async_trait::async_trait;

use crate::{Error, Row, Value};

/// Runs statements inside a transaction that a [`Driver`] has opened.
pub trait Connection {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error>;
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error>;
    /// Whether each answer costs a round trip.
    fn is_remote(&self) -> bool {
        false
    }
    /// Queues a statement, and gives the ticket of its answer. `None` if this connection only runs them at once.
    fn send(&mut self, _sql: &str, _params: &[Value]) -> Result<Option<usize>, Error> {
        Ok(None)
    }
    /// Waits for an answer. Fails if its statement has, or an earlier one.
    fn receive(&mut self, _ticket: usize) -> Result<Answer, Error> {
        Err(Error::Unexpected("no statement was sent".into()))
    }
    /// Runs statements that change the schema, keeping other nodes' migrations out until COMMIT.
    fn migrate(&mut self, script: &str) -> Result<(), Error>;
    /// Returns up to a few MB of free pages to the file system, where the database does not see to that itself. SQLite
    /// searches its whole list of free pages for each, so a mass delete must call this as it goes, to keep the list short.
    fn give_back_space(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// What a statement that was sent gave.
#[derive(Debug, Default)]
pub struct Answer {
    pub rows: Vec<Row>,
    pub changed: u64,
}

/// What the body of a transaction wants done with its writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    Discard,
}

/// The body of a transaction.
pub type Work = Box<dyn FnMut(&mut dyn Connection) -> Verdict + Send>;

/// How long a transaction may take, and so where it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// A read that needs no snapshot, and sends its statements together.
    Lookup,
    /// A read of a few rows by key, or a write that goes before others.
    Fast,
    /// A read of many rows, or a write that may wait.
    Bulk,
}

/// How a write ended.
#[derive(Debug, Clone)]
#[must_use]
pub enum Written {
    /// The work's verdict was carried out, and is durable.
    Done,
    /// Nothing was written, and what the work saw is not to be trusted.
    Failed(Error),
    /// COMMIT was sent and not answered.
    Unknown(String),
}

/// A database.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Runs `work` on one consistent snapshot.
    async fn read(&self, lane: Lane, work: Work) -> Result<(), Error>;
    /// Runs `work` and syncs it. Dropping the future does not stop a write that has begun.
    async fn write(&self, lane: Lane, work: Work) -> Written;
    /// Gives the space of deleted records back.
    async fn compact(&self) -> Result<(), Error>;
    /// Has every later write fail if another node has migrated the schema past this release's.
    fn watch_schema(&self) {}
    /// Waits for the transactions that have begun, and begins no other.
    async fn close(&self) {}
}
