//! What a database records about itself, its storage and its master key.

use store::{Tx, params};

pub(crate) const IDENTITY: &str = "identity";
pub(crate) const KEY_PROOF: &str = "master-key-proof";
/// The master keys from before each rotation, encrypted under the current one.
pub(crate) const RETIRED_KEYS: &str = "retired-keys";
/// Set once a storage carries the database's identity. From then on no other storage is given it.
pub(crate) const STORAGE_MARKED: &str = "storage-marked";
/// Set once every table's stored bytes are counted.
pub(crate) const SPACE_COUNTED: &str = "space-counted";

pub(crate) fn get(tx: &mut Tx, name: &str) -> Result<Option<Vec<u8>>, store::Error> {
    tx.value("SELECT value FROM meta WHERE name = ?1", params![name])
}

pub(crate) fn set(tx: &mut Tx, name: &str, value: &[u8]) -> Result<(), store::Error> {
    let sql = "INSERT INTO meta (name, value) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
    tx.execute(sql, params![name, value]).map(drop)
}

/// Records a fact unless there is one of that name, and says whether it did.
pub(crate) fn claim(tx: &mut Tx, name: &str, value: &[u8]) -> Result<bool, store::Error> {
    Ok(tx.execute(
        "INSERT INTO meta (name, value) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
        params![name, value],
    )? == 1)
}

/// The same, and returns the one that stands.
pub(crate) fn settle(tx: &mut Tx, name: &str, value: &[u8]) -> Result<Vec<u8>, store::Error> {
    claim(tx, name, value)?;
    Ok(get(tx, name)?.unwrap_or_default())
}

/// Tells one master key from another, and reveals nothing of it.
pub(crate) fn proof(master: &blob::MasterKey) -> [u8; 32] {
    master.derive("floeberg master key proof v1")
}
