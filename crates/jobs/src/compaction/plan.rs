//! Picks the files to rewrite, and groups them within their partitions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use manifest::FileContent;
use rows::{DeleteIndex, Error, Input, Layout, LiveFile, PartitionKey, Table};

use super::relist;
use super::survey::Survey;
use super::totals::Totals;
use crate::Result;
use crate::left::Left;
use crate::task::Task;

/// The most files, and the most times the target size, that one pass rewrites.
const MAX_FILES: usize = 100_000;
const MAX_TARGETS: u64 = 64;
/// The most times the target size that is sorted together.
const SORTED_TARGETS: u64 = 8;
/// The most memory that the candidates of one pass take, with their lists of deletes.
const MAX_BYTES: usize = 96 << 20;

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

/// Files of one partition that are rewritten, and committed or given up, together.
pub(super) type Group = Vec<Input>;

/// What is worth rewriting.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub layout: &'a Layout,
    thresholds: Thresholds,
}

impl Rules<'_> {
    fn size(&self, input: &Input) -> u64 {
        self.layout.share_of_target(&input.data.file)
    }

    pub fn bytes(&self, group: &Group) -> u64 {
        group.iter().map(|input| self.size(input)).fold(0, u64::saturating_add)
    }

    /// Whether a file is worth rewriting alone: it is far too large, it has too many deletes, or it has one that is
    /// listed in another partition, which only some engines apply.
    fn is_urgent(&self, Input { data, deletes }: &Input) -> bool {
        let by_position = || deletes.iter().filter(|it| it.file.content == FileContent::PositionDeletes);
        let own = by_position().filter(|it| it.declared_target().is_some());
        let deleted: i128 = own.map(|it| i128::from(it.file.record_count)).sum();
        data.file.size.unsigned_abs() > self.layout.target_size / 5 * 9
            || deletes.len() >= self.thresholds.deletes
            || (deleted > 0 && deleted * 10 >= i128::from(data.file.record_count) * 3)
            || by_position().any(|it| it.partition != data.partition)
    }

    /// Whether a rewrite would leave fewer files or fewer deletes. Otherwise it would be done again and again.
    pub fn gains(&self, group: &Group) -> bool {
        self.bytes(group).div_ceil(self.layout.target_size).max(1) < group.len() as u64
            || group.iter().any(|input| self.is_urgent(input))
    }

    fn is_worthwhile(&self, group: &Group) -> bool {
        let is_enough =
            group.len() >= self.thresholds.files || self.bytes(group) >= self.layout.target_size / 4 * 3;
        (is_enough && self.gains(group)) || group.iter().any(|input| self.is_urgent(input))
    }
}

pub(super) struct Plan<'a> {
    pub rules: Rules<'a>,
    pub groups: Vec<Group>,
    /// All of the snapshot's.
    pub deletes: Vec<Arc<LiveFile>>,
    /// Whether there are files to rewrite, deletes to drop or manifests to merge.
    pub has_work: bool,
    /// Whether files were left for another pass.
    pub is_partial: bool,
    pub totals: Totals,
}

impl<'a> Plan<'a> {
    /// Passes over the files that were `left`, and adds those that it knows cannot be rewritten.
    pub fn new(task: &Task, table: &Table, layout: &'a Layout, left: &mut Left) -> Result<Self> {
        let (rules, mut survey) = (Rules { layout, thresholds: thresholds(task) }, Survey::new(task, table)?);
        let (mut totals, mut used) = (Totals::of_manifests(survey.manifests()), survey.kept_deletes());
        survey.deletes.all.iter().for_each(|delete| totals.add(&delete.file));
        let mut packer = Packer::new(rules);
        survey.for_each_data_file(|data, index| {
            totals.add(&data.file);
            let matching = index.matching(&data);
            matching.iter().for_each(|at| used[*at] = true);
            let input = Input { data, deletes: matching.iter().map(|at| index.all[*at].clone()).collect() };
            if packer.wants(&input) || input.data.tuple.is_err() {
                match check(table, &input, &matching, index) {
                    Err(Error::Fault(fault)) => left.add(fault),
                    _ if left.has(&input.data.file.path) => {}
                    _ => packer.add(input),
                }
            }
        })?;
        let (groups, is_partial) = packer.finish(&survey.frozen);
        let has_work = !groups.is_empty()
            || used.contains(&false)
            || !relist::worth_merging(table.metadata, &survey, rules.thresholds.files)?.is_empty();
        Ok(Self { rules, groups, deletes: survey.deletes.all, has_work, is_partial, totals })
    }
}

