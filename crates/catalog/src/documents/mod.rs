//! Metadata documents as objects: read within the memory budget, cached, and written.

mod cache;
mod gzip;
mod write;

use std::sync::Arc;

use access::Permit;
use bytes::Bytes;
use metadata::{TableMetadata, key_in};
use objects::{Object, Objects, Readable, index};
use store::{Store, Tx};
use uuid::Uuid;

use self::cache::DocumentCache;
pub(crate) use self::write::{NewDocument, next_key};
use crate::catalog::Services;
use crate::swap::{Pointer, Swap};
use crate::{Clock, Error, Memory, Metrics, Quotas, Reservation, Result, Settings, State, Table};

/// Work on a document larger than this leaves the I/O threads.
const QUICK_BYTES: u64 = 256 << 10;

/// A document that a client wrote, read but not yet parsed.
pub(crate) struct ClientDocument {
    pub key: String,
    /// The version of the object that was read.
    pub version: Uuid,
    pub json: Bytes,
    pub reservation: Reservation,
}

/// Reads, caches and stages the metadata documents of tables and views.
pub(crate) struct Documents {
    store: Store,
    objects: Objects,
    clock: Clock,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    quotas: Arc<Quotas>,
    pub cache: DocumentCache,
}

impl Documents {
    pub(crate) fn new(services: &Services) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            metrics: services.metrics.clone(),
            quotas: services.quotas.clone(),
            cache: DocumentCache::new(services.settings.memory_budget / 4)?,
        }))
    }

    /// The current document of an Iceberg table, for an operation that needs no other.
    pub(crate) async fn open(
        &self,
        table: &Permit,
        memory: &Memory,
    ) -> Result<(Arc<TableMetadata>, Reservation)> {
        let reservation = memory.reserve(table, table.document_size).await?;
        Ok((self.document(&reservation, table).await?, reservation))
    }

    /// The current document of an Iceberg table, which the reservation must cover.
    pub(crate) async fn document(
        &self,
        _reserved: &Reservation,
        table: &Permit,
    ) -> Result<Arc<TableMetadata>> {
        // Once a table is dropped, its document can be deleted or replaced under the same token.
        if let Some(cached) = self.cache.get(table).filter(|_| table.is_listed()) {
            self.metrics.cache_hits.inc();
            return Ok(cached);
        }
        self.metrics.cache_misses.inc();
        Box::pin(self.read_document(table)).await
    }

    async fn read_document(&self, table: &Permit) -> Result<Arc<TableMetadata>> {
        let json = self.document_json(table).await?;
        let parsed = offload(table.document_size, move || Ok(TableMetadata::parse(json))).await?;
        let metadata = Arc::new(parsed.map_err(|cause| damaged(table, &cause))?);
        self.cache.put(table, metadata.clone());
        Ok(metadata)
    }

    /// The JSON of the current document of a table or view.
    pub(crate) async fn document_json(&self, table: &Permit) -> Result<Bytes> {
        let Some(key) = &table.document else {
            let name = table.full_name();
            return Err(Error::Invalid(format!(
                "Table {name} has no metadata yet: set its metadata location"
            )));
        };
        let Some((_, readable)) = self.find_document(table, key).await? else {
            let id = table.id;
            let now = self.store.read(move |tx| records::table::by_id(tx, id)).await?;
            return Err(match now {
                Some(now) if now.token == table.token => damaged(table, &"the file is missing"),
                _ => Error::stale(table),
            });
        };
        let (stored, size) = (self.objects.read_all(readable).await?, table.document_size);
        let json = offload(size, move || Ok(gzip::inflate(gzip::single_layer(stored), size))).await?;
        json.map_err(|cause| damaged(table, &cause))
    }

    /// Reads the document that a client wrote at `location`, which must lie inside the table. The reservation
    /// that comes with it covers the table's current document too.
    pub(crate) async fn read_client_document(
        &self,
        table: &Permit,
        location: &str,
        memory: &Memory,
    ) -> Result<ClientDocument> {
        let inside = table.location();
        let key = key_in(&inside, location)
            .ok_or_else(|| Error::Invalid(format!("The metadata file {location} is not inside {inside}")))?;
        // Only the file tells how far it inflates. If that is beyond the reservation, it is read again under another.
        let mut expected = 0;
        for _ in 0..2 {
            let found = self.find_document(table, key).await?;
            let (object, readable) = found
                .ok_or_else(|| Error::Invalid(format!("The metadata file {location} does not exist")))?;
            self.check_size(object.size, table.document_size)?;
            let covered = object.size.max(expected);
            let reservation = memory.reserve(table, 2 * covered + table.document_size).await?;
            let stored = self.objects.read_all(readable).await?;
            let stored = offload(object.size, move || Ok(gzip::single_layer(stored))).await?;
            let size = gzip::inflated_size(&stored);
            self.check_size(size, table.document_size)?;
            if size <= covered {
                let json = offload(size, move || Ok(gzip::inflate(stored, size))).await?;
                let json =
                    json.map_err(|cause| Error::Invalid(format!("Cannot inflate {location}: {cause}")))?;
                return Ok(ClientDocument { key: key.into(), version: object.version, json, reservation });
            }
            expected = size;
        }
        Err(Error::Conflict(format!("The metadata file {key} changed while it was being checked")))
    }

    /// The size cap never refuses a document that is no larger than the one before it.
    pub(crate) fn check_size(&self, size: u64, before: u64) -> Result<()> {
        let limit = self.settings.max_metadata_size;
        if size > limit.max(before) {
            return Err(Error::Invalid(format!(
                "The metadata would take {size} bytes, over the limit of {limit}: expire snapshots, or raise \
                 max-metadata-size"
            )));
        }
        Ok(())
    }

    /// A dropped table protects none of its files, so its documents may be in the trash.
    async fn find_document(&self, table: &Permit, key: &str) -> Result<Option<(Object, Readable)>> {
        let (id, key, dropped) = (table.id, key.to_owned(), !table.is_listed());
        let find = move |tx: &mut Tx| {
            let mut found = index::get(tx, id, &key)?;
            if found.is_none() && dropped {
                found = index::trashed(tx, id, &key)?;
            }
            let Some(object) = found else { return Ok(None) };
            let readable = Readable::prefetch(tx, &object)?;
            Ok(Some((object, readable)))
        };
        self.store.read(find).await
    }
}

/// Runs work on a document of `size` bytes where it holds up no other request.
pub(crate) async fn offload<T: Send + 'static>(
    size: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if size <= QUICK_BYTES { work() } else { tokio::task::spawn_blocking(work).await? }
}

pub(crate) fn damaged(table: &Table, cause: &impl std::fmt::Display) -> Error {
    Error::Internal(format!("Cannot read {}: {cause}", table.metadata_location().unwrap_or_default()))
}

/// The swap that points `new` at a client's document, which carries `uuid`.
pub(crate) fn pointer_swap(
    old: Permit,
    new: Table,
    written: ClientDocument,
    uuid: Uuid,
) -> Result<(Swap, Reservation)> {
    if let Some(own) = old.uuid.filter(|own| *own != uuid) {
        return Err(Error::Invalid(format!(
            "The metadata has the UUID {uuid}, but {} has {own}",
            old.full_name()
        )));
    }
    let ClientDocument { key, version, json, reservation } = written;
    let (document, document_size) = (Some(key), json.len() as u64);
    let new = Table { state: State::Live, document, document_size, uuid: Some(uuid), ..new };
    Ok((Swap { pointer: Pointer::Found(version), ..Swap::update(old, new) }, reservation))
}
