//! Writes the manifests of a compaction: those that lose files, merged with the small ones beside them.

use std::collections::BTreeMap;

use catalog::maintenance::Tally;
use manifest::ManifestFile;
use metadata::TableMetadata;
use rows::Table;
use snapshot::has_counts;

use super::survey::Survey;
use crate::Result;
use crate::edit::{self, Edit, Family, family, target_bytes};
use crate::error::skipped;
use crate::task::Task;
use crate::totals::Totals;

/// The positions of the manifests that are under a quarter of the target size.
fn small(metadata: &TableMetadata, survey: &Survey) -> Result<BTreeMap<Family, Vec<usize>>> {
    let limit = i64::try_from(target_bytes(metadata)? / 4).unwrap_or(i64::MAX);
    let mut families = BTreeMap::<_, Vec<_>>::new();
    let all = survey.manifests().iter().enumerate();
    for (at, manifest) in all.filter(|(at, it)| it.length < limit && !survey.frozen.contains(at)) {
        families.entry(family(manifest)).or_default().push(at);
    }
    Ok(families)
}

/// The small manifests of each family that has at least `enough` of them.
pub(super) fn worth_merging(metadata: &TableMetadata, survey: &Survey, enough: usize) -> Result<Vec<usize>> {
    Ok(small(metadata, survey)?.into_values().filter(|family| family.len() >= enough).flatten().collect())
}

/// About how many manifests a commit would leave.
pub(super) fn estimate(metadata: &TableMetadata, survey: &Survey, commits: bool) -> Result<Tally> {
    let merged: usize = small(metadata, survey)?.values().filter(|_| commits).map(|it| it.len() - 1).sum();
    Ok(Totals::of_manifests(survey.manifests()).manifests.without(Tally { count: merged as u64, bytes: 0 }))
}

/// Writes the manifests that replace those of `edit.rewrite`, which it widens.
pub(super) fn write(
    task: &Task,
    table: &Table,
    survey: &Survey,
    edit: &mut Edit,
    snapshot_id: i64,
) -> Result<Vec<ManifestFile>> {
    if edit.is_empty() {
        return Ok(Vec::new());
    }
    let (metadata, manifests) = (table.metadata, survey.manifests());
    if let Some(it) = survey.frozen.iter().filter_map(|&at| manifests.get(at)).find(|it| !has_counts(it)) {
        return Err(skipped!("The manifest {} can be neither listed nor written again", it.path));
    }
    edit.take_in_unfit(manifests, &survey.frozen);
    let families = edit.families(manifests);
    let small = small(metadata, survey)?.into_iter().filter(|(family, _)| families.contains(family));
    edit.rewrite.extend(small.flat_map(|(_, positions)| positions));
    edit::write(task, table, manifests, edit, snapshot_id)
}