/// Refuses, without reading it, a file that could not be rewritten. `matching` are its deletes in `index`.
fn check(table: &Table, input: &Input, matching: &[usize], index: &DeleteIndex) -> rows::Result<()> {
    let unread = matching.iter().find_map(|at| index.unread.get(at));
    if let Some(fault) = input.data.tuple.as_ref().err().map(AsRef::as_ref).or(unread) {
        return Err(Error::Fault(fault.clone()).in_file(&input.data.file.path));
    }
    input.deletes.iter().map(AsRef::as_ref).chain([&input.data]).try_for_each(|file| file.check_format(table))
}

fn thresholds(task: &Task) -> Thresholds {
    if task.lease.wish().is_some() { ON_REQUEST } else { IN_BACKGROUND }
}

/// How many small manifests are worth a commit.
pub(super) fn min_manifests(task: &Task) -> usize {
    thresholds(task).files
}

/// Collects the candidates of each partition, and cuts them into groups.
struct Packer<'a> {
    rules: Rules<'a>,
    candidates: BTreeMap<PartitionKey, Vec<Input>>,
    /// The files in partitions that have work, and the memory of all.
    files: usize,
    bytes: usize,
    is_full: bool,
}

impl<'a> Packer<'a> {
    fn new(rules: Rules<'a>) -> Self {
        Self { rules, candidates: BTreeMap::new(), files: 0, bytes: 0, is_full: false }
    }

    fn wants(&self, input: &Input) -> bool {
        self.rules.size(input) < self.rules.layout.target_size / 4 * 3 || self.rules.is_urgent(input)
    }

    /// Partitions that are as compact as they get must not crowd out the others.
    fn add(&mut self, input: Input) {
        let weight = |input: &Input| 2 * input.data.weight() + size_of_val(input.deletes.as_slice());
        let rules = self.rules;
        if self.bytes >= MAX_BYTES && !self.is_full {
            self.candidates.retain(|_, inputs| rules.is_worthwhile(inputs));
            self.bytes = self.candidates.values().flatten().map(weight).sum();
            self.is_full = self.bytes >= MAX_BYTES / 2;
        }
        self.is_full |= self.files >= MAX_FILES;
        if !self.is_full {
            let is_urgent = rules.is_urgent(&input);
            self.bytes += weight(&input);
            let inputs =
                self.candidates.entry(input.data.partition.clone()).or_insert_with(|| Vec::with_capacity(1));
            inputs.push(input);
            self.files += usize::from(is_urgent || inputs.len() >= rules.thresholds.files);
        }
    }

    /// The groups, without files of `frozen` manifests, and whether any file was left for lack of room.
    fn finish(mut self, frozen: &BTreeSet<usize>) -> (Vec<Group>, bool) {
        let mut listings = HashMap::<String, usize>::new();
        for input in self.candidates.values().flatten() {
            *listings.entry(input.data.file.path.clone()).or_default() += 1;
        }
        let mut groups = Vec::new();
        for mut inputs in std::mem::take(&mut self.candidates).into_values() {
            // A file that is listed twice is read twice, and could not be removed once.
            inputs.retain(|it| {
                listings.get(&it.data.file.path) == Some(&1) && !frozen.contains(&it.data.manifest)
            });
            // Rows that arrived together stay together, which keeps column bounds narrow.
            inputs.sort_by_key(|input| input.data.sequence);
            groups.extend(self.cut(inputs).into_iter().filter(|group| self.rules.is_worthwhile(group)));
        }
        let (planned, mut room) = (groups.len(), self.rules.layout.target_size.saturating_mul(MAX_TARGETS));
        groups.retain(|group| {
            let fits = room > 0;
            room = room.saturating_sub(self.rules.bytes(group));
            fits
        });
        let is_partial = !groups.is_empty() && (self.is_full || groups.len() < planned);
        (groups, is_partial)
    }

    fn cut(&self, inputs: Vec<Input>) -> Vec<Group> {
        let layout = self.rules.layout;
        let capacity = layout.target_size.saturating_mul(if layout.is_sorted() { SORTED_TARGETS } else { 1 });
        let (mut groups, mut room) = (Vec::<Group>::new(), 0);
        for input in inputs {
            let size = self.rules.size(&input);
            match groups.last_mut().filter(|_| size <= room) {
                Some(group) => group.push(input),
                None => {
                    groups.push(vec![input]);
                    room = capacity;
                }
            }
            room = room.saturating_sub(size);
        }
        groups
    }
}
