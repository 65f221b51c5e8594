//! Table buckets.

use store::{Tx, params};
use uuid::Uuid;

use crate::{BucketName, Error, Page, Paging, Result};

/// The identity of a table bucket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bucket {
    /// Tells a bucket from an earlier one of the same name.
    pub id: Uuid,
    pub account: String,
    pub region: String,
    pub name: String,
}

/// A table bucket that exists.
#[derive(Debug, Clone)]
pub struct BucketRecord {
    pub bucket: Bucket,
    pub created_at: i64,
}

impl Bucket {
    pub fn new(account: String, region: String, name: String) -> Self {
        Self { id: Uuid::new_v4(), account, region, name }
    }

    pub fn arn(&self) -> String {
        format!("arn:aws:s3tables:{}:{}:bucket/{}", self.region, self.account, self.name)
    }

    /// The name that means this bucket to any caller.
    pub fn full_name(&self) -> BucketName {
        let Self { account, region, name, .. } = self.clone();
        BucketName { account: Some(account), region: Some(region), name }
    }
}

pub fn find(tx: &mut Tx, account: &str, region: &str, name: &str) -> Result<Option<Bucket>> {
    if !is_comparable(account, region) {
        return Ok(None);
    }
    let sql = "SELECT id FROM buckets WHERE account = ?1 AND region = ?2 AND name = ?3";
    let id = tx.value(sql, params![account, region, name.as_bytes()])?;
    Ok(id.map(|id| Bucket { id, account: account.into(), region: region.into(), name: name.into() }))
}

pub fn insert(tx: &mut Tx, bucket: &Bucket, now: i64) -> Result<()> {
    let sql = "INSERT INTO buckets (id, account, region, name, created_at) VALUES (?1, ?2, ?3, ?4, ?5)";
    match tx.execute(sql, params![bucket.id, bucket.account, bucket.region, bucket.name.as_bytes(), now]) {
        Ok(_) => Ok(()),
        Err(store::Error::Duplicate(_)) => {
            Err(Error::Exists(format!("Table bucket already exists: {}", bucket.name)))
        }
        Err(error) => Err(error.into()),
    }
}

pub fn get(tx: &mut Tx, bucket: &Bucket) -> Result<BucketRecord> {
    fetch(tx, "SELECT created_at FROM buckets WHERE id = ?1", bucket)
}

/// Like [`get`], and keeps other writers of the bucket waiting until the transaction ends.
pub fn lock(tx: &mut Tx, bucket: &Bucket) -> Result<BucketRecord> {
    fetch(tx, "SELECT created_at FROM buckets WHERE id = ?1 FOR UPDATE", bucket)
}

fn fetch(tx: &mut Tx, sql: &str, bucket: &Bucket) -> Result<BucketRecord> {
    let created_at =
        tx.value(sql, params![bucket.id])?.ok_or_else(|| Error::NoBucket(bucket.name.clone()))?;
    Ok(BucketRecord { bucket: bucket.clone(), created_at })
}

pub fn list(tx: &mut Tx, account: &str, region: &str, paging: &Paging) -> Result<Page<BucketRecord>> {
    let sql = "SELECT id, name, created_at FROM buckets \
               WHERE account = ?1 AND region = ?2 AND name >= ?3 AND name < ?4 ORDER BY name LIMIT ?5";
    let span = paging.span("")?;
    let rows = tx.all(sql, params![account, region, span.from, span.to, span.rows], |row| {
        let bucket =
            Bucket { id: row.take()?, account: account.into(), region: region.into(), name: row.take()? };
        Ok(BucketRecord { bucket, created_at: row.take()? })
    })?;
    Ok(span.page(rows, |record| record.bucket.name.clone().into_bytes()))
}

/// Removes a bucket that nothing holds. Under the lock, nothing can come to hold it after the checks.
pub fn delete(tx: &mut Tx, bucket: &Bucket) -> Result<()> {
    lock(tx, bucket)?;
    for (sql, obstacle) in [
        ("SELECT 1 FROM namespaces WHERE bucket = ?1 LIMIT 1", "namespaces"),
        ("SELECT 1 FROM tables WHERE holds_bucket = ?1 LIMIT 1", "dropped tables that are not purged"),
    ] {
        if tx.exists(sql, params![bucket.id])? {
            return Err(Error::NotEmpty(format!(
                "Table bucket {} is not empty: it holds {obstacle}",
                bucket.name
            )));
        }
    }
    tx.execute("DELETE FROM buckets WHERE id = ?1", params![bucket.id])?;
    Ok(())
}

/// PostgreSQL refuses to compare text that holds a zero byte.
pub(crate) fn is_comparable(account: &str, region: &str) -> bool {
    !account.contains('\0') && !region.contains('\0')
}
