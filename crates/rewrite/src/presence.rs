//! Looks for the files that a rewrite leaves as they are, without opening one.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;

use crate::error::optional;
use crate::{Error, Place, Result, whole};

/// Files that are asked for in vain, with none found yet, before the listing alone is believed.
const MAX_MISSES: usize = 64;

/// Stops a run at a file that is missing or too short, unless the source is a copy of the metadata alone.
pub(crate) struct Presence<'a> {
    place: &'a Place,
    /// The start of the keys that such a copy has. Statistics files are among them.
    metadata_folder: &'a str,
    hasher: RandomState,
    /// A digest of each listed file's key and size.
    listed: HashSet<u64>,
    findings: Mutex<Findings>,
}

#[derive(Default)]
struct Findings {
    has_data: bool,
    misses: usize,
    first_missing: Option<String>,
}

impl<'a> Presence<'a> {
    /// Lists the table's `folder`, which saves a request for each file. Without the right to list, or for a
    /// file elsewhere, that request is made.
    pub fn new(place: &'a Place, folder: &str, document_key: &'a str) -> Self {
        let (hasher, mut listed) = (RandomState::new(), HashSet::new());
        let _ = place.list(folder, |key, size| _ = listed.insert(hasher.hash_one((key, size))));
        let metadata_folder = document_key.trim_end_matches(|c| c != '/');
        Self { place, metadata_folder, hasher, listed, findings: Mutex::default() }
    }

    /// Looks for a file of at least `size` bytes.
    pub fn check(&self, key: &str, size: u64) -> Result<()> {
        if !self.listed.contains(&self.hasher.hash_one((key, size))) {
            if self.findings.lock().misses >= MAX_MISSES {
                return Ok(());
            }
            let Some(stat) = optional(self.place.stat(key))? else {
                return self.note(|findings| {
                    findings.misses += 1;
                    findings.first_missing.get_or_insert_with(|| self.place.url().join(key));
                });
            };
            whole::check_size(self.place.url().join(key), stat.size, size)?;
        }
        let is_data = self.metadata_folder.is_empty() || !key.starts_with(self.metadata_folder);
        self.note(|findings| findings.has_data |= is_data)
    }

    /// Whether every file was there. If the run got this far without them, none of the data is.
    pub fn found_all(&self) -> bool {
        self.findings.lock().misses == 0
    }

    fn note(&self, change: impl FnOnce(&mut Findings)) -> Result<()> {
        let mut findings = self.findings.lock();
        change(&mut findings);
        match &findings.first_missing {
            Some(url) if findings.has_data => Err(Error::Missing(url.clone())),
            _ => Ok(()),
        }
    }
}
