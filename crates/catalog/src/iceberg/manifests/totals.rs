//! A snapshot's `total-files-size`, where its writer left it out.
//!
//! DuckDB omits it. Other writers only add to their parent's, so it would never come back, and ClickHouse
//! refuses to insert after a snapshot without it. No commit fails for this: in doubt, the field stays out.

use std::collections::HashSet;
use std::sync::Arc;

use access::Permit;
use metadata::{Snapshot, TableChange, TableMetadata, key_in};

use super::Manifests;
use crate::format::FileProblem;
use crate::{Error, Reservation, Result};

/// How many added or removed manifests a commit may read for this, and how many bytes of each kind.
const MAX_MANIFESTS: usize = 1000;
const MAX_BYTES: u64 = 32 << 20;

/// Why a total cannot be worked out.
#[derive(Debug, thiserror::Error)]
enum NoTotal {
    #[error(transparent)]
    Failed(#[from] Error),
    #[error("a manifest or a manifest list {0}")]
    File(#[from] FileProblem),
    #[error(transparent)]
    Unparsed(#[from] manifest::Error),
    #[error("a manifest or a manifest list is not in the table")]
    Outside,
    #[error("too many manifests have changed")]
    TooMany,
    #[error("the sizes do not add up")]
    Overflow,
}

impl Manifests {
    /// `change`, with the total size of its last snapshot supplied if that is needed and can be done.
    pub(crate) async fn with_total_size(
        &self,
        reservation: &Reservation,
        table: &Permit,
        before: Option<&TableMetadata>,
        change: &Arc<TableChange>,
    ) -> Arc<TableChange> {
        // A commit that is out of date is refused, or merged with totals of its own.
        let is_current = || before.is_none_or(|before| before.check_requirements(change, None).is_ok());
        let Some(snapshot) = change.snapshot_without_total_size().filter(|_| is_current()) else {
            return change.clone();
        };
        let supplied = self.total_size(reservation, table, before, snapshot).await.and_then(|bytes| {
            Ok(TableChange::clone(change).with_total_size(snapshot.id, bytes).map_err(Error::from)?)
        });
        supplied.map(Arc::new).unwrap_or_else(|cause| {
            tracing::info!(table = %table.id, cause = ?cause.to_string(), "a snapshot is left without its total size");
            change.clone()
        })
    }

    /// Starts from the current snapshot's total, so that only the manifests that differ are read.
    async fn total_size(
        &self,
        reservation: &Reservation,
        table: &Permit,
        before: Option<&TableMetadata>,
        new: &Snapshot,
    ) -> Result<i64, NoTotal> {
        let known = before.and_then(|metadata| {
            let current = metadata.current_snapshot()?;
            Some((current, metadata.total_size(current.id)?))
        });
        let (old, total) = match known {
            Some((current, total)) => (self.manifest_paths(reservation, table, current).await?, total),
            None => (HashSet::new(), 0),
        };
        let new = self.manifest_paths(reservation, table, new).await?;
        let added = self.size_of_files(reservation, table, &new - &old).await?;
        let removed = self.size_of_files(reservation, table, &old - &new).await?;
        let total = total.checked_add(added).and_then(|total| total.checked_sub(removed));
        total.filter(|total| *total >= 0).ok_or(NoTotal::Overflow)
    }

    async fn manifest_paths(
        &self,
        reservation: &Reservation,
        table: &Permit,
        snapshot: &Snapshot,
    ) -> Result<HashSet<String>, NoTotal> {
        let location = table.location();
        let key = snapshot.manifest_list.as_deref().and_then(|path| key_in(&location, path));
        let found = self.find_objects(table, vec![key.ok_or(NoTotal::Outside)?.to_owned()]).await?.pop();
        let list = found.and_then(|(_, list)| list);
        let (_, manifests) = self.named_by(reservation, list.as_ref(), manifest::read_list).await??;
        Ok(manifests.into_iter().map(|manifest| manifest.path).collect())
    }

    async fn size_of_files(
        &self,
        reservation: &Reservation,
        table: &Permit,
        manifests: HashSet<String>,
    ) -> Result<i64, NoTotal> {
        if manifests.len() > MAX_MANIFESTS {
            return Err(NoTotal::TooMany);
        }
        let location = table.location();
        let keys = manifests.iter().map(|path| key_in(&location, path).map(str::to_owned));
        let (mut total, mut unspent) = (0i64, MAX_BYTES);
        for (_, object) in
            self.find_objects(table, keys.collect::<Option<_>>().ok_or(NoTotal::Outside)?).await?
        {
            let object = object.ok_or(FileProblem::Missing)?;
            unspent = unspent.checked_sub(object.size).ok_or(NoTotal::TooMany)?;
            let size = self.parse_file(reservation, Some(&object), live_size).await??;
            total = total.checked_add(size?).ok_or(NoTotal::Overflow)?;
        }
        Ok(total)
    }
}

/// The size of a manifest's live files. A deletion vector counts as its own part of the file that holds it.
fn live_size(manifest: &[u8]) -> Result<i64, NoTotal> {
    let mut total = 0_i128;
    manifest::walk::live_files(manifest, |file| total += i128::from(file.content_size.unwrap_or(file.size)))?;
    total.try_into().map_err(|_| NoTotal::Overflow)
}
