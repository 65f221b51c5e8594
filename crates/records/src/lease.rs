//! Named work that one node does at a time, with a number that says how far it has come.

use store::{Tx, params};
use uuid::Uuid;

use crate::Result;

/// Makes the work known, at `position`, unless it is already.
pub fn register(tx: &mut Tx, name: &str, position: i64) -> Result<()> {
    let sql = "INSERT INTO leases (name, held_until, position) VALUES (?1, 0, ?2) ON CONFLICT DO NOTHING";
    Ok(tx.execute(sql, params![name, position]).map(drop)?)
}

/// How far the work has come, if it is known.
pub fn position(tx: &mut Tx, name: &str) -> Result<Option<i64>> {
    Ok(tx.value("SELECT position FROM leases WHERE name = ?1", params![name])?)
}

/// Takes or extends the lease, unless another holds it, and gives the position.
pub fn take(tx: &mut Tx, name: &str, holder: Uuid, [now, until]: [i64; 2]) -> Result<Option<i64>> {
    let sql = "UPDATE leases SET holder = ?2, held_until = ?4 WHERE name = ?1 AND (held_until <= ?3 OR holder = ?2) \
               RETURNING position";
    Ok(tx.value(sql, params![name, holder, now, until])?)
}

/// Notes the position and lets others take the lease from the time `free_at` on, unless one has taken it already.
pub fn release(tx: &mut Tx, name: &str, holder: Uuid, position: i64, free_at: i64) -> Result<()> {
    let sql = "UPDATE leases SET position = ?3, held_until = ?4 WHERE name = ?1 AND holder = ?2";
    Ok(tx.execute(sql, params![name, holder, position, free_at]).map(drop)?)
}
