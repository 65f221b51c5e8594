//! Works out which groups can replace their inputs in a snapshot, and which deletes then apply to nothing.

use std::collections::{BTreeSet, HashMap, HashSet};

use manifest::{DataFile, FileContent};
use rows::{DeleteIndex, Input, LiveFile, identity};

use super::relist::Edit;
use super::survey::Survey;
use crate::Result;

/// The edit, and for each of `groups`, whether it holds. A group is its inputs, as they were in the snapshot of
/// this `sequence` number, and its outputs.
pub(super) fn reconcile(
    survey: &mut Survey,
    sequence: i64,
    groups: &[(&[Input], &[DataFile])],
) -> Result<(Edit, Vec<bool>)> {
    let (mut edit, mut used, mut holding) = (Edit::default(), survey.kept_deletes(), Vec::new());
    let mut stay = |edit: &mut Edit, data: &LiveFile, index: &DeleteIndex, is_new: bool| {
        edit.after.add(&data.file);
        for at in index.matching(data) {
            // No position delete can name a file that did not exist when it was written.
            used[at] |= !is_new || index.all[at].file.content == FileContent::EqualityDeletes;
        }
    };
    let inputs = groups.iter().flat_map(|(inputs, _)| *inputs);
    let mut found: HashMap<&str, Vec<LiveFile>> =
        inputs.map(|it| (it.data.file.path.as_str(), Vec::new())).collect();
    survey.for_each_data_file(|data, index| match found.get_mut(data.file.path.as_str()) {
        Some(listings) => listings.push(data),
        None => stay(&mut edit, &data, index, false),
    })?;
    let Survey { deletes: index, frozen, .. } = &*survey;
    for (inputs, outputs) in groups {
        let listings =
            |input: &Input| found.get(input.data.file.path.as_str()).map_or(&[][..], Vec::as_slice);
        let can_go = |input: &Input| match listings(input) {
            [now] => !frozen.contains(&now.manifest) && is_unchanged(input, now, index, sequence),
            _ => false,
        };
        let holds = inputs.iter().all(can_go);
        holding.push(holds);
        for data in inputs.iter().flat_map(listings) {
            if holds { edit.drop_file(data) } else { stay(&mut edit, data, index, false) }
        }
        let Some(first) = inputs.first().filter(|_| holds) else { continue };
        for file in *outputs {
            let output = first.data.beside(file.clone(), sequence);
            stay(&mut edit, &output, index, true);
            edit.added.add(file);
            edit.add.push(output);
        }
    }
    // Entries are removed by name, so one that is listed twice stays if either listing is in use.
    let needed: HashSet<_> =
        index.all.iter().zip(&used).filter(|(_, used)| **used).map(|(it, _)| identity(&it.file)).collect();
    for (at, delete) in index.all.iter().enumerate() {
        if needed.contains(&identity(&delete.file)) {
            edit.keep_delete(delete, index.sole_target(at));
        } else {
            edit.drop_file(delete);
        }
    }
    Ok((edit, holding))
}

/// Whether a file has the rows that it had when it was read, but for equality deletes after `sequence`.
/// Fewer deletes are a change too: the table may have been rolled back.
fn is_unchanged(input: &Input, now: &LiveFile, index: &DeleteIndex, sequence: i64) -> bool {
    let place = |it: &LiveFile| (it.sequence, it.file.first_row_id, it.partition.clone());
    let applied: BTreeSet<_> = input.deletes.iter().map(|delete| identity(&delete.file)).collect();
    let matching = index.matching(now).into_iter().map(|at| &index.all[at]);
    let needed =
        matching.filter(|it| it.file.content != FileContent::EqualityDeletes || it.sequence <= sequence);
    place(&input.data) == place(now)
        && now.sequence <= sequence
        && applied == needed.map(|delete| identity(&delete.file)).collect()
}
