//! Which snapshots, branches and tags have had their time, by the spec's retention policy.

use std::collections::HashSet;

use catalog::maintenance::Policy;
use metadata::{MAIN_BRANCH, RefKind, SnapshotRef, TableMetadata};

use super::writers;
use crate::Result;
use crate::ages::Ages;
use crate::error::skipped;
use crate::properties::number;

const HOUR_MS: i64 = 3_600_000;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Expired {
    pub refs: Vec<String>,
    pub snapshots: Vec<i64>,
    /// When the first of those that are kept for their youth comes of age.
    pub next_at: Option<i64>,
}

/// One limit of retention, from wherever it can be set.
struct Limit {
    property: Option<i64>,
    configured: Option<i64>,
    default: i64,
}

impl Limit {
    /// A branch's own value replaces the table's property. Of that and the configured one, the longer wins.
    fn of(&self, branch: Option<i64>) -> i64 {
        branch.or(self.property).max(self.configured).unwrap_or(self.default)
    }
}

/// What has expired at `now`. `older_than_ms` replaces the table's snapshot age, but not a branch's own.
pub(super) fn expired(
    metadata: &TableMetadata,
    policy: &Policy,
    older_than_ms: Option<u64>,
    now: i64,
) -> Result<Expired> {
    let property = |name: &str| match number::<i64>(metadata, name)? {
        Some(value) if value < 0 => Err(skipped!("The property {name} is negative")),
        value => Ok(value),
    };
    let age = match older_than_ms {
        Some(age) => {
            Limit { property: None, configured: None, default: i64::try_from(age).unwrap_or(i64::MAX) }
        }
        None => Limit {
            property: property("history.expire.max-snapshot-age-ms")?,
            configured: policy.snapshot_age_hours.map(|hours| i64::from(hours) * HOUR_MS),
            default: i64::from(Policy::SNAPSHOT_AGE_HOURS) * HOUR_MS,
        },
    };
    let count = Limit {
        property: property("history.expire.min-snapshots-to-keep")?,
        configured: policy.min_snapshots.map(i64::from),
        default: Policy::MIN_SNAPSHOTS.into(),
    };
    let ref_age = property("history.expire.max-ref-age-ms")?;
    let writer_age = property(writers::AGE_PROPERTY)?;

    let mut clock = Ages::at(now);
    let (mut refs, mut reached) = (Vec::new(), HashSet::new());
    let mut kept: HashSet<i64> = metadata.current_snapshot().map(|current| current.id).into_iter().collect();
    for (name, reference) in metadata.refs() {
        let SnapshotRef { snapshot_id, min_snapshots_to_keep, max_snapshot_age_ms, .. } = *reference;
        let limit = reference.max_ref_age_ms.or(ref_age).filter(|_| name != MAIN_BRANCH);
        if metadata
            .snapshot(snapshot_id)
            .zip(limit)
            .is_some_and(|(it, limit)| !clock.is_young(it.timestamp_ms, limit))
        {
            refs.push(name.clone());
            continue;
        }
        kept.insert(snapshot_id);
        if reference.kind == RefKind::Branch {
            let (age, count) = (age.of(max_snapshot_age_ms), count.of(min_snapshots_to_keep.map(i64::from)));
            let count = count.max(1);
            let count =
                count.max(writers::chain_length(metadata, snapshot_id, count, writer_age, &mut clock));
            reached.extend(metadata.ancestors(snapshot_id).map(|snapshot| snapshot.id));
            let recent = (0..).zip(metadata.ancestors(snapshot_id));
            let recent = recent.take_while(|(at, it)| *at < count || clock.is_young(it.timestamp_ms, age));
            kept.extend(recent.map(|(_, snapshot)| snapshot.id));
        }
    }
    // A young snapshot on no branch may be a staged write, or the way back from a rollback.
    let snapshots = metadata.snapshots().filter(|it| {
        !kept.contains(&it.id) && (reached.contains(&it.id) || !clock.is_young(it.timestamp_ms, age.of(None)))
    });
    Ok(Expired { refs, snapshots: snapshots.map(|snapshot| snapshot.id).collect(), next_at: clock.next_at })
}
