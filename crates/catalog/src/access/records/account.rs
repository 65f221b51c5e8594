//! Accounts.

use store::{Tx, params};

use super::{Entity, entity};
use crate::Result;

/// Stores an account with its root. Says `false` if the id or the name is taken.
pub(crate) fn insert(tx: &mut Tx, id: &str, name: &str, now: i64) -> Result<bool> {
    let sql = "INSERT INTO accounts (id, name, created_at) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    Ok(tx.execute(sql, params![id, name, now])? == 1 && entity::insert(tx, &Entity::root(id, now))?)
}
