//! Keeps a list short under a steady stream of appends, by making one manifest of many small ones.
//!
//! The table's other commits wait meanwhile, so this takes on little. Compaction merges what it leaves.

use std::collections::BTreeMap;

use manifest::{Columns, Entry, ManifestContent, ManifestFile, Status, Walk};
use metadata::TableMetadata;

use super::{Files, Output};
use crate::Result;

/// A manifest of this size has a few thousand entries.
const SMALL_BYTES: i64 = 256 << 10;
const DEFAULT_MIN_COUNT: usize = 32;
/// The most that one commit folds.
const MAX_COUNT: usize = 1000;
const MAX_BYTES: i64 = 4 << 20;

/// The positions of the small data manifests of the spec that has most, if it has enough.
pub(super) fn choose(metadata: &TableMetadata, rows: &[ManifestFile]) -> Vec<usize> {
    if metadata
        .property("commit.manifest-merge.enabled")
        .is_some_and(|wish| !wish.eq_ignore_ascii_case("true"))
    {
        return Vec::new();
    }
    let enough = metadata.property("commit.manifest.min-count-to-merge").and_then(|count| count.parse().ok());
    let mut by_spec = BTreeMap::<i32, Vec<(usize, i64)>>::new();
    for (at, row) in rows.iter().enumerate() {
        if row.content == ManifestContent::Data
            && row.key_metadata.is_none()
            && (0..SMALL_BYTES).contains(&row.length)
        {
            by_spec.entry(row.spec_id).or_default().push((at, row.length));
        }
    }
    let most = by_spec.into_values().max_by_key(Vec::len);
    let most = most.filter(|small| small.len() >= enough.unwrap_or(DEFAULT_MIN_COUNT).max(2));
    let mut room = MAX_BYTES;
    let fits = |(at, length): (usize, i64)| {
        room -= length;
        (room >= 0).then_some(at)
    };
    most.into_iter().flatten().take(MAX_COUNT).map_while(fits).collect()
}

/// Adds one manifest with the live entries of `rows`, which keep their snapshots, sequence numbers and row ids.
pub(super) fn write<'a>(
    output: &mut Output,
    rows: impl Iterator<Item = &'a ManifestFile>,
    manifests: &Files,
) -> Result<()> {
    let mut rows = rows.peekable();
    let Some(spec_id) = rows.peek().map(|row| row.spec_id) else { return Ok(()) };
    output.manifest(spec_id, |writer| {
        rows.try_for_each(|row| {
            let keep = |entry| writer.add(&Entry { status: Status::Existing, ..entry });
            manifests.for_each_live(row, Columns::All, keep)
        })
    })
}
