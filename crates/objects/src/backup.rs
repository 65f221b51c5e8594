//! What a backup needs to know of blobs and of the database's identity. Nothing here copies anything.

use std::collections::{HashMap, HashSet};

use blob::{KeyRing, MasterKey};
use store::{Row, Tx, params};
use uuid::Uuid;

use crate::facts::{self, IDENTITY, KEY_PROOF, RETIRED_KEYS};
use crate::rows::{Shelf, for_each_row};
use crate::{Error, rotate};

/// The table with a row for each blob. Its key is the blob's id.
pub const BLOBS_TABLE: &str = "blobs";
/// The table of the blobs that the database holds. Its columns are the blob's id and its stored bytes.
pub const BODIES_TABLE: &str = "bodies";
/// The identity of the database that this one is a copy of, through any number of restores.
const LINEAGE: &str = "lineage";
const PAGE: usize = 1024;
/// A body may have a megabyte.
const BODY_PAGE: usize = 64;

/// A blob that is named, or may be named again.
#[derive(Debug, Clone)]
pub struct Blob {
    pub id: Uuid,
    pub wrapped_key: Vec<u8>,
    /// Its stored bytes, if the database holds them.
    pub body: Option<Vec<u8>>,
}

impl Blob {
    fn from_row(row: &mut Row) -> Result<Self, store::Error> {
        Ok(Self { id: row.take()?, wrapped_key: row.take()?, body: row.take()? })
    }
}

/// The blob `id`, unless reclaim has claimed it.
pub fn blob(tx: &mut Tx, id: Uuid) -> Result<Option<Blob>, store::Error> {
    let sql =
        "SELECT id, wrapped_key, bytes FROM blobs LEFT JOIN bodies ON blob = id WHERE id = ?1 AND refs >= 0";
    tx.one(sql, params![id], Blob::from_row)
}

/// The blob `id`, if it is in the storage and reclaim has not claimed it.
pub fn stored_blob(tx: &mut Tx, id: Uuid) -> Result<Option<Blob>, store::Error> {
    let sql = "SELECT id, wrapped_key, NULL FROM blobs WHERE id = ?1 AND refs >= 0
        AND NOT EXISTS (SELECT 1 FROM bodies WHERE blob = id)";
    tx.one(sql, params![id], Blob::from_row)
}

/// The next page of the blobs in the storage, in the order of their ids.
pub fn stored_blobs(tx: &mut Tx, after: Uuid) -> Result<Vec<Blob>, store::Error> {
    let sql = "SELECT id, wrapped_key, NULL FROM blobs WHERE id > ?1 AND refs >= 0
        AND NOT EXISTS (SELECT 1 FROM bodies WHERE blob = id) ORDER BY id LIMIT ?2";
    tx.all(sql, params![after, PAGE], Blob::from_row)
}

/// The next page of the blobs in the database. One whose row is lost has an empty key, which opens nothing.
pub fn small_blobs(tx: &mut Tx, after: Uuid) -> Result<Vec<Blob>, store::Error> {
    let sql = "SELECT blob, COALESCE(wrapped_key, ?3), bytes FROM bodies LEFT JOIN blobs ON id = blob
        WHERE blob > ?1 ORDER BY blob LIMIT ?2";
    tx.all(sql, params![after, BODY_PAGE, b""], Blob::from_row)
}

/// The next page of the ids of all blobs that have a name.
pub fn named_blobs(tx: &mut Tx, after: Uuid) -> Result<Vec<Uuid>, store::Error> {
    tx.all(
        "SELECT id FROM blobs WHERE id > ?1 AND refs > 0 ORDER BY id LIMIT ?2",
        params![after, PAGE],
        Row::take,
    )
}

/// Puts back the stored bytes of a blob that the database holds.
pub fn replace_body(tx: &mut Tx, id: Uuid, body: &[u8]) -> Result<(), store::Error> {
    tx.execute("UPDATE bodies SET bytes = ?2 WHERE blob = ?1", params![id, body]).map(drop)
}

/// An object, or an upload, that needs a blob.
#[derive(Debug, Clone)]
pub struct Holder {
    pub blob: Uuid,
    pub table: Uuid,
    pub key: String,
    /// Empty, or a phrase such as " (in the trash)".
    pub note: &'static str,
}

