//! The catalog's side of maintenance: which table is next, and what a job may do to it.
//!
//! A commit marks its table as changed. A worker takes a [`Lease`] on a marked table, and reaches that
//! table, and no other, through it. A lease only saves duplicate work: the version token is what makes
//! a job safe, so one that outlives its lease does no harm.

mod activity;
mod commit;
mod files;
mod lease;
mod parking;
pub(crate) mod queue;
mod report;
mod runs;
mod sweep;

use std::time::Duration;

pub use activity::Activity;
pub use commit::{Head, Priority};
pub use lease::{Lease, Source};
pub use parking::{MAX_DEATHS, ParkedJob, Standing};
pub use report::{Change, JobReport, LastRun, LeftFile, Outcome, Progress, Report, Tally, Wish};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use sweep::Stored;

pub use crate::aws::{Job, Policy, Strategy};
use crate::{Error, Result};

/// When background jobs may commit.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// How long a table must go without a commit. A job's commit can cost a racing writer its own.
    pub quiet: Duration,
    /// How long a job waits for that.
    pub patience: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self { quiet: Duration::from_secs(300), patience: Duration::from_secs(3600) }
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(unusable)
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(unusable)
}

fn unusable(error: serde_json::Error) -> Error {
    Error::Internal(format!("A record of maintenance is unusable: {error}"))
}
