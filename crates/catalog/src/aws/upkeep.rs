//! A table's configuration of upkeep as one plain record, for people to edit.

use access::Action;
use serde::Serialize;
use serde_json::json;

use super::maintenance::{Settings, Status};
use super::{Configuration, Job, Maintenance, Policy, Subject};
use crate::{Caller, Error, Result};

/// `None` is a value that is not set, so that the table's properties or the default decide.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Upkeep {
    pub compacts: bool,
    pub target_file_size_mb: Option<u32>,
    pub expires_snapshots: bool,
    pub snapshot_age_hours: Option<u32>,
    pub min_snapshots: Option<u32>,
    /// For how long rows are kept, if they expire.
    pub row_days: Option<u32>,
}

impl Upkeep {
    fn of(policy: &Policy) -> Self {
        Self {
            compacts: policy.is_enabled(Job::Compaction),
            target_file_size_mb: policy.target_file_size_mb,
            expires_snapshots: policy.is_enabled(Job::SnapshotManagement),
            snapshot_age_hours: policy.snapshot_age_hours,
            min_snapshots: policy.min_snapshots,
            row_days: policy.row_days,
        }
    }
}

impl Configuration {
    pub async fn upkeep(&self, caller: &Caller, table: &Subject) -> Result<Upkeep> {
        Ok(Upkeep::of(&self.policy(caller, table).await?))
    }

    /// Sets the jobs of which `new` says something else than the table. If a value is out of range, none is set.
    pub async fn set_upkeep(&self, caller: &Caller, table: &Subject, new: Upkeep) -> Result<()> {
        let policy = self.policy(caller, table).await?;
        let (old, strategy) = (Upkeep::of(&policy), Some(policy.strategy));
        let compaction = Settings::Compaction { target_file_size_mb: new.target_file_size_mb, strategy };
        let expiry = Settings::SnapshotManagement {
            min_snapshots_to_keep: new.min_snapshots,
            max_snapshot_age_hours: new.snapshot_age_hours,
        };
        let compacts = |it: Upkeep| (it.compacts, it.target_file_size_mb);
        let expires = |it: Upkeep| (it.expires_snapshots, it.snapshot_age_hours, it.min_snapshots);
        let jobs = [
            (compacts(old) != compacts(new)).then_some((Job::Compaction, new.compacts, compaction)),
            (expires(old) != expires(new)).then_some((
                Job::SnapshotManagement,
                new.expires_snapshots,
                expiry,
            )),
        ];
        jobs.iter().flatten().try_for_each(|(job, _, settings)| settings.check(*job))?;
        let status = |is_on| if is_on { Status::Enabled } else { Status::Disabled };
        if old.row_days != new.row_days {
            let expiry =
                json!({"status": status(new.row_days.is_some()), "settings": {"days": new.row_days}});
            let expiry =
                serde_json::from_value(expiry).map_err(|cause| Error::Internal(cause.to_string()))?;
            self.set_row_expiry(caller, table, expiry).await?;
        }
        for (job, is_on, settings) in jobs.into_iter().flatten() {
            let configuration = Maintenance { status: status(is_on), settings: Some(settings) };
            self.set_maintenance(caller, table, job.name(), configuration).await?;
        }
        Ok(())
    }

    async fn policy(&self, caller: &Caller, table: &Subject) -> Result<Policy> {
        let table = table.table(&self.resolver, caller, Action::GetTableMaintenanceConfiguration).await?;
        self.store.read(move |tx| Policy::of(tx, &table)).await
    }
}
