//! Compaction of `main`: plan from one snapshot, rewrite, then commit what still holds in the newest.
//!
//! New files take the data sequence number of the snapshot that was read, so equality deletes that arrive
//! meanwhile apply to them. A position delete that arrives meanwhile names an old file, and is written again for the
//! new one. Only a group whose files have gone, or have got rows back, is given up.

mod branches;
mod commit;
mod packer;
mod plan;
mod reconcile;
mod relist;
mod rewrite;
mod rules;
mod survey;

use catalog::maintenance::{Change, Policy, Strategy, Tally};
use metadata::TableMetadata;
use rows::proof::Opened;
use rows::{Layout, Order};

use self::plan::Plan;
use crate::left::Left;
use crate::properties::target_size;
use crate::task::{Done, Task};
use crate::totals::Totals;
use crate::{Error, Result};

/// Passes that one run makes in a row while each leaves work behind.
const MAX_PASSES: usize = 8;

pub(crate) fn run(task: &Task, policy: &Policy) -> Result<Done> {
    let (mut before, mut after) = (None, Totals::default());
    let (mut left_work, mut left, mut discarded) = (false, Left::default(), Tally::default());
    for _ in 0..MAX_PASSES {
        let metadata = task.head()?.metadata;
        if let due_at @ Some(_) = branches::held_until(task, &metadata) {
            return Ok(Done { due_at, ..Done::default() });
        }
        let (table, layout) = (task.large_table(&metadata), layout(&metadata, policy)?);
        let plan = Plan::new(task, &table, &layout, &mut left)?;
        if task.lease.is_urgent() && !plan.is_urgent {
            return Err(Error::NotUrgent);
        }
        before.get_or_insert(plan.totals);
        (after, left_work, left.discarded) = (plan.totals, false, 0);
        if task.wish().dry_run {
            after = commit::estimate(task, &table, &plan)?;
        } else if plan.has_work {
            let (opened, is_partial) = (Opened::default(), plan.is_partial);
            let replacements = rewrite::all(task, &table, plan, &opened, &mut left)?;
            let committed = commit::commit(task, &metadata, &replacements, &opened)?;
            // Only once deletes are resolved is it known which files they take too many rows from.
            let has_resolved =
                replacements.iter().any(|it| it.new.outputs.is_none()) && committed.totals != after;
            (left.discarded, discarded) = (committed.discarded.count, discarded.with(committed.discarded));
            (after, left_work) = (committed.totals, is_partial || has_resolved || left.discarded > 0);
            task.discard(|_| true);
        }
        // In the background, the table has just been marked as changed, and other tables come first.
        if !left_work || task.lease.wish().is_none() {
            break;
        }
    }
    let mut changes = before.unwrap_or_default().changes(&after);
    let what = "files whose rewrite was discarded".into();
    changes.extend((discarded.count > 0).then(|| Change {
        what,
        before: Tally::default(),
        after: discarded,
    }));
    Ok(Done { changes, left, due_at: left_work.then(|| task.lease.now()) })
}

fn layout(metadata: &TableMetadata, policy: &Policy) -> Result<Layout> {
    let order = match policy.strategy {
        Strategy::Auto => Order::Auto,
        Strategy::Binpack => Order::Unsorted,
        Strategy::Sort => Order::Sorted,
        Strategy::ZOrder => Order::ZCurve,
    };
    Ok(Layout::new(metadata, order, target_size(metadata, policy)?)?)
}
