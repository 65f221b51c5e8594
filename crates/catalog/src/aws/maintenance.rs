//! The configuration of maintenance. It is stored in AWS's form, as it was set: a value that was left out
//! yields to a table's own properties, and one that was set does not.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use access::Action;
use records::log::Verb;
use serde::{Deserialize, Serialize};
use store::Tx;
use uuid::Uuid;

use super::subject::Found;
use super::{Configuration, Policy, Strategy, Subject, configuration};
use crate::maintenance::{LastRun, Outcome, queue};
use crate::{Caller, Error, Kind, Result, TableName};

pub(super) const POSITIVE: RangeInclusive<u32> = 1..=i32::MAX.unsigned_abs();
const FILE_SIZES_MB: RangeInclusive<u32> = 64..=512;
const NON_CURRENT_DAYS: u32 = 10;

/// A kind of maintenance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Job {
    #[serde(rename = "compaction")]
    Compaction,
    #[serde(rename = "expiry")]
    SnapshotManagement,
    /// Configured on the bucket, for all of its tables.
    #[serde(rename = "orphans")]
    UnreferencedFileRemoval,
    /// Off unless it is set, through operations of its own.
    #[serde(rename = "rows")]
    RecordExpiration,
}

/// AWS's word for how a job stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum JobState {
    #[serde(rename = "Not_Yet_Run")]
    NotYetRun,
    Successful,
    Failed,
    Disabled,
}

/// How a job stands for one table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobStatus {
    pub state: JobState,
    pub last_run_at: Option<i64>,
    /// Why the last run failed or did nothing.
    pub message: Option<String>,
    /// AWS has no state for that, and calls it a failure.
    pub is_skipped: bool,
}

impl JobStatus {
    pub(super) fn new(enabled: bool, last: Option<LastRun>) -> Self {
        let (state, message) = match last.as_ref().map(|last| &last.outcome) {
            _ if !enabled => (JobState::Disabled, None),
            None => (JobState::NotYetRun, None),
            Some(Outcome::Done(_)) => (JobState::Successful, None),
            Some(Outcome::Disabled(reason)) => (JobState::Disabled, Some(reason.clone())),
            Some(Outcome::Skipped(reason)) => (JobState::Failed, Some(format!("Skipped: {reason}"))),
            Some(Outcome::Failed(cause)) => (JobState::Failed, Some(cause.clone())),
        };
        let is_skipped =
            enabled && last.as_ref().is_some_and(|last| matches!(last.outcome, Outcome::Skipped(_)));
        Self { state, last_run_at: last.map(|last| last.at), message, is_skipped }
    }
}

/// The configuration of one job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintenance {
    pub(super) status: Status,
    pub(super) settings: Option<Settings>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    #[default]
    Enabled,
    Disabled,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub(super) enum Settings {
    #[serde(rename = "icebergCompaction")]
    Compaction {
        #[serde(rename = "targetFileSizeMB")]
        target_file_size_mb: Option<u32>,
        strategy: Option<Strategy>,
    },
    #[serde(rename = "icebergSnapshotManagement")]
    SnapshotManagement { min_snapshots_to_keep: Option<u32>, max_snapshot_age_hours: Option<u32> },
    #[serde(rename = "icebergUnreferencedFileRemoval")]
    UnreferencedFileRemoval { unreferenced_days: Option<u32>, non_current_days: Option<u32> },
}

impl Job {
    /// In the order in which they run.
    pub const ALL: [Self; 4] =
        [Self::RecordExpiration, Self::Compaction, Self::SnapshotManagement, Self::UnreferencedFileRemoval];
    /// Those that AWS calls maintenance.
    pub(super) const USUAL: [Self; 3] =
        [Self::Compaction, Self::SnapshotManagement, Self::UnreferencedFileRemoval];

    /// AWS's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compaction => "icebergCompaction",
            Self::SnapshotManagement => "icebergSnapshotManagement",
            Self::UnreferencedFileRemoval => "icebergUnreferencedFileRemoval",
            Self::RecordExpiration => "recordExpiration",
        }
    }

    /// Its name on the command line, in metrics and in the store.
    pub fn label(self) -> &'static str {
        match self {
            Self::Compaction => "compaction",
            Self::SnapshotManagement => "expiry",
            Self::UnreferencedFileRemoval => "orphans",
            Self::RecordExpiration => "rows",
        }
    }

    fn is_set_on(self, found: &Found) -> bool {
        (self == Self::UnreferencedFileRemoval) == matches!(found, Found::Bucket(_))
    }

    /// Its configuration as it was set on a bucket or table.
    pub(super) fn stored(self, tx: &mut Tx, holder: Uuid) -> Result<Maintenance> {
        Ok(configuration::read(tx, holder, self.name())?.unwrap_or_default())
    }

    /// Its settings, with AWS's defaults for what was left out.
    fn shown(self, set: Option<Settings>) -> Option<Settings> {
        let policy = Policy::default().with(set);
        Some(match self {
            Self::RecordExpiration => return None,
            Self::Compaction => Settings::Compaction {
                target_file_size_mb: policy.target_file_size_mb.or(Some(Policy::TARGET_FILE_SIZE_MB)),
                strategy: Some(policy.strategy),
            },
            Self::SnapshotManagement => Settings::SnapshotManagement {
                min_snapshots_to_keep: policy.min_snapshots.or(Some(Policy::MIN_SNAPSHOTS)),
                max_snapshot_age_hours: policy.snapshot_age_hours.or(Some(Policy::SNAPSHOT_AGE_HOURS)),
            },
            Self::UnreferencedFileRemoval => Settings::UnreferencedFileRemoval {
                unreferenced_days: policy.orphan_age_days.or(Some(Policy::ORPHAN_AGE_DAYS)),
                non_current_days: policy.trash_days.or(Some(NON_CURRENT_DAYS)),
            },
        })
    }
}

