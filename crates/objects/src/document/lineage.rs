//! Which parts of a document are also in its base.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::patch::{self, Run};
use crate::content::Extent;

/// A shorter document is stored whole, since a patch would save next to nothing.
const MIN_DOCUMENT: usize = 8 << 10;
/// A change that is scattered wider than this makes a new base.
const MAX_RUNS: usize = 128;

/// How a document that was staged derives from a whole one.
#[derive(Debug)]
pub struct Lineage {
    pub(super) base: Extent,
    /// In the order of both documents, and without overlap in either.
    pub(super) runs: Vec<Run>,
    /// The length of all patches on this base so far.
    spent: usize,
}

/// How a new document derives from the one before it.
pub struct Revision {
    /// The text of the one before.
    pub previous: Bytes,
    /// What staging it gave.
    pub lineage: Arc<Lineage>,
    /// Parts of the new text, each with where it starts in the previous one. Any that is not so is ignored.
    pub copied: Vec<(Range<usize>, usize)>,
}

impl Lineage {
    pub(super) fn of_whole(base: Extent, len: usize) -> Self {
        Self { base, runs: vec![Run { from: 0, to: 0, len }], spent: 0 }
    }
}

impl Revision {
    /// The lineage of `json` on the same base, unless a new base is cheaper.
    pub(super) fn lineage_of(&self, json: &[u8]) -> Option<Lineage> {
        if json.len() < MIN_DOCUMENT || self.copied.len() > MAX_RUNS {
            return None;
        }
        let mut runs: Vec<Run> = Vec::new();
        for (range, from) in &self.copied {
            let copy = Run { from: *from, to: range.start, len: range.len() };
            let source = self.previous.get(copy.from..).and_then(|rest| rest.get(..copy.len));
            if source.is_none() || source != json.get(range.clone()) {
                continue;
            }
            for run in self.lineage.runs.iter().filter_map(|earlier| copy.through(earlier)) {
                if runs.last().is_none_or(|last| last.precedes(&run)) {
                    runs.push(run);
                }
            }
        }
        let len = patch::len(&runs, json.len());
        let spent = self.lineage.spent + len;
        let pays = runs.len() <= MAX_RUNS && len <= patch::MAX_LEN && spent <= json.len();
        pays.then_some(Lineage { base: self.lineage.base, runs, spent })
    }
}

impl Run {
    /// The part of this copy whose source `earlier` had copied in turn, as a copy from the source of that.
    fn through(&self, earlier: &Self) -> Option<Self> {
        let start = self.from.max(earlier.to);
        let end = (self.from + self.len).min(earlier.to + earlier.len);
        (start < end).then(|| Self {
            from: earlier.from + (start - earlier.to),
            to: self.to + (start - self.from),
            len: end - start,
        })
    }

    fn precedes(&self, later: &Self) -> bool {
        self.from + self.len <= later.from && self.to + self.len <= later.to
    }
}
