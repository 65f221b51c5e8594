//! A copy of a table beside it, for a caller that has both tables' files and can share those that stay as they are.

use std::collections::{BTreeSet, HashMap};

use crate::document::Edit;
use crate::walk::Walk;
use crate::{Document, Origin, Prefix, Result, Sink};

/// What a copy is to gain.
pub struct Copy<'a> {
    /// The source's files.
    pub from: &'a dyn Origin,
    /// The copy's location.
    pub to: &'a Prefix,
    /// The snapshots whose files the copy lacks.
    pub snapshots: &'a BTreeSet<i64>,
    /// The manifests that the copy has, with all that they name: their keys, and their lengths there.
    pub manifests: HashMap<String, i64>,
}

impl Copy<'_> {
    /// Gives `sink` the files that the copy lacks, and returns the source's document `json` with the copy's paths.
    /// It opens nothing that the copy has.
    pub fn run(self, json: Vec<u8>, sink: &dyn Sink) -> Result<Vec<u8>> {
        let Self { from, to, snapshots, manifests } = self;
        let mut document = Document::parse(from.prefix().to_string(), json)?;
        document.lists.retain(|list| snapshots.contains(&list.snapshot));
        // A summary's total of bytes can only be corrected if all of its files were seen.
        let is_whole = manifests.is_empty();
        let totals = Walk::new(from, to, sink, &|_| {}).trusting().run(&document, manifests)?;
        let totals = &if is_whole { totals } else { HashMap::new() };
        let location = from.prefix().replace(document.location.trim_end_matches('/'), to)?;
        document.rewrite(&Edit { from, to, totals, afresh: Some(&location) })
    }
}
