//! The configuration of maintenance. It is stored in AWS's form, and AWS's defaults fill what is left out.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use store::Tx;

use super::subject::Found;
use super::{Subject, configuration};
use crate::access::Action;
use crate::{Caller, Catalog, Error, Result, TableName};

const POSITIVE: RangeInclusive<u32> = 1..=i32::MAX.unsigned_abs();
const FILE_SIZES_MB: RangeInclusive<u32> = 64..=512;

/// A kind of maintenance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Compaction,
    SnapshotManagement,
    /// Configured on the bucket, for all of its tables.
    UnreferencedFileRemoval,
}

/// How a job stands for one table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum JobState {
    #[serde(rename = "Not_Yet_Run")]
    NotYetRun,
    Disabled,
}

/// The configuration of one job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintenance {
    status: Status,
    settings: Option<Settings>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    #[default]
    Enabled,
    Disabled,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Settings {
    #[serde(rename = "icebergCompaction")]
    Compaction(Compaction),
    #[serde(rename = "icebergSnapshotManagement")]
    SnapshotManagement(SnapshotManagement),
    #[serde(rename = "icebergUnreferencedFileRemoval")]
    UnreferencedFileRemoval(UnreferencedFileRemoval),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct Compaction {
    #[serde(rename = "targetFileSizeMB")]
    target_file_size_mb: u32,
    strategy: Strategy,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Strategy {
    Auto,
    Binpack,
    Sort,
    ZOrder,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SnapshotManagement {
    min_snapshots_to_keep: u32,
    max_snapshot_age_hours: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UnreferencedFileRemoval {
    unreferenced_days: u32,
    non_current_days: u32,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { target_file_size_mb: 512, strategy: Strategy::Auto }
    }
}

impl Default for SnapshotManagement {
    fn default() -> Self {
        Self { min_snapshots_to_keep: 1, max_snapshot_age_hours: 120 }
    }
}

impl Default for UnreferencedFileRemoval {
    fn default() -> Self {
        Self { unreferenced_days: 3, non_current_days: 10 }
    }
}

impl Job {
    const ALL: [Self; 3] = [Self::Compaction, Self::SnapshotManagement, Self::UnreferencedFileRemoval];

    /// AWS's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compaction => "icebergCompaction",
            Self::SnapshotManagement => "icebergSnapshotManagement",
            Self::UnreferencedFileRemoval => "icebergUnreferencedFileRemoval",
        }
    }

    fn is_set_on(self, found: &Found) -> bool {
        (self == Self::UnreferencedFileRemoval) == matches!(found, Found::Bucket(_))
    }

    fn defaults(self) -> Settings {
        match self {
            Self::Compaction => Settings::Compaction(Compaction::default()),
            Self::SnapshotManagement => Settings::SnapshotManagement(SnapshotManagement::default()),
            Self::UnreferencedFileRemoval => {
                Settings::UnreferencedFileRemoval(UnreferencedFileRemoval::default())
            }
        }
    }

    /// Its configuration as it holds for a bucket or table.
    fn configuration(self, tx: &mut Tx, found: &Found) -> Result<Maintenance> {
        let holder = if self.is_set_on(found) { found.id() } else { found.bucket().id };
        let Maintenance { status, settings } =
            configuration::read(tx, holder, self.name())?.unwrap_or_default();
        Ok(Maintenance { status, settings: settings.or_else(|| Some(self.defaults())) })
    }
}

impl Settings {
    fn check(&self, job: Job) -> Result<()> {
        match (job, self) {
            (Job::Compaction, Self::Compaction(it)) => {
                within("targetFileSizeMB", it.target_file_size_mb, FILE_SIZES_MB)
            }
            (Job::SnapshotManagement, Self::SnapshotManagement(it)) => {
                within("minSnapshotsToKeep", it.min_snapshots_to_keep, POSITIVE)?;
                within("maxSnapshotAgeHours", it.max_snapshot_age_hours, POSITIVE)
            }
            (Job::UnreferencedFileRemoval, Self::UnreferencedFileRemoval(it)) => {
                within("unreferencedDays", it.unreferenced_days, POSITIVE)?;
                within("nonCurrentDays", it.non_current_days, POSITIVE)
            }
            _ => Err(Error::Invalid(format!("The settings are not those of {}", job.name()))),
        }
    }
}

fn within(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<()> {
    let refusal =
        || Error::Invalid(format!("{name} must be {} to {}, not {value}", range.start(), range.end()));
    range.contains(&value).then_some(()).ok_or_else(refusal)
}

impl Catalog {
    /// The ARN of a table bucket or table, and the configuration of each job that is set on it.
    pub async fn maintenance(
        &self,
        caller: &Caller,
        subject: &Subject,
    ) -> Result<(String, BTreeMap<Job, Maintenance>)> {
        let action = subject
            .action(Action::GetTableBucketMaintenanceConfiguration, Action::GetTableMaintenanceConfiguration);
        let found = self.found(caller, subject, action).await?;
        self.per_job(found, Job::is_set_on, |configuration| configuration).await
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
        let found = self.found(caller, subject, action).await?;
        let job = Job::ALL.into_iter().find(|job| job.name() == name && job.is_set_on(&found));
        let job = job.ok_or_else(|| {
            Error::Invalid(format!("{name:?} is not a type of maintenance of {}", found.arn()))
        })?;
        new.settings.as_ref().map_or(Ok(()), |settings| settings.check(job))?;
        let set = move |tx: &mut Tx| {
            let id = found.lock(tx)?;
            let settings = new.settings.clone().or(job.configuration(tx, &found)?.settings);
            configuration::write(tx, id, job.name(), &Maintenance { status: new.status, settings })
        };
        self.store.write(set).await
    }

    /// The ARN of a table, and how each job stands for it. The server runs none of them.
    pub async fn job_states(
        &self,
        caller: &Caller,
        name: &TableName,
    ) -> Result<(String, BTreeMap<Job, JobState>)> {
        let found =
            self.found(caller, &Subject::Table(name.clone()), Action::GetTableMaintenanceJobStatus).await?;
        let state = |configuration: Maintenance| match configuration.status {
            Status::Enabled => JobState::NotYetRun,
            Status::Disabled => JobState::Disabled,
        };
        self.per_job(found, |_, _| true, state).await
    }

    async fn per_job<T: Send + 'static>(
        &self,
        found: Found,
        wanted: fn(Job, &Found) -> bool,
        show: fn(Maintenance) -> T,
    ) -> Result<(String, BTreeMap<Job, T>)> {
        let read = move |tx: &mut Tx| {
            let jobs = Job::ALL.into_iter().filter(|job| wanted(*job, &found));
            let shown = jobs.map(|job| Ok((job, show(job.configuration(tx, &found)?))));
            Ok((found.arn(), shown.collect::<Result<_>>()?))
        };
        self.store.read(read).await
    }
}
