//! Accounts.

use records::{Error, Result};
use store::{Row, Tx, params};

use super::{Entity, entity};
use crate::bootstrap::BUILT_IN;

/// An owner of table buckets and principals.
#[derive(Debug, Clone)]
pub struct Account {
    /// Twelve digits.
    pub id: String,
    pub name: String,
    pub created_at: i64,
}

/// Stores an account with its root. Says `false` if the id or the name is taken.
pub(crate) fn insert(tx: &mut Tx, id: &str, name: &str, now: i64) -> Result<bool> {
    let sql = "INSERT INTO accounts (id, name, created_at) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    Ok(tx.execute(sql, params![id, name, now])? == 1 && entity::insert(tx, &Entity::root(id, now))?)
}

/// Every account that can have principals.
pub(crate) fn all(tx: &mut Tx) -> Result<Vec<Account>> {
    let sql = "SELECT id, name, created_at FROM accounts WHERE id <> ?1 ORDER BY id";
    let read = |row: &mut Row| Ok(Account { id: row.take()?, name: row.take()?, created_at: row.take()? });
    Ok(tx.all(sql, params![BUILT_IN], read)?)
}

/// Keeps the account from being deleted, or given a table bucket, until the transaction ends.
pub fn lock(tx: &mut Tx, id: &str) -> Result<()> {
    let exists = tx.exists("SELECT 1 FROM accounts WHERE id = ?1 FOR UPDATE", params![id])?;
    exists.then_some(()).ok_or_else(|| Error::NotFound(format!("Account does not exist: {id}")))
}

/// Names something that the account has, other than its root.
pub(crate) fn possession(tx: &mut Tx, id: &str) -> Result<Option<String>> {
    lock(tx, id)?;
    let bucket: Option<String> =
        tx.value("SELECT name FROM buckets WHERE account = ?1 LIMIT 1", params![id])?;
    let sql = "SELECT 'the ' || kind || ' ' || name FROM entities WHERE account = ?1 AND id <> ?1 LIMIT 1";
    Ok(bucket.map(|name| format!("the table bucket {name}")).or(tx.value(sql, params![id])?))
}

pub(crate) fn delete(tx: &mut Tx, id: &str) -> Result<()> {
    tx.execute("DELETE FROM accounts WHERE id = ?1", params![id])?;
    Ok(())
}
