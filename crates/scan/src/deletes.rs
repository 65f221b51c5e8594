//! Matches delete files and deletion vectors with the data files of one page.
//!
//! The page's data files are indexed and the deletes stream past them, so only deletes that apply are kept.
//! They are not pruned by the scan's filter: a client that rewrites a file needs all of its deletes.

use std::collections::{HashMap, HashSet};

use manifest::{FileContent, Metrics};

use crate::matcher::{Bucket, Reach, is_replaced};
use crate::pruner::Pruner;
use crate::task::{Located, Task};
use crate::{Error, Result};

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
    tasks: HashMap<Bucket, Vec<usize>>,
    with_vector: HashSet<usize>,
    found: Vec<Delete>,
    weight: usize,
}

impl Deletes {
    pub fn of(tasks: &[Task]) -> Self {
        let mut deletes = Self::default();
        for (at, Task { data, .. }) in tasks.iter().enumerate() {
            for bucket in Bucket::of_data(data.listed()) {
                deletes.tasks.entry(bucket).or_default().push(at);
            }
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
        let reach = Reach::declared(&delete.file, unpartitioned).ok_or_else(|| {
            Error::Damaged(format!("a deletion vector in {} names no data file", delete.file.path))
        })?;
        let applies = |Task { data, .. }: &Task| {
            reach.applies(delete.listed(), data.listed())
                && (delete.file.content != FileContent::EqualityDeletes
                    || pruner.may_delete_from(&delete.file, &data.file))
        };
        let buckets = reach.buckets(delete.listed());
        let candidates = buckets.iter().filter_map(|bucket| self.tasks.get(bucket)).flatten().copied();
        let tasks: Vec<_> = candidates.filter(|&at| tasks.get(at).is_some_and(applies)).collect();
        if delete.file.is_vector() {
            self.with_vector.extend(&tasks);
        }
        if !tasks.is_empty() {
            delete.file.metrics = Metrics::default();
            delete.file.referenced_data_file =
                if let Reach::File(path) = &reach { Some(path.to_string()) } else { None };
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

    /// The deletes that no vector replaces.
    pub fn finish(mut self) -> Vec<Delete> {
        for Delete { located: Located { file, .. }, tasks } in &mut self.found {
            if is_replaced(file) {
                tasks.retain(|at| !self.with_vector.contains(at));
            }
        }
        self.found.retain(|delete| !delete.tasks.is_empty());
        self.found
    }
}
