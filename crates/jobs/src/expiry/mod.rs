//! Snapshot expiry: commit first, then trash what only the expired snapshots reached.

mod cap;
mod freed;
mod retention;
mod statistics;
#[cfg(test)]
mod tests;
mod writers;

use std::collections::HashSet;

use catalog::maintenance::{Change, Policy, Tally};
use metadata::{TableMetadata, key_in};
use serde_json::{Value, json};
use uuid::Uuid;

use self::freed::Freed;
use self::retention::{Expired, Terms};
use crate::task::{Done, Task};
use crate::{Error, Result, orphans, properties};

/// Whether a tenth more snapshots than the cap are there to be expired, or the document is nearly full.
pub(crate) fn is_urgent(task: &Task, metadata: &TableMetadata, policy: &Policy) -> Result<bool> {
    let terms = terms(task)?;
    let (Ok(()), Ok(cap)) = (properties::check_gc(metadata), terms.cap(metadata)) else { return Ok(false) };
    let least = match cap {
        _ if cap::surplus(metadata, policy, terms.size_limit) > 0 => 1,
        Some(cap) if metadata.snapshots().len() > cap => cap.div_ceil(10),
        _ => return Ok(false),
    };
    Ok(retention::expired(metadata, policy, &terms).is_ok_and(|expired| expired.snapshots.len() >= least))
}

fn terms(task: &Task) -> Result<Terms> {
    let settings = task.lease.settings();
    Ok(Terms {
        now: task.lease.now(),
        older_than_ms: task.wish().older_than_ms,
        defaults: task.call(|lease| async move { lease.defaults().await })?,
        size_limit: settings.max_metadata_size,
        grace_ms: i64::try_from(settings.maintenance.quiet.as_millis()).unwrap_or(i64::MAX),
        is_requested: task.lease.wish().is_some(),
    })
}

pub(crate) fn run(task: &Task, policy: &Policy) -> Result<Done> {
    let plan = |metadata: &TableMetadata, policy: &Policy| {
        properties::check_gc(metadata)?;
        retention::expired(metadata, policy, &terms(task)?)
    };
    let first = task.head()?.metadata;
    let expired = plan(&first, policy)?;
    if updates(&first, &expired).is_empty() {
        return Ok(done(&first, &expired));
    }
    if task.wish().dry_run {
        let mut done = done(&first, &expired);
        done.changes.push(Freed::by(task, &first, &expired.snapshots)?.estimate(task)?);
        return Ok(done);
    }
    let were_live = live_versions(task)?;
    let (mut done, before, freed) = task.until_committed(|head| {
        let expired = plan(&head.metadata, &task.policy()?)?;
        let freed =
            were_live.is_none().then(|| Freed::by(task, &head.metadata, &expired.snapshots)).transpose()?;
        let updates = updates(&head.metadata, &expired);
        if !updates.is_empty() {
            task.commit(&head, &updates, Vec::new())?;
        }
        Ok((done(&head.metadata, &expired), head.metadata, freed))
    })?;
    let statistics: HashSet<_> =
        before.statistics_paths().filter_map(|path| key_in(before.root(), path)).collect();
    done.changes.push(orphans::sweep(task, policy, |file| match &freed {
        Some(freed) => freed.contains(&file.key) || statistics.contains(&*file.key),
        None => were_live.as_ref().is_some_and(|versions| versions.contains(&file.version)),
    })?);
    Ok(done)
}

/// The versions of the files that snapshots reach, or `None` if the catalog cannot tell. That must not stop the
/// expiry, which may be the cure: an old snapshot's files may be unreadable, or too many for the memory budget.
fn live_versions(task: &Task) -> Result<Option<HashSet<Uuid>>> {
    let mut versions = HashSet::new();
    let listed = orphans::for_each_page(task, |files| {
        // Documents leave the metadata log by rules of their own.
        let live = files.iter().filter(|file| file.live && !orphans::is_document(file));
        versions.extend(live.map(|file| file.version));
        Ok(())
    });
    match listed {
        Err(Error::Failed(_)) => Ok(None),
        listed => listed.map(|()| Some(versions)),
    }
}

fn updates(metadata: &TableMetadata, expired: &Expired) -> Vec<Value> {
    let refs = expired.refs.iter().map(|name| json!({"action": "remove-snapshot-ref", "ref-name": name}));
    let snapshots = json!({"action": "remove-snapshots", "snapshot-ids": expired.snapshots});
    let statistics = statistics::handed_on(metadata, &expired.snapshots);
    refs.chain(statistics).chain((!expired.snapshots.is_empty()).then_some(snapshots)).collect()
}

fn done(metadata: &TableMetadata, expired: &Expired) -> Done {
    let change = |what: &str, before: usize, gone: usize| {
        let tally = |count: usize| Tally { count: count as u64, bytes: 0 };
        Change { what: what.into(), before: tally(before), after: tally(before - gone) }
    };
    let mut changes = vec![change("snapshots", metadata.snapshots().len(), expired.snapshots.len())];
    if !expired.refs.is_empty() {
        changes.push(change("branches and tags", metadata.refs().len(), expired.refs.len()));
    }
    Done { changes, due_at: expired.next_at, ..Done::default() }
}
