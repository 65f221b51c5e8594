//! A snapshot's `total-files-size`, where its writer left it out.
//!
//! DuckDB omits it. Other writers only add to their parent's, so it would never come back, and ClickHouse
//! refuses to insert after a snapshot without it. No commit fails for this: in doubt, the field stays out.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use access::Permit;
use manifest::{Columns, Manifest};
use metadata::{Snapshot, TableChange, TableMetadata, key_in};

use crate::Catalog;

/// How many added or removed manifests a commit may read for this, and how many bytes of each kind.
const MAX_MANIFESTS: usize = 1000;
const MAX_BYTES: u64 = 32 << 20;

impl Catalog {
    /// `change`, with the total size of its last snapshot supplied if that is needed and can be done.
    pub(super) async fn with_total_size(
        &self,
        table: &Permit,
        before: Option<&TableMetadata>,
        change: &Arc<TableChange>,
    ) -> Arc<TableChange> {
        let supplied = async {
            let snapshot = change.snapshot_without_total_size()?;
            // A commit that is out of date is refused, or merged with totals of its own.
            before.map_or(Ok(()), |before| before.check_requirements(change, None)).ok()?;
            let bytes = self.total_size(table, before, snapshot).await?;
            TableChange::clone(change).with_total_size(snapshot.id, bytes).ok()
        };
        supplied.await.map_or_else(|| change.clone(), Arc::new)
    }

    /// Starts from the current snapshot's total, so that only the manifests that differ are read.
    async fn total_size(
        &self,
        table: &Permit,
        before: Option<&TableMetadata>,
        new: &Snapshot,
    ) -> Option<i64> {
        let known = before.and_then(|metadata| {
            let current = metadata.current_snapshot()?;
            Some((current, metadata.total_size(current.id)?))
        });
        let (old, total) = match known {
            Some((current, total)) => (self.manifest_paths(table, current).await?, total),
            None => (HashSet::new(), 0),
        };
        let new = self.manifest_paths(table, new).await?;
        let added = self.size_of_files(table, &new - &old).await?;
        let removed = self.size_of_files(table, &old - &new).await?;
        total.checked_add(added)?.checked_sub(removed).filter(|total| *total >= 0)
    }

    async fn manifest_paths(&self, table: &Permit, snapshot: &Snapshot) -> Option<HashSet<String>> {
        let key = key_in(&table.location(), snapshot.manifest_list.as_deref()?)?.to_owned();
        let (_, list) = self.held(table, vec![key]).await.ok()?.pop()?;
        let manifests = self.parse_file(list.as_ref(), manifest::read_list).await.ok()?.ok()?.ok()?;
        Some(manifests.into_iter().map(|manifest| manifest.path).collect())
    }

    async fn size_of_files(&self, table: &Permit, manifests: HashSet<String>) -> Option<i64> {
        if manifests.len() > MAX_MANIFESTS {
            return None;
        }
        let location = table.location();
        let keys = manifests.iter().map(|path| key_in(&location, path).map(str::to_owned));
        let (mut total, mut budget) = (0i64, MAX_BYTES);
        for (_, object) in self.held(table, keys.collect::<Option<_>>()?).await.ok()? {
            budget = budget.checked_sub(object.as_ref()?.size)?;
            total = total.checked_add(self.parse_file(object.as_ref(), live_size).await.ok()?.ok()??)?;
        }
        Some(total)
    }
}

/// The size of a manifest's live files. A deletion vector counts as its own part of the file that holds it.
fn live_size(manifest: &[u8]) -> Option<i64> {
    let no_metrics = BTreeSet::new();
    Manifest::parse(manifest).ok()?.entries(Columns::Only(&no_metrics)).try_fold(0i64, |total, entry| {
        let entry = entry.ok()?;
        let size = entry.file.content_size.unwrap_or(entry.file.size);
        total.checked_add(if entry.status.is_live() { size } else { 0 })
    })
}
