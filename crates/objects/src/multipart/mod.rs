//! Multipart uploads. Every function runs inside the caller's transaction.
//!
//! Whatever changes an upload's parts writes the upload's row first, so those changes take turns.

mod assemble;

pub use assemble::{Completion, ListedPart, assemble};
use store::{Row, Tx, params};
use uuid::Uuid;

use crate::content::Content;
use crate::rows::Shelf;
use crate::{Algorithm, Checksum, Error, Headers, Refusal, Staged, blobs};

/// The highest part number, as on AWS.
pub const MAX_PARTS: u32 = 10_000;

/// An upload in progress.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Upload {
    /// Also the version of the object that it completes to.
    pub id: Uuid,
    pub key: String,
    pub headers: Headers,
    /// The algorithm that its creator named.
    pub algorithm: Option<Algorithm>,
    /// Whether the object's checksum is one of its parts' checksums, and not of its bytes.
    pub composite: bool,
    pub created_at: i64,
}

impl Upload {
    /// The algorithm of the checksum that the object will have, which every part needs too.
    pub fn kept_algorithm(&self) -> Algorithm {
        self.algorithm.unwrap_or(Algorithm::DEFAULT)
    }

    fn from_row(row: &mut Row) -> Result<Self, store::Error> {
        Ok(Self {
            id: row.take()?,
            key: row.take()?,
            headers: row.take()?,
            algorithm: row.take::<Option<String>>()?.as_deref().and_then(Algorithm::named),
            composite: row.take()?,
            created_at: row.take()?,
        })
    }
}

/// A part that has been uploaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    pub number: u32,
    pub etag: String,
    pub modified_at: i64,
    pub checksums: Vec<Checksum>,
    content: Content,
}

impl Part {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.content.len()
    }
}

/// Starts an upload.
pub fn create(tx: &mut Tx, table: Uuid, upload: &Upload) -> Result<(), store::Error> {
    let sql = "INSERT INTO uploads (id, table_id, key, headers, algorithm, composite, created_at, touched_at)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)";
    let Upload { id, key, headers, algorithm, composite, created_at } = upload;
    let algorithm = algorithm.map(Algorithm::name);
    tx.execute(sql, params![id, table, key.as_bytes(), headers.encode(), algorithm, composite, created_at])
        .map(drop)
}

/// An upload, which is found only through its own table and key.
pub fn get(tx: &mut Tx, table: Uuid, key: &str, id: Uuid) -> Result<Option<Upload>, store::Error> {
    let sql = "SELECT id, key, headers, algorithm, composite, created_at FROM uploads
        WHERE id = ?1 AND table_id = ?2 AND key = ?3";
    tx.one(sql, params![id, table, key.as_bytes()], Upload::from_row)
}

/// Up to `limit` uploads of keys that start with `prefix`, in order from the first after `after`.
pub fn list(
    tx: &mut Tx,
    table: Uuid,
    prefix: &str,
    after: (&str, Uuid),
    limit: usize,
) -> Result<Vec<Upload>, store::Error> {
    let sql = "SELECT id, key, headers, algorithm, composite, created_at FROM uploads
        WHERE table_id = ?1 AND key >= ?2 AND key < ?3 AND (key, id) > (?4, ?5) ORDER BY key, id LIMIT ?6";
    let end = [prefix.as_bytes(), &[u8::MAX]].concat();
    tx.all(sql, params![table, prefix.as_bytes(), end, after.0.as_bytes(), after.1, limit], Upload::from_row)
}

/// Adds a part, in place of any with its number.
pub fn put_part(tx: &mut Tx, upload: Uuid, number: u32, staged: &Staged, now: i64) -> Result<Part, Error> {
    let parts = (touch(tx, upload, now)?.ok_or(Refusal::NoSuchUpload)?, Shelf::Parts);
    let replaced = "DELETE FROM parts WHERE upload = ?1 AND number = ?2 RETURNING content";
    blobs::delete_naming(tx, parts, replaced, params![upload, number], now)?;
    let Staged { etag, checksums, content, .. } = staged.clone();
    let encoded = checksums.iter().map(Checksum::encode).collect::<Vec<_>>().join(" ");
    let sql = "INSERT INTO parts (upload, number, etag, modified_at, checksums, content)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
    tx.execute(sql, params![upload, number, etag, now, encoded, content.encode()])?;
    blobs::name(tx, parts, staged)?.check(tx)?;
    Ok(Part { number, etag, modified_at: now, checksums, content })
}

/// Up to `limit` parts, in order from the first whose number is above `after`.
pub fn parts(tx: &mut Tx, upload: Uuid, after: u32, limit: u32) -> Result<Vec<Part>, store::Error> {
    let sql = "SELECT number, etag, modified_at, checksums, content FROM parts
        WHERE upload = ?1 AND number > ?2 ORDER BY number LIMIT ?3";
    tx.all(sql, params![upload, after, limit], |row| {
        Ok(Part {
            number: row.take()?,
            etag: row.take()?,
            modified_at: row.take()?,
            checksums: row.take::<String>()?.split(' ').filter_map(Checksum::decode).collect(),
            content: row.take()?,
        })
    })
}

/// Ends an upload and drops its parts, and says whether it was still there. To complete it, name what
/// [`assemble`] gave in the same transaction.
pub fn close(tx: &mut Tx, upload: Uuid, now: i64) -> Result<bool, store::Error> {
    let Some(table) = touch(tx, upload, now)? else { return Ok(false) };
    let sql = "DELETE FROM parts WHERE upload = ?1 RETURNING content";
    blobs::delete_naming(tx, (table, Shelf::Parts), sql, params![upload], now)?;
    tx.execute("DELETE FROM uploads WHERE id = ?1", params![upload])?;
    Ok(true)
}

/// Ends up to `limit` uploads that have had no part since `cutoff`, and counts them.
pub fn close_idle(tx: &mut Tx, cutoff: i64, limit: usize, now: i64) -> Result<u64, store::Error> {
    let sql = "SELECT id FROM uploads WHERE touched_at <= ?1 LIMIT ?2 FOR UPDATE";
    let idle = tx.all(sql, params![cutoff, limit], Row::take)?;
    close_all(tx, &idle, now)
}

pub(crate) fn purge(tx: &mut Tx, table: Uuid, limit: usize, now: i64) -> Result<u64, store::Error> {
    let uploads =
        tx.all("SELECT id FROM uploads WHERE table_id = ?1 LIMIT ?2", params![table, limit], Row::take)?;
    close_all(tx, &uploads, now)
}

fn close_all(tx: &mut Tx, uploads: &[Uuid], now: i64) -> Result<u64, store::Error> {
    uploads.iter().map(|upload| close(tx, *upload, now).map(u64::from)).sum()
}

/// Gives the upload's table, if the upload is still there.
fn touch(tx: &mut Tx, upload: Uuid, now: i64) -> Result<Option<Uuid>, store::Error> {
    tx.value("UPDATE uploads SET touched_at = ?2 WHERE id = ?1 RETURNING table_id", params![upload, now])
}
