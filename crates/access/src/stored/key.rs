//! Access keys.

use records::Result;
use store::{Row, Tx, params};

/// What may be shown of an access key.
#[derive(Debug, Clone)]
pub struct KeyRecord {
    pub id: String,
    pub active: bool,
    pub created_at: i64,
}

/// The principal and the encrypted secret of a key that is active.
pub(crate) fn active(tx: &mut Tx, id: &str) -> Result<Option<(String, Vec<u8>)>> {
    let sql = "SELECT principal, secret FROM access_keys WHERE id = ?1 AND active = 1";
    Ok(tx.one(sql, params![id], |row| Ok((row.take()?, row.take()?)))?)
}

pub(crate) fn of(tx: &mut Tx, principal: &str) -> Result<Vec<KeyRecord>> {
    let sql = "SELECT id, active, created_at FROM access_keys WHERE principal = ?1 ORDER BY created_at";
    let read =
        |row: &mut Row| Ok(KeyRecord { id: row.take()?, active: row.take()?, created_at: row.take()? });
    Ok(tx.all(sql, params![principal], read)?)
}

pub(crate) fn insert(tx: &mut Tx, id: &str, principal: &str, sealed: &[u8], now: i64) -> Result<()> {
    let sql =
        "INSERT INTO access_keys (id, principal, secret, active, created_at) VALUES (?1, ?2, ?3, 1, ?4)";
    tx.execute(sql, params![id, principal, sealed, now])?;
    Ok(())
}

/// Stores what `change` makes of each key's id, principal and secret, where it makes anything. Counts those.
pub(crate) fn change_secrets(
    tx: &mut Tx,
    change: impl Fn(&str, &str, &[u8]) -> Result<Option<Vec<u8>>>,
) -> Result<u64> {
    let sql = "SELECT id, principal, secret FROM access_keys FOR UPDATE";
    let keys: Vec<(String, String, Vec<u8>)> =
        tx.all(sql, &[], |row| Ok((row.take()?, row.take()?, row.take()?)))?;
    let mut count = 0;
    for (id, principal, sealed) in keys {
        if let Some(sealed) = change(&id, &principal, &sealed)? {
            count += tx.execute("UPDATE access_keys SET secret = ?2 WHERE id = ?1", params![id, sealed])?;
        }
    }
    Ok(count)
}

/// Says whether the principal has the key.
pub(crate) fn set_active(tx: &mut Tx, id: &str, principal: &str, active: bool) -> Result<bool> {
    let sql = "UPDATE access_keys SET active = ?3 WHERE id = ?1 AND principal = ?2";
    Ok(tx.execute(sql, params![id, principal, active])? == 1)
}

/// Says whether the principal had the key.
pub(crate) fn delete(tx: &mut Tx, id: &str, principal: &str) -> Result<bool> {
    Ok(tx.execute("DELETE FROM access_keys WHERE id = ?1 AND principal = ?2", params![id, principal])? == 1)
}

pub(crate) fn delete_all(tx: &mut Tx, principal: &str) -> Result<()> {
    tx.execute("DELETE FROM access_keys WHERE principal = ?1", params![principal])?;
    Ok(())
}

/// Whether `id` could be a key's. Other text need not, and on PostgreSQL cannot always, be looked up.
pub(crate) fn is_id(id: &str) -> bool {
    (1..=128).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.@".contains(&b))
}
