//! Finds the deletes of each data file of a snapshot.
//!
//! Writers list position deletes under wrong partitions and with wrong bounds, and each engine still reads its own
//! as it meant them. So every position delete file is opened to see what it names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use manifest::FileContent;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use scan::matcher::{Bucket, Reach, is_replaced};

use super::positions;
use crate::error::unfit;
use crate::memory::too_large;
use crate::{Fault, Input, LiveFile, Result, Table};

/// The most data files that the position delete files of one snapshot may name, counting each for each of those.
pub(crate) const MAX_TARGETS: usize = 1 << 20;
const TARGET_BYTES: usize = 64;

/// What position delete files were found to name, by the versions of those files.
pub struct TargetCache(Cache<u128, Reach, BySize>);

#[derive(Clone)]
struct BySize;

impl Weighter<u128, Reach> for BySize {
    fn weight(&self, _: &u128, reach: &Reach) -> u64 {
        let named = match reach {
            Reach::File(path) => path.len(),
            Reach::Files(paths) => size_of_val(&**paths),
            _ => 0,
        };
        (TARGET_BYTES + named) as u64
    }
}

impl TargetCache {
    /// A cache of about `bytes`.
    pub fn new(bytes: u64) -> Self {
        Self(Cache::with_weighter(1000, bytes, BySize))
    }

    fn reach(&self, table: &Table, delete: &LiveFile) -> Result<Reach> {
        match table.open(&delete.file.path)?.version() {
            Some(version) => self.0.get_or_insert_with(&version, || find_reach(table, delete)),
            None => find_reach(table, delete),
        }
    }
}

fn find_reach(table: &Table, delete: &LiveFile) -> Result<Reach> {
    let (mut paths, mut first) = (BTreeSet::new(), None);
    positions::for_each_run(table, &delete.file, |path, _| {
        first.get_or_insert_with(|| Arc::from(path));
        paths.insert(Bucket::of_path(path));
        check_targets(paths.len())
    })?;
    Ok(first
        .filter(|_| paths.len() == 1)
        .map_or_else(|| Reach::Files(paths.into_iter().collect()), Reach::File))
}

pub(crate) fn check_targets(count: usize) -> Result<()> {
    let refusal = || too_large("The paths in the table's delete files", MAX_TARGETS * TARGET_BYTES);
    (count <= MAX_TARGETS).then_some(()).ok_or_else(refusal)
}

/// The delete files and vectors of a snapshot. Each is known by its position in `all`.
pub struct DeleteIndex {
    pub all: Vec<Arc<LiveFile>>,
    /// Why some of them could not be opened. What those delete is unknown, so they must stay.
    pub unread: HashMap<usize, Fault>,
    reaches: Vec<Reach>,
    buckets: HashMap<Bucket, Vec<usize>>,
}

impl DeleteIndex {
    pub fn new(table: &Table, all: Vec<Arc<LiveFile>>, cache: &TargetCache) -> Result<Self> {
        let (unread, reaches, buckets) = Default::default();
        let (mut index, mut targets) = (Self { all, unread, reaches, buckets }, 0);
        for (at, delete) in index.all.iter().enumerate() {
            let LiveFile { file, unpartitioned, .. } = &**delete;
            let reach = match file.content == FileContent::PositionDeletes && !file.is_vector() {
                true => cache.reach(table, delete),
                false => Reach::declared(file, *unpartitioned)
                    .ok_or_else(|| unfit!("A deletion vector names no data file").in_file(&file.path)),
            };
            let reach = reach.or_else(|error| {
                index.unread.insert(at, error.into_fault()?);
                Ok::<_, crate::Error>(Reach::Unknown)
            })?;
            for bucket in reach.buckets(delete.listed()) {
                index.buckets.entry(bucket).or_default().push(at);
                targets += 1;
            }
            check_targets(targets)?;
            index.reaches.push(reach);
        }
        Ok(index)
    }

    /// The positions of the deletes that apply to `data`.
    pub fn matching(&self, data: &LiveFile) -> Vec<usize> {
        let buckets = Bucket::of_data(data.listed());
        let candidates = buckets.iter().filter_map(|bucket| self.buckets.get(bucket)).flatten().copied();
        let mut found: Vec<_> =
            candidates.filter(|&at| self.reaches[at].applies(self.all[at].listed(), data.listed())).collect();
        if found.iter().any(|at| self.all[*at].file.is_vector() && !self.unread.contains_key(at)) {
            found.retain(|&at| !is_replaced(&self.all[at].file));
        }
        found
    }

    /// `data` with the deletes at these positions.
    pub fn input(&self, data: LiveFile, deletes: &[usize]) -> Input {
        Input { data, deletes: deletes.iter().map(|at| self.all[*at].clone()).collect() }
    }

    /// The one data file from which a delete takes rows by position, if there is only one.
    pub fn sole_target(&self, at: usize) -> Option<&str> {
        if let Reach::File(path) = &self.reaches[at] { Some(path) } else { None }
    }
}
