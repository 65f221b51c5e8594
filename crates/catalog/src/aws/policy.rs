//! The configuration of maintenance, as it holds for one table.

use serde::{Deserialize, Serialize};
use store::Tx;

use super::maintenance::{Settings, Status};
use super::{Job, RowExpiry};
use crate::{Result, Table, copies};

/// How compaction orders rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// `Sort` if the table has a sort order, else `Binpack`.
    #[default]
    Auto,
    /// As they come.
    Binpack,
    /// By the table's sort order.
    Sort,
    /// Along a Z-curve through the fields of the table's sort order.
    ZOrder,
}

/// What was set for a table and its bucket. `None` was not set, and the constants are AWS's defaults.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    disabled: Vec<Job>,
    pub target_file_size_mb: Option<u32>,
    pub strategy: Strategy,
    pub min_snapshots: Option<u32>,
    pub snapshot_age_hours: Option<u32>,
    pub orphan_age_days: Option<u32>,
    /// How long the files that maintenance removes stay in the trash.
    pub trash_days: Option<u32>,
    /// How long rows are kept, if they expire.
    pub row_days: Option<u32>,
}

impl Policy {
    pub const TARGET_FILE_SIZE_MB: u32 = 512;
    pub const MIN_SNAPSHOTS: u32 = 1;
    pub const SNAPSHOT_AGE_HOURS: u32 = 120;
    pub const ORPHAN_AGE_DAYS: u32 = 3;

    /// Whether the job runs in the background.
    pub fn is_enabled(&self, job: Job) -> bool {
        if job == Job::RecordExpiration { self.row_days.is_some() } else { !self.disabled.contains(&job) }
    }

    pub(crate) fn of(tx: &mut Tx, table: &Table) -> Result<Self> {
        let settings = Job::USUAL.map(|job| (job, table.id));
        let mut settings = settings.into_iter().chain([(Job::UnreferencedFileRemoval, table.bucket.id)]);
        let row_days = RowExpiry::stored(tx, table.id)?.days();
        let disabled = Vec::from_iter(copies::shares_files(tx, table)?.then_some(Job::Compaction));
        settings.try_fold(Self { row_days, disabled, ..Self::default() }, |mut policy, (job, holder)| {
            let stored = job.stored(tx, holder)?;
            policy.disabled.extend((stored.status == Status::Disabled).then_some(job));
            Ok(policy.with(stored.settings))
        })
    }

    pub(super) fn with(self, settings: Option<Settings>) -> Self {
        match settings {
            None => self,
            Some(Settings::Compaction { target_file_size_mb, strategy }) => {
                Self { target_file_size_mb, strategy: strategy.unwrap_or_default(), ..self }
            }
            Some(Settings::SnapshotManagement { min_snapshots_to_keep, max_snapshot_age_hours }) => Self {
                min_snapshots: min_snapshots_to_keep,
                snapshot_age_hours: max_snapshot_age_hours,
                ..self
            },
            Some(Settings::UnreferencedFileRemoval { unreferenced_days, non_current_days }) => {
                Self { orphan_age_days: unreferenced_days, trash_days: non_current_days, ..self }
            }
        }
    }
}
