//! What a job works through: its lease, made blocking.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use catalog::files::Object;
use catalog::maintenance::{Change, Head, Lease, Policy, Report, Wish};
use metadata::TableMetadata;
use parking_lot::Mutex;
use rows::Table;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::left::Left;
use crate::parking::Start;
use crate::{Error, Result, Worker, priority};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
/// The footers, decompressed pages and deletes that one thread may hold as it reads.
pub(crate) const READ_MEMORY: usize = 64 << 20;

/// The work on one leased table. Clones share it.
#[derive(Clone)]
pub(crate) struct Task {
    pub lease: Lease,
    pub worker: Worker,
    pub runtime: Handle,
    pub watch: Arc<Watch>,
}

/// What a job's threads share with the task that renews its lease.
#[derive(Default)]
pub(crate) struct Watch {
    pub report: Mutex<Report>,
    pub stop: AtomicBool,
    /// The start of the job in work, while it is on the record.
    pub start: Mutex<Option<Start>>,
}

/// What a job did, and when it next has work if the table stays as it is.
#[derive(Default)]
pub(crate) struct Done {
    pub changes: Vec<Change>,
    pub left: Left,
    pub due_at: Option<i64>,
}

impl Task {
    /// Starts a call on the server's threads. Made on a job's own, it would hold locks at low priority, and
    /// pass that priority on to the threads that it starts.
    pub fn start<F>(&self, call: impl FnOnce(Lease) -> F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.runtime.spawn(call(self.lease.clone()))
    }

    /// Waits for a call that was started.
    pub fn join<T>(&self, started: JoinHandle<catalog::Result<T>>) -> Result<T> {
        Ok(self.runtime.block_on(started).map_err(|_| Error::Stopped)??)
    }

    /// Makes a call, unless the job is to stop.
    pub fn call<T: Send + 'static, F>(&self, call: impl FnOnce(Lease) -> F) -> Result<T>
    where
        F: Future<Output = catalog::Result<T>> + Send + 'static,
    {
        self.check()?;
        self.join(self.start(call))
    }

    /// Rests, if this thread does long work and the node is serving requests.
    pub fn give_way(&self) {
        priority::give_way(self.lease.requests_served());
    }

    /// Gives way, and fails if the job, or this thread of it, is to stop.
    pub fn check(&self) -> Result<()> {
        self.give_way();
        let stop = self.watch.stop.load(Ordering::Relaxed) || priority::is_starved();
        if stop { Err(Error::Stopped) } else { Ok(()) }
    }

    /// What was asked for. Background work overrides nothing.
    pub fn wish(&self) -> Wish {
        self.lease.wish().unwrap_or_default()
    }

    /// Adds to the files that the job has rewritten, and to those that it is to rewrite.
    pub fn advance(&self, done: u64, total: u64) {
        if let Some(progress) = &mut self.watch.report.lock().progress {
            (progress.done, progress.total) = (progress.done + done, progress.total + total);
        }
    }

    pub fn head(&self) -> Result<Head> {
        self.call(|lease| async move { lease.head().await })
    }

    pub fn policy(&self) -> Result<Policy> {
        self.call(|lease| async move { lease.policy().await })
    }

    /// One version of the table, for a thread that reads it beside others.
    pub fn table<'a>(&self, metadata: &'a TableMetadata) -> Table<'a> {
        Table::new(metadata, Arc::new(self.clone()), READ_MEMORY)
    }

    /// The same, with the memory for files that a thread can only read alone.
    pub fn large_table<'a>(&self, metadata: &'a TableMetadata) -> Table<'a> {
        Table::new(metadata, Arc::new(self.clone()), self.worker.large_read_memory())
    }

    /// Writes a file that lasts only if a commit names it.
    pub fn write(&self, key: &str, bytes: Vec<u8>) -> Result<Object> {
        let (key, body) = (key.to_owned(), futures_util::stream::iter([Ok(Bytes::from(bytes))]));
        self.call(|lease| async move { lease.write(key, body).await })
    }

    /// Deletes the uncommitted files that `unwanted` picks. Reclaim takes any that this fails to.
    pub fn discard(&self, unwanted: impl Fn(&str) -> bool + Send + 'static) {
        if let Err(error) = self.join(self.start(|lease| async move { lease.discard(unwanted).await })) {
            tracing::warn!(table = self.lease.table_name().to_string(), %error, "maintenance left files to reclaim");
        }
    }
}
