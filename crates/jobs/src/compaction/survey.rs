//! Goes through the live files of the current snapshot, and finds the deletes of each.

use std::collections::BTreeSet;

use manifest::ManifestFile;
use rows::{DeleteIndex, Listing, LiveFile, Table};
use snapshot::Partitioning;

use crate::Result;
use crate::task::Task;

pub(super) struct Survey<'a> {
    listing: Listing<'a>,
    pub deletes: DeleteIndex,
    /// The positions of the manifests that could not be written again, since they have partition values that are
    /// not understood. All of their files stay. It is complete once the data files have been gone through.
    pub frozen: BTreeSet<usize>,
}

impl<'a> Survey<'a> {
    pub fn new(task: &Task, table: &'a Table<'a>) -> Result<Self> {
        let listing = Listing::current(table)?;
        let deletes = DeleteIndex::new(table, listing.deletes()?, &task.worker.targets)?;
        let specs = listing.manifests.iter().map(|it| Partitioning::new(table.metadata, it.spec_id));
        let unknown = specs.enumerate().filter(|(_, spec)| spec.is_err()).map(|(at, _)| at);
        let frozen =
            unknown.chain(deletes.all.iter().filter(|it| it.tuple.is_err()).map(|it| it.manifest)).collect();
        Ok(Self { listing, deletes, frozen })
    }

    pub fn manifests(&self) -> &[ManifestFile] {
        &self.listing.manifests
    }

    pub fn for_each_data_file(&mut self, mut each: impl FnMut(LiveFile, &DeleteIndex)) -> Result<()> {
        let mut odd_specs = BTreeSet::new();
        self.listing.for_each_data_file(|data| {
            if data.tuple.is_err() {
                self.frozen.insert(data.manifest);
                odd_specs.insert(data.partition.0);
            }
            each(data, &self.deletes);
            Ok(())
        })?;
        // Engines match deletes to data files by partition value, so neither side's may be written again alone.
        let beside = self.deletes.all.iter().filter(|it| odd_specs.contains(&it.partition.0));
        self.frozen.extend(beside.map(|it| it.manifest));
        Ok(())
    }

    /// For each delete, whether it has to stay even if it applies to no data file.
    pub fn kept_deletes(&self) -> Vec<bool> {
        let all = self.deletes.all.iter().enumerate();
        all.map(|(at, it)| self.deletes.unread.contains_key(&at) || self.frozen.contains(&it.manifest))
            .collect()
    }
}
