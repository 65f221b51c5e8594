//! Which snapshots, branches and tags have had their time, by the spec's retention policy.

use std::collections::{HashMap, HashSet};

use catalog::maintenance::Policy;
use catalog::properties::{Defaults, MAX_SNAPSHOTS, MAX_WRITER_AGE};
use metadata::{MAIN_BRANCH, RefKind, Snapshot, SnapshotRef, TableMetadata};

use super::{cap, writers};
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

/// What bears on an expiry, besides the table and its policy.
#[derive(Debug, Default)]
pub(super) struct Terms {
    pub now: i64,
    /// Replaces the table's snapshot age, but not a branch's own.
    pub older_than_ms: Option<u64>,
    pub defaults: Defaults,
    /// Of the table's document.
    pub size_limit: u64,
    /// How long the snapshot before a compaction stays, for a writer that began from it.
    pub grace_ms: i64,
    /// In a requested run, the grace holds only against the cap.
    pub is_requested: bool,
}

impl Terms {
    /// One of Floeberg's own properties.
    fn number(&self, metadata: &TableMetadata, name: &str, least: i64) -> Result<Option<i64>> {
        let parse = |text: &str| {
            let number = text.trim().parse().ok().filter(|number| *number >= least);
            number.ok_or_else(|| {
                skipped!("The property {name} is {text:?}, and not a whole number of at least {least}")
            })
        };
        self.defaults.get(metadata, name).map(parse).transpose()
    }

    /// How many snapshots of a branch are kept in a row, at most.
    pub fn cap(&self, metadata: &TableMetadata) -> Result<Option<usize>> {
        Ok(self.number(metadata, MAX_SNAPSHOTS, 1)?.map(|cap| usize::try_from(cap).unwrap_or(usize::MAX)))
    }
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

pub(super) fn expired(metadata: &TableMetadata, policy: &Policy, terms: &Terms) -> Result<Expired> {
    let property = |name: &str| match number::<i64>(metadata, name)? {
        Some(value) if value < 0 => Err(skipped!("The property {name} is negative")),
        value => Ok(value),
    };
    let age = match terms.older_than_ms {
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
    let writer_age = terms.number(metadata, MAX_WRITER_AGE, 0)?;
    let cap = terms.cap(metadata)?;
    let restore_points = cap.map(|_| cap::restore_points(metadata)).unwrap_or_default();

    let mut clock = Ages::at(terms.now);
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
            let is_new_compaction = |it: &&Snapshot| {
                terms.grace_ms > 0
                    && metadata.compacted_at(it).is_some_and(|at| clock.is_young(at, terms.grace_ms))
            };
            // A writer may have begun from the snapshot before them.
            let for_writers = metadata.ancestors(snapshot_id).take_while(is_new_compaction).count() + 1;
            let count = usize::try_from(count).unwrap_or(usize::MAX).max(if terms.is_requested {
                1
            } else {
                for_writers
            });
            reached.extend(metadata.ancestors(snapshot_id).map(|snapshot| snapshot.id));
            let recent = metadata.ancestors(snapshot_id).enumerate();
            let recent = recent.take_while(|(at, it)| *at < count || clock.is_young(it.timestamp_ms, age));
            let in_a_row = cap.unwrap_or(usize::MAX).max(count).max(for_writers);
            kept.extend(
                recent
                    .filter(|(at, it)| *at < in_a_row || restore_points.contains(&it.id))
                    .map(|(_, it)| it.id),
            );
        }
    }
    // A young snapshot on no branch may be a staged write, or the way back from a rollback. One that `main` has left
    // ages from then on.
    let moves = metadata.snapshot_log().zip(metadata.snapshot_log().skip(1));
    let left_at: HashMap<i64, i64> = moves.map(|(from, to)| (from.snapshot_id, to.timestamp_ms)).collect();
    let (mut gone, mut staying): (Vec<_>, Vec<_>) = metadata.snapshots().partition(|it| {
        let since = left_at.get(&it.id).map_or(it.timestamp_ms, |at| it.timestamp_ms.max(*at));
        !kept.contains(&it.id) && (reached.contains(&it.id) || !clock.is_young(since, age.of(None)))
    });
    let surplus = cap::surplus(metadata, policy, terms.size_limit).saturating_sub(gone.len());
    if surplus > 0 {
        let named: HashSet<_> = metadata.refs().values().map(|reference| reference.snapshot_id).collect();
        staying.retain(|snapshot| !named.contains(&snapshot.id));
        staying.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
        gone.extend(staying.into_iter().take(surplus));
    }
    Ok(Expired { refs, snapshots: gone.iter().map(|snapshot| snapshot.id).collect(), next_at: clock.next_at })
}
