//! A backup opened in place, so that some of it can be read without copying the rest.

use std::ops::Range;
use std::sync::Arc;

use blob::{BlobIds, Sink, Source, Storage};
use store::Store;
use tempfile::TempDir;
use uuid::Uuid;

use crate::restore::{self, Staged};
use crate::{Restored, Result};

const IDENTITY: &str = "view";

/// A backup's records in a temporary database, and its blobs where they are.
pub struct View {
    pub store: Store,
    pub storage: Arc<dyn Storage>,
    pub restored: Restored,
    /// Holds the database, and is removed when this is dropped.
    pub folder: TempDir,
}

impl View {
    /// Puts the records together. No blob is read yet.
    pub async fn open(source: &crate::Source) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("records");
        let Staged { replica, location, restored, .. } = restore::stage(source, &file, IDENTITY).await?;
        drop(replica);
        let storage = Arc::new(ReadOnly(location.blobs()?));
        Ok(Self { store: Store::sqlite(&file).await?, storage, restored, folder })
    }
}

/// `None` stands for a folder that has never had a blob.
struct ReadOnly(Option<Box<dyn Storage>>);

impl ReadOnly {
    fn holding(&self, id: Uuid) -> Result<&dyn Storage, blob::Error> {
        self.0.as_deref().ok_or(blob::Error::Missing(id))
    }
}

fn refused<T>() -> Result<T, blob::Error> {
    Err(blob::Error::ReadOnly("a backup is only read"))
}

impl Storage for ReadOnly {
    fn create(&self, _: Uuid) -> Result<Box<dyn Sink>, blob::Error> {
        refused()
    }

    fn read(&self, id: Uuid, range: Range<u64>) -> Result<Box<dyn Source>, blob::Error> {
        self.holding(id)?.read(id, range)
    }

    fn len(&self, id: Uuid) -> Result<u64, blob::Error> {
        self.holding(id)?.len(id)
    }

    fn delete(&self, _: Uuid) -> Result<(), blob::Error> {
        refused()
    }

    fn list(&self) -> Result<BlobIds, blob::Error> {
        self.0.as_ref().map_or_else(|| Ok(Box::new(std::iter::empty()) as BlobIds), |storage| storage.list())
    }

    fn identity(&self) -> Result<Option<String>, blob::Error> {
        Ok(Some(IDENTITY.into()))
    }

    fn set_identity(&self, _: &str) -> Result<(), blob::Error> {
        refused()
    }
}
