//! The files of a table, as S3 sees them. A bucket is a view of its table: its name holds the table's
//! id, and reading or writing it needs `GetTableData` or `PutTableData` on that table.

mod conditions;
mod delete;
pub(crate) mod guard;
mod multipart;
mod read;
mod transfers;
mod write;

use std::sync::Arc;

use access::{Action, Authorizer, Permit};
use objects::Objects;
pub use objects::index::{Entry, ListQuery, Page as Listing};
pub use objects::multipart::{Completion, ListedPart, MAX_PARTS, Part, Upload};
pub use objects::{
    Algorithm, ByteStream, Checksum, Error as StreamError, Expected, Headers, MAX_BODY_SIZE, Object, Piece,
    Refusal,
};
use store::{Store, Tx};
use uuid::Uuid;

pub use self::conditions::{ByteRange, Conditions};
pub use self::delete::Deletion;
pub use self::multipart::{NewUpload, PartTarget};
pub use self::read::{Download, Selection};
use self::transfers::Transfers;
pub use self::write::{CopySource, NewFile};
use crate::catalog::Services;
use crate::files::guard::FileGuard;
use crate::format::Formats;
use crate::writers::Writers;
use crate::{Caller, Clock, Error, Metrics, Result, Table};

/// The longest key, in bytes, as on AWS.
pub const MAX_KEY_BYTES: usize = 1024;
/// The most entries in a page of keys, uploads or parts, and the most keys in a bulk delete, as on AWS.
pub const MAX_ENTRIES: usize = 1000;

/// A key in a table's bucket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileName {
    pub bucket: String,
    pub key: String,
}

/// Reads, writes, lists and deletes the objects in tables' buckets.
pub struct Files {
    store: Store,
    objects: Objects,
    clock: Clock,
    metrics: Arc<Metrics>,
    authorizer: Arc<Authorizer>,
    guard: Arc<FileGuard>,
    formats: Arc<Formats>,
    writers: Arc<Writers>,
    transfers: Transfers,
}

impl Files {
    pub(crate) fn new(services: &Services, guard: &Arc<FileGuard>, formats: &Arc<Formats>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            metrics: services.metrics.clone(),
            authorizer: services.authorizer.clone(),
            guard: guard.clone(),
            formats: formats.clone(),
            writers: services.writers.clone(),
            transfers: Transfers::new(services),
        })
    }

    /// The table whose files `bucket` holds.
    pub async fn bucket_table(&self, caller: &Caller, bucket: &str) -> Result<Table> {
        Ok(self.open_bucket(caller, bucket, Action::GetTableData, |_, _| Ok(())).await?.0.into_table())
    }

    /// Refuses if `bucket` exists and is not `account`'s. Only a reader of the table is told that this is why.
    pub async fn check_owner(&self, caller: &Caller, bucket: &str, account: &str) -> Result<()> {
        let Some(id) = Table::id_of_s3_bucket(bucket) else { return Ok(()) };
        let read = move |tx: &mut Tx| Ok::<_, Error>(records::table::ask_by_id(tx, id)?.one(tx)?);
        let table = self.store.lookup(read).await?;
        let Some(foreign) = table.filter(|it| it.bucket.account != account) else { return Ok(()) };
        self.authorizer.permit(caller, Action::GetTableData, foreign).await?;
        Err(Error::Denied(format!("The bucket {bucket} does not belong to the expected owner")))
    }

    /// Reads a bucket's table and then whatever `look` wants. Neither is returned,
    /// nor any failure of `look`, unless the caller may do `action`.
    async fn open_bucket<T: Send + 'static>(
        &self,
        caller: &Caller,
        bucket: &str,
        action: Action,
        mut look: impl FnMut(&mut Tx, Uuid) -> Result<T> + Send + 'static,
    ) -> Result<(Permit, T)> {
        let missing = || Error::NoBucket(bucket.into());
        let id = Table::id_of_s3_bucket(bucket).ok_or_else(missing)?;
        let read = move |tx: &mut Tx| {
            let (table, found) = (records::table::ask_by_id(tx, id)?, look(tx, id));
            Ok::<_, Error>(table.one(tx)?.zip(Some(found)))
        };
        let (table, found) = self.store.lookup(read).await?.ok_or_else(missing)?;
        Ok((self.authorizer.permit(caller, action, table).await?, found?))
    }

    /// Like [`Files::open_bucket`], for one key.
    async fn open_file<T: Send + 'static>(
        &self,
        caller: &Caller,
        file: &FileName,
        action: Action,
        mut look: impl FnMut(&mut Tx, Uuid, &str) -> Result<T> + Send + 'static,
    ) -> Result<(Permit, T)> {
        if file.key.is_empty() || file.key.len() > MAX_KEY_BYTES {
            return Err(Refusal::KeyLength(MAX_KEY_BYTES).into());
        }
        let key = file.key.clone();
        self.open_bucket(caller, &file.bucket, action, move |tx, table| look(tx, table, &key)).await
    }
}
