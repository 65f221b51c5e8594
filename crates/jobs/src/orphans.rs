//! Orphan removal, and the sweep that expiry shares with it.

use std::collections::HashSet;

use catalog::maintenance::{Change, Policy, Stored, Tally};
use manifest::Walk;
use metadata::TableMetadata;

use crate::ages::Ages;
use crate::task::{DAY, Done, Task};
use crate::{Result, properties};

/// Trashes the files that nothing names and that are too old for a writer to be about to commit them.
pub(crate) fn run(task: &Task, policy: &Policy) -> Result<Done> {
    let metadata = task.head()?.metadata;
    properties::check_gc(&metadata)?;
    let usual_age = DAY * policy.orphan_age_days.unwrap_or(Policy::ORPHAN_AGE_DAYS);
    let age = task.wish().older_than_ms.map_or(usual_age.as_millis(), u128::from);
    let age = i64::try_from(age).unwrap_or(i64::MAX);
    let keeps_documents =
        properties::flag(&metadata, "write.metadata.delete-after-commit.enabled") == Some(false);
    let mut ages = Ages::at(task.lease.now());
    let change = sweep(task, policy, |file| {
        let spared = file.key.ends_with("version-hint.text")
            || is_hidden(&metadata, &file.key)
            || (keeps_documents && is_document(file));
        !spared && !ages.is_young(file.written_at, age)
    })?;
    Ok(Done { changes: vec![change], due_at: ages.next_at, ..Done::default() })
}

/// Hadoop's tools hide what starts with `_` or `.`, and Java spares it: Spark keeps the checkpoints of a stream
/// there. The folder of a partition field with such a name is not hidden.
fn is_hidden(metadata: &TableMetadata, key: &str) -> bool {
    let is_partition = |segment: &str| {
        let mut fields = metadata.specs().flat_map(|spec| &spec.fields);
        segment.split_once('=').is_some_and(|(name, _)| fields.any(|field| field.name == name))
    };
    key.split('/').any(|segment| segment.starts_with(['_', '.']) && !is_partition(segment))
}

pub(crate) fn is_document(file: &Stored) -> bool {
    file.key.ends_with(".metadata.json") || file.key.ends_with(".metadata.json.gz")
}

/// Gives every file of the table to `each`, a page at a time.
pub(crate) fn for_each_page(task: &Task, mut each: impl FnMut(Vec<Stored>) -> Result<()>) -> Result<()> {
    let mut after = String::new();
    loop {
        let page = task.call(|lease| async move { lease.files_after(after).await })?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.key.clone();
        each(page)?;
    }
}

/// Trashes those files that are not live and that `doomed` picks.
pub(crate) fn sweep(task: &Task, policy: &Policy, mut doomed: impl FnMut(&Stored) -> bool) -> Result<Change> {
    let (mut before, mut trashed, mut vetted) = (Tally::default(), Tally::default(), false);
    let retention = policy.trash_days.map(|days| DAY * days);
    for_each_page(task, |mut files| {
        files.iter().for_each(|file| before.add(file.size));
        files.retain(|file| !file.live && doomed(file));
        if files.is_empty() {
            return Ok(());
        }
        if !std::mem::replace(&mut vetted, true) {
            let metadata = task.head()?.metadata;
            properties::check_gc(&metadata)?;
            check_manifests_are_inside(task, &metadata)?;
        }
        if task.wish().dry_run {
            files.iter().for_each(|file| trashed.add(file.size));
        } else {
            trashed = trashed.with(task.call(|lease| async move { lease.trash(&files, retention).await })?);
        }
        Ok(())
    })?;
    Ok(change(before, trashed))
}

pub(crate) fn change(before: Tally, trashed: Tally) -> Change {
    Change { what: "stored files".into(), before, after: before.without(trashed) }
}

/// A manifest outside the table is never opened, yet it may name files inside.
fn check_manifests_are_inside(task: &Task, metadata: &TableMetadata) -> Result<()> {
    let (table, mut seen) = (task.table(metadata), HashSet::new());
    for snapshot in
        metadata.snapshots().filter(|it| it.manifest_list.as_ref().is_none_or(|list| seen.insert(list)))
    {
        let manifests = table.manifests(snapshot.manifest_list.as_deref(), &snapshot.manifests)?;
        manifests.iter().try_for_each(|manifest| table.key(&manifest.path).map(drop))?;
    }
    Ok(())
}
