//! A compaction changes no row, so the statistics of the snapshot before it hold for it too. They are handed on
//! when that snapshot expires. Statistics of partitions count files, and do not hold.

use std::collections::HashSet;

use metadata::{Snapshot, TableMetadata};
use serde_json::{Value, json};

/// The updates that give the statistics of `expired` snapshots to the compactions that outlast them.
pub(super) fn handed_on(metadata: &TableMetadata, expired: &[i64]) -> Vec<Value> {
    let expired: HashSet<_> = expired.iter().copied().collect();
    let loses_parent =
        |it: &&Snapshot| !expired.contains(&it.id) && it.parent_id.is_some_and(|id| expired.contains(&id));
    let heirs = metadata.snapshots().filter(loses_parent).filter(|it| metadata.statistics(it.id).is_none());
    let update = |heir: &Snapshot| {
        let compactions = metadata.ancestors(heir.id).take_while(|it| metadata.is_own_compaction(it));
        let mut statistics =
            compactions.filter_map(|it| it.parent_id).find_map(|id| metadata.statistics(id))?;
        statistics["snapshot-id"] = heir.id.into();
        Some(json!({"action": "set-statistics", "snapshot-id": heir.id, "statistics": statistics}))
    };
    heirs.filter_map(update).collect()
}
