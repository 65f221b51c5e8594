//! Takes tables whose time is over: staged ones that were never committed, and dropped or purged ones.

use objects::{index, usage};
use records::log::{Author, Change, Verb};
use records::{attributes, table};
use store::{Row, Tx, params};
use uuid::Uuid;

use super::BATCH;
use crate::iceberg::create::STAGED_LIFETIME;
use crate::ingest::channel;
use crate::{Reclaimer, Result, State, copies};

impl Reclaimer {
    pub(crate) async fn reclaim_tables(&self) -> Result<u64> {
        let (mut taken, now) = (0, self.clock.now());
        if let Some(cutoff) = self.settings.dropped_retention.map(|retention| self.clock.before(retention)) {
            self.until_none(move |tx| table::lapse_dropped(tx, cutoff, BATCH)).await?;
        }
        // Each table that is found either goes or gets a later time, so the search needs no cursor.
        let sql = "SELECT id FROM tables WHERE lapses_at <= ?1 LIMIT ?2";
        loop {
            let due: Vec<Uuid> =
                self.store.scan(move |tx| tx.all(sql, params![now, BATCH], Row::take)).await?;
            if due.is_empty() {
                return Ok(taken);
            }
            for id in due {
                if self.log.write(move |tx| mark_purged(tx, id, now)).await? {
                    self.until_none(move |tx| purge_some(tx, id, now)).await?;
                    taken += self.store.write(move |tx| erase(tx, id)).await?;
                }
            }
        }
    }
}

/// Marks a table as purged if it has lapsed, and says whether it has. From then on it takes no write,
/// and no commit or undrop can bring it back with part of its files.
fn mark_purged(tx: &mut Tx, id: Uuid, now: i64) -> Result<(bool, Option<Change>)> {
    let sql = "SELECT state FROM tables WHERE id = ?1 AND lapses_at <= ?2 FOR UPDATE";
    let Some(state) = tx.value::<State>(sql, params![id, now])? else { return Ok((false, None)) };
    if state == State::Staged {
        let lapses_at = index::last_write(tx, id)?.map(|at| at + STAGED_LIFETIME.as_millis() as i64);
        if lapses_at.is_some_and(|at| at > now) {
            tx.execute("UPDATE tables SET lapses_at = ?2 WHERE id = ?1", params![id, lapses_at])?;
            return Ok((false, None));
        }
    }
    // One that a request purged is not found, and is in the change log already.
    let change = table::by_id(tx, id)?.map(|it| Change::of_table(Author::job("reclaim"), Verb::Purge, &it));
    let sql = "UPDATE tables SET state = ?2, token = ?3 WHERE id = ?1";
    tx.execute(sql, params![id, State::Purged, Uuid::new_v4()])?;
    Ok((true, change))
}

/// It waits for the uploads that [hold](table::hold) the table, and nodes take turns on its row. So finding nothing means
/// that nothing is left.
fn purge_some(tx: &mut Tx, id: Uuid, now: i64) -> Result<u64> {
    tx.exclude(id)?;
    tx.exists("SELECT 1 FROM tables WHERE id = ?1 FOR UPDATE", params![id])?;
    Ok(index::purge(tx, id, BATCH, now)? + index::purge(tx, channel::holder(id), BATCH, now)?)
}

fn erase(tx: &mut Tx, id: Uuid) -> Result<u64> {
    attributes::clear(tx, id)?;
    copies::forget(tx, id)?;
    copies::lineage::forget(tx, id)?;
    usage::forget(tx, id)?;
    usage::forget(tx, channel::holder(id))?;
    Ok(tx.execute("DELETE FROM tables WHERE id = ?1", params![id])?)
}
