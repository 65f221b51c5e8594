//! Caches that are bounded in bytes, and whose one entry may take most of them.

use std::hash::Hash;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use crate::{Error, Result};

/// A cache of `bytes`, for about `items` entries.
pub(crate) fn cache<K, V, W>(bytes: u64, items: usize, weighter: W) -> Result<Cache<K, V, W>>
where
    K: Eq + Hash,
    V: Clone,
    W: Weighter<K, V> + Clone,
{
    // One shard, since an entry heavier than its shard is not admitted.
    let options =
        OptionsBuilder::new().shards(1).weight_capacity(bytes).estimated_items_capacity(items).build();
    let options = options.map_err(|error| Error::Internal(error.to_string()))?;
    Ok(Cache::with_options(options, weighter, DefaultHashBuilder::default(), DefaultLifecycle::default()))
}
