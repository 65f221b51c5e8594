//! A cache whose entries are never stale for long.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use records::Result;

/// How long an entry is believed, and so how long another node's change can go unseen. The promise is
/// five seconds; the rest is for the request that is under way.
const FRESH: Duration = Duration::from_secs(2);

pub(crate) struct Cache<K, V> {
    entries: quick_cache::sync::Cache<K, Entry<V>>,
    generation: AtomicU64,
}

#[derive(Clone)]
struct Entry<V> {
    value: V,
    generation: u64,
    read_at: Instant,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { entries: quick_cache::sync::Cache::new(capacity), generation: AtomicU64::new(0) }
    }

    /// Makes every entry stale, including those that are being read from the store now.
    pub(crate) fn forget(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    /// Absence is not remembered, so what another node has just made works at once.
    pub(crate) async fn get<Q, F>(&self, key: &Q, read: impl FnOnce(K) -> F) -> Result<Option<V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<Option<V>>>,
    {
        let (generation, now) = (self.generation.load(Ordering::SeqCst), Instant::now());
        let is_fresh = |entry: &Entry<V>| entry.generation == generation && now - entry.read_at < FRESH;
        if let Some(entry) = self.entries.get(key).filter(is_fresh) {
            return Ok(Some(entry.value));
        }
        // Boxed, so that the rare miss does not enlarge the future of every request.
        let value = Box::pin(read(key.to_owned())).await?;
        if let Some(value) = value.clone() {
            self.entries.insert(key.to_owned(), Entry { value, generation, read_at: now });
        }
        Ok(value)
    }
}
