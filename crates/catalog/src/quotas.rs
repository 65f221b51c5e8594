//! Limits what a table bucket stores, history and trash included.
//!
//! The store counts each table's bytes. A node adds those up for a bucket about once a second, and meanwhile adds what it
//! admits itself. So one node is exact, and several can together pass a quota by what they take in a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use access::{Action, Permit};
use objects::usage::{self, Usage};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use records::log::{Change, ChangeLog, Verb};
use records::{attributes, bucket};
use store::{Store, Tx};
use uuid::Uuid;

use crate::{Bucket, BucketName, Caller, Error, Resolver, Result};

const FAMILY: &str = "quota";
const NAME: &str = "bytes";
/// How long a count stands.
const COUNT_LIFETIME: Duration = Duration::from_secs(1);
/// How long a count that refuses a write does, so that room which has just been made is found.
const REFUSAL_LIFETIME: Duration = Duration::from_millis(20);
const CACHED_BUCKETS: usize = 10_000;

/// A table bucket's quota, and what counts against it.
#[derive(Debug, Clone, Copy)]
pub struct Quota {
    pub limit: Option<u64>,
    pub usage: Usage,
}

/// Sets and enforces the quotas of table buckets.
pub struct Quotas {
    store: Store,
    log: Arc<ChangeLog>,
    resolver: Arc<Resolver>,
    balances: Cache<Uuid, Arc<Balance>>,
}

#[derive(Default)]
struct Balance {
    /// Held while counting.
    counting: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default, Clone, Copy)]
struct State {
    limit: Option<u64>,
    counted: u64,
    counted_at: Option<Instant>,
    /// Bytes of writes in progress, and of those that have ended since the count began.
    writing: u64,
    written: u64,
}

/// Bytes that a write in progress may store.
pub(crate) struct Charge {
    /// `None` if the bucket has no quota.
    balance: Option<(Arc<Balance>, Bucket)>,
    bytes: u64,
}

impl Quotas {
    pub(crate) fn new(store: Store, log: Arc<ChangeLog>, resolver: Arc<Resolver>) -> Arc<Self> {
        Arc::new(Self { store, log, resolver, balances: Cache::new(CACHED_BUCKETS) })
    }

    /// The quota of a table bucket.
    pub async fn quota(&self, caller: &Caller, name: &BucketName) -> Result<Quota> {
        let id = self.resolver.authorized_bucket(caller, name, Action::GetTableBucket).await?.id;
        self.store.scan(move |tx| Ok(Quota { limit: limit(tx, id)?, usage: usage::of_bucket(tx, id)? })).await
    }

    /// Sets or removes it. One below what the bucket stores deletes nothing.
    pub async fn set_quota(&self, caller: &Caller, name: &BucketName, limit: Option<u64>) -> Result<Quota> {
        let found = self.resolver.authorized_bucket(caller, name, Action::SetBucketQuota).await?;
        let (id, change) =
            (found.id, Change::of_bucket(caller.author(), Verb::Configure, &found).with(FAMILY, limit));
        let set = move |tx: &mut Tx| {
            bucket::lock(tx, &found)?;
            match limit {
                Some(limit) => attributes::set(tx, id, FAMILY, NAME, &limit.to_string()),
                None => attributes::remove(tx, id, FAMILY, NAME).map(drop),
            }
        };
        let written = self.log.write_one(change, set).await;
        self.balances.remove(&id);
        written?;
        Ok(Quota { limit, usage: self.store.scan(move |tx| usage::of_bucket(tx, id)).await? })
    }

    /// Starts a write to `table`, unless `expected` bytes would not fit now. Nothing is charged for bytes that are only
    /// announced, so a sender that stalls keeps nobody out.
    pub(crate) async fn open(&self, table: &Permit, expected: u64) -> Result<Charge> {
        let balance = self.balance(table.bucket.id, expected).await?;
        let state = *balance.state.lock();
        state.check(&table.bucket, expected)?;
        Ok(Charge { balance: state.limit.map(|_| (balance, table.bucket.clone())), bytes: 0 })
    }

    /// Charges a write for `bytes` more.
    pub(crate) async fn add(&self, charge: &mut Charge, bytes: u64) -> Result<()> {
        let Some((balance, bucket)) = &charge.balance else { return Ok(()) };
        Box::pin(self.refresh(balance, bucket.id, bytes)).await?;
        let mut state = balance.state.lock();
        state.check(bucket, bytes)?;
        (state.writing, charge.bytes) = (state.writing + bytes, charge.bytes + bytes);
        Ok(())
    }

    /// Admits a write of `bytes` that are all there.
    pub(crate) async fn charge(&self, table: &Permit, bytes: u64) -> Result<Charge> {
        let mut charge = self.open(table, bytes).await?;
        self.add(&mut charge, bytes).await.map(|()| charge)
    }

    /// The bytes that a bucket may still take, if it has a quota.
    pub(crate) async fn room(&self, bucket: Uuid) -> Result<Option<u64>> {
        Ok(self.balance(bucket, 0).await?.state.lock().room())
    }

    async fn balance(&self, bucket: Uuid, wanted: u64) -> Result<Arc<Balance>> {
        let balance = self.balances.get_or_insert_with(&bucket, || Ok::<_, Error>(Arc::default()))?;
        self.refresh(&balance, bucket, wanted).await.map(|()| balance)
    }

    /// Counts anew if the count is old, or if a write of `wanted` bytes would be refused on an estimate.
    async fn refresh(&self, balance: &Balance, bucket: Uuid, wanted: u64) -> Result<()> {
        let is_due = |state: State| {
            state.is_older(COUNT_LIFETIME)
                || state.room().is_some_and(|room| {
                    room < wanted && (state.written > 0 || state.is_older(REFUSAL_LIFETIME))
                })
        };
        if is_due(*balance.state.lock()) {
            let _turn = balance.counting.lock().await;
            let before = *balance.state.lock();
            if is_due(before) {
                let limit = self.store.lookup(move |tx| limit(tx, bucket)).await?;
                let count = move |tx: &mut Tx| usage::of_bucket(tx, bucket);
                let counted =
                    if limit.is_some() { Box::pin(self.store.scan(count)).await?.stored } else { 0 };
                let mut state = balance.state.lock();
                let written = state.written - before.written;
                *state = State { limit, counted, counted_at: Some(Instant::now()), written, ..*state };
            }
        }
        Ok(())
    }
}

fn limit(tx: &mut Tx, bucket: Uuid) -> Result<Option<u64>> {
    let damaged = |_| Error::Internal("The stored quota of a table bucket is not a number".into());
    attributes::get(tx, bucket, FAMILY, NAME)?.map(|text| text.parse().map_err(damaged)).transpose()
}

impl State {
    fn is_older(&self, age: Duration) -> bool {
        self.counted_at.is_none_or(|at| at.elapsed() > age)
    }

    fn room(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_sub(self.counted + self.writing + self.written))
    }

    fn check(&self, bucket: &Bucket, bytes: u64) -> Result<()> {
        let Some(limit) = self.limit.filter(|_| self.room() < Some(bytes)) else { return Ok(()) };
        Err(Error::OverQuota(format!(
            "The write would take the table bucket {} past its quota of {limit} bytes: it stores {}, with its history \
             and trash, and uploads in progress have brought {} more. Purge dropped tables, or raise the quota with \
             `floeberg bucket quota`",
            bucket.name,
            self.counted + self.written,
            self.writing
        )))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some((balance, _)) = &self.balance {
            let mut state = balance.state.lock();
            (state.writing, state.written) = (state.writing - self.bytes, state.written + self.bytes);
        }
    }
}
