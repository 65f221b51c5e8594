//! History that is cut short, so that a table which is written all day stays small and writable.

use std::collections::{HashMap, HashSet};

use catalog::maintenance::Policy;
use metadata::{Snapshot, TableMetadata};

const HOUR_MS: i64 = 3_600_000;
/// The shares of its size limit, in percent, at which a document loses history, and down to which.
const FULL: usize = 90;
const RELIEVED: usize = 80;

/// The first snapshot of each hour. Beyond the cap, only these are kept.
pub(super) fn restore_points(metadata: &TableMetadata) -> HashSet<i64> {
    let mut first = HashMap::<i64, &Snapshot>::new();
    for snapshot in metadata.snapshots() {
        let known = first.entry(snapshot.timestamp_ms.div_euclid(HOUR_MS)).or_insert(snapshot);
        if snapshot.timestamp_ms < known.timestamp_ms {
            *known = snapshot;
        }
    }
    first.into_values().map(|snapshot| snapshot.id).collect()
}

/// About how many snapshots have to go for a document that is near its size `limit` to have room again. None do
/// where someone has said how much history to keep.
pub(super) fn surplus(metadata: &TableMetadata, policy: &Policy, limit: u64) -> usize {
    let (size, percent) = (metadata.json().len(), usize::try_from(limit / 100).unwrap_or(usize::MAX));
    if size / FULL < percent || has_own_retention(metadata, policy) {
        return 0;
    }
    (size - percent * RELIEVED).div_ceil((size / metadata.snapshots().len().max(1)).max(1))
}

fn has_own_retention(metadata: &TableMetadata, policy: &Policy) -> bool {
    let properties = ["history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep"];
    policy.snapshot_age_hours.or(policy.min_snapshots).is_some()
        || properties.iter().any(|name| metadata.property(name).is_some())
        || metadata
            .refs()
            .values()
            .any(|it| it.max_snapshot_age_ms.is_some() || it.min_snapshots_to_keep.is_some())
}
