//! Collects the candidates of each partition, and cuts them into groups.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rows::{Input, PartitionKey};

use super::rules::Rules;

/// The most files, and the most times the target size, that one pass rewrites.
const MAX_FILES: usize = 100_000;
const MAX_TARGETS: u64 = 64;
/// The most times the target size that is sorted together.
const SORTED_TARGETS: u64 = 8;
/// The most files whose deletes are resolved together.
const RESOLVED_FILES: usize = 1000;
/// The most memory that the candidates of one pass take, with their lists of deletes.
const MAX_BYTES: usize = 96 << 20;

/// Files of one partition that are worked on, and committed or given up, together.
#[derive(Clone)]
pub(super) struct Group {
    pub inputs: Vec<Input>,
    /// Whether they are rewritten. Otherwise only their deletes are.
    pub rewrites: bool,
}

pub(super) struct Packer<'a> {
    rules: Rules<'a>,
    candidates: BTreeMap<PartitionKey, Vec<Input>>,
    /// The files in partitions that have work, and the memory of all.
    files: usize,
    bytes: usize,
    is_full: bool,
}

impl<'a> Packer<'a> {
    pub fn new(rules: Rules<'a>) -> Self {
        Self { rules, candidates: BTreeMap::new(), files: 0, bytes: 0, is_full: false }
    }

    pub fn wants(&self, input: &Input) -> bool {
        self.rules.is_small(input) || needs_work(&self.rules, input)
    }

    /// Partitions that are as compact as they get must not crowd out the others.
    pub fn add(&mut self, input: Input) {
        let weight = |input: &Input| 2 * input.data.weight() + size_of_val(input.deletes.as_slice());
        let rules = self.rules;
        if self.bytes >= MAX_BYTES && !self.is_full {
            self.candidates
                .retain(|_, all| rules.is_worthwhile(all) || all.iter().any(|it| needs_work(&rules, it)));
            self.bytes = self.candidates.values().flatten().map(weight).sum();
            self.is_full = self.bytes >= MAX_BYTES / 2;
        }
        self.is_full |= self.files >= MAX_FILES;
        if !self.is_full {
            let has_work = needs_work(&rules, &input);
            self.bytes += weight(&input);
            let inputs =
                self.candidates.entry(input.data.partition.clone()).or_insert_with(|| Vec::with_capacity(1));
            inputs.push(input);
            self.files += usize::from(has_work || inputs.len() >= rules.thresholds.files);
        }
    }

    /// The groups, without files of `frozen` manifests, and whether any file was left for lack of room.
    pub fn finish(mut self, frozen: &BTreeSet<usize>) -> (Vec<Group>, bool) {
        let mut listings = HashMap::<String, usize>::new();
        for input in self.candidates.values().flatten() {
            *listings.entry(input.data.file.path.clone()).or_default() += 1;
        }
        let (rules, mut groups) = (self.rules, Vec::new());
        let (mut room, mut is_partial) = (rules.layout.target_size.saturating_mul(MAX_TARGETS), self.is_full);
        for mut rest in std::mem::take(&mut self.candidates).into_values() {
            // A file that is listed twice is read twice, and could not be removed once.
            rest.retain(|it| {
                listings.get(&it.data.file.path) == Some(&1) && !frozen.contains(&it.data.manifest)
            });
            for inputs in self.cut(rules.take_tier(&mut rest)) {
                let is_worthwhile = rules.is_worthwhile(&inputs);
                if is_worthwhile && room > 0 {
                    room = room.saturating_sub(rules.bytes(&inputs));
                    groups.push(Group { inputs, rewrites: true });
                } else {
                    is_partial |= is_worthwhile;
                    rest.extend(inputs);
                }
            }
            rest.retain(|input| rules.needs_resolving(input));
            groups.extend(
                rest.chunks(RESOLVED_FILES).map(|inputs| Group { inputs: inputs.into(), rewrites: false }),
            );
        }
        let is_partial = is_partial && !groups.is_empty();
        (groups, is_partial)
    }

    fn cut(&self, mut inputs: Vec<Input>) -> Vec<Vec<Input>> {
        let layout = self.rules.layout;
        let capacity = layout.target_size.saturating_mul(if layout.is_sorted() { SORTED_TARGETS } else { 1 });
        // Rows that arrived together stay together, which keeps column bounds narrow.
        inputs.sort_by_key(|input| input.data.sequence);
        let (mut groups, mut room) = (Vec::<Vec<Input>>::new(), 0);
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

fn needs_work(rules: &Rules, input: &Input) -> bool {
    rules.needs_rewrite(input) || rules.needs_resolving(input)
}
