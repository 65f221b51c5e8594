//! Memberships of groups, and attachments of managed policies.

use records::Result;
use store::{Tx, params};

use super::entity::{read, select};
use super::{Entity, EntityKind};

/// The groups that `holder` is in, or the managed policies attached to it.
pub(crate) fn targets(tx: &mut Tx, holder: &str, kind: EntityKind) -> Result<Vec<Entity>> {
    let sql = select!("kind = ?2 AND id IN (SELECT target FROM links WHERE holder = ?1) ORDER BY folded");
    Ok(tx.all(sql, params![holder, kind], read)?)
}

/// Those in `account` that are members of a group, or have a managed policy attached.
pub(crate) fn holders(tx: &mut Tx, target: &str, account: &str) -> Result<Vec<Entity>> {
    let sql = select!("account = ?2 AND id IN (SELECT holder FROM links WHERE target = ?1) ORDER BY folded");
    Ok(tx.all(sql, params![target, account], read)?)
}

pub(crate) fn insert(tx: &mut Tx, holder: &str, target: &str) -> Result<()> {
    let sql = "INSERT INTO links (holder, target) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    tx.execute(sql, params![holder, target])?;
    Ok(())
}

/// Says whether the link was there.
pub(crate) fn delete(tx: &mut Tx, holder: &str, target: &str) -> Result<bool> {
    Ok(tx.execute("DELETE FROM links WHERE holder = ?1 AND target = ?2", params![holder, target])? == 1)
}
