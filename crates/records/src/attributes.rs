//! Named values of a bucket, namespace or table, in families such as `properties` or `tags`.

use std::collections::BTreeMap;

use store::{Tx, params};
use uuid::Uuid;

use crate::Result;

/// The family that holds tags, which conditions in policies read.
pub const TAGS: &str = "tags";

pub fn all(tx: &mut Tx, resource: Uuid, family: &str) -> Result<BTreeMap<String, String>> {
    let sql = "SELECT name, value FROM attributes WHERE resource = ?1 AND family = ?2";
    Ok(tx.all(sql, params![resource, family], |row| Ok((row.take()?, row.take()?)))?.into_iter().collect())
}

pub fn get(tx: &mut Tx, resource: Uuid, family: &str, name: &str) -> Result<Option<String>> {
    let sql = "SELECT value FROM attributes WHERE resource = ?1 AND family = ?2 AND name = ?3";
    Ok(tx.value(sql, params![resource, family, name.as_bytes()])?)
}

/// Gives the value to each table of the bucket that has none of this name.
pub fn fill_tables(tx: &mut Tx, bucket: Uuid, family: &str, name: &str, value: &str) -> Result<()> {
    let sql = "INSERT INTO attributes (resource, family, name, value) \
               SELECT id, ?2, ?3, ?4 FROM tables WHERE bucket = ?1 AND state <> 'purged' ON CONFLICT DO NOTHING";
    tx.execute(sql, params![bucket, family, name.as_bytes(), value.as_bytes()])?;
    Ok(())
}

pub fn set(tx: &mut Tx, resource: Uuid, family: &str, name: &str, value: &str) -> Result<()> {
    let sql = "INSERT INTO attributes (resource, family, name, value) VALUES (?1, ?2, ?3, ?4) \
               ON CONFLICT (resource, family, name) DO UPDATE SET value = excluded.value";
    tx.execute(sql, params![resource, family, name.as_bytes(), value.as_bytes()])?;
    Ok(())
}

/// Says whether the value was there.
pub fn remove(tx: &mut Tx, resource: Uuid, family: &str, name: &str) -> Result<bool> {
    let sql = "DELETE FROM attributes WHERE resource = ?1 AND family = ?2 AND name = ?3";
    Ok(tx.execute(sql, params![resource, family, name.as_bytes()])? == 1)
}

/// Removes every family of a resource.
pub fn clear(tx: &mut Tx, resource: Uuid) -> Result<()> {
    tx.execute("DELETE FROM attributes WHERE resource = ?1", params![resource])?;
    Ok(())
}
