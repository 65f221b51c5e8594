//! A job commits against the exact version that it planned from.

use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use metadata::{TableChange, TableMetadata};
use records::BriefTurn;
use records::log::{Author, Receipt};
use store::Tx;

use super::{Lease, Origin, Pause, queue, runs};
use crate::Result;
use crate::iceberg::commit::COPIES_IN_A_COMMIT;
use crate::swap::until_fresh;

/// The longest that commits wait for a job. A writer is refused when it has waited much longer.
const MAX_PRIORITY: Duration = Duration::from_secs(5);

/// One version of the leased table.
#[derive(Debug, Clone)]
pub struct Head {
    pub(super) table: Permit,
    pub metadata: Arc<TableMetadata>,
}

/// Keeps this node's commits to the table waiting, until it is dropped, or for a few seconds.
pub struct Priority {
    _turn: BriefTurn,
}

impl Lease {
    /// The current version. Fails with [`Error::NoTable`](crate::Error::NoTable) once the table is dropped.
    pub async fn head(&self) -> Result<Head> {
        until_fresh(|| async {
            let table = self.record().await?;
            let (metadata, _reservation) =
                self.maintenance.documents.open(&table, &self.maintenance.memory).await?;
            Ok(Head { metadata, table })
        })
        .await
    }

    /// Takes a turn in the table's queue, for a job that keeps losing to writers.
    pub async fn priority(&self) -> Result<Priority> {
        Ok(Priority { _turn: self.maintenance.queues.wait_for_brief_turn(self.table, MAX_PRIORITY).await? })
    }

    /// Whether a writer is visibly at work on a delete or an update. `changed_rows` is when the last one was committed.
    pub async fn expects_commit(&self, changed_rows: Option<i64>) -> Result<bool> {
        let (Some(watch), table) = (&self.watch, self.table) else { return Ok(false) };
        let scanned = self.maintenance.store.lookup(move |tx| queue::scanned_at(tx, table)).await?;
        Ok(watch.expects_commit(scanned, changed_rows))
    }

    /// Whether writers may commit through other nodes, which cannot be made to pause.
    pub fn has_other_nodes(&self) -> bool {
        self.maintenance.store.is_shared()
    }

    /// Waits up to `limit` for a writer to commit more than an append, and has the table's loads wait from then on.
    pub async fn pause_after_commit(&self, limit: Duration) -> Option<Pause> {
        self.watch.as_ref()?.pause_after_commit(limit).await
    }

    /// Applies `change`, and keeps `files`, which were written under this lease. Fails with
    /// [`Error::Stale`](crate::Error::Stale) unless `head` is the current version.
    /// The rows of `origin` are used up in the same transaction.
    pub async fn commit(
        &self,
        origin: Origin,
        head: &Head,
        change: TableChange,
        files: &[String],
    ) -> Result<Head> {
        let (maintenance, table) = (&self.maintenance, head.table.clone());
        let keep_files = self.keeper(files)?;
        let reservation =
            maintenance.memory.reserve(&table, COPIES_IN_A_COMMIT * table.document_size).await?;
        let (mut swap, metadata) =
            maintenance.commits.prepare_own(&reservation, table, &Arc::new(change.into_upkeep())).await?;
        let is_write = !matches!(origin, Origin::Upkeep);
        if !is_write {
            swap.new.modified_at = swap.base.modified_at;
        }
        swap.presses &= is_write;
        swap.changes_rows &= is_write;
        let (table, run, changes_rows, now) = (swap.result(), self.run_id(), swap.changes_rows, self.now());
        let mut change = swap.change();
        match (&mut change, &origin) {
            (Some(change), Origin::Backlog(_)) => change.author = Author::job("ingest"),
            (Some(change), Origin::Mirror(_)) => change.author.job = Some("mirror".into()),
            _ => {}
        }
        if let Some((change, run)) = change.as_mut().zip(run) {
            change.author.principal = maintenance.store.read(move |tx| runs::requester(tx, run)).await?;
        }
        let apply = move |tx: &mut Tx| {
            swap.apply(tx)?;
            origin.use_up(tx, swap.new.id, now)?;
            keep_files(tx)
        };
        maintenance.log.apply(Receipt::default(), change, apply).await?;
        maintenance.documents.cache.put(&table, metadata.clone());
        if is_write {
            maintenance.writers.note_commit(table.id, changes_rows);
        }
        *self.own_token.lock() = Some(table.token);
        Ok(Head { table, metadata })
    }
}
