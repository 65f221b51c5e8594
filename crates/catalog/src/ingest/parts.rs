//! A load sends its rows in parts, which are then committed together. Until then they are files that expire.

use std::time::Duration;

use formats::Payload;
use objects::{UNREAD, index};
use records::table;
use store::Tx;
use uuid::Uuid;

use super::decode::Outcome;
use super::{Batch, Ingest, checked_key};
use crate::swap::until_fresh;
use crate::{Caller, Error, Kind, Result, TableName};

const MAX_PARTS: u32 = 100_000;
const LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// One part of a load.
#[derive(Debug, Clone)]
pub struct Part {
    pub load: Uuid,
    /// From 0.
    pub number: u32,
    /// The ids of the key's fields, if the rows are upserts.
    pub key: Vec<i32>,
}

fn key(load: Uuid, number: u32) -> String {
    format!("_loads/{load}/{number:06}")
}

/// All parts of a load, which must have `count`.
pub(crate) fn all(tx: &mut Tx, table: Uuid, load: Uuid, count: u32) -> Result<Vec<Batch>> {
    let found = index::page(tx, table, &format!("_loads/{load}/"), count.min(MAX_PARTS) as usize)?;
    if !found.iter().map(|(own, _)| own.clone()).eq((0..count).map(|number| key(load, number))) {
        return Err(Error::NotFound(format!(
            "The load {load} does not have {count} parts: was it committed already?"
        )));
    }
    Ok(found.into_iter().map(|(key, object)| Batch { key, object }).collect())
}

/// Removes the parts of a load, and counts them.
pub(crate) fn remove(tx: &mut Tx, table: Uuid, load: Uuid, now: i64) -> Result<u64> {
    Ok(index::remove_range(tx, table, [&key(load, 0), &key(load, MAX_PARTS)], now)?)
}

impl Ingest {
    /// Stores a part of a load, in place of any with its number, and counts its rows.
    pub async fn put_part(
        &self,
        caller: &Caller,
        name: &TableName,
        part: Part,
        payload: Payload,
    ) -> Result<u64> {
        if part.number >= MAX_PARTS {
            return Err(Error::TooLarge(format!("A load has at most {MAX_PARTS} parts")));
        }
        let (table, metadata) = until_fresh(|| async {
            let table = self.resolver.table_to_write(caller, name, Kind::Iceberg).await?;
            Ok((table.clone(), self.metadata(&table).await?))
        })
        .await?;
        let ids = if part.key.is_empty() { part.key } else { checked_key(&metadata, part.key)? };
        let decoded = match self.decoder.decode(&table, &metadata, ids, &payload).await? {
            Outcome::Decoded(decoded) => decoded,
            Outcome::NewColumn(cause) => return Err(Error::Invalid(cause)),
        };
        let (rows, (staged, _charge)) = (decoded.rows, self.stage(&table, decoded).await?);
        let (id, key, now, until) =
            (table.id, key(part.load, part.number), self.clock.now(), self.clock.after(LIFETIME));
        let name = move |tx: &mut Tx| {
            table::keep(tx, id)?;
            index::retire(tx, id, &key, now)?;
            index::create(tx, id, &key, &staged, now)?
                .ok_or_else(|| Error::Conflict("The part is being sent twice".into()))?;
            Ok(index::expire_at(tx, id, &key, until).map(|()| rows)?)
        };
        self.store.write(name).await
    }

    /// Gives up a load, and frees its space.
    pub async fn abort_load(&self, caller: &Caller, name: &TableName, load: Uuid) -> Result<()> {
        let id = self.resolver.table_to_write(caller, name, Kind::Iceberg).await?.id;
        self.store.write(move |tx| remove(tx, id, load, UNREAD)).await?;
        Ok(self.objects.reclaim_unread(self.clock.now()).await?)
    }
}
