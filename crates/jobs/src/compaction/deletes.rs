//! Which deletes apply to a data file.

use std::collections::HashMap;
use std::sync::Arc;

use scan::matcher::{Bucket, Reach, is_replaced};

use super::survey::Located;
use crate::Result;
use crate::error::skipped;

/// The most delete files and vectors in one snapshot. Each takes about a kilobyte here.
const MAX_DELETES: usize = 500_000;

/// The delete files and vectors of a snapshot. Each is known by its position in `all`.
#[derive(Default)]
pub(super) struct DeleteIndex {
    pub all: Vec<Arc<Located>>,
    reaches: Vec<Reach>,
    buckets: HashMap<Bucket, Vec<usize>>,
}

impl DeleteIndex {
    pub fn add(&mut self, delete: Located, unpartitioned: bool) -> Result<()> {
        if self.all.len() == MAX_DELETES {
            return Err(skipped!("The table has over {MAX_DELETES} delete files"));
        }
        let reach = Reach::declared(&delete.file, unpartitioned)
            .ok_or_else(|| skipped!("A deletion vector names no data file"))?;
        for bucket in reach.buckets(delete.listed()) {
            self.buckets.entry(bucket).or_default().push(self.all.len());
        }
        self.reaches.push(reach);
        self.all.push(Arc::new(delete));
        Ok(())
    }

    /// The deletes that a reader applies to `data`.
    pub fn matching(&self, data: &Located) -> Vec<(usize, &Arc<Located>)> {
        let buckets = Bucket::of_data(data.listed());
        let candidates = buckets.iter().filter_map(|bucket| self.buckets.get(bucket)).flatten();
        let mut found: Vec<_> = candidates
            .map(|&at| (at, &self.all[at]))
            .filter(|(at, delete)| self.reaches[*at].applies(delete.listed(), data.listed()))
            .collect();
        if found.iter().any(|(_, delete)| delete.file.is_vector()) {
            found.retain(|(_, delete)| !is_replaced(&delete.file));
        }
        found
    }
}
