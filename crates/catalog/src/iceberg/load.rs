//! Loading an Iceberg table.

use access::Permit;
use bytes::Bytes;
use metadata::TableMetadata;
use records::audit;

use crate::documents::offload;
use crate::maintenance::queue;
use crate::properties::{Defaults, MAX_SNAPSHOTS};
use crate::swap::until_fresh;
use crate::{Caller, IcebergTables, Kind, Loaded, Result, Table, TableName};

/// How many of the newest snapshots [`History::Brief`] leaves whole.
const WHOLE_SNAPSHOTS: usize = 100;

/// How much of a table's history a load gives.
#[derive(Debug, Clone, Copy, Default)]
pub enum History {
    #[default]
    Whole,
    /// Every snapshot. If the table's history has a cap, the older ones come without the counters of their summaries.
    Brief,
    /// The snapshots that a branch or tag points at.
    Referenced,
}

/// How to load a table.
#[derive(Debug, Clone, Default)]
pub struct Load {
    pub history: History,
    /// The [`Loaded::tag`] of each version that the caller holds.
    pub known: Vec<String>,
}

impl IcebergTables {
    /// Loads an Iceberg table, once the rows that wait for it are committed or, if it is a mirror, once it has caught
    /// up. If the caller holds it already, [`Loaded::json`] is empty.
    pub async fn load_table(&self, caller: &Caller, name: &TableName, how: &Load) -> Result<Loaded> {
        until_fresh(|| async {
            let (mut table, waiting) = self.resolver.table_and_backlog(caller, name, Kind::Iceberg).await?;
            if let Some(last) = waiting {
                Box::pin(self.backlog.flush_through(table.id, last)).await?;
            }
            if self.writers.wait_for_pause(table.id).await || waiting.is_some() {
                table = Box::pin(self.resolver.table_to_read(caller, name, Kind::Iceberg)).await?;
            }
            if table.mirror_of.is_some() {
                table = self.latest.of(table).await?;
            }
            let mut loaded = self.loader.loaded(caller, table.clone(), Bytes::new())?;
            loaded.tag.push_str(match how.history {
                History::Whole => "",
                History::Brief => "-brief",
                History::Referenced => "-refs",
            });
            if !how.known.contains(&loaded.tag) {
                loaded.json = match how.history {
                    History::Whole => self.loader.admitted_json(&table).await?,
                    less => Box::pin(self.abridged_json(&table, less)).await?,
                };
            }
            Ok(loaded)
        })
        .await
    }

    /// Notes that an engine has begun to look for the places of rows, as it does to delete or update them. Compaction
    /// waits for its commit, so only a caller who may commit counts.
    pub async fn note_row_scan(&self, caller: &Caller, name: &TableName) {
        if let Ok(table) = audit::as_read(self.resolver.table_to_write(caller, name, Kind::Iceberg)).await {
            let now = self.clock.now();
            if let Err(error) = self.store.write(move |tx| queue::note_scan(tx, table.id, Some(now))).await {
                tracing::debug!(%error, "a scan could not be noted");
            }
        }
    }

    async fn abridged_json(&self, table: &Permit, history: History) -> Result<Bytes> {
        let size = table.document_size;
        let reservation = self.memory.reserve(table, 2 * size).await?;
        let metadata = self.documents.document(&reservation, table).await?;
        let is_long = metadata.snapshots().len() > WHOLE_SNAPSHOTS;
        let json = match history {
            History::Referenced => {
                offload(size, move || Ok(metadata.json_with_referenced_snapshots())).await?
            }
            History::Brief if is_long && self.has_cap(table, &metadata).await? => {
                offload(size, move || Ok(metadata.json_with_brief_snapshots(WHOLE_SNAPSHOTS)?)).await?
            }
            History::Brief | History::Whole => metadata.json().clone(),
        };
        Ok(reservation.shrink_around(json))
    }

    async fn has_cap(&self, table: &Table, metadata: &TableMetadata) -> Result<bool> {
        if metadata.property(MAX_SNAPSHOTS).is_some() {
            return Ok(true);
        }
        let table = table.clone();
        let defaults = self.store.read(move |tx| Defaults::of(tx, &table)).await?;
        Ok(defaults.get(metadata, MAX_SNAPSHOTS).is_some())
    }
}
