//! Namespaces.

use store::{Row, Tx, params};
use uuid::Uuid;

use super::attributes;
use crate::{Bucket, Error, Namespace, Page, Paging, Result};

/// A namespace that exists.
#[derive(Debug, Clone)]
pub struct NamespaceRecord {
    pub id: Uuid,
    pub namespace: Namespace,
    pub created_at: i64,
    pub created_by: String,
}

macro_rules! select {
    ($rest:literal) => {
        concat!("SELECT id, path, created_at, created_by FROM namespaces WHERE bucket = ?1 AND ", $rest)
    };
}

fn read(row: &mut Row) -> Result<NamespaceRecord, store::Error> {
    let (id, path): (Uuid, String) = (row.take()?, row.take()?);
    let namespace = Namespace::from_path(&path);
    Ok(NamespaceRecord { id, namespace, created_at: row.take()?, created_by: row.take()? })
}

pub fn get(tx: &mut Tx, bucket: Uuid, namespace: &Namespace) -> Result<NamespaceRecord> {
    fetch(tx, select!("path = ?2"), bucket, namespace)
}

/// Like [`get`], and keeps other writers of the namespace waiting until the transaction ends.
pub fn lock(tx: &mut Tx, bucket: Uuid, namespace: &Namespace) -> Result<NamespaceRecord> {
    fetch(tx, select!("path = ?2 FOR UPDATE"), bucket, namespace)
}

fn fetch(tx: &mut Tx, sql: &str, bucket: Uuid, namespace: &Namespace) -> Result<NamespaceRecord> {
    let found = tx.one(sql, params![bucket, namespace.path().as_bytes()], read)?;
    found.ok_or_else(|| Error::NoNamespace(namespace.to_string()))
}

/// The namespaces directly inside `parent`, or at the top if that has no levels.
pub fn children(
    tx: &mut Tx,
    bucket: Uuid,
    parent: &Namespace,
    paging: &Paging,
) -> Result<Page<NamespaceRecord>> {
    let path = parent.path();
    let span = if parent.0.is_empty() {
        paging.span("")?
    } else {
        get(tx, bucket, parent)?;
        paging.span(&format!("{path}\u{1f}"))?
    };
    let sql = select!("COALESCE(length(parent), 0) = ?5 AND path >= ?2 AND path < ?3 ORDER BY path LIMIT ?4");
    let rows = tx.all(sql, params![bucket, span.from, span.to, span.rows, path.len()], read)?;
    Ok(span.page(rows, |record| record.namespace.path().into_bytes()))
}

/// Makes the namespace and whichever of those around it are missing. Gives its id, unless it existed.
pub fn ensure(
    tx: &mut Tx,
    bucket: &Bucket,
    namespace: &Namespace,
    principal: &str,
    now: i64,
) -> Result<Option<Uuid>> {
    let parent = namespace.parent();
    if let Some(parent) = &parent {
        ensure(tx, bucket, parent, principal, now)?;
    }
    let sql = "INSERT INTO namespaces (bucket, path, parent, id, created_at, created_by) \
               VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
    let (id, parent) = (Uuid::new_v4(), parent.map(|parent| parent.path().into_bytes()));
    match tx.execute(sql, params![bucket.id, namespace.path().as_bytes(), parent, id, now, principal]) {
        Ok(rows) => Ok((rows == 1).then_some(id)),
        Err(store::Error::Reference(_)) if parent.is_none() => Err(Error::NoBucket(bucket.name.clone())),
        Err(error) => Err(error.into()),
    }
}

/// Removes a namespace that holds nothing, with its properties.
pub fn delete(tx: &mut Tx, bucket: Uuid, namespace: &Namespace) -> Result<()> {
    let sql = "DELETE FROM namespaces WHERE bucket = ?1 AND path = ?2 RETURNING id";
    match tx.value(sql, params![bucket, namespace.path().as_bytes()]) {
        Ok(id) => attributes::clear(tx, id.ok_or_else(|| Error::NoNamespace(namespace.to_string()))?),
        Err(store::Error::Reference(_)) => Err(Error::NotEmpty(format!(
            "Namespace {namespace} is not empty: it holds tables, views or namespaces"
        ))),
        Err(error) => Err(error.into()),
    }
}
