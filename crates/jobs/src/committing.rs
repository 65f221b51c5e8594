//! When a job commits: between the statements of writers, and against the version that is current then.

use std::time::{Duration, Instant};

use catalog::maintenance::{Head, Origin, Pause};
use serde_json::{Value, json};

use crate::task::Task;
use crate::{Error, Result, urgency};

/// Tries at one commit. Those after the first few go ahead of this node's writers.
const TRIES: usize = 32;
const POLITE_TRIES: usize = 3;
/// The longest that a compaction waits for a writer's statement, and the longest if someone waits for the run.
const MAX_HOLD: Duration = Duration::from_secs(300);
const MAX_REQUESTED_HOLD: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(250);
/// The time that statements in progress get to end, once no new one can begin.
const DRAIN: Duration = Duration::from_millis(750);

impl Task {
    /// Whether the job may commit now: the table is quiet, or has waited long enough, or its work has become urgent.
    pub fn may_commit(&self) -> Result<bool> {
        Ok(self.call(|lease| async move { lease.may_commit().await })?
            || (self.call(|lease| async move { lease.is_pressed().await })?
                && !urgency::jobs(self)?.is_empty()))
    }

    /// Waits until the job may commit, then gives `attempt` the current version until it is not stale.
    pub fn until_committed<T>(&self, attempt: impl FnMut(Head) -> Result<T>) -> Result<T> {
        self.try_commits(|| Ok(None), attempt)
    }

    /// The same for a commit that replaces files, which a delete or an update in progress would have to undo.
    pub fn between_writes<T>(&self, attempt: impl FnMut(Head) -> Result<T>) -> Result<T> {
        let (hold, mut deadline) =
            (if self.lease.wish().is_some() { MAX_REQUESTED_HOLD } else { MAX_HOLD }, None);
        self.try_commits(
            || self.wait_for_gap(*deadline.get_or_insert_with(|| Instant::now() + hold)),
            attempt,
        )
    }

    /// The same for rows that a request has brought, which wait for nothing but their turn.
    pub fn in_turn<T>(&self, mut attempt: impl FnMut(Head) -> Result<T>) -> Result<T> {
        for _ in 0..TRIES {
            let _priority = self.call(|lease| async move { lease.priority().await })?;
            match attempt(self.head()?) {
                Err(Error::Stale) => {}
                result => return result,
            }
        }
        Err(Error::Stale)
    }

    fn try_commits<T>(
        &self,
        mut wait: impl FnMut() -> Result<Option<Pause>>,
        mut attempt: impl FnMut(Head) -> Result<T>,
    ) -> Result<T> {
        for tried in 0..TRIES {
            self.wait_for_quiet()?;
            let pause = wait()?;
            let hurry = (tried >= POLITE_TRIES || pause.is_some())
                .then(|| self.call(|lease| async move { lease.priority().await }));
            let _priority = hurry.transpose()?;
            match attempt(self.head()?) {
                Err(Error::Stale) => {}
                result => return result,
            }
        }
        Err(Error::Stale)
    }

    /// Waits until no writer is visibly at work, or one has just committed, or the `deadline` has come.
    fn wait_for_gap(&self, deadline: Instant) -> Result<Option<Pause>> {
        let mut known = None;
        while Instant::now() < deadline {
            let metadata = self.head()?.metadata;
            let changed_rows = urgency::last_row_change(&metadata);
            let has_just_committed = *known.get_or_insert(changed_rows) != changed_rows;
            if (has_just_committed && self.lease.has_other_nodes())
                || !self.call(|lease| async move { lease.expects_commit(changed_rows).await })?
            {
                break;
            }
            if let Some(pause) = self.call(|lease| async move { Ok(lease.pause_after_commit(POLL).await) })? {
                // Only where writers overlap is another of them still at work now.
                if urgency::was_undone(&metadata) {
                    std::thread::sleep(DRAIN);
                }
                return Ok(Some(pause));
            }
        }
        Ok(None)
    }

    /// Applies `updates` if `head` is still the current version, and keeps the new `files`.
    pub fn commit(&self, head: &Head, updates: &[Value], files: Vec<String>) -> Result<Head> {
        self.commit_from(Origin::Upkeep, head, updates, files)
    }

    /// The same, and uses up the rows of `origin`.
    pub fn commit_from(
        &self,
        origin: Origin,
        head: &Head,
        updates: &[Value],
        files: Vec<String>,
    ) -> Result<Head> {
        let change = serde_json::from_str(&json!({"updates": updates}).to_string())?;
        let head = head.clone();
        self.call(|lease| async move { lease.commit(origin, &head, change, &files).await })
    }
}
