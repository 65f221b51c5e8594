//! Keeps live files from being deleted or overwritten.
//!
//! A change is judged against one version of its table, outside any transaction, because that may
//! read manifests. It is then applied while holding the table's row, and only if that version stands.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use records::{BriefTurn, Queues};
use store::{Store, Tx};

use crate::catalog::Services;
use crate::format::Formats;
use crate::{Error, Result, State};

/// Tries at one change. Those after the first few wait in the table's queue, so that a stream of
/// commits cannot starve the change.
const TRIES: usize = 8;
const TRIES_OUTSIDE_QUEUE: usize = 2;
/// How long one try may keep commits waiting. Reading manifests can take far longer.
const MAX_TURN: Duration = Duration::from_secs(2);

/// The tries at one change to a table's files.
pub(crate) struct Retries {
    /// The version to judge against.
    pub(crate) table: Permit,
    failed: usize,
    turn: Option<BriefTurn>,
}

impl Retries {
    pub(crate) fn new(table: Permit) -> Self {
        Self { table, failed: 0, turn: None }
    }

    /// The result of a try, or `None` if it was stale and the next may begin.
    pub(crate) async fn settle<T>(&mut self, guard: &FileGuard, tried: Result<T>) -> Result<Option<T>> {
        if !matches!(tried, Err(Error::Stale(_))) {
            return tried.map(Some);
        }
        self.failed += 1;
        let id = self.table.id;
        if self.failed == TRIES {
            return Err(Error::Overloaded("The table keeps changing; try again shortly".into()));
        }
        if self.failed >= TRIES_OUTSIDE_QUEUE {
            self.turn = None;
            self.turn = Some(guard.queues.wait_for_brief_turn(id, MAX_TURN).await?);
        }
        let table = guard.store.read(move |tx| records::table::by_id(tx, id)).await?;
        self.table = self.table.at(table.ok_or_else(|| Error::NoBucket(self.table.s3_bucket()))?);
        Ok(None)
    }
}

/// Keeps the table from changing until the transaction ends, and says whether `table` is its version.
pub(super) fn lock_table(tx: &mut Tx, table: &Permit) -> Result<bool> {
    let token = records::table::lock_token(tx, table.id)?;
    Ok(token.ok_or_else(|| Error::NoBucket(table.s3_bucket()))? == table.token)
}

/// Like [`lock_table`], and fails as stale unless `table` is its version.
pub(crate) fn lock_version(tx: &mut Tx, table: &Permit) -> Result<()> {
    if lock_table(tx, table)? { Ok(()) } else { Err(Error::stale(table)) }
}

pub(super) fn refuse_live(key: &str, verb: &str) -> Error {
    Error::Denied(format!(
        "{key} is a live file of its table and cannot be {verb}; expire the snapshots that use it, or drop the \
         table"
    ))
}

/// Judges whether a file may be deleted or overwritten.
pub(crate) struct FileGuard {
    store: Store,
    queues: Queues,
    formats: Arc<Formats>,
}

impl FileGuard {
    pub(crate) fn new(services: &Services, formats: &Arc<Formats>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            queues: services.queues.clone(),
            formats: formats.clone(),
        })
    }

    /// Those of `keys` that this version of the table needs. Only a table that is in use needs any:
    /// engines purge by deleting after the drop.
    pub(crate) async fn protected(&self, table: &Permit, keys: &[String]) -> Result<HashSet<String>> {
        if keys.is_empty() || table.state != State::Live {
            return Ok(HashSet::new());
        }
        self.formats.of(table).live_keys(table, keys.iter().cloned().collect()).await
    }

    pub(super) async fn is_protected(&self, table: &Permit, key: &str) -> Result<bool> {
        Ok(self.protected(table, &[key.into()]).await?.contains(key))
    }
}
