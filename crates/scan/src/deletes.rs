//! Matches delete files and deletion vectors with the data files of one page.
//!
//! The page's data files are indexed and the deletes stream past them, so only deletes that apply are kept.
//! They are not pruned by the scan's filter: a client that rewrites a file needs all of its deletes.

use std::collections::{HashMap, HashSet};

use manifest::{DataFile, FileContent, Metrics};

use crate::pruner::Pruner;
use crate::task::{Located, Task};
use crate::{Error, Result};

/// The reserved id of the `file_path` column of a position delete file.
const PATH_COLUMN: i32 = 2_147_483_546;

/// A delete file or vector, and the tasks that it applies to, in rising order.
pub(crate) struct Delete {
    pub located: Located,
    pub tasks: Vec<usize>,
}

impl Delete {
    fn weight(&self) -> usize {
        self.located.weight() + size_of_val(self.tasks.as_slice())
    }
}

#[derive(Default)]
pub(crate) struct Deletes {
    by_path: HashMap<String, Vec<usize>>,
    by_partition: HashMap<(i32, String), Vec<usize>>,
    with_vector: HashSet<usize>,
    found: Vec<Delete>,
    weight: usize,
}

impl Deletes {
    pub fn of(tasks: &[Task]) -> Self {
        let mut deletes = Self::default();
        for (at, Task { data, .. }) in tasks.iter().enumerate() {
            deletes.by_path.entry(data.file.path.clone()).or_default().push(at);
            deletes.by_partition.entry(partition_of(data)).or_default().push(at);
        }
        deletes
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Keeps `delete` if it applies to any of `tasks`. `unpartitioned` describes its spec.
    pub fn offer(
        &mut self,
        mut delete: Located,
        unpartitioned: bool,
        tasks: &[Task],
        pruner: &Pruner,
    ) -> Result<()> {
        let by_equality = delete.file.content == FileContent::EqualityDeletes;
        delete.file.referenced_data_file = if by_equality { None } else { sole_target(&delete.file) };
        let candidates = match &delete.file.referenced_data_file {
            Some(path) => self.by_path.get(path).cloned().unwrap_or_default(),
            None if is_vector(&delete.file) => {
                return Err(Error::Damaged(format!(
                    "a deletion vector in {} names no data file",
                    delete.file.path
                )));
            }
            None if by_equality && unpartitioned => (0..tasks.len()).collect(),
            None => self.by_partition.get(&partition_of(&delete)).cloned().unwrap_or_default(),
        };
        let applies = |Task { data, .. }: &Task| match by_equality {
            true => {
                data.sequence_number < delete.sequence_number
                    && pruner.may_delete_from(&delete.file, &data.file)
            }
            false => {
                data.sequence_number <= delete.sequence_number && may_name(&delete.file, &data.file.path)
            }
        };
        let tasks: Vec<_> = candidates.into_iter().filter(|&at| tasks.get(at).is_some_and(applies)).collect();
        if is_vector(&delete.file) {
            self.with_vector.extend(&tasks);
        }
        if !tasks.is_empty() {
            delete.file.metrics = Metrics::default();
            let delete = Delete { located: delete, tasks };
            self.weight += delete.weight();
            self.found.push(delete);
        }
        Ok(())
    }

    /// Forgets every task but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        for delete in &mut self.found {
            delete.tasks.retain(|&at| at < count);
            delete.tasks.shrink_to_fit();
        }
        self.found.retain(|delete| !delete.tasks.is_empty());
        self.weight = self.found.iter().map(Delete::weight).sum();
    }

    /// A vector holds all the position deletes of its data file, so it replaces any position delete files.
    pub fn finish(mut self) -> Vec<Delete> {
        for Delete { located: Located { file, .. }, tasks } in &mut self.found {
            if file.content == FileContent::PositionDeletes && !is_vector(file) {
                tasks.retain(|at| !self.with_vector.contains(at));
            }
        }
        self.found.retain(|delete| !delete.tasks.is_empty());
        self.found
    }
}

fn partition_of(located: &Located) -> (i32, String) {
    (located.spec_id, located.partition.get().to_owned())
}

fn is_vector(delete: &DataFile) -> bool {
    delete.format.eq_ignore_ascii_case("puffin")
}

/// The least and greatest path that a position delete file names, where its writer recorded them.
fn path_bounds(delete: &DataFile) -> (Option<&[u8]>, Option<&[u8]>) {
    let Metrics { lower_bounds, upper_bounds, .. } = &delete.metrics;
    (lower_bounds.get(PATH_COLUMN).map(Vec::as_slice), upper_bounds.get(PATH_COLUMN).map(Vec::as_slice))
}

/// The one data file that all of a file's position deletes name, if that is known.
pub fn sole_target(delete: &DataFile) -> Option<String> {
    delete.referenced_data_file.clone().or_else(|| match path_bounds(delete) {
        (Some(lower), Some(upper)) if lower == upper => String::from_utf8(lower.to_vec()).ok(),
        _ => None,
    })
}

/// Whether a position delete file's bounds leave room for `path`.
pub fn may_name(delete: &DataFile, path: &str) -> bool {
    let ((lower, upper), path) = (path_bounds(delete), path.as_bytes());
    delete.referenced_data_file.is_some()
        || (lower.is_none_or(|lower| lower <= path) && upper.is_none_or(|upper| path <= upper))
}
