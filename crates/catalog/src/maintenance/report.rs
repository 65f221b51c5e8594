//! What is asked of maintenance, and what it did. These are stored, and sent to the command line, as JSON.

use serde::{Deserialize, Serialize};

use super::Job;

/// A request to run now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Wish {
    /// The one job to run, even if it is switched off.
    pub only: Option<Job>,
    /// Takes the place of the table's snapshot age and orphan age.
    pub older_than_ms: Option<u64>,
    /// Reports, and changes nothing.
    pub dry_run: bool,
}

/// How far a run has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The jobs that have ended.
    pub jobs: Vec<JobReport>,
    /// The job in work.
    pub progress: Option<Progress>,
    /// Whether the run has ended.
    pub done: bool,
}

/// A job in work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub job: Job,
    /// The files that it has rewritten.
    pub done: u64,
    /// The files that it is to rewrite.
    pub total: u64,
}

/// A job that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobReport {
    pub job: Job,
    pub outcome: Outcome,
    /// What it did although it left files alone. Otherwise the outcome says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<LeftFile>,
    /// How many more it left alone.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unlisted: u64,
}

impl JobReport {
    /// Of a job that left no single file alone.
    pub fn new(job: Job, outcome: Outcome) -> Self {
        Self { job, outcome, changes: Vec::new(), left: Vec::new(), unlisted: 0 }
    }

    /// What the job did, however it ended.
    pub fn changes(&self) -> &[Change] {
        if let Outcome::Done(changes) = &self.outcome { changes } else { &self.changes }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A file that a job could not handle, and went on without.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftFile {
    pub file: String,
    /// A sentence that names the file.
    pub reason: String,
    /// Whether it is damaged, or its rewrite failed the proof.
    pub damaged: bool,
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done(Vec<Change>),
    /// Switched off, for this reason.
    Disabled(String),
    /// The table has something that the job cannot handle faithfully.
    Skipped(String),
    Failed(String),
}

/// One kind of thing in a table, before and after a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub what: String,
    pub before: Tally,
    pub after: Tally,
}

/// A number of things, and their size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

impl Tally {
    /// Counts one more thing.
    pub fn add(&mut self, bytes: u64) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// The two together.
    pub fn with(self, more: Self) -> Self {
        Self { count: self.count.saturating_add(more.count), bytes: self.bytes.saturating_add(more.bytes) }
    }

    /// What is left without `part`.
    pub fn without(self, part: Self) -> Self {
        Self { count: self.count.saturating_sub(part.count), bytes: self.bytes.saturating_sub(part.bytes) }
    }
}

/// When and how a job last ended on a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRun {
    pub at: i64,
    pub outcome: Outcome,
}
