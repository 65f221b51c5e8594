//! Counts the references to each blob, in the transactions that make and drop them.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use store::{Sent, Tx, params};
use uuid::Uuid;

use crate::content::Content;
use crate::rows::Shelf;
use crate::{Error, Staged, usage};

/// A blob that was just encrypted.
#[derive(Debug, Clone)]
pub(crate) struct NewBlob {
    pub(crate) id: Uuid,
    pub(crate) wrapped_key: Bytes,
    pub(crate) place: Place,
}

/// Where a new blob's stored form is.
#[derive(Debug, Clone)]
pub(crate) enum Place {
    /// Here, until a transaction puts it in the store.
    Inline(Bytes),
    /// In the storage, and synced.
    Storage { _pin: Arc<Pin> },
}

/// A blob's wrapped key and, if it is inline, its stored form.
#[derive(Debug, Clone)]
pub(crate) struct Located {
    pub(crate) id: Uuid,
    pub(crate) wrapped_key: Bytes,
    pub(crate) inline: Option<Bytes>,
}

impl NewBlob {
    pub(crate) fn locate(&self) -> Located {
        let inline = match &self.place {
            Place::Inline(stored) => Some(stored.clone()),
            Place::Storage { .. } => None,
        };
        Located { id: self.id, wrapped_key: self.wrapped_key.clone(), inline }
    }
}

pub(crate) fn locate(tx: &mut Tx, id: Uuid) -> Result<Located, Error> {
    let sql =
        "SELECT wrapped_key, bytes FROM blobs LEFT JOIN bodies ON blob = id WHERE id = ?1 AND refs >= 0";
    let found =
        tx.one(sql, params![id], |row| Ok(Located { id, wrapped_key: row.take()?, inline: row.take()? }));
    Ok(found?.ok_or(blob::Error::Missing(id))?)
}

/// References that have been sent, and are yet to be checked.
#[must_use]
pub(crate) struct Naming(Vec<(Uuid, Sent)>);

impl Naming {
    /// Fails if reclaim has claimed one of the blobs.
    pub(crate) fn check(self, tx: &mut Tx) -> Result<(), Error> {
        self.0
            .into_iter()
            .try_for_each(|(id, sent)| if sent.count(tx)? == 0 { Err(Error::Reclaimed(id)) } else { Ok(()) })
    }
}

/// Adds a reference to each blob of `staged`, for a new row on a shelf of `table`.
pub(crate) fn name(tx: &mut Tx, (table, shelf): (Uuid, Shelf), staged: &Staged) -> Result<Naming, Error> {
    usage::moved(tx, table, &staged.content, None, Some(shelf));
    let mut counted = Vec::new();
    if let Some(new) = &staged.new_blob {
        let sql = "INSERT INTO blobs (id, refs, wrapped_key) VALUES (?1, 1, ?2) \
                   ON CONFLICT (id) DO UPDATE SET refs = blobs.refs + 1 WHERE blobs.refs >= 0";
        counted.push((new.id, tx.send(sql, params![new.id, new.wrapped_key])?));
        if let Place::Inline(stored) = &new.place {
            tx.send(
                "INSERT INTO bodies (blob, bytes) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                params![new.id, stored],
            )?;
        }
    }
    let new = staged.new_blob.as_ref().map(|new| new.id);
    for extent in staged.content.extents.iter().filter(|extent| Some(extent.blob) != new) {
        let sql = "UPDATE blobs SET refs = refs + 1 WHERE id = ?1 AND refs >= 0";
        counted.push((extent.blob, tx.send(sql, params![extent.blob])?));
    }
    Ok(Naming(counted))
}

/// Drops a reference to each blob of `content`.
pub(crate) fn release(tx: &mut Tx, content: &Content, now: i64) -> Result<(), store::Error> {
    for extent in &content.extents {
        let sql =
            "UPDATE blobs SET refs = refs - 1, released_at = ?2, length = ?3 WHERE id = ?1 AND refs > 0";
        tx.send(sql, params![extent.blob, now, extent.len])?;
    }
    Ok(())
}

/// Runs a `DELETE` from a shelf of `table` that returns `content`, drops the references of the rows that went, and
/// counts them.
pub(crate) fn delete_naming(
    tx: &mut Tx,
    (table, shelf): (Uuid, Shelf),
    sql: &str,
    params: &[store::Value],
    now: i64,
) -> Result<u64, store::Error> {
    let contents: Vec<Content> = tx.all(sql, params, store::Row::take)?;
    for content in &contents {
        release(tx, content, now)?;
        usage::moved(tx, table, content, Some(shelf), None);
    }
    Ok(contents.len() as u64)
}

/// The blobs that this process is writing or is about to name. Its own sweep passes them over, so
/// that a slow upload does not depend on the grace period.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pins(Arc<Mutex<HashSet<Uuid>>>);

impl Pins {
    pub(crate) fn pin(&self, id: Uuid) -> Pin {
        self.0.lock().insert(id);
        Pin { pins: self.clone(), id }
    }

    pub(crate) fn holds(&self, id: Uuid) -> bool {
        self.0.lock().contains(&id)
    }
}

#[derive(Debug)]
pub(crate) struct Pin {
    pins: Pins,
    id: Uuid,
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.pins.0.lock().remove(&self.id);
    }
}
