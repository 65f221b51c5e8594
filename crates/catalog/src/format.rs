//! What differs between Iceberg tables, views and Lance tables, for the code that serves all three.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use access::Permit;
use async_trait::async_trait;
use bytes::Bytes;
use metadata::{TableMetadata, ViewMetadata};

use crate::swap::Swap;
use crate::{Error, Kind, Reservation, Result, Table};

/// A kind of table, as drops, S3, reclaim, checks and the console see it.
#[async_trait]
pub(crate) trait Format: Send + Sync {
    /// Those of `keys` that this version of the table references, whatever its state.
    async fn live_keys(&self, table: &Permit, keys: HashSet<String>) -> Result<HashSet<String>>;

    /// Tells the keys that a reader of the table's current state needs from those of its history.
    async fn current_files(&self, table: &Permit) -> Result<KeyTest> {
        let own = table.document.clone();
        Ok(Box::new(move |key| own.as_ref().is_some_and(|own| key.starts_with(own))))
    }

    /// The files that this version needs and that are missing or damaged.
    async fn find_problems(&self, table: &Permit) -> Result<FileProblems>;

    /// The JSON of the current document.
    async fn read_json(&self, reservation: &Reservation, table: &Permit) -> Result<Bytes>;

    /// The current document, parsed, if the table has one.
    async fn read_document(&self, reservation: &Reservation, table: &Permit) -> Result<Option<Document>>;

    /// Refuses to bring back a table that could not be read, or else gives the swap that does it.
    async fn prepare_undrop(&self, swap: Swap) -> Result<Swap> {
        Ok(swap)
    }

    /// Refuses a key that this version of the table does not let a client write.
    fn check_write(&self, _table: &Table, _key: &str) -> Result<()> {
        Ok(())
    }

    /// Whether [`Format::check_write`] may answer otherwise for another version of the table.
    fn writable_keys_vary(&self) -> bool {
        false
    }
}

pub(crate) type KeyTest = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// One [`Format`] for each [`Kind`].
pub(crate) struct Formats {
    pub iceberg: Arc<dyn Format>,
    pub view: Arc<dyn Format>,
    pub lance: Arc<dyn Format>,
}

impl Formats {
    pub(crate) fn of(&self, table: &Table) -> &dyn Format {
        match table.kind {
            Kind::Iceberg => &*self.iceberg,
            Kind::View => &*self.view,
            Kind::Lance => &*self.lance,
        }
    }
}

/// The parsed document of an Iceberg table or view.
pub enum Document {
    Table(Arc<TableMetadata>),
    View(Box<ViewMetadata>),
}

/// Why a file is of no use, now or on another try.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum FileProblem {
    #[error("is missing")]
    Missing,
    /// The storage does not give back what was written.
    #[error("is damaged: {0}")]
    Damaged(String),
    /// What was written is not a manifest list or manifest that can be read.
    #[error("cannot be read: {0}")]
    Unreadable(String),
}

/// The flawed files by key.
pub(crate) type FileProblems = BTreeMap<String, FileProblem>;

impl FileProblem {
    /// Tells damage from a failure that may pass.
    pub(crate) fn of(error: objects::Error) -> Result<Self> {
        match Error::from(error) {
            Error::Internal(cause) => Ok(Self::Damaged(cause)),
            other => Err(other),
        }
    }
}
