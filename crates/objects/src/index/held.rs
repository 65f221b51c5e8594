//! Looks up keys in bulk, wherever their bytes still are.

use std::collections::HashMap;
use std::sync::LazyLock;

use store::{Param, Row, Tx, Value, params};
use uuid::Uuid;

use super::trashed;
use crate::Object;
use crate::object::object_columns;

/// Keys in one query. A shorter batch is padded with nulls, so that one prepared statement serves all.
const BATCH: usize = 100;

static SELECT: LazyLock<String> = LazyLock::new(|| {
    let keys: Vec<_> = (2..BATCH + 2).map(|number| format!("?{number}")).collect();
    format!(
        "SELECT key, {} FROM objects WHERE table_id = ?1 AND key IN ({})",
        object_columns!(),
        keys.join(", ")
    )
});

/// The object under each key.
pub fn get_many(tx: &mut Tx, table: Uuid, keys: &[String]) -> Result<Vec<Option<Object>>, store::Error> {
    let (mut objects, mut asked) = (Vec::with_capacity(keys.len()), Vec::new());
    for batch in keys.chunks(BATCH) {
        let mut values = vec![table.value()];
        values.extend(batch.iter().map(|key| Value::Bytes(key.as_bytes())));
        values.resize(BATCH + 1, Value::Null);
        asked.push(tx.ask(&SELECT, &values, |row| Ok((row.take::<String>()?, Object::from_row(row)?)))?);
    }
    for (batch, rows) in keys.chunks(BATCH).zip(asked) {
        let found: HashMap<_, _> = rows.all(tx)?.into_iter().collect();
        objects.extend(batch.iter().map(|key| found.get(key).cloned()));
    }
    Ok(objects)
}

/// For each key, the object under it, or else the one that was trashed last.
pub fn held(tx: &mut Tx, table: Uuid, keys: &[String]) -> Result<Vec<Option<Object>>, store::Error> {
    let mut objects = get_many(tx, table, keys)?;
    for (key, object) in keys.iter().zip(&mut objects).filter(|(_, object)| object.is_none()) {
        *object = trashed(tx, table, key)?;
    }
    Ok(objects)
}

/// Like [`page`](super::page), of the trash: for each key, the object that a restore would bring back.
pub fn trash_page(
    tx: &mut Tx,
    table: Uuid,
    after: &str,
    limit: usize,
) -> Result<Vec<(String, Object)>, store::Error> {
    let sql = "SELECT DISTINCT key FROM trash WHERE table_id = ?1 AND key > ?2 ORDER BY key LIMIT ?3";
    let mut page = Vec::new();
    for key in tx.all(sql, params![table, after.as_bytes(), limit], Row::take::<String>)? {
        page.extend(trashed(tx, table, &key)?.map(|object| (key, object)));
    }
    Ok(page)
}
