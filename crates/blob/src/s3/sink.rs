//! Uploads a blob: in one request if it fits a part, and otherwise one part while the next fills.

use std::io;
use std::time::Duration;

use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayloadMut, WriteMultipart};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::{S3Storage, failed};
use crate::{Error, Sink};

const PART_BYTES: usize = 8 << 20;
/// An upload past this size needs one of [`LARGE_UPLOADS`] places, since it may hold two parts in memory.
const SMALL_BYTES: usize = 1 << 20;
pub(super) const LARGE_UPLOADS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct S3Sink {
    storage: S3Storage,
    path: Path,
    part: PutPayloadMut,
    upload: Option<WriteMultipart>,
    place: Option<OwnedSemaphorePermit>,
}

impl S3Sink {
    pub(super) fn new(storage: S3Storage, path: Path) -> Self {
        Self { storage, path, part: PutPayloadMut::new(), upload: None, place: None }
    }

    fn take_place(&mut self) -> Result<(), Error> {
        let free = self.storage.large_uploads.clone().acquire_owned();
        let place = self.storage.runtime.block_on(async { timeout(PATIENCE, free).await });
        self.place = place.ok().and_then(Result::ok);
        let busy = || Error::io("start an upload", io::Error::other("too many large ones are running"));
        self.place.as_ref().map(drop).ok_or_else(busy)
    }

    /// Hands the bytes so far to the multipart upload, once its previous part has arrived.
    async fn send_part(&mut self) -> object_store::Result<()> {
        let upload = match &mut self.upload {
            Some(upload) => upload,
            none => {
                let started = self.storage.bucket.put_multipart(&self.path).await?;
                none.insert(WriteMultipart::new_with_chunk_size(started, PART_BYTES))
            }
        };
        upload.wait_for_capacity(1).await?;
        std::mem::take(&mut self.part).freeze().into_iter().for_each(|piece| upload.put(piece));
        Ok(())
    }

    async fn send_rest(&mut self) -> object_store::Result<()> {
        if self.upload.is_some() {
            self.send_part().await?;
        }
        match self.upload.take() {
            Some(upload) => upload.finish().await.map(drop),
            // Unconditional, so that it can be sent again: no other content ever has this id.
            None => {
                self.storage.bucket.put(&self.path, std::mem::take(&mut self.part).freeze()).await.map(drop)
            }
        }
    }
}

impl Sink for S3Sink {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.place.is_none() && self.part.content_length() + bytes.len() > SMALL_BYTES {
            self.take_place()?;
        }
        self.part.push(bytes.to_vec().into());
        if self.part.content_length() >= PART_BYTES {
            let runtime = self.storage.runtime.clone();
            runtime.block_on(self.send_part()).map_err(|cause| failed("write a blob", cause))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<(), Error> {
        let runtime = self.storage.runtime.clone();
        runtime.block_on(self.send_rest()).map_err(|cause| failed("write a blob", cause))
    }
}

impl Drop for S3Sink {
    fn drop(&mut self) {
        if let Some(upload) = self.upload.take() {
            // If this fails, the parts stay until the bucket's lifecycle rule removes them.
            self.storage.runtime.spawn(upload.abort());
        }
    }
}
