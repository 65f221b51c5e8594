//! Datasets that are not their table's current one, and the record by which reclaim finds them.
//!
//! The record of a staged dataset is written with its first file, and removed by the switch. Clearing
//! claims the record first, so a dataset is either switched to or cleared, and never both.

use objects::index;
use records::{stored_enum, table};
use store::{Tx, params};

use super::Datasets;
use super::dataset::Dataset;
use crate::{Error, Result};

/// Files in one transaction.
pub(super) const BATCH: usize = 256;

stored_enum! {
    /// Why a dataset is left over.
    LeftoverState {
        /// Waiting for its switch, until it is due.
        Staged = "staged",
        /// Claimed for removal. No client was ever told of it, so it skips the trash.
        Abandoned = "abandoned",
        /// On its way to the trash.
        Replaced = "replaced",
    }
}

pub(super) fn note(tx: &mut Tx, dataset: &Dataset, state: LeftoverState, due_at: i64) -> Result<()> {
    let sql = "INSERT INTO lance_leftovers (table_id, prefix, fate, due_at) VALUES (?1, ?2, ?3, ?4) \
               ON CONFLICT DO NOTHING";
    Ok(tx.execute(sql, params![dataset.table, dataset.prefix.as_bytes(), state, due_at]).map(drop)?)
}

pub(super) fn is_noted(tx: &mut Tx, dataset: &Dataset) -> Result<bool> {
    let sql = "SELECT 1 FROM lance_leftovers WHERE table_id = ?1 AND prefix = ?2";
    Ok(tx.exists(sql, params![dataset.table, dataset.prefix.as_bytes()])?)
}

/// Gives a staged dataset more time.
pub(super) fn extend(tx: &mut Tx, staged: &Dataset, due_at: i64) -> Result<()> {
    let sql =
        "UPDATE lance_leftovers SET due_at = ?3 WHERE table_id = ?1 AND prefix = ?2 AND fate = 'staged'";
    still_staged(tx.execute(sql, params![staged.table, staged.prefix.as_bytes(), due_at])?)
}

/// Takes a staged dataset out of reclaim's reach.
pub(super) fn adopt(tx: &mut Tx, staged: &Dataset) -> Result<()> {
    let sql = "DELETE FROM lance_leftovers WHERE table_id = ?1 AND prefix = ?2 AND fate = 'staged'";
    still_staged(tx.execute(sql, params![staged.table, staged.prefix.as_bytes()])?)
}

fn still_staged(rows: u64) -> Result<()> {
    let lapsed = || Error::Conflict("The new dataset was not ready in time, and has been reclaimed".into());
    (rows == 1).then_some(()).ok_or_else(lapsed)
}

/// Clears some files of a leftover that is due by `due_by`, and counts them. With the last goes its record.
fn clear_some(tx: &mut Tx, dataset: &Dataset, due_by: i64, now: i64) -> Result<usize> {
    let (id, prefix) = (dataset.table, dataset.prefix.as_bytes());
    // The table's row is taken first, as a switch takes it.
    table::lock_token(tx, id)?;
    let claim = "UPDATE lance_leftovers SET fate = CASE fate WHEN 'staged' THEN 'abandoned' ELSE fate END \
                 WHERE table_id = ?1 AND prefix = ?2 AND due_at <= ?3 RETURNING fate";
    let Some(state) = tx.value::<LeftoverState>(claim, params![id, prefix, due_by])? else { return Ok(0) };
    // The files of a purged table go with it.
    let owner = table::by_id(tx, id)?;
    let keys = if owner.is_some() { dataset.keys(tx, "", "", BATCH)? } else { Vec::new() };
    // An undrop restores what was trashed since the drop, which must not include these.
    let trashed_at = owner.and_then(|owner| owner.dropped_at).map_or(now, |at| now.min(at - 1));
    for key in &keys {
        match state {
            LeftoverState::Replaced => index::trash_all(tx, id, [key.as_str()], now, trashed_at)? == 1,
            LeftoverState::Staged | LeftoverState::Abandoned => index::remove(tx, id, key, now)?,
        };
    }
    if keys.len() < BATCH {
        tx.execute("DELETE FROM lance_leftovers WHERE table_id = ?1 AND prefix = ?2", params![id, prefix])?;
    }
    Ok(keys.len())
}

impl Datasets {
    /// Clears the Lance datasets that were replaced, or staged and never switched to, and counts their files.
    pub(crate) async fn reclaim_datasets(&self) -> Result<u64> {
        let (mut files, now) = (0, self.clock.now());
        // Each one that is found either goes or has got a later time, so the search needs no cursor.
        let find = move |tx: &mut Tx| {
            let sql = "SELECT table_id, prefix FROM lance_leftovers WHERE due_at <= ?1 LIMIT ?2";
            tx.all(sql, params![now, BATCH], |row| Ok(Dataset { table: row.take()?, prefix: row.take()? }))
        };
        loop {
            let due = self.store.scan(find).await?;
            if due.is_empty() {
                return Ok(files);
            }
            for dataset in &due {
                files += self.clear_leftover(dataset, now).await?;
            }
        }
    }

    pub(super) async fn clear_leftover(&self, dataset: &Dataset, due_by: i64) -> Result<u64> {
        let mut files = 0;
        loop {
            let (dataset, now) = (dataset.clone(), self.clock.now());
            let cleared = self.store.write(move |tx| clear_some(tx, &dataset, due_by, now)).await?;
            files += cleared as u64;
            if cleared < BATCH {
                return Ok(files);
            }
        }
    }
}
