//! An append that a client built a second time.
//!
//! A client that loses every reply to a commit may conclude that it lost a race, and commit the same data
//! files again under a new snapshot. That is no resend, so it has to be told by its files. Only the appends of
//! a principal that has just resent are looked at, which keeps Avro off the path of ordinary commits.

use std::collections::HashSet;
use std::time::Duration;

use access::Permit;
use metadata::{Operation, Snapshot, TableMetadata, key_in};
use records::{attributes, table};
use store::Tx;
use uuid::Uuid;

use super::Merger;
use crate::iceberg::manifests::Names;
use crate::{Caller, Reservation, Result};

/// The family of attributes that holds when each principal last sent a commit twice.
const RESENDS: &str = "resends";
/// For how long after a resend a table's appends are looked at.
const WATCH: Duration = Duration::from_secs(3600);
/// How far the clocks of two nodes may differ.
const SKEW_MS: i64 = 60_000;
/// How many of the new manifests, and how many of the newest old ones, are compared.
const MAX_MANIFESTS: usize = 256;

impl Merger {
    /// Notes that `caller` missed a reply from these tables. The resend is answered even if this fails.
    pub(crate) async fn watch_appends(&self, caller: &Caller, ids: Vec<Uuid>) {
        let (principal, now) = (caller.principal().to_owned(), self.clock.now());
        let note = move |tx: &mut Tx| {
            ids.iter().try_for_each(|id| {
                table::note_resend(tx, *id, now)?;
                attributes::set(tx, *id, RESENDS, &principal, &now.to_string())
            })
        };
        if let Err(error) = self.store.write(note).await {
            tracing::warn!(cause = ?error.to_string(), "cannot note a resend");
        }
    }

    /// Whether the permit's holder has missed a reply from the table lately. Anyone else who appends files that the
    /// table lists means to.
    pub(super) async fn is_watched(&self, table: &Permit) -> Result<bool> {
        let since = self.clock.before(WATCH);
        let Some(caller) = table.caller().filter(|_| table.resent_at >= Some(since)) else {
            return Ok(false);
        };
        let (id, principal) = (table.id, caller.principal().to_owned());
        let resent_at = self.store.read(move |tx| attributes::get(tx, id, RESENDS, &principal)).await?;
        Ok(resent_at.and_then(|at| at.parse().ok()) >= Some(since))
    }

    /// Whether all that `after` does is to append, to `main`, files that were appended to it lately.
    pub(crate) async fn is_duplicate(
        &self,
        reservation: &Reservation,
        table: &Permit,
        before: &TableMetadata,
        after: &TableMetadata,
    ) -> Result<bool> {
        if !self.is_watched(table).await? {
            return Ok(false);
        }
        let Some((parent, new)) = appended_to_main(before, after) else { return Ok(false) };
        let (old, mut all) = (
            self.manifest_keys(reservation, table, parent).await?,
            self.manifest_keys(reservation, table, new).await?,
        );
        // An append that merges manifests names old files in new ones, and proves nothing.
        if !old.iter().all(|key| all.remove(key)) || all.len() > MAX_MANIFESTS {
            return Ok(false);
        }
        let added = self.files_of(reservation, table, all.into_iter().collect()).await?;
        let added: HashSet<String> = added.iter().flat_map(|names| names.iter().cloned()).collect();
        Ok(!added.is_empty() && self.contains_files(reservation, table, before, parent, added).await?)
    }

    /// Whether `head` has the rows of all of `files`. Its manifests are read newest first: those that no
    /// earlier snapshot has come before those that one has. A file that was compacted away counts too, unless
    /// rows may have been deleted since.
    pub(super) async fn contains_files(
        &self,
        reservation: &Reservation,
        table: &Permit,
        metadata: &TableMetadata,
        head: &Snapshot,
        mut files: HashSet<String>,
    ) -> Result<bool> {
        // A commit is sent after its files are written, so files newer than the last resend were not in it.
        let one = self.manifests.find_objects(table, files.iter().take(1).cloned().collect()).await?.pop();
        let not_before = one.and_then(|(_, file)| file).map(|file| file.modified_at.saturating_sub(SKEW_MS));
        if not_before > table.resent_at {
            return Ok(false);
        }
        let mut unread = self.manifest_keys(reservation, table, head).await?;
        let (mut budget, mut keeps_rows) = (MAX_MANIFESTS, true);
        for later in metadata.ancestors(head.id) {
            keeps_rows &= matches!(later.operation, Some(Operation::Append | Operation::Replace));
            let may_have_compacted = keeps_rows
                && later.operation == Some(Operation::Replace)
                && Some(later.timestamp_ms) >= not_before;
            let mut newest = Vec::new();
            if may_have_compacted || !unread.is_empty() {
                let earlier = match later.parent_id.and_then(|id| metadata.snapshot(id)) {
                    Some(snapshot) => self.manifest_keys(reservation, table, snapshot).await?,
                    None => HashSet::new(),
                };
                newest.extend(unread.extract_if(|key| !earlier.contains(key)).take(budget));
                unread.extend(earlier.into_iter().filter(|_| may_have_compacted));
            }
            budget -= newest.len().max(1);
            for names in self.files_of(reservation, table, newest).await? {
                files.retain(|file| names.binary_search(file).is_err());
            }
            if files.is_empty() || budget == 0 {
                break;
            }
        }
        Ok(files.is_empty())
    }

    /// The manifests of a snapshot. A list that cannot be read names none.
    async fn manifest_keys(
        &self,
        reservation: &Reservation,
        table: &Permit,
        snapshot: &Snapshot,
    ) -> Result<HashSet<String>> {
        let location = table.location();
        let key = snapshot.manifest_list.as_deref().and_then(|path| key_in(&location, path));
        let list =
            self.manifests.find_objects(table, key.map(str::to_owned).into_iter().collect()).await?.pop();
        let named = self
            .manifests
            .manifests_in(reservation, table, list.and_then(|(_, object)| object).as_ref())
            .await?;
        Ok(named.into_iter().flat_map(|(_, keys)| keys).collect())
    }

    /// The live files of each manifest. One that cannot be read stands for itself, and so matches no file.
    async fn files_of(
        &self,
        reservation: &Reservation,
        table: &Permit,
        manifests: Vec<String>,
    ) -> Result<Vec<Names>> {
        let mut files = Vec::new();
        if !manifests.is_empty() {
            for (key, object) in self.manifests.find_objects(table, manifests).await? {
                files.push(
                    self.manifests
                        .listed_in(reservation, table, object.as_ref())
                        .await?
                        .unwrap_or_else(|_| [key].into()),
                );
            }
        }
        Ok(files)
    }
}

/// The head of `main` before and after, if the one change is an append to it.
fn appended_to_main<'a>(
    before: &'a TableMetadata,
    after: &'a TableMetadata,
) -> Option<(&'a Snapshot, &'a Snapshot)> {
    let (parent, new) = (before.current_snapshot()?, after.current_snapshot()?);
    let appends = new.parent_id == Some(parent.id) && new.operation == Some(Operation::Append);
    let alone = before.snapshot(new.id).is_none()
        && after.snapshots().len() == before.snapshots().len() + 1
        && after.refs().keys().eq(before.refs().keys())
        && after.properties() == before.properties()
        && after.current_schema() == before.current_schema();
    (appends && alone).then_some((parent, new))
}
