//! The way to a table for the row engine, when it works for a request and not for upkeep.

use std::sync::Arc;

use access::Permit;
use objects::UNREAD;
use records::table;
use store::Tx;
use uuid::Uuid;

use super::{Lease, MaintenanceQueue};
use crate::copies::Step;
use crate::ingest::{Batch, Taken, channel, parts};
use crate::{Caller, Error, Kind, Reservation, Result, TableName};

/// Where the rows of a commit come from.
#[derive(Debug, Clone)]
pub enum Origin {
    /// The table has them already.
    Upkeep,
    Backlog(Taken),
    /// A load, and its number of parts.
    Load(Uuid, usize),
    /// The source of a restricted mirror.
    Mirror(Arc<Step>),
}

impl Origin {
    /// Removes the stored rows, and fails unless all are there, so that they land once.
    pub(super) fn use_up(&self, tx: &mut Tx, table: Uuid, now: i64) -> Result<()> {
        match self {
            Self::Upkeep => Ok(()),
            Self::Mirror(step) => step.note(tx, now),
            Self::Backlog(taken) => channel::take(tx, table, taken, now),
            Self::Load(load, count) if parts::remove(tx, table, *load, UNREAD)? == *count as u64 => Ok(()),
            Self::Load(load, _) => {
                Err(Error::Conflict(format!("The parts of the load {load} changed meanwhile")))
            }
        }
    }
}

/// A table whose rows a caller may read, and the memory for that.
pub struct Reader {
    pub lease: Lease,
    pub reservation: Reservation,
}

impl MaintenanceQueue {
    /// A table, and up to `limit` of the batches that wait for it.
    pub async fn open_backlog(self: &Arc<Self>, id: Uuid, limit: usize) -> Result<(Lease, Vec<Batch>)> {
        let find =
            move |tx: &mut Tx| Ok::<_, Error>((table::by_id(tx, id)?, channel::batches(tx, id, limit)?));
        let (record, batches) = self.store.scan(find).await?;
        Ok((
            self.for_rows(Permit::for_server(record.ok_or_else(|| Error::NoTable(id.to_string()))?)),
            batches,
        ))
    }

    /// A table that the caller may write, and the `count` parts of a load. Rows that were sent before go first.
    pub async fn open_load(
        self: &Arc<Self>,
        caller: &Caller,
        name: &TableName,
        load: Uuid,
        count: u32,
    ) -> Result<(Lease, Vec<Batch>)> {
        let table =
            self.backlog.flushed(self.resolver.table_to_write(caller, name, Kind::Iceberg).await?).await?;
        let id = table.id;
        Ok((self.for_rows(table), self.store.scan(move |tx| parts::all(tx, id, load, count)).await?))
    }

    /// The source and the restricted mirror of a step.
    pub fn open_step(self: &Arc<Self>, step: &Step) -> [Lease; 2] {
        [self.for_rows(step.source.clone()), self.for_rewrite(step.mirror.clone())]
    }

    /// A table that the caller may read, brought up to date, and so many bytes of `memory`.
    pub async fn open_rows(
        self: &Arc<Self>,
        caller: &Caller,
        name: &TableName,
        memory: u64,
    ) -> Result<Reader> {
        let table = self.latest.of(self.resolver.table_to_read(caller, name, Kind::Iceberg).await?).await?;
        if table.document.is_none() {
            return Err(Error::Invalid(format!("Table {name} has no metadata yet")));
        }
        Ok(Reader {
            reservation: self.memory.reserve_plan(&table, memory).await?,
            lease: self.for_rows(table),
        })
    }
}

impl Lease {
    /// Uses up the rows of `origin`, which turned out to change nothing.
    pub async fn pass_over(&self, origin: Origin) -> Result<()> {
        let (table, now) = (self.table, self.now());
        self.maintenance.store.write(move |tx| origin.use_up(tx, table, now)).await
    }
}
