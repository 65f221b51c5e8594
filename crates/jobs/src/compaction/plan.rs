//! Picks the files to work on in one pass.

use std::sync::Arc;

use manifest::FileContent;
use rows::{DeleteIndex, Error, Input, Layout, LiveFile, Table};

use super::packer::{Group, Packer};
use super::relist;
use super::rules::{IN_BACKGROUND, ON_REQUEST, Rules, Thresholds};
use super::survey::Survey;
use crate::left::Left;
use crate::task::Task;
use crate::totals::Totals;
use crate::{Result, urgency};

pub(super) struct Plan<'a> {
    pub rules: Rules<'a>,
    pub groups: Vec<Group>,
    /// All of the snapshot's.
    pub deletes: Vec<Arc<LiveFile>>,
    /// Whether there are files to work on, deletes to drop or manifests to merge.
    pub has_work: bool,
    /// Whether that is so much that readers and writers feel it, or has equality deletes, which not all can read.
    pub is_urgent: bool,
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
            let input = index.input(data, &matching);
            if packer.wants(&input) || input.data.tuple.is_err() {
                match check(table, &input, &matching, index) {
                    Err(Error::Fault(fault)) => left.add(fault),
                    _ if left.has(&input.data.file.path) => {}
                    _ => packer.add(input),
                }
            }
        })?;
        let (groups, is_partial) = packer.finish(&survey.frozen);
        let manifests = relist::worth_merging(table.metadata, &survey, rules.thresholds.files)?.len();
        let unused = used.iter().filter(|used| !**used).count();
        let saved = |Group { inputs, rewrites }: &Group| {
            let deletes = inputs.iter().map(|input| input.deletes.len().saturating_sub(1)).sum::<usize>();
            deletes + if *rewrites { inputs.len() - 1 } else { 0 }
        };
        let (files, deletes) = (unused + groups.iter().map(saved).sum::<usize>(), survey.deletes.all);
        let is_urgent = files.max(manifests) >= urgency::FILES
            || deletes.iter().any(|delete| delete.file.content == FileContent::EqualityDeletes);
        let has_work = !groups.is_empty() || unused + manifests > 0;
        Ok(Self { rules, groups, deletes, has_work, is_urgent, is_partial, totals })
    }
}

/// Refuses, without reading it, a file that could not be rewritten. `matching` are its deletes in `index`.
fn check(table: &Table, input: &Input, matching: &[usize], index: &DeleteIndex) -> rows::Result<()> {
    let unread = matching.iter().find_map(|at| index.unread.get(at));
    if let Some(fault) = input.data.tuple.as_ref().err().map(AsRef::as_ref).or(unread) {
        return Err(Error::Fault(fault.clone()).in_file(&input.data.file.path));
    }
    input
        .deletes
        .iter()
        .map(AsRef::as_ref)
        .chain([&input.data])
        .try_for_each(|it| table.check_format(&it.file))
}

pub(super) fn thresholds(task: &Task) -> Thresholds {
    if task.lease.wish().is_some() { ON_REQUEST } else { IN_BACKGROUND }
}
