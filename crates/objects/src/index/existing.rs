//! What a request for a key finds there.

use store::{Row, Tx, params};
use uuid::Uuid;

use super::{get, trashed};
use crate::Object;
use crate::blobs::Located;
use crate::object::object_columns;

/// What a key holds, or held last.
#[derive(Debug, Clone, Default)]
pub struct Existing {
    pub current: Option<Object>,
    /// Only if there is no current object.
    pub trashed: Option<Object>,
    /// The current object's only blob, if that came along.
    pub(crate) located: Option<Located>,
}

impl Existing {
    /// On PostgreSQL this is one statement, which also brings what a read would ask for next.
    pub fn of(tx: &mut Tx, table: Uuid, key: &str) -> Result<Self, store::Error> {
        if !tx.is_remote() {
            let current = get(tx, table, key)?;
            let trashed = if current.is_none() { trashed(tx, table, key)? } else { None };
            return Ok(Self { current, trashed, located: None });
        }
        // The content of one blob is a byte, its id, and eight bytes of length.
        let sql = concat!(
            "SELECT ",
            object_columns!(),
            ", 1, id, wrapped_key, bytes FROM objects
            LEFT JOIN blobs ON id = substr(content, 2, 16) AND length(content) = 25 AND refs >= 0
            LEFT JOIN bodies ON blob = id WHERE table_id = ?1 AND key = ?2 UNION ALL (SELECT ",
            object_columns!(),
            ", 0, NULL, NULL, NULL FROM trash WHERE table_id = ?1 AND key = ?2 ORDER BY trashed_at DESC LIMIT 1)"
        );
        let found = tx.all(sql, params![table, key.as_bytes()], Self::from_row)?;
        Ok(found.into_iter().max_by_key(|it| it.current.is_some()).unwrap_or_default())
    }

    fn from_row(row: &mut Row) -> Result<Self, store::Error> {
        let object = Some(Object::from_row(row)?);
        if !row.take::<bool>()? {
            return Ok(Self { trashed: object, ..Self::default() });
        }
        let located = match row.take()? {
            Some(id) => Some(Located { id, wrapped_key: row.take()?, inline: row.take()? }),
            None => None,
        };
        Ok(Self { current: object, trashed: None, located })
    }
}
