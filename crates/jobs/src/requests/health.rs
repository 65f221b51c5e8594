//! What makes a table slow, large or stuck.

use std::collections::HashSet;

use catalog::maintenance::{Job, LastRun, Outcome, Policy, Upkeep};
use catalog::properties::MAX_SNAPSHOTS;
use manifest::FileContent;
use metadata::TableMetadata;
use rows::{Listing, RowCounter};
use serde::{Deserialize, Serialize};

use super::history;
use crate::task::Task;
use crate::{Error, Result, urgency};

/// A file below this size costs a reader more to open than to read.
const SMALL_BYTES: i64 = 8 << 20;
const MANY_MANIFESTS: usize = 100;
const MANY_SNAPSHOTS: usize = 2000;

/// What would mend a problem.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    /// A run of this job.
    Run(Job),
    CapHistory,
    Check,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    pub text: String,
    pub remedy: Remedy,
    /// Whether it is that a job is parked or failing, and not what the table holds.
    #[serde(skip)]
    pub is_of_a_job: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Health {
    /// With deletes applied. `None` if there was no time to count, or a file cannot be read.
    pub rows: Option<u64>,
    pub problems: Vec<Problem>,
}

impl Health {
    /// Gives what it has found when the task is stopped.
    pub(super) fn of(task: &Task, metadata: &TableMetadata) -> Result<Self> {
        let (mut health, policy) = (Self::default(), task.policy()?);
        health.look_at_upkeep(task.call(|lease| async move { lease.upkeep().await })?);
        health.look_at_history(task, metadata)?;
        match health.look_at_files(task, metadata, &policy) {
            Ok(()) | Err(Error::Stopped) => {}
            Err(Error::Failed(cause) | Error::Skipped(cause)) => health.note(Remedy::Check, cause),
            Err(error) => return Err(error),
        }
        Ok(health)
    }

    fn note(&mut self, remedy: Remedy, text: String) {
        self.problems.push(Problem { text, remedy, is_of_a_job: false });
    }

    fn look_at_upkeep(&mut self, Upkeep { last_runs, parked }: Upkeep) {
        for job in &parked {
            self.note(Remedy::Run(*job), format!("The job {} kept dying, and no longer runs.", job.label()));
        }
        for (job, LastRun { outcome, .. }) in last_runs.into_iter().filter(|(job, _)| !parked.contains(job)) {
            if let Outcome::Failed(cause) | Outcome::Skipped(cause) = outcome {
                self.note(
                    Remedy::Run(job),
                    format!("The job {} could not do its work: {cause}", job.label()),
                );
            }
        }
        self.problems.iter_mut().for_each(|problem| problem.is_of_a_job = true);
    }

    fn look_at_history(&mut self, task: &Task, metadata: &TableMetadata) -> Result<()> {
        let (count, size) = (metadata.snapshots().len(), metadata.json().len() as u64);
        let is_capped =
            task.call(|lease| async move { lease.defaults().await })?.get(metadata, MAX_SNAPSHOTS).is_some();
        if size > task.lease.settings().max_metadata_size / 2 {
            let text =
                format!("Its {count} snapshots make its metadata {size} bytes, over half of the limit.");
            self.note(Remedy::CapHistory, text);
        } else if count > MANY_SNAPSHOTS && !is_capped {
            self.note(
                Remedy::CapHistory,
                format!("It has {count} snapshots, which every reader and writer parses."),
            );
        }
        Ok(())
    }

    fn look_at_files(&mut self, task: &Task, metadata: &TableMetadata, policy: &Policy) -> Result<()> {
        let Some(head) = metadata.current_snapshot() else {
            self.rows = Some(0);
            return Ok(());
        };
        let (table, worker) = (task.table(metadata), &task.worker);
        let (listing, mut partitions) = (Listing::of(&table, head)?, HashSet::new());
        let (mut mergeable, mut stored) = (0, 0_u64);
        listing.for_each_data_file(|data| {
            stored = stored.saturating_add(data.file.record_count.max(0).unsigned_abs());
            mergeable += usize::from(data.file.size < SMALL_BYTES && !partitions.insert(data.partition));
            Ok(())
        })?;
        let deletes = listing.deletes()?;
        let by_value = deletes.iter().filter(|it| it.file.content == FileContent::EqualityDeletes).count();
        let (small, manifests) = (mergeable + partitions.len(), listing.manifests.len());
        let cure = match (
            task.call(|lease| async move { lease.shares_files().await })?,
            policy.is_enabled(Job::Compaction),
        ) {
            (true, _) => " A mirror is compacted with its source.",
            (_, false) => " Compaction is switched off for it.",
            _ => "",
        };
        let note = |health: &mut Self, is_so: bool, text: String| {
            is_so.then(|| health.note(Remedy::Run(Job::Compaction), text + cure));
        };
        note(
            self,
            mergeable >= urgency::FILES,
            format!("It has {small} small data files, which slow every read."),
        );
        note(
            self,
            by_value > 0,
            format!("It has {by_value} files of equality deletes, which some engines cannot read."),
        );
        note(
            self,
            deletes.len() >= urgency::FILES,
            format!("It has {} delete files, which every read applies.", deletes.len()),
        );
        note(
            self,
            manifests >= MANY_MANIFESTS && manifests > mergeable,
            format!("It has {manifests} manifests, which slow planning."),
        );
        self.rows = history::rows(&mut RowCounter::new(&table, &worker.row_counts, &worker.targets), head)?;
        let deleted = stored.saturating_sub(self.rows.unwrap_or(stored));
        note(
            self,
            deleted > stored / 3,
            format!("Of the {stored} rows in its files, {deleted} are deleted."),
        );
        Ok(())
    }
}
