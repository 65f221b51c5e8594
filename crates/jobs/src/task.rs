//! What a job works through: its lease, made blocking.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use catalog::files::Object;
use catalog::maintenance::{Change, Head, Lease, Policy, Report, Wish};
use metadata::{TableMetadata, key_in};
use parking_lot::Mutex;
use serde_json::{Value, json};
pub(crate) use snapshot::{new_key, path_of};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::error::skipped;
use crate::{Error, Result, Worker, priority};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
/// The largest manifest list, manifest or deletion vector. Each is read whole.
pub(crate) const MAX_WHOLE_BYTES: u64 = 256 << 20;
const QUIET_POLL: Duration = Duration::from_millis(250);
/// Tries at one commit. Those after the first few go ahead of this node's writers.
const TRIES: usize = 32;
const POLITE_TRIES: usize = 3;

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
}

/// What a job did, and when it next has work if the table stays as it is.
#[derive(Default)]
pub(crate) struct Done {
    pub changes: Vec<Change>,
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

    /// The object at a path that the table's metadata names.
    pub fn open(&self, metadata: &TableMetadata, path: &str) -> Result<Object> {
        let key = inside(metadata, path)?.to_owned();
        let found = self.call(|lease| async move { lease.open(key).await })?;
        found.ok_or_else(|| Error::Failed("the file is missing".into()))
    }

    pub fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let object = object.clone();
        self.call(|lease| async move { lease.read(&object, range).await })
    }

    /// Gives the whole of a manifest list or manifest to `parse`.
    pub fn parse<T>(
        &self,
        metadata: &TableMetadata,
        path: &str,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let parsed = self.open(metadata, path).and_then(|object| match object.size {
            ..=MAX_WHOLE_BYTES => parse(&self.read(&object, 0..object.size)?),
            _ => Err(Error::Failed(format!("it is larger than {MAX_WHOLE_BYTES} bytes"))),
        });
        parsed.map_err(|error| error.in_file(path))
    }

    /// Writes a file that lasts only if a commit names it.
    pub fn write(&self, key: &str, bytes: Vec<u8>) -> Result<Object> {
        let (key, body) = (key.to_owned(), futures_util::stream::iter([Ok(Bytes::from(bytes))]));
        self.call(|lease| async move { lease.write(key, body).await })
    }

    /// Deletes the uncommitted files that `unwanted` picks. Reclaim takes any that this fails to.
    pub fn discard(&self, unwanted: impl Fn(&str) -> bool + Send + 'static) {
        if let Err(error) = self.join(self.start(|lease| async move { lease.discard(unwanted).await })) {
            tracing::warn!(table = %self.lease.table_id(), %error, "maintenance left files to reclaim");
        }
    }

    /// Waits until the job may commit, then gives `attempt` the current version until it is not stale.
    pub fn until_committed<T>(&self, mut attempt: impl FnMut(Head) -> Result<T>) -> Result<T> {
        for tried in 0..TRIES {
            while !self.call(|lease| async move { lease.may_commit().await })? {
                std::thread::sleep(QUIET_POLL);
            }
            let hurry =
                (tried >= POLITE_TRIES).then(|| self.call(|lease| async move { lease.priority().await }));
            let _priority = hurry.transpose()?;
            match attempt(self.head()?) {
                Err(Error::Stale) => {}
                result => return result,
            }
        }
        Err(Error::Stale)
    }

    /// Applies `updates` if `head` is still the current version, and keeps the new `files`.
    pub fn commit(&self, head: &Head, updates: &[Value], files: Vec<String>) -> Result<Head> {
        let change = serde_json::from_str(&json!({"updates": updates}).to_string())?;
        let head = head.clone();
        self.call(|lease| async move { lease.commit(&head, change, &files).await })
    }
}

/// The key of a path. Floeberg opens no file outside the table, whatever a manifest says.
pub(crate) fn inside<'a>(metadata: &TableMetadata, path: &'a str) -> Result<&'a str> {
    key_in(metadata.location(), path).ok_or_else(|| skipped!("A file lies outside the table's location"))
}
