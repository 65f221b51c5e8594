//! A commit that lost only the race for its branch is rebased, not refused, where the table allows it.
//!
//! This runs only after a conflict, in the table's queue. Its files are named in the transaction of the swap, so
//! a merge that fails leaves nothing, and one that applies has the receipt of the client's own request.

mod change;
mod duplicates;
mod read;
mod rules;

use std::sync::Arc;

use access::Permit;
use futures_util::stream;
use metadata::{LoneAppend, TableChange, TableMetadata};
use objects::{Expected, Objects, Piece, Staged};
use snapshot::rebase::Rebased;
use store::Store;

use self::rules::Merges;
use crate::catalog::Services;
use crate::iceberg::commit::manifest_lists;
use crate::iceberg::manifests::Manifests;
use crate::properties::Defaults;
use crate::{Clock, Error, Metrics, Reservation, Result};

/// Why a commit is not merged.
enum Stop {
    /// It cannot be, for this reason.
    Refused(String),
    /// The server failed, and another try may not.
    Failed(Error),
}

type Verdict<T> = std::result::Result<T, Stop>;

macro_rules! refuse {
    ($($reason:tt)*) => { return Err($crate::iceberg::merge::Stop::Refused(format!($($reason)*))) };
}

use refuse;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<snapshot::Error> for Stop {
    fn from(error: snapshot::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// A commit as it applies to the current version of its table.
pub(super) struct Merged {
    pub change: Arc<TableChange>,
    /// The manifest list and manifests that were written for it, by key.
    pub files: Vec<(String, Staged)>,
}

/// Rebases commits that lost their race, and recognises appends that were committed already.
pub(crate) struct Merger {
    store: Store,
    objects: Objects,
    clock: Clock,
    metrics: Arc<Metrics>,
    manifests: Arc<Manifests>,
}

impl Merger {
    pub(crate) fn new(services: &Services, manifests: &Arc<Manifests>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            metrics: services.metrics.clone(),
            manifests: manifests.clone(),
        })
    }

    /// Rebases `change`, which met `conflict`, or else fails with that. `None` says that the table has its
    /// rows already.
    pub(super) async fn merge(
        &self,
        reservation: &Reservation,
        table: &Permit,
        metadata: &Arc<TableMetadata>,
        change: &TableChange,
        conflict: String,
    ) -> Result<Option<Merged>> {
        if let Some(change) = metadata.past_compactions(change) {
            return Ok(Some(Merged { change: Arc::new(change), files: Vec::new() }));
        }
        let record = table.clone();
        let merges = Merges::of(metadata, &self.store.read(move |tx| Defaults::of(tx, &record)).await?);
        let merged = match change.lone_append() {
            Some(append) => {
                Box::pin(self.merge_append(reservation, table, metadata, change, (append, merges))).await
            }
            None => Box::pin(self.merge_change(reservation, table, metadata, change, merges)).await.map(Some),
        };
        merged.map_err(|stop| match stop {
            Stop::Failed(error) => error,
            Stop::Refused(reason) => Error::Conflict(match merges.advice(metadata, change) {
                Some(advice) => format!("{conflict}; {advice}"),
                None if merges == Merges::Nothing => conflict,
                None => format!("{conflict}; not merged: {reason}"),
            }),
        })
    }

    async fn merge_append(
        &self,
        reservation: &Reservation,
        table: &Permit,
        metadata: &Arc<TableMetadata>,
        change: &TableChange,
        (append, merges): (LoneAppend<'_>, Merges),
    ) -> Verdict<Option<Merged>> {
        let (race, head) = rules::race(metadata, change, append, merges)?;

        let (lists, base) =
            (self.read_batch(reservation, table, race.lists().collect()).await?, metadata.clone());
        let (plan, contested) = lists.give_to(move |lists| race.plan(&base, lists)).await?;
        drop(lists);
        let manifests = self.read_batch(reservation, table, plan.manifests().collect()).await?;
        let (base, now) = (metadata.clone(), self.clock.now());
        let Rebased { fields, files, added } =
            manifests.give_to(move |manifests| plan.rebase(&base, manifests, now)).await?;
        drop(manifests);

        let repeated = self
            .count_listed(reservation, table, contested.iter().map(String::as_str).collect(), &added)
            .await?;
        if !added.is_empty() && self.is_watched(table).await? {
            if repeated == added.len()
                || self.contains_files(reservation, table, metadata, head, added.clone()).await?
            {
                return Ok(None);
            }
        } else if let Some(caller) = table.caller().filter(|_| repeated > 0) {
            // Its writer is likely to build it once more, on the head, where only a watched table notices.
            self.watch_appends(caller, vec![table.id]).await;
        }
        if repeated > 0 {
            refuse!("another append has added {repeated} of its files");
        }
        let list = manifest_lists(table, change.added_snapshots())?;
        self.check_not_given_up(table, list.into_iter().chain(added).collect()).await?;

        let change = change.rebased(append.branch, head.id, None, &[fields]).map_err(Error::from)?;
        self.staged(change, files).await.map(Some)
    }

    async fn staged(&self, change: TableChange, files: Vec<(String, Vec<u8>)>) -> Verdict<Merged> {
        let mut staged = Vec::with_capacity(files.len());
        for (key, bytes) in files {
            let body = stream::iter([Ok(Piece::Data(bytes.into()))]);
            staged.push((key, self.objects.stage(body, &Expected::default()).await.map_err(Error::from)?));
        }
        Ok(Merged { change: Arc::new(change), files: staged })
    }
}