impl Settings {
    pub(super) fn check(self, job: Job) -> Result<()> {
        match (job, self) {
            (Job::Compaction, Self::Compaction { target_file_size_mb, .. }) => {
                within("targetFileSizeMB", target_file_size_mb, FILE_SIZES_MB)
            }
            (
                Job::SnapshotManagement,
                Self::SnapshotManagement { min_snapshots_to_keep, max_snapshot_age_hours },
            ) => {
                within("minSnapshotsToKeep", min_snapshots_to_keep, POSITIVE)?;
                within("maxSnapshotAgeHours", max_snapshot_age_hours, POSITIVE)
            }
            (
                Job::UnreferencedFileRemoval,
                Self::UnreferencedFileRemoval { unreferenced_days, non_current_days },
            ) => {
                within("unreferencedDays", unreferenced_days, POSITIVE)?;
                within("nonCurrentDays", non_current_days, POSITIVE)
            }
            _ => Err(Error::Invalid(format!("The settings are not those of {}", job.name()))),
        }
    }
}

pub(super) fn within(name: &str, value: Option<u32>, range: RangeInclusive<u32>) -> Result<()> {
    let Some(value) = value.filter(|value| !range.contains(value)) else { return Ok(()) };
    Err(Error::Invalid(format!("{name} must be {} to {}, not {value}", range.start(), range.end())))
}

/// Switches every job off for a table, in the transaction that creates it. AWS has no call that sets orphan
/// removal on a table, so that returns to its bucket's setting when either other job is enabled.
pub(crate) fn switch_maintenance_off(tx: &mut Tx, table: Uuid) -> Result<()> {
    let off = Maintenance { status: Status::Disabled, settings: None };
    Job::USUAL.iter().try_for_each(|job| configuration::write(tx, table, job.name(), &off))
}

/// Gives a new table what is set on another. The expiry of rows is not handed on.
pub(crate) fn inherit_maintenance(tx: &mut Tx, from: Uuid, to: Uuid) -> Result<()> {
    for job in Job::USUAL {
        if let Some(set) = configuration::read::<Maintenance>(tx, from, job.name())? {
            configuration::write(tx, to, job.name(), &set)?;
        }
    }
    Ok(())
}

impl Configuration {
    /// The ARN of a table bucket or table, and the configuration of each job that is set on it.
    pub async fn maintenance(
        &self,
        caller: &Caller,
        subject: &Subject,
    ) -> Result<(String, BTreeMap<Job, Maintenance>)> {
        let action = subject
            .action(Action::GetTableBucketMaintenanceConfiguration, Action::GetTableMaintenanceConfiguration);
        let found = subject.resolve(&self.resolver, caller, action).await?;
        let read = move |tx: &mut Tx| {
            let shown = Job::USUAL.into_iter().filter(|job| job.is_set_on(&found)).map(|job| {
                let Maintenance { status, settings } = job.stored(tx, found.id())?;
                Ok((job, Maintenance { status, settings: job.shown(settings) }))
            });
            Ok((found.arn(), shown.collect::<Result<_>>()?))
        };
        self.store.read(read).await
    }

    /// Replaces the configuration of the job that AWS calls `name`. Without settings, those in force stay.
    pub async fn set_maintenance(
        &self,
        caller: &Caller,
        subject: &Subject,
        name: &str,
        new: Maintenance,
    ) -> Result<()> {
        let action = subject
            .action(Action::PutTableBucketMaintenanceConfiguration, Action::PutTableMaintenanceConfiguration);
        let found = subject.resolve(&self.resolver, caller, action).await?;
        let job = Job::USUAL.into_iter().find(|job| job.name() == name && job.is_set_on(&found));
        let job = job.ok_or_else(|| {
            Error::Invalid(format!("{name:?} is not a type of maintenance of {}", found.arn()))
        })?;
        new.settings.map_or(Ok(()), |settings| settings.check(job))?;
        let now = self.clock.now();
        let change = found.change(caller, Verb::Configure).with(job.name(), &new);
        let set = move |tx: &mut Tx| {
            let id = found.lock(tx)?;
            let settings = new.settings.or(job.stored(tx, id)?.settings);
            configuration::write(tx, id, job.name(), &Maintenance { status: new.status, settings })?;
            if new.status == Status::Enabled && job != Job::UnreferencedFileRemoval {
                configuration::write(tx, id, Job::UnreferencedFileRemoval.name(), &Maintenance::default())?;
            }
            match found {
                Found::Bucket(_) => queue::mark_bucket(tx, id, now),
                Found::Table(_) => queue::mark(tx, id, now),
            }
        };
        self.log.write_one(change, set).await
    }

    /// The ARN of a table, and how each job stands for it.
    pub async fn job_states(
        &self,
        caller: &Caller,
        name: &TableName,
    ) -> Result<(String, BTreeMap<Job, JobStatus>)> {
        let table = self
            .resolver
            .authorized_table(caller, name, Kind::Iceberg, Action::GetTableMaintenanceJobStatus)
            .await?;
        let read = move |tx: &mut Tx| {
            let (policy, mut last) = (Policy::of(tx, &table)?, queue::last_runs(tx, table.id)?);
            let status = |job| (job, JobStatus::new(policy.is_enabled(job), last.remove(&job)));
            Ok((table.arn(), Job::USUAL.into_iter().map(status).collect()))
        };
        self.store.read(read).await
    }
}
