//! Table buckets.

use store::{Tx, params};
use uuid::Uuid;

use crate::{BucketName, Error, Result};

/// The identity of a table bucket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bucket {
    /// Tells a bucket from an earlier one of the same name.
    pub id: Uuid,
    pub account: String,
    pub region: String,
    pub name: String,
}

impl Bucket {
    pub(crate) fn new(account: String, region: String, name: String) -> Self {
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

pub(crate) fn find(tx: &mut Tx, account: &str, region: &str, name: &str) -> Result<Option<Bucket>> {
    let sql = "SELECT id FROM buckets WHERE account = ?1 AND region = ?2 AND name = ?3";
    let id = tx.value(sql, params![account, region, name.as_bytes()])?;
    Ok(id.map(|id| Bucket { id, account: account.into(), region: region.into(), name: name.into() }))
}

pub(crate) fn insert(tx: &mut Tx, bucket: &Bucket, now: i64) -> Result<()> {
    let sql = "INSERT INTO buckets (id, account, region, name, created_at) VALUES (?1, ?2, ?3, ?4, ?5)";
    match tx.execute(sql, params![bucket.id, bucket.account, bucket.region, bucket.name.as_bytes(), now]) {
        Ok(_) => Ok(()),
        Err(store::Error::Duplicate(_)) => {
            Err(Error::Exists(format!("Table bucket already exists: {}", bucket.name)))
        }
        Err(error) => Err(error.into()),
    }
}
