//! Snapshot expiry: commit first, then trash what only the expired snapshots reached.

mod estimate;
mod retention;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use catalog::maintenance::{Change, Policy, Tally};
use metadata::TableMetadata;
use serde_json::{Value, json};

use self::retention::Expired;
use crate::task::{Done, Task};
use crate::{Result, orphans, properties};

pub(crate) fn run(task: &Task, policy: &Policy) -> Result<Done> {
    let plan = |metadata: &TableMetadata, policy: &Policy| {
        properties::check_gc(metadata)?;
        retention::expired(metadata, policy, task.wish().older_than_ms, task.lease.now())
    };
    let first = task.head()?.metadata;
    let expired = plan(&first, policy)?;
    if updates(&expired).is_empty() {
        return Ok(done(&first, &expired));
    }
    if task.wish().dry_run {
        let mut done = done(&first, &expired);
        done.changes.push(estimate::stored_files(task, &first, &expired.snapshots)?);
        return Ok(done);
    }
    let mut were_live = HashSet::new();
    orphans::for_each_page(task, |files| {
        // Documents leave the metadata log by rules of their own.
        let live = files.iter().filter(|file| file.live && !orphans::is_document(file));
        were_live.extend(live.map(|file| file.version));
        Ok(())
    })?;
    let mut done = task.until_committed(|head| {
        let expired = plan(&head.metadata, &task.policy()?)?;
        let updates = updates(&expired);
        if !updates.is_empty() {
            task.commit(&head, &updates, Vec::new())?;
        }
        Ok(done(&head.metadata, &expired))
    })?;
    done.changes.push(orphans::sweep(task, policy, |file| were_live.contains(&file.version))?);
    Ok(done)
}

fn updates(expired: &Expired) -> Vec<Value> {
    let refs = expired.refs.iter().map(|name| json!({"action": "remove-snapshot-ref", "ref-name": name}));
    let snapshots = json!({"action": "remove-snapshots", "snapshot-ids": expired.snapshots});
    refs.chain((!expired.snapshots.is_empty()).then_some(snapshots)).collect()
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
