//! Compaction of `main`: plan from one snapshot, rewrite, then commit what still holds in the newest.
//!
//! New files take the data sequence number of the snapshot that was read, so equality deletes that arrive
//! meanwhile apply to them. A position delete that arrives meanwhile names an old file, so the group with
//! that file is given up, and planned again in the next pass.

mod commit;
mod deletes;
pub(crate) mod plan;
mod relist;
mod rewrite;
pub(crate) mod survey;
mod totals;

use catalog::maintenance::Policy;

use self::plan::Plan;
use self::totals::Totals;
use crate::Result;
use crate::data::Layout;
use crate::task::{Done, Task};

/// Passes that one run makes in a row while each leaves work behind.
const MAX_PASSES: usize = 8;

pub(crate) fn run(task: &Task, policy: &Policy) -> Result<Done> {
    let (mut before, mut after) = (None, Totals::default());
    let mut left_work = false;
    for _ in 0..MAX_PASSES {
        let metadata = task.head()?.metadata;
        let layout = Layout::new(&metadata, policy)?;
        let plan = Plan::new(task, &metadata, &layout)?;
        before.get_or_insert(plan.totals);
        (after, left_work) = (plan.totals, false);
        if task.wish().dry_run {
            after = commit::estimate(task, &metadata, &plan)?;
        } else if plan.has_work {
            let rewritten = rewrite::all(task, &metadata, &layout, &plan.groups)?;
            let committed = commit::commit(task, &metadata, &rewritten)?;
            (after, left_work) = (committed.totals, plan.is_partial || committed.lost_groups);
            task.discard(|_| true);
        }
        // In the background, the table has just been marked as changed, and other tables come first.
        if !left_work || task.lease.wish().is_none() {
            break;
        }
    }
    let changes = before.unwrap_or_default().changes(&after);
    Ok(Done { changes, due_at: left_work.then(|| task.lease.now()) })
}
