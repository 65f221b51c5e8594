//! The rows that a table has lost and gained between two snapshots, by their positions. No value is read but those that
//! equality deletes compare.

use std::collections::{BTreeSet, HashMap, HashSet};

use manifest::{ManifestContent, ManifestFile};
use metadata::{Operation, Snapshot};
use roaring::RoaringBitmap;

use crate::project::NameMapping;
use crate::remove::{deleted_rows, known_deletes};
use crate::{DeleteIndex, Input, Listing, LiveFile, Result, Table, TargetCache, identity};

/// A row that moved to another file is in both.
#[derive(Default)]
pub struct Difference {
    pub removed: Vec<(LiveFile, RoaringBitmap)>,
    pub added: Vec<(LiveFile, RoaringBitmap)>,
}

impl Difference {
    /// All rows of the current snapshot, as added.
    pub fn whole(table: &Table, cache: &TargetCache) -> Result<Self> {
        let mut difference = Self::default();
        difference.add(table, cache, [None, table.metadata.current_snapshot()]).map(|()| difference)
    }

    /// From `earlier` to the current snapshot. Compactions on the way are passed over, since they change no row.
    pub fn since(table: &Table, cache: &TargetCache, earlier: &Snapshot) -> Result<Self> {
        let (metadata, mut difference) = (table.metadata, Self::default());
        let current = metadata.current_snapshot();
        let line = Vec::from_iter(current.into_iter().flat_map(|head| metadata.ancestors(head.id)));
        let Some(count) = line.iter().position(|snapshot| snapshot.id == earlier.id) else {
            return difference.add(table, cache, [Some(earlier), current]).map(|()| difference);
        };
        let (compacts, mut last) = (|it: &Snapshot| it.operation == Some(Operation::Replace), 0);
        for run in line[..count].chunk_by(|a, b| compacts(a) == compacts(b)) {
            last += run.len();
            if !compacts(run[0]) {
                difference.add(table, cache, [Some(line[last]), Some(run[0])])?;
            }
        }
        Ok(difference)
    }

    fn add(&mut self, table: &Table, cache: &TargetCache, snapshots: [Option<&Snapshot>; 2]) -> Result<()> {
        let [before, after] = snapshots
            .map(|it| it.map_or_else(|| Listing::new(table, Vec::new()), |it| Listing::of(table, it)));
        let (mut before, mut after, names) = (before?, after?, NameMapping::of(table.metadata)?);
        let paths = |listing: &Listing, content| -> HashSet<String> {
            listing.manifests.iter().filter(|it| it.content == content).map(|it| it.path.clone()).collect()
        };
        let (new_index, mut old_index) = (DeleteIndex::new(table, after.deletes()?, cache)?, None);
        if paths(&before, ManifestContent::Deletes) == paths(&after, ManifestContent::Deletes) {
            let shared = &paths(&before, ManifestContent::Data) & &paths(&after, ManifestContent::Data);
            let is_own = |it: &ManifestFile| !shared.contains(&it.path);
            [&mut before, &mut after].into_iter().for_each(|listing| listing.manifests.retain(is_own));
        } else {
            old_index = Some(DeleteIndex::new(table, before.deletes()?, cache)?);
        }
        let old_index = old_index.as_ref().unwrap_or(&new_index);
        let input = |index: &DeleteIndex, data| {
            known_deletes(index, &data).map(|deletes| index.input(data, &deletes))
        };
        let live = |input: &Input| -> Result<RoaringBitmap> {
            let mut all = RoaringBitmap::new();
            all.insert_range(0..u32::try_from(input.data.file.record_count).unwrap_or(u32::MAX));
            Ok(all - deleted_rows(table, names.as_ref(), input)?)
        };
        let mut old = HashMap::<String, Vec<LiveFile>>::new();
        before.for_each_data_file(|data| {
            old.entry(data.file.path.clone()).or_default().push(data);
            Ok(())
        })?;
        after.for_each_data_file(|data| {
            let was =
                old.get_mut(&data.file.path).and_then(Vec::pop).map(|it| input(old_index, it)).transpose()?;
            let now = input(&new_index, data)?;
            let deletes = |it: &Input| BTreeSet::from_iter(it.deletes.iter().map(|it| identity(&it.file)));
            if was.as_ref().is_none_or(|was| deletes(was) != deletes(&now)) {
                let (had, has) = (was.as_ref().map(live).transpose()?.unwrap_or_default(), live(&now)?);
                for (side, rows) in [(&mut self.removed, &had - &has), (&mut self.added, &has - &had)] {
                    side.extend((!rows.is_empty()).then(|| (now.data.clone(), rows)));
                }
            }
            Ok(())
        })?;
        for data in old.into_values().flatten() {
            let was = input(old_index, data)?;
            let had = live(&was)?;
            self.removed.push((was.data, had));
        }
        Ok(())
    }
}
