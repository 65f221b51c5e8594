//! What an expiry would free, for a dry run. A real one asks the catalog, once it has committed.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use catalog::maintenance::{Change, Tally};
use manifest::Walk;
use metadata::{Snapshot, TableMetadata, key_in};

use crate::task::Task;
use crate::{Result, orphans};

/// The stored files, with and without those that only the `expired` snapshots reach.
pub(super) fn stored_files(task: &Task, metadata: &TableMetadata, expired: &[i64]) -> Result<Change> {
    let expired: HashSet<_> = expired.iter().collect();
    let (gone, kept): (Vec<_>, Vec<_>) = metadata.snapshots().partition(|it| expired.contains(&it.id));
    let mut reach = Reach { task, metadata, hasher: RandomState::new(), keys: HashSet::new() };
    reach.extend(&kept)?;
    let doomed = reach.extend(&gone)?;
    let (mut before, mut freed) = (Tally::default(), Tally::default());
    orphans::for_each_page(task, |files| {
        for file in files {
            before.add(file.size);
            if doomed.contains(&reach.hasher.hash_one(&*file.key)) {
                freed.add(file.size);
            }
        }
        Ok(())
    })?;
    Ok(orphans::change(before, freed))
}

/// Digests of the keys that some snapshots reach.
struct Reach<'a> {
    task: &'a Task,
    metadata: &'a TableMetadata,
    hasher: RandomState,
    keys: HashSet<u64>,
}

impl Reach<'_> {
    /// Adds what `snapshots` reach, and gives what of it is new.
    fn extend(&mut self, snapshots: &[&Snapshot]) -> Result<HashSet<u64>> {
        let (task, metadata, mut new) = (self.task, self.metadata, HashSet::new());
        let mut add = |path: &str| {
            let digest = key_in(metadata.location(), path).map(|key| self.hasher.hash_one(key));
            digest.is_some_and(|digest| self.keys.insert(digest) && new.insert(digest))
        };
        for snapshot in snapshots {
            let mut named = snapshot.manifests.to_vec();
            if let Some(list) = snapshot.manifest_list.as_deref().filter(|list| add(list)) {
                named.extend(task.table(metadata).manifests(Some(list), &[])?.into_iter().map(|it| it.path));
            }
            named.retain(|manifest| add(manifest));
            for manifest in named {
                task.table(metadata)
                    .parse(&manifest, |bytes| Ok(manifest::live_paths(bytes, |file| _ = add(file))?))?;
            }
        }
        Ok(new)
    }
}
