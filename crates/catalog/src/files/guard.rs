//! Keeps live files from being deleted or overwritten.
//!
//! A change is judged against one version of its table, outside any transaction, because that may
//! read manifests. It is then applied while holding the table's row, and only if that version stands.

use std::collections::HashSet;

use ::records;
use access::Permit;
use store::Tx;

use crate::queue::Turn;
use crate::{Catalog, Error, Kind, Result, State};

/// Tries at one change. Those after the first few wait in the table's queue, so that a stream of
/// commits cannot starve the change.
const TRIES: usize = 8;
const TRIES_OUTSIDE_QUEUE: usize = 2;

/// The tries at one change to a table's files.
pub(crate) struct Tries {
    /// The version to judge against.
    pub(crate) table: Permit,
    failed: usize,
    turn: Option<Turn>,
}

impl Tries {
    pub(crate) fn new(table: Permit) -> Self {
        Self { table, failed: 0, turn: None }
    }

    /// The result of a try, or `None` if it was stale and the next may begin.
    pub(crate) async fn settle<T>(&mut self, catalog: &Catalog, tried: Result<T>) -> Result<Option<T>> {
        if !matches!(tried, Err(Error::Stale(_))) {
            return tried.map(Some);
        }
        self.failed += 1;
        let id = self.table.id;
        if self.failed == TRIES {
            return Err(Error::Overloaded("The table keeps changing; try again shortly".into()));
        }
        if self.failed == TRIES_OUTSIDE_QUEUE {
            self.turn = Some(catalog.queues.wait(id).await?);
        }
        let table = catalog.store.read(move |tx| records::table::by_id(tx, id)).await?;
        self.table = self.table.at(table.ok_or_else(|| Error::NoBucket(self.table.s3_bucket()))?);
        Ok(None)
    }
}

/// Keeps the table from changing until the transaction ends, and says whether `table` is its version.
pub(super) fn hold(tx: &mut Tx, table: &Permit) -> Result<bool> {
    let token = records::table::hold_token(tx, table.id)?;
    Ok(token.ok_or_else(|| Error::NoBucket(table.s3_bucket()))? == table.token)
}

/// Like [`hold`], and fails as stale unless `table` is its version.
pub(crate) fn hold_version(tx: &mut Tx, table: &Permit) -> Result<()> {
    if hold(tx, table)? { Ok(()) } else { Err(Error::stale(table)) }
}

pub(super) fn refuse_live(key: &str, verb: &str) -> Error {
    Error::Denied(format!(
        "{key} is a live file of its table and cannot be {verb}; expire the snapshots that use it, or drop the \
         table"
    ))
}

impl Catalog {
    /// Those of `keys` that this version of the table needs. Only a table that is in use needs any:
    /// engines purge by deleting after the drop. Lance manages its own files.
    pub(crate) async fn protected(&self, table: &Permit, keys: &[String]) -> Result<HashSet<String>> {
        if keys.is_empty() || table.state != State::Live || table.kind == Kind::Lance {
            return Ok(HashSet::new());
        }
        self.live_keys(table, keys).await
    }

    pub(super) async fn is_protected(&self, table: &Permit, key: &str) -> Result<bool> {
        Ok(self.protected(table, &[key.into()]).await?.contains(key))
    }
}
