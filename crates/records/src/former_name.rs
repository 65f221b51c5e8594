//! Names that tables left in a rename through Glue.

use store::{Tx, params};
use uuid::Uuid;

use crate::{Result, Table, TableName};

/// Notes that `old` has left its name, and clears away the notes that have lapsed.
pub fn insert(tx: &mut Tx, old: &Table, renamed_by: &str, now: i64, lapses_at: i64) -> Result<()> {
    tx.execute(
        "DELETE FROM former_names WHERE bucket = ?1 AND lapses_at <= ?2",
        params![old.bucket.id, now],
    )?;
    let sql = "INSERT INTO former_names (bucket, namespace, name, table_id, renamed_by, lapses_at) \
               VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
    let (namespace, name) = (old.namespace.path(), old.name.as_bytes());
    tx.execute(sql, params![old.bucket.id, namespace.as_bytes(), name, old.id, renamed_by, lapses_at])?;
    Ok(())
}

/// Ends the note on a name that `holder` has taken.
pub fn forget(tx: &mut Tx, holder: &Table) -> Result<()> {
    let sql = "DELETE FROM former_names WHERE bucket = ?1 AND namespace = ?2 AND name = ?3";
    tx.execute(sql, params![holder.bucket.id, holder.namespace.path().as_bytes(), holder.name.as_bytes()])?;
    Ok(())
}

/// The principal who lately renamed a table away from `name`.
pub fn renamer(tx: &mut Tx, bucket: Uuid, name: &TableName, now: i64) -> Result<Option<String>> {
    let sql = "SELECT renamed_by FROM former_names \
               WHERE bucket = ?1 AND namespace = ?2 AND name = ?3 AND lapses_at > ?4";
    Ok(tx.value(sql, params![bucket, name.namespace.path().as_bytes(), name.name.as_bytes(), now])?)
}

/// Whether `principal` lately renamed the table.
pub fn was_renamed(tx: &mut Tx, table: &Table, principal: &str, now: i64) -> Result<bool> {
    let sql = "SELECT 1 FROM former_names \
               WHERE bucket = ?1 AND table_id = ?2 AND renamed_by = ?3 AND lapses_at > ?4 LIMIT 1";
    Ok(tx.exists(sql, params![table.bucket.id, table.id, principal, now])?)
}