/// Whatever names one of `blobs`.
pub fn holders(tx: &mut Tx, blobs: &HashSet<Uuid>) -> Result<Vec<Holder>, store::Error> {
    let mut found = Vec::new();
    for_each_use(tx, blobs, |holder, _| found.push(holder)).map(|()| found)
}

/// The stored length of each of `blobs` that has a name.
pub fn stored_lengths(tx: &mut Tx, blobs: &HashSet<Uuid>) -> Result<HashMap<Uuid, u64>, store::Error> {
    let mut found = HashMap::new();
    for_each_use(tx, blobs, |holder, len| found.extend([(holder.blob, blob::stored_len(len))]))
        .map(|()| found)
}

/// Visits each use of one of `blobs`, with its plaintext's length. No index leads there, so this reads every object's row.
fn for_each_use(
    tx: &mut Tx,
    blobs: &HashSet<Uuid>,
    mut visit: impl FnMut(Holder, u64),
) -> Result<(), store::Error> {
    if blobs.is_empty() {
        return Ok(());
    }
    for_each_row(tx, |shelf, table, key, content| {
        let note = match shelf {
            Shelf::Objects => "",
            Shelf::Trash => " (in the trash)",
            Shelf::Parts => " (being uploaded)",
        };
        for extent in content.extents.iter().filter(|extent| blobs.contains(&extent.blob)) {
            visit(
                Holder { blob: extent.blob, table, key: String::from_utf8_lossy(key).into(), note },
                extent.len,
            );
        }
    })
}

/// Keeps reclaim from freeing blobs until `until`, or if that has passed, ends the hold `id`.
pub fn hold_blobs(tx: &mut Tx, id: Uuid, until: i64, now: i64) -> Result<(), store::Error> {
    facts::set(tx, &format!("backup-{id}"), &until.to_be_bytes())?;
    end_holds(tx, now)
}

/// Whether a backup is running. A hold's value is its end, which sorts as bytes.
pub(crate) fn is_held(tx: &mut Tx, now: i64) -> Result<bool, store::Error> {
    tx.exists("SELECT 1 FROM meta WHERE name LIKE 'backup-%' AND value > ?1", params![now.to_be_bytes()])
}

fn end_holds(tx: &mut Tx, now: i64) -> Result<(), store::Error> {
    let sql = "DELETE FROM meta WHERE name LIKE 'backup-%' AND value <= ?1";
    tx.execute(sql, params![now.to_be_bytes()]).map(drop)
}

/// What ties the database to its storage.
pub fn identity(tx: &mut Tx) -> Result<String, store::Error> {
    Ok(String::from_utf8_lossy(&facts::get(tx, IDENTITY)?.unwrap_or_default()).into())
}

/// What a database has in common with all copies of it, and with no other.
pub fn lineage(tx: &mut Tx) -> Result<String, store::Error> {
    facts::get(tx, LINEAGE)?
        .map_or_else(|| identity(tx), |lineage| Ok(String::from_utf8_lossy(&lineage).into()))
}

/// The master keys from before each rotation, oldest first. Refuses a `master` that is not the database's.
pub fn retired_keys(tx: &mut Tx, master: &MasterKey) -> Result<Vec<MasterKey>, Error> {
    if facts::get(tx, KEY_PROOF)?.is_none_or(|proof| proof != facts::proof(master)) {
        return Err(Error::ForeignKey);
    }
    rotate::retired_keys(master, facts::get(tx, RETIRED_KEYS)?)
}

/// Makes restored records a database of their own, so that it can never be started on the original's storage. They
/// get the key `master`, even if they are from before the rotation to it.
pub fn adopt(tx: &mut Tx, identity: &str, master: &MasterKey, retired: &[MasterKey]) -> Result<(), Error> {
    let lineage = lineage(tx)?;
    facts::set(tx, LINEAGE, lineage.as_bytes())?;
    facts::set(tx, IDENTITY, identity.as_bytes())?;
    facts::set(tx, KEY_PROOF, &facts::proof(master))?;
    if !retired.is_empty() {
        facts::set(tx, RETIRED_KEYS, &KeyRing::new(master)?.seal_masters(retired)?)?;
    }
    Ok(end_holds(tx, i64::MAX)?)
}
