//! What is worth rewriting.
//!
//! Files merge in tiers: one joins a merge only if that makes it grow by a good factor, so a row is rewritten a
//! few times on its way to a file of the target size, however slowly the table grows. A large file with few deleted rows
//! stays too, and only its deletes are merged.

use manifest::{DataFile, FileContent};
use rows::{Input, Layout, LiveFile};

/// How much there must be to gain.
#[derive(Clone, Copy)]
pub(super) struct Thresholds {
    /// Small files, small manifests, or position delete files of one data file, that are worth merging.
    pub files: usize,
    /// A file up to this size costs too little to be kept out of a merge.
    trifle_bytes: u64,
    /// A file joins a merge once the smaller ones add up to this many halves of its size. One half is enough if the
    /// result is no longer small, since that is the file's last merge.
    halves: u64,
    /// Whether one deleted row makes its file worth rewriting.
    purges: bool,
}

pub(super) const IN_BACKGROUND: Thresholds =
    Thresholds { files: 5, trifle_bytes: 256 << 10, halves: 4, purges: false };
pub(super) const ON_REQUEST: Thresholds =
    Thresholds { files: 2, trifle_bytes: 8 << 20, halves: 1, purges: true };

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub layout: &'a Layout,
    pub thresholds: Thresholds,
}

pub(super) fn by_position(input: &Input) -> impl Iterator<Item = &LiveFile> {
    input.deletes.iter().map(AsRef::as_ref).filter(|it| it.file.content == FileContent::PositionDeletes)
}

impl Rules<'_> {
    pub fn size(&self, input: &Input) -> u64 {
        self.layout.share_of_target(&input.data.file)
    }

    pub fn bytes(&self, inputs: &[Input]) -> u64 {
        inputs.iter().map(|input| self.size(input)).fold(0, u64::saturating_add)
    }

    pub fn is_small(&self, input: &Input) -> bool {
        !self.fills_a_file(self.size(input))
    }

    fn fills_a_file(&self, bytes: u64) -> bool {
        bytes >= self.layout.target_size / 4 * 3
    }

    fn is_oversized(&self, file: &DataFile) -> bool {
        file.size.unsigned_abs() > self.layout.target_size / 5 * 9 && file.record_count > 1
    }

    /// Whether a file is worth rewriting alone: it is far too large, or too many of its rows are deleted.
    pub fn needs_rewrite(&self, input: &Input) -> bool {
        let own = by_position(input).filter(|it| it.declared_target().is_some());
        let deleted: i128 = own.map(|it| i128::from(it.file.record_count)).sum();
        self.is_oversized(&input.data.file)
            || (self.thresholds.purges && by_position(input).next().is_some())
            || (deleted > 0 && deleted * 10 >= i128::from(input.data.file.record_count) * 3)
    }

    /// Whether one file of positions should take the place of a file's deletes: there are many, or some engines do
    /// not apply one, since it deletes by equality or is listed in another partition.
    pub fn needs_resolving(&self, input: &Input) -> bool {
        let count = by_position(input).count();
        count < input.deletes.len()
            || count >= self.thresholds.files
            || by_position(input).any(|it| it.partition != input.data.partition)
    }

    /// Takes the files of one partition that are to be rewritten out of `inputs`.
    pub fn take_tier(&self, inputs: &mut Vec<Input>) -> Vec<Input> {
        let mut sizes: Vec<_> =
            inputs.iter().filter(|it| self.is_small(it)).map(|it| self.size(it)).collect();
        sizes.sort_unstable();
        let (mut smaller, mut largest) = (0_u64, None);
        for size in sizes {
            let merged = smaller.saturating_add(size);
            let halves = if self.fills_a_file(merged) { 1 } else { self.thresholds.halves };
            if size <= self.thresholds.trifle_bytes.max(smaller.saturating_mul(2) / halves) {
                largest = Some(size);
            }
            smaller = merged;
        }
        inputs.extract_if(.., |it| Some(self.size(it)) <= largest || self.needs_rewrite(it)).collect()
    }

    /// Whether a rewrite should leave fewer files or fewer deletes.
    pub fn gains(&self, inputs: &[Input]) -> bool {
        self.bytes(inputs).div_ceil(self.layout.target_size).max(1) < inputs.len() as u64
            || inputs.iter().any(|input| self.needs_rewrite(input))
    }

    pub fn is_worthwhile(&self, inputs: &[Input]) -> bool {
        let is_enough = inputs.len() >= self.thresholds.files || self.fills_a_file(self.bytes(inputs));
        (is_enough && self.gains(inputs)) || inputs.iter().any(|input| self.needs_rewrite(input))
    }

    /// Whether a rewrite did gain something. One that did not would be done again and again if it were committed.
    pub fn has_gained(&self, inputs: &[Input], outputs: &[DataFile]) -> bool {
        let was_oversized = inputs.iter().any(|it| self.is_oversized(&it.data.file));
        outputs.len() < inputs.len()
            || inputs.iter().any(|input| !input.deletes.is_empty())
            || (was_oversized && !outputs.iter().any(|file| self.is_oversized(file)))
    }
}
