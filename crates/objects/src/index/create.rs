//! Gives staged bytes a key.

use store::{Sent, Tx};
use uuid::Uuid;

use super::write_row;
use crate::blobs::{self, Naming};
use crate::object::object_columns;
use crate::rows::Shelf;
use crate::{Error, Object, Staged};

/// An object that has been sent to the store in the hope that its key is free.
#[must_use]
pub struct Creation {
    object: Object,
    inserted: Sent,
    naming: Naming,
}

impl Creation {
    /// After a failure the transaction must not commit. It is `taken` if the key holds an object.
    pub fn wait<E: From<Error>>(self, tx: &mut Tx, taken: impl FnOnce() -> E) -> Result<Object, E> {
        if self.inserted.count(tx).map_err(Error::from)? == 0 {
            return Err(taken());
        }
        self.naming.check(tx)?;
        Ok(self.object)
    }
}

/// Names `staged` without waiting.
pub fn send_create(
    tx: &mut Tx,
    table: Uuid,
    key: &str,
    staged: &Staged,
    now: i64,
) -> Result<Creation, Error> {
    let object = staged.to_object(now);
    let inserted = insert(tx, table, key, &object)?;
    Ok(Creation { object, inserted, naming: blobs::name(tx, (table, Shelf::Objects), staged)? })
}

/// Names `staged`, unless the key holds an object.
pub fn create(
    tx: &mut Tx,
    table: Uuid,
    key: &str,
    staged: &Staged,
    now: i64,
) -> Result<Option<Object>, Error> {
    Ok((create_missing(tx, table, [(key, staged)], now)? == 1).then(|| staged.to_object(now)))
}

/// Names each of `files` whose key is free, and counts them.
pub fn create_missing<'a>(
    tx: &mut Tx,
    table: Uuid,
    files: impl IntoIterator<Item = (&'a str, &'a Staged)>,
    now: i64,
) -> Result<usize, Error> {
    let (mut inserts, mut namings) = (Vec::new(), Vec::new());
    for (key, staged) in files {
        inserts.push((insert(tx, table, key, &staged.to_object(now))?, staged));
    }
    for (inserted, staged) in inserts {
        if inserted.count(tx)? == 1 {
            namings.push(blobs::name(tx, (table, Shelf::Objects), staged)?);
        }
    }
    let count = namings.len();
    namings.into_iter().try_for_each(|naming| naming.check(tx)).map(|()| count)
}

/// Adds a row, unless the key holds an object. It counts no blobs.
pub(super) fn insert(tx: &mut Tx, table: Uuid, key: &str, object: &Object) -> Result<Sent, store::Error> {
    let sql = concat!(
        "INSERT INTO objects (table_id, key, ",
        object_columns!(),
        ") VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO NOTHING"
    );
    write_row(tx, sql, table, key, object, &[])
}
