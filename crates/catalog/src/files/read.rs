use std::ops::Range;

use access::{Action, Permit};
use objects::index::{self, Existing, ListQuery};
use objects::{ByteStream, Object, Readable, Refusal};
use store::Tx;

use super::{ByteRange, Conditions, FileName, Files, Listing, MAX_ENTRIES, conditions, guard};
use crate::swap::until_fresh;
use crate::{Caller, Result};

/// What a reader wants of a file.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub conditions: Conditions,
    pub range: Option<ByteRange>,
    /// The range applies only to the object with this ETag; of another, the reader wants all.
    pub if_range: Option<String>,
}

/// A file, opened.
pub struct Download {
    pub object: Object,
    /// The offsets that were selected, unless they are the whole.
    pub range: Option<Range<u64>>,
    /// `None` if the conditions say that the reader has the object already. Nothing is read until
    /// this is polled.
    pub bytes: Option<ByteStream>,
}

impl Files {
    /// Opens a file, to look at it or to copy it.
    pub async fn read_file(
        &self,
        caller: &Caller,
        file: &FileName,
        selection: &Selection,
    ) -> Result<Download> {
        let (_, mut download, readable) = self.select(caller, file, selection).await?;
        download.bytes = readable
            .map(|readable| self.objects.read(readable, download.range.clone().unwrap_or(0..u64::MAX)));
        Ok(download)
    }

    /// Opens a file to send it to a client. Each chunk of its bytes must be dropped before the next is awaited.
    pub async fn download_file(
        &self,
        caller: &Caller,
        file: &FileName,
        selection: &Selection,
    ) -> Result<Download> {
        let (table, Download { object, range, .. }, readable) = self.select(caller, file, selection).await?;
        let offsets = range.clone().unwrap_or(0..object.size);
        let bytes = match readable {
            Some(readable) => Some(self.transfers.download(&table, &object, readable, offsets).await?),
            None => None,
        };
        Ok(Download { object, range, bytes })
    }

    /// Gives what to read too, unless the reader has the object already.
    async fn select(
        &self,
        caller: &Caller,
        file: &FileName,
        selection: &Selection,
    ) -> Result<(Permit, Download, Option<Readable>)> {
        let find = || async move {
            let objects = self.objects.clone();
            let look = move |tx: &mut Tx, table, key: &str| {
                let existing = Existing::of(tx, table, key)?;
                Ok((objects.offer(tx, &existing)?, existing))
            };
            let (table, (offered, Existing { current, trashed, .. })) =
                self.open_file(caller, file, Action::GetTableData, look).await?;
            let Some(trashed) = trashed else { return Ok((table, offered, current)) };
            let restored = Box::pin(self.restore_if_live(&table, &file.key, trashed)).await?;
            Ok((table, None, restored))
        };
        let (table, offered, object) = until_fresh(find).await?;
        let object = object.ok_or_else(|| Refusal::NoSuchKey(file.key.clone()))?;
        if !selection.conditions.check_read(&object)? {
            return Ok((table, Download { object, range: None, bytes: None }, None));
        }
        let unchanged = selection.if_range.as_ref().is_none_or(|tag| conditions::matches(tag, &object));
        let range = selection.range.filter(|_| unchanged).map_or(Ok(None), |range| range.within(&object))?;
        let readable = offered.unwrap_or_else(|| Readable::from(&object));
        Ok((table, Download { object, range, bytes: None }, Some(readable)))
    }

    /// One page of a bucket's keys, of at most [`MAX_ENTRIES`].
    pub async fn list_files(&self, caller: &Caller, bucket: &str, mut query: ListQuery) -> Result<Listing> {
        let table = self.bucket_table(caller, bucket).await?.id;
        query.limit = query.limit.min(MAX_ENTRIES);
        Ok(self.store.scan(move |tx| index::list(tx, table, &query)).await?)
    }

    /// A client can delete a file just before the commit that names it lands. Such a file is live and
    /// in the trash, and is brought back here.
    async fn restore_if_live(&self, table: &Permit, key: &str, trashed: Object) -> Result<Option<Object>> {
        if !self.guard.is_protected(table, key).await? {
            return Ok(None);
        }
        let (id, held, trashed_key) = (table.id, table.clone(), key.to_owned());
        let restore = move |tx: &mut Tx| -> Result<_> {
            guard::lock_table(tx, &held)?;
            Ok(index::restore(tx, id, &trashed_key)?)
        };
        match self.store.write(restore).await {
            Ok(restored) => {
                tracing::info!(table = %id, ?key, "restored a live file from the trash");
                Ok(restored)
            }
            // Reads go on when writes cannot, and reclaim keeps what is live.
            Err(error) => {
                tracing::warn!(table = %id, ?key, %error, "could not restore a live file from the trash");
                Ok(Some(trashed))
            }
        }
    }
}
