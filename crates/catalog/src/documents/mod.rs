//! Metadata documents as objects: read within the memory budget, cached, and written.

mod cache;
mod gzip;
mod write;

use std::sync::Arc;

use access::Permit;
use bytes::Bytes;
use metadata::{TableMetadata, key_in};
use objects::{Object, Readable, index};
use store::Tx;
use uuid::Uuid;

use crate::{Catalog, Error, Reservation, Result, Table};

pub(crate) use self::cache::Documents;
pub(crate) use self::write::{Draft, next_key};

/// Work on a document larger than this leaves the I/O threads.
const QUICK_BYTES: u64 = 256 << 10;

/// A document that a client wrote, read but not yet parsed.
pub(crate) struct Brought {
    pub key: String,
    /// The version of the object that was read.
    pub version: Uuid,
    pub json: Bytes,
    pub reservation: Reservation,
}

impl Catalog {
    /// The current document of an Iceberg table. The caller has reserved the memory for it.
    pub(crate) async fn document(&self, table: &Permit) -> Result<Arc<TableMetadata>> {
        // Once a table is dropped, its document can be deleted or replaced under the same token.
        if let Some(cached) = self.documents.get(table).filter(|_| table.is_listed()) {
            self.metrics.cache_hits.inc();
            return Ok(cached);
        }
        self.metrics.cache_misses.inc();
        Box::pin(self.read_document(table)).await
    }

    async fn read_document(&self, table: &Permit) -> Result<Arc<TableMetadata>> {
        let json = self.document_json(table).await?;
        let parsed = transform(table.document_size, move || Ok(TableMetadata::parse(json))).await?;
        let metadata = Arc::new(parsed.map_err(|cause| damaged(table, &cause))?);
        self.documents.put(table, metadata.clone());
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
        let json = transform(size, move || Ok(gzip::inflate(gzip::single_layer(stored), size))).await?;
        json.map_err(|cause| damaged(table, &cause))
    }

    /// Reads the document that a client wrote at `location`, which must lie inside the table.
    pub(crate) async fn bring(&self, table: &Permit, location: &str) -> Result<Brought> {
        let inside = table.location();
        let key = key_in(&inside, location)
            .ok_or_else(|| Error::Invalid(format!("The metadata file {location} is not inside {inside}")))?;
        let found = self.find_document(table, key).await?;
        let (object, readable) =
            found.ok_or_else(|| Error::Invalid(format!("The metadata file {location} does not exist")))?;
        self.check_size(object.size, table.document_size)?;
        let _file = self.bodies_budget.reserve(object.size).await?;
        let stored = self.objects.read_all(readable).await?;
        let stored = transform(object.size, move || Ok(gzip::single_layer(stored))).await?;
        let size = gzip::inflated_size(&stored);
        self.check_size(size, table.document_size)?;
        let reservation = self.documents_budget.reserve(2 * size + table.document_size).await?;
        let json = transform(size, move || Ok(gzip::inflate(stored, size))).await?;
        let json = json.map_err(|cause| Error::Invalid(format!("Cannot inflate {location}: {cause}")))?;
        Ok(Brought { key: key.into(), version: object.version, json, reservation })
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
pub(crate) async fn transform<T: Send + 'static>(
    size: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if size <= QUICK_BYTES { work() } else { tokio::task::spawn_blocking(work).await? }
}

pub(crate) fn damaged(table: &Table, cause: &impl std::fmt::Display) -> Error {
    Error::Internal(format!("Cannot read {}: {cause}", table.metadata_location().unwrap_or_default()))
}
