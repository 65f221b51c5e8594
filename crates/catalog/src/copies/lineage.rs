//! Which tables were copied from which, so that an erasure finds them all.

use store::{Tx, params};
use uuid::Uuid;

use crate::Result;

/// Notes that `copy` descends from `source`, and from all that this descends from.
pub(super) fn note(tx: &mut Tx, [source, copy]: [Uuid; 2], is_restricted: bool) -> Result<()> {
    let sql = "INSERT INTO copies (source, table_id, restricted) VALUES (?1, ?2, ?3) \
               ON CONFLICT (source, table_id) DO UPDATE SET restricted = ?3";
    for (ancestor, was_restricted) in ancestors(tx, source)?.into_iter().chain([(source, false)]) {
        tx.execute(sql, params![ancestor, copy, i64::from(is_restricted || was_restricted)])?;
    }
    Ok(())
}

/// Gives some relatives of a table, each with whether a rule lay on the way.
pub(crate) type Kin = fn(&mut Tx, Uuid) -> Result<Vec<(Uuid, bool)>>;

pub(crate) fn ancestors(tx: &mut Tx, copy: Uuid) -> Result<Vec<(Uuid, bool)>> {
    let sql = "SELECT source, restricted FROM copies WHERE table_id = ?1";
    Ok(tx.all(sql, params![copy], |row| Ok((row.take()?, row.take()?)))?)
}

pub(crate) fn descendants(tx: &mut Tx, source: Uuid) -> Result<Vec<(Uuid, bool)>> {
    let sql = "SELECT table_id, restricted FROM copies WHERE source = ?1";
    Ok(tx.all(sql, params![source], |row| Ok((row.take()?, row.take()?)))?)
}

/// For a table that is purged.
pub(crate) fn forget(tx: &mut Tx, table: Uuid) -> Result<()> {
    Ok(tx.execute("DELETE FROM copies WHERE source = ?1 OR table_id = ?1", params![table]).map(drop)?)
}
