//! What an expiry frees, worked out from the manifests before it commits. The catalog usually knows that more
//! cheaply, but not for a dry run, and not while a file of an old snapshot cannot be read.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use catalog::maintenance::{Change, Tally};
use manifest::{Walk, walk};
use metadata::{Snapshot, TableMetadata, key_in};

use crate::task::Task;
use crate::{Error, Result, orphans};

/// The keys that are shown to be reached by expired snapshots alone.
pub(super) struct Freed {
    hasher: RandomState,
    digests: HashSet<u64>,
}

impl Freed {
    /// Fails if a snapshot that stays cannot be read, since the `expired` ones may then be the only way back.
    /// What an expired one names in a file that cannot be read is left out.
    pub fn by(task: &Task, metadata: &TableMetadata, expired: &[i64]) -> Result<Self> {
        let expired: HashSet<_> = expired.iter().collect();
        let (gone, kept): (Vec<_>, Vec<_>) = metadata.snapshots().partition(|it| expired.contains(&it.id));
        let mut reach = Reach { task, metadata, hasher: RandomState::new(), keys: HashSet::new() };
        reach.extend(&kept, Err)?;
        let digests = reach.extend(&gone, |error| {
            let (Error::Failed(cause) | Error::Skipped(cause)) = error else { return Err(error) };
            let table = task.lease.table_name().to_string();
            tracing::warn!(table, cause, "expiry leaves what a file names to orphan removal");
            Ok(())
        })?;
        Ok(Self { hasher: reach.hasher, digests })
    }

    pub fn contains(&self, key: &str) -> bool {
        self.digests.contains(&self.hasher.hash_one(key))
    }

    /// The stored files, with and without these.
    pub fn estimate(&self, task: &Task) -> Result<Change> {
        let (mut before, mut freed, mut after) = (Tally::default(), Tally::default(), String::new());
        loop {
            let page = task.call(|lease| async move { lease.sizes_after(after).await })?;
            let Some((last, _)) = page.last() else { return Ok(orphans::change(before, freed)) };
            after = last.clone();
            for (key, size) in page {
                before.add(size);
                if self.contains(&key) {
                    freed.add(size);
                }
            }
        }
    }
}

/// Digests of the keys that some snapshots reach.
struct Reach<'a> {
    task: &'a Task,
    metadata: &'a TableMetadata,
    hasher: RandomState,
    keys: HashSet<u64>,
}

impl Reach<'_> {
    /// Adds what `snapshots` reach, and gives what of it is new. `unread` decides whether an error ends the walk.
    fn extend(
        &mut self,
        snapshots: &[&Snapshot],
        unread: impl Fn(Error) -> Result<()>,
    ) -> Result<HashSet<u64>> {
        let (table, metadata, mut new) = (self.task.table(self.metadata), self.metadata, HashSet::new());
        let mut add = |path: &str| {
            let digest = key_in(metadata.root(), path).map(|key| self.hasher.hash_one(key));
            digest.is_some_and(|digest| self.keys.insert(digest) && new.insert(digest))
        };
        for snapshot in snapshots {
            let mut named = snapshot.manifests.to_vec();
            if let Some(list) = snapshot.manifest_list.as_deref().filter(|list| add(list)) {
                match table.manifests(Some(list), &[]) {
                    Ok(listed) => named.extend(listed.into_iter().map(|it| it.path)),
                    Err(error) => unread(error.into())?,
                }
            }
            named.retain(|manifest| add(manifest));
            for manifest in named {
                table
                    .parse(&manifest, |bytes| Ok(walk::live_files(bytes, |file| _ = add(&file.path))?))
                    .or_else(|error| unread(error.into()))?;
            }
        }
        Ok(new)
    }
}
