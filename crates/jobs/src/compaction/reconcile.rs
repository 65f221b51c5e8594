//! Works out which groups still hold in a snapshot, and which deletes then apply to nothing.

use std::collections::{HashMap, HashSet};

use manifest::{DataFile, FileContent};
use rows::{DeleteIndex, Input, LiveFile, identity};

use super::survey::Survey;
use crate::Result;
use crate::edit::Edit;

/// What a group leaves of its inputs.
pub(super) struct Outcome {
    /// The new data files. `None` if the inputs stay.
    pub outputs: Option<Vec<DataFile>>,
    /// For each of the files that result, in turn.
    pub deletes: Vec<Deletes>,
}

/// The position deletes of a data file.
pub(super) enum Deletes {
    /// Those that it has.
    Unchanged,
    /// This one alone.
    Replaced(Box<DataFile>),
}

/// The edit, and for each of `groups`, whether it holds. They were read at the sequence number `read_at`. `outcome` is
/// given the position of a group and its inputs as they are now, and gives `None` if it cannot be brought up to those.
pub(super) fn reconcile(
    survey: &mut Survey,
    read_at: i64,
    groups: &[&[Input]],
    mut outcome: impl FnMut(usize, &[Input]) -> Result<Option<Outcome>>,
) -> Result<(Edit, Vec<bool>)> {
    let mut draft = Draft { edit: Edit::default(), used: survey.kept_deletes(), read_at };
    let inputs = groups.iter().flat_map(|inputs| *inputs);
    let mut found: HashMap<&str, Vec<LiveFile>> =
        inputs.map(|it| (it.data.file.path.as_str(), Vec::new())).collect();
    survey.for_each_data_file(|data, index| match found.get_mut(data.file.path.as_str()) {
        Some(listings) => listings.push(data),
        None => draft.keep(&data, index, |_| true),
    })?;
    let (Survey { deletes: index, frozen, .. }, mut holding) = (&*survey, Vec::new());
    for (at, inputs) in groups.iter().enumerate() {
        let listings =
            |input: &Input| found.get(input.data.file.path.as_str()).map_or(&[][..], Vec::as_slice);
        let now = |then: &Input| {
            let [data] = listings(then) else { return None };
            let matching = index.matching(data);
            let is_free =
                |at: &usize| !index.unread.contains_key(at) && !frozen.contains(&index.all[*at].manifest);
            let is_same = data.file.first_row_id == then.data.file.first_row_id && data.sequence <= read_at;
            (is_same && !frozen.contains(&data.manifest) && matching.iter().all(is_free))
                .then(|| index.input(data.clone(), &matching))
        };
        let now: Option<Vec<_>> = inputs.iter().map(now).collect();
        let held = now.map(|now| outcome(at, &now).map(|it| it.map(|it| (now, it)))).transpose()?.flatten();
        holding.push(held.is_some());
        match held {
            Some((now, outcome)) => draft.take(&now, outcome, index),
            None => inputs.iter().flat_map(listings).for_each(|data| draft.keep(data, index, |_| true)),
        }
    }
    Ok((draft.finish(index), holding))
}

struct Draft {
    edit: Edit,
    /// For each of the snapshot's deletes.
    used: Vec<bool>,
    read_at: i64,
}

impl Draft {
    /// Counts a data file of the new snapshot, and marks those of its deletes that it `needs`.
    fn keep(&mut self, data: &LiveFile, index: &DeleteIndex, needs: impl Fn(&LiveFile) -> bool) {
        self.edit.after.add(&data.file);
        index.matching(data).into_iter().for_each(|at| self.used[at] |= needs(&index.all[at]));
    }

    fn take(&mut self, inputs: &[Input], Outcome { outputs, deletes }: Outcome, index: &DeleteIndex) {
        let (read_at, stay) = (self.read_at, outputs.is_none());
        let results: Vec<_> = match outputs.zip(inputs.first()) {
            Some((outputs, first)) => {
                outputs.into_iter().map(|file| first.data.beside(file, read_at)).collect()
            }
            None => inputs.iter().map(|input| input.data.clone()).collect(),
        };
        inputs.iter().filter(|_| !stay).for_each(|input| self.edit.drop_file(&input.data));
        for (data, deletes) in results.into_iter().zip(deletes) {
            let keeps_positions = stay && matches!(deletes, Deletes::Unchanged);
            self.keep(&data, index, |delete| match delete.file.content {
                FileContent::EqualityDeletes => delete.sequence > read_at,
                _ => keeps_positions,
            });
            if let Deletes::Replaced(file) = deletes {
                self.edit.after.add(&file);
                self.edit.add_file(data.beside(*file, read_at));
            }
            if !stay {
                self.edit.add_file(data);
            }
        }
    }

    fn finish(mut self, index: &DeleteIndex) -> Edit {
        // Entries are removed by name, so one that is listed twice stays if either listing is in use.
        let needed: HashSet<_> = index
            .all
            .iter()
            .zip(&self.used)
            .filter(|(_, used)| **used)
            .map(|(it, _)| identity(&it.file))
            .collect();
        for (at, delete) in index.all.iter().enumerate() {
            if needed.contains(&identity(&delete.file)) {
                self.edit.keep_delete(delete, index.sole_target(at));
            } else {
                self.edit.drop_file(delete);
            }
        }
        self.edit
    }
}
