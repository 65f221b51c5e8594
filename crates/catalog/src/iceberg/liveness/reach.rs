//! What one table's document reaches, in a form that is small and cheap to bring up to date.
//!
//! Each manifest list repeats most of the one before it, so keeping the lists would take memory that grows
//! with the square of the history. Instead lists are numbered as they are read, and each manifest keeps the
//! runs of numbers that name it: usually one run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use uuid::Uuid;

use crate::iceberg::roots::Roots;

/// About what one entry of a map or set costs, beside its key's text.
const ENTRY_BYTES: usize = 128;
const QUICK_SEARCHES: usize = 256;

#[derive(Default)]
pub(super) struct ReachableFiles {
    /// The version token that this is complete for.
    pub token: Option<Uuid>,
    /// The keys that the document names itself.
    direct: HashSet<String>,
    /// The number of each list, by its object version.
    lists: HashMap<Uuid, u64>,
    lists_read: u64,
    manifests: HashMap<String, Manifest>,
    /// Seeded at random. Should two keys still collide, a dead file is kept; a live one is never lost.
    hasher: RandomState,
    weight: usize,
}

#[derive(Default)]
struct Manifest {
    named_by: Vec<Range<u64>>,
    /// The object version that `files` came from.
    version: Option<Uuid>,
    /// Sorted fingerprints of keys.
    files: Box<[u64]>,
}

impl Manifest {
    fn weight(&self, key: &str) -> usize {
        ENTRY_BYTES + key.len() + size_of_val(self.named_by.as_slice()) + size_of_val(&*self.files)
    }
}

impl ReachableFiles {
    /// About how much memory this takes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Forgets every list but these.
    pub fn keep_lists(&mut self, versions: &HashSet<Uuid>) {
        self.lists.retain(|version, _| versions.contains(version));
    }

    pub fn has_list(&self, version: Uuid) -> bool {
        self.lists.contains_key(&version)
    }

    pub fn add_list(&mut self, version: Uuid, manifests: Vec<String>) {
        let number = self.lists_read;
        self.lists_read += 1;
        self.lists.insert(version, number);
        for key in manifests {
            let entry = self.manifests.entry(key);
            let new_weight = ENTRY_BYTES + entry.key().len();
            let runs = &mut entry.or_default().named_by;
            match runs.last_mut() {
                Some(run) if run.end >= number => run.end = number + 1,
                last => {
                    self.weight += size_of::<Range<u64>>() + last.map_or(new_weight, |_| 0);
                    runs.push(number..number + 1);
                }
            }
        }
    }

    /// Forgets the manifests that neither a list nor `roots` names, and returns the keys of the others.
    pub fn settle(&mut self, roots: Roots) -> Vec<String> {
        let numbers: BTreeSet<u64> = self.lists.values().copied().collect();
        let bare: HashSet<String> = roots.manifests.into_iter().collect();
        self.manifests.retain(|key, manifest| {
            manifest.named_by.retain(|run| numbers.range(run.clone()).next().is_some());
            !manifest.named_by.is_empty() || bare.contains(key)
        });
        for key in bare {
            self.manifests.entry(key).or_default();
        }
        self.direct = [roots.documents, roots.statistics, roots.lists].into_iter().flatten().collect();
        self.weight = self.direct.iter().map(|key| ENTRY_BYTES + key.len()).sum::<usize>()
            + self.manifests.iter().map(|(key, manifest)| manifest.weight(key)).sum::<usize>();
        self.manifests.keys().cloned().collect()
    }

    /// Whether a manifest's files are known for this object version. Those of any other are forgotten.
    pub fn keep_files(&mut self, key: &str, version: Option<Uuid>) -> bool {
        let Some(manifest) = self.manifests.get_mut(key) else { return false };
        if manifest.version != version {
            manifest.version = None;
            self.weight -= size_of_val(&*std::mem::take(&mut manifest.files));
        }
        manifest.version.is_some()
    }

    pub fn fingerprinter(&self) -> impl Fn(&str) -> u64 + Send + use<> {
        let hasher = self.hasher.clone();
        move |key| hasher.hash_one(key)
    }

    pub fn set_files(&mut self, key: &str, version: Uuid, sorted: Vec<u64>) {
        if let Some(manifest) = self.manifests.get_mut(key) {
            self.weight += size_of_val(sorted.as_slice());
            (manifest.version, manifest.files) = (Some(version), sorted.into());
        }
    }

    /// Whether [`ReachableFiles::select`] of so many keys takes less time than handing it to another thread.
    pub fn selects_quickly(&self, keys: usize) -> bool {
        keys.saturating_mul(self.manifests.len() + 1) <= QUICK_SEARCHES
    }

    /// Those of `keys` that are reached.
    pub fn select(&self, mut keys: HashSet<String>) -> HashSet<String> {
        let fingerprint = self.fingerprinter();
        let mut asked: Vec<u64> = keys.iter().map(|key| fingerprint(key)).collect();
        asked.sort_unstable();
        let mut found = HashSet::new();
        for Manifest { files, .. } in self.manifests.values() {
            let (few, many) =
                if files.len() < asked.len() { (&**files, &*asked) } else { (&*asked, &**files) };
            found.extend(few.iter().copied().filter(|print| many.binary_search(print).is_ok()));
        }
        keys.retain(|key| {
            self.direct.contains(key) || self.manifests.contains_key(key) || found.contains(&fingerprint(key))
        });
        keys
    }
}
