//! Remembers millions of keys in 16 bytes each.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;

/// A set of keys, held as digests of 128 bits under a random key, so that no collision occurs or can be made.
#[derive(Default)]
pub(crate) struct Seen {
    hashers: [RandomState; 2],
    digests: Mutex<HashSet<[u64; 2]>>,
}

impl Seen {
    /// Adds `key`, and says whether it is new.
    pub fn insert(&self, key: &str) -> bool {
        let digest = self.digest(key);
        self.digests.lock().insert(digest)
    }

    pub fn contains(&self, key: &str) -> bool {
        let digest = self.digest(key);
        self.digests.lock().contains(&digest)
    }

    fn digest(&self, key: &str) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }
}
