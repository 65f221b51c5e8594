//! Picks the files to rewrite, and groups them within their partitions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use metadata::TableMetadata;
use scan::matcher::Reach;

use super::relist;
use super::survey::{Located, PartitionKey, Survey};
use super::totals::Totals;
use crate::Result;
use crate::data::Layout;
use crate::task::Task;

/// The most files, and the most times the target size, that one pass rewrites.
const MAX_FILES: usize = 100_000;
const MAX_TARGETS: u64 = 64;
/// The most times the target size that is sorted together.
const SORTED_TARGETS: u64 = 8;
/// The most pairs of a data file and one of its deletes that a plan holds.
const MAX_PAIRS: usize = 10_000_000;

/// How much there must be to gain.
#[derive(Clone, Copy)]
struct Thresholds {
    /// Small files, or small manifests, that are worth merging.
    files: usize,
    /// Delete files that make a data file worth rewriting, however few rows they delete.
    deletes: usize,
}

const IN_BACKGROUND: Thresholds = Thresholds { files: 5, deletes: 10 };
const ON_REQUEST: Thresholds = Thresholds { files: 2, deletes: 1 };

/// A data file to rewrite.
#[derive(Debug, Clone)]
pub(crate) struct Input {
    pub data: Located,
    pub deletes: Vec<Arc<Located>>,
}

impl Input {
    pub fn size(&self) -> u64 {
        u64::try_from(self.data.file.size).unwrap_or_default()
    }

    /// Whether it is worth rewriting alone: it is far too large, or has too many deletes.
    fn is_urgent(&self, target: u64, thresholds: Thresholds) -> bool {
        let own = self.deletes.iter().map(|delete| &delete.file);
        let own = own.filter(|file| matches!(Reach::declared(file, false), Some(Reach::File(_))));
        let deleted: i128 = own.map(|file| i128::from(file.record_count)).sum();
        self.size() > target / 5 * 9
            || self.deletes.len() >= thresholds.deletes
            || (deleted > 0 && deleted * 10 >= i128::from(self.data.file.record_count) * 3)
    }
}

/// Files of one partition that are rewritten, and committed or given up, together.
pub(crate) type Group = Vec<Input>;

pub(super) struct Plan {
    pub groups: Vec<Group>,
    /// Whether there are files to rewrite, deletes to drop or manifests to merge.
    pub has_work: bool,
    /// Whether files were left for another pass.
    pub is_partial: bool,
    pub totals: Totals,
}

impl Plan {
    pub fn new(task: &Task, metadata: &TableMetadata, layout: &Layout) -> Result<Self> {
        let (thresholds, target) = (thresholds(task), layout.target_size);
        let survey = Survey::new(task, metadata)?;
        let index = survey.deletes()?;
        let (mut totals, mut used) = (Totals::of_manifests(&survey.manifests), vec![false; index.all.len()]);
        index.all.iter().for_each(|delete| totals.add(&delete.file));
        let mut packer = Packer::new(target, layout.is_sorted(), thresholds);
        survey.for_each_data_file(|data| {
            totals.add(&data.file);
            let matching = index.matching(&data);
            matching.iter().for_each(|(at, _)| used[*at] = true);
            packer.offer(Input { data, deletes: matching.into_iter().map(|(_, it)| it.clone()).collect() });
        })?;
        let (groups, is_partial) = packer.finish();
        let has_work = !groups.is_empty()
            || used.contains(&false)
            || !relist::worth_merging(metadata, &survey.manifests, thresholds.files)?.is_empty();
        Ok(Self { groups, has_work, is_partial, totals })
    }
}

fn thresholds(task: &Task) -> Thresholds {
    if task.lease.wish().is_some() { ON_REQUEST } else { IN_BACKGROUND }
}

/// How many small manifests are worth a commit.
pub(super) fn min_manifests(task: &Task) -> usize {
    thresholds(task).files
}

/// Collects the candidates of each partition, and cuts them into groups.
struct Packer {
    target: u64,
    /// The most bytes in a group.
    capacity: u64,
    thresholds: Thresholds,
    candidates: BTreeMap<PartitionKey, Vec<Input>>,
    /// The files in partitions that have work, and the pairs in all.
    files: usize,
    pairs: usize,
    is_full: bool,
}

impl Packer {
    fn new(target: u64, sorted: bool, thresholds: Thresholds) -> Self {
        let capacity = if sorted { target.saturating_mul(SORTED_TARGETS) } else { target };
        Self { target, capacity, thresholds, candidates: BTreeMap::new(), files: 0, pairs: 0, is_full: false }
    }

    fn offer(&mut self, input: Input) {
        let is_urgent = input.is_urgent(self.target, self.thresholds);
        if !is_urgent && input.size() >= self.target / 4 * 3 {
            return;
        }
        self.is_full |= self.files >= MAX_FILES || self.pairs >= MAX_PAIRS;
        if !self.is_full {
            self.pairs += input.deletes.len();
            let inputs = self.candidates.entry(input.data.partition.clone()).or_default();
            inputs.push(input);
            // Partitions that are as compact as they get must not crowd out the others.
            self.files += usize::from(is_urgent || inputs.len() >= self.thresholds.files);
        }
    }

    /// The groups, and whether any file was left for lack of room.
    fn finish(mut self) -> (Vec<Group>, bool) {
        let mut listings = HashMap::<String, usize>::new();
        for input in self.candidates.values().flatten() {
            *listings.entry(input.data.file.path.clone()).or_default() += 1;
        }
        let mut groups = Vec::new();
        for mut inputs in std::mem::take(&mut self.candidates).into_values() {
            // A file that is listed twice is read twice, and could not be removed once.
            inputs.retain(|input| listings.get(&input.data.file.path) == Some(&1));
            // Rows that arrived together stay together, which keeps column bounds narrow.
            inputs.sort_by_key(|input| input.data.sequence);
            groups.extend(self.cut(inputs).into_iter().filter(|group| self.is_worthwhile(group)));
        }
        let (planned, mut room) = (groups.len(), self.target.saturating_mul(MAX_TARGETS));
        groups.retain(|group| {
            let fits = room > 0;
            room = room.saturating_sub(bytes(group));
            fits
        });
        let is_partial = !groups.is_empty() && (self.is_full || groups.len() < planned);
        (groups, is_partial)
    }

    fn cut(&self, inputs: Vec<Input>) -> Vec<Group> {
        let (mut groups, mut room) = (Vec::<Group>::new(), 0);
        for input in inputs {
            let size = input.size();
            match groups.last_mut().filter(|_| size <= room) {
                Some(group) => group.push(input),
                None => {
                    groups.push(vec![input]);
                    room = self.capacity;
                }
            }
            room = room.saturating_sub(size);
        }
        groups
    }

    /// Merging must leave fewer files, or it would be done again and again.
    fn is_worthwhile(&self, group: &Group) -> bool {
        let shrinks = (bytes(group).div_ceil(self.target).max(1)) < group.len() as u64;
        (shrinks && (group.len() >= self.thresholds.files || bytes(group) >= self.target / 4 * 3))
            || group.iter().any(|input| input.is_urgent(self.target, self.thresholds))
    }
}

pub(super) fn bytes(group: &Group) -> u64 {
    group.iter().map(Input::size).fold(0, u64::saturating_add)
}
