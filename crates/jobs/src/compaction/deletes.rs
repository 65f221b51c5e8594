//! Which deletes apply to a data file.

use std::collections::HashMap;
use std::sync::Arc;

use manifest::FileContent;

use super::survey::{Located, PartitionKey, is_vector};
use crate::Result;
use crate::error::skipped;

/// The most delete files and vectors in one snapshot. Each takes about a kilobyte here.
const MAX_DELETES: usize = 500_000;

/// The delete files and vectors of a snapshot. Each is known by its position in `all`.
#[derive(Default)]
pub(super) struct DeleteIndex {
    pub all: Vec<Arc<Located>>,
    by_path: HashMap<String, Vec<usize>>,
    by_partition: HashMap<PartitionKey, Vec<usize>>,
    global: Vec<usize>,
}

impl DeleteIndex {
    pub fn add(&mut self, delete: Located, unpartitioned: bool) -> Result<()> {
        if self.all.len() == MAX_DELETES {
            return Err(skipped!("The table has over {MAX_DELETES} delete files"));
        }
        let list = match (delete.file.content, scan::sole_target(&delete.file)) {
            (FileContent::EqualityDeletes, _) if unpartitioned => &mut self.global,
            (FileContent::PositionDeletes, Some(path)) => self.by_path.entry(path).or_default(),
            (_, None) if is_vector(&delete.file) => {
                return Err(skipped!("A deletion vector names no data file"));
            }
            _ => self.by_partition.entry(delete.partition.clone()).or_default(),
        };
        list.push(self.all.len());
        self.all.push(Arc::new(delete));
        Ok(())
    }

    /// The deletes that a reader applies to `data`. A vector replaces any position delete files.
    pub fn matching(&self, data: &Located) -> Vec<(usize, &Arc<Located>)> {
        let lists =
            [self.by_path.get(&data.file.path), self.by_partition.get(&data.partition), Some(&self.global)];
        let candidates =
            lists.into_iter().flatten().flatten().filter_map(|&at| Some((at, self.all.get(at)?)));
        let mut found: Vec<_> = candidates
            .filter(|(_, delete)| match delete.file.content {
                FileContent::EqualityDeletes => data.sequence < delete.sequence,
                _ => data.sequence <= delete.sequence && scan::may_name(&delete.file, &data.file.path),
            })
            .collect();
        if found.iter().any(|(_, delete)| is_vector(&delete.file)) {
            found.retain(|(_, delete)| {
                is_vector(&delete.file) || delete.file.content == FileContent::EqualityDeletes
            });
        }
        found
    }
}
