//! The named texts of an entity.

use records::{Result, stored_enum};
use store::{Row, Tx, params};

stored_enum! {
    /// A set of texts.
    Family {
        Inline = "inline",
        /// The documents of a managed policy, named `v1`, `v2` and so on.
        Version = "version",
        /// A role's trust policy, in the fields of a [`BoundPolicy`](crate::directory::BoundPolicy).
        Trust = "trust",
        Tag = "tag",
        /// The ids of sign-ins that were ended, each dated when it would have expired.
        SignedOut = "signed-out",
        /// The ids of access keys, each dated when it was last deactivated. That ended its sign-ins for good.
        Deactivated = "deactivated",
    }
}

/// An inline policy, a version of a managed policy, or a tag.
#[derive(Debug, Clone)]
pub struct Text {
    pub name: String,
    pub value: String,
    pub created_at: i64,
}

fn read(row: &mut Row) -> Result<Text, store::Error> {
    Ok(Text { name: row.take()?, value: row.take()?, created_at: row.take()? })
}

pub(crate) fn all(tx: &mut Tx, entity: &str, family: Family) -> Result<Vec<Text>> {
    let sql =
        "SELECT name, value, created_at FROM entity_texts WHERE entity = ?1 AND family = ?2 ORDER BY name";
    Ok(tx.all(sql, params![entity, family], read)?)
}

pub(crate) fn get(tx: &mut Tx, entity: &str, family: Family, name: &str) -> Result<Option<Text>> {
    let sql =
        "SELECT name, value, created_at FROM entity_texts WHERE entity = ?1 AND family = ?2 AND name = ?3";
    Ok(tx.one(sql, params![entity, family, name.as_bytes()], read)?)
}

pub(crate) fn count(tx: &mut Tx, entity: &str, family: Family) -> Result<u64> {
    let sql = "SELECT COUNT(*) FROM entity_texts WHERE entity = ?1 AND family = ?2";
    Ok(tx.value(sql, params![entity, family])?.unwrap_or(0))
}

pub(crate) fn set(
    tx: &mut Tx,
    entity: &str,
    family: Family,
    name: &str,
    value: &str,
    now: i64,
) -> Result<()> {
    let sql = "INSERT INTO entity_texts (entity, family, name, value, created_at) VALUES (?1, ?2, ?3, ?4, ?5) \
               ON CONFLICT (entity, family, name) DO UPDATE SET value = excluded.value";
    tx.execute(sql, params![entity, family, name.as_bytes(), value.as_bytes(), now])?;
    Ok(())
}

pub(crate) fn remove(tx: &mut Tx, entity: &str, family: Family, name: &str) -> Result<()> {
    let sql = "DELETE FROM entity_texts WHERE entity = ?1 AND family = ?2 AND name = ?3";
    tx.execute(sql, params![entity, family, name.as_bytes()])?;
    Ok(())
}

pub(crate) fn remove_older(tx: &mut Tx, entity: &str, family: Family, than: i64) -> Result<()> {
    let sql = "DELETE FROM entity_texts WHERE entity = ?1 AND family = ?2 AND created_at < ?3";
    tx.execute(sql, params![entity, family, than])?;
    Ok(())
}

/// The name of a managed policy's version.
pub(crate) fn version_name(number: u32) -> String {
    format!("v{number}")
}
