//! What a node remembers of each table's newest document.
//!
//! A token names one version of one object, so an entry that has the token of a record just read is that record's,
//! whichever node wrote it.

use std::ops::Range;
use std::sync::Arc;

use metadata::TableMetadata;
use objects::{Lineage, Revision};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use uuid::Uuid;

use crate::{Result, Table, weighed};

const TYPICAL_DOCUMENT_BYTES: u64 = 32 << 10;
/// Of how many tables the next document can be stored as a patch. Any other is stored whole.
const LINEAGES: usize = 1024;

pub(crate) struct DocumentCache {
    parsed: Cache<Uuid, (Uuid, Arc<TableMetadata>), HeapSize>,
    lineages: Cache<Uuid, (Uuid, Arc<Lineage>)>,
}

#[derive(Clone)]
struct HeapSize;

impl Weighter<Uuid, (Uuid, Arc<TableMetadata>)> for HeapSize {
    fn weight(&self, _: &Uuid, (_, metadata): &(Uuid, Arc<TableMetadata>)) -> u64 {
        metadata.heap_size() as u64
    }
}

impl DocumentCache {
    pub(crate) fn new(bytes: u64) -> Result<Self> {
        let items = usize::try_from(bytes / TYPICAL_DOCUMENT_BYTES).unwrap_or_default().clamp(1, 4096);
        Ok(Self { parsed: weighed::cache(bytes, items, HeapSize)?, lineages: Cache::new(LINEAGES) })
    }

    pub(super) fn get(&self, table: &Table) -> Option<Arc<TableMetadata>> {
        self.parsed.get(&table.id).filter(|(token, _)| *token == table.token).map(|(_, metadata)| metadata)
    }

    pub(crate) fn put(&self, table: &Table, metadata: Arc<TableMetadata>) {
        self.parsed.insert(table.id, (table.token, metadata));
    }

    /// Notes how the document of a record is stored, before its swap. If that fails, the token is never read, and
    /// so the next try stores its document whole.
    pub(super) fn note_lineage(&self, new: &Table, lineage: Arc<Lineage>) {
        self.lineages.insert(new.id, (new.token, lineage));
    }

    /// Has the table's next document stored whole, so that it keeps no earlier one's blob alive.
    pub(super) fn forget_lineage(&self, table: &Table) {
        self.lineages.remove(&table.id);
    }

    /// What it takes to store the document after that of `table` as a patch, if this node wrote that one.
    pub(super) fn revision(&self, table: &Table, copied: Vec<(Range<usize>, usize)>) -> Option<Revision> {
        let (_, lineage) = self.lineages.get(&table.id).filter(|(token, _)| *token == table.token)?;
        Some(Revision { previous: self.get(table)?.json().clone(), lineage, copied })
    }
}
