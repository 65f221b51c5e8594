//! Moves a file's bytes within its sender's share of memory, the disk's reserve and the bucket's quota.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use access::Permit;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use objects::{ByteStream, Expected, Object, Objects, Piece, Readable, Staged};
use tokio::sync::Semaphore;

use super::StreamError;
use crate::catalog::Services;
use crate::memory::{FREE_BYTES, hold};
use crate::quotas::Charge;
use crate::{Memory, Quotas, Result};

/// What an upload holds beside its bytes, and at most: a few batches, and the buffers that encrypt them.
const UPLOAD_OVERHEAD: u64 = 384 << 10;
const UPLOAD_BYTES: u64 = 2 << 20;
/// What a download holds if it reads ahead, and if it reads a frame at a time.
const DOWNLOAD_BYTES: u64 = 1 << 20;
const FRUGAL_DOWNLOAD_BYTES: u64 = 80 << 10;

/// Admits uploads and downloads.
pub(super) struct Transfers {
    objects: Objects,
    memory: Arc<Memory>,
    quotas: Arc<Quotas>,
}

impl Transfers {
    pub(super) fn new(services: &Services) -> Self {
        let Services { objects, memory, quotas, .. } = services;
        Self { objects: objects.clone(), memory: memory.clone(), quotas: quotas.clone() }
    }

    /// Takes in a body for `table`. Nothing of it is read until there is room. The charge is to be kept until the bytes
    /// have a name.
    pub(super) async fn stage(
        &self,
        table: &Permit,
        body: impl Stream<Item = Result<Piece, StreamError>>,
        expected: &Expected,
    ) -> Result<(Staged, Charge)> {
        self.objects.check_room_for_file(expected.length.unwrap_or(0))?;
        let mut charge = self.quotas.open(table, expected.length.unwrap_or(0)).await?;
        let _memory = match expected.length.unwrap_or(UPLOAD_BYTES) {
            ..=FREE_BYTES => None,
            length => {
                Some(self.memory.reserve_upload(table, UPLOAD_BYTES.min(length + UPLOAD_OVERHEAD)).await?)
            }
        };
        let (body, mut refusal) = (pin!(body), None);
        let charged =
            stream::try_unfold((body, &mut charge, &mut refusal), |(mut body, charge, refusal)| async move {
                let Some(piece) = body.try_next().await? else { return Ok(None) };
                if let Piece::Data(data) = &piece
                    && let Err(error) = self.quotas.add(charge, data.len() as u64).await
                {
                    *refusal = Some(error);
                    return Err(StreamError::Interrupted);
                }
                Ok(Some((piece, (body, charge, refusal))))
            });
        let staged = self.objects.stage(charged, expected).await;
        refusal.map_or(Ok(()), Err)?;
        Ok((staged?, charge))
    }

    /// Admits a copy that shares the `bytes` of its source.
    pub(super) async fn charge(&self, table: &Permit, bytes: u64) -> Result<Charge> {
        self.objects.check_room_for_file(bytes)?;
        self.quotas.charge(table, bytes).await
    }

    /// A range of an object for a client, which may be slow to take it. Each chunk must be dropped before the next is
    /// awaited. A principal that has many downloads open gets further ones a frame at a time, so that all of them fit.
    pub(super) async fn download(
        &self,
        table: &Permit,
        object: &Object,
        readable: Readable,
        range: Range<u64>,
    ) -> Result<ByteStream> {
        let length = range.end - range.start;
        if length <= FREE_BYTES {
            return Ok(self.objects.read(readable, range));
        }
        if object.is_document() || self.memory.may_read_ahead(table) {
            let memory = Arc::new(self.memory.reserve_download(table, length.min(DOWNLOAD_BYTES)).await?);
            return Ok(self
                .objects
                .read(readable, range)
                .map_ok(move |chunk| hold(memory.clone(), chunk))
                .boxed());
        }
        let memory = Arc::new(self.memory.reserve_download(table, FRUGAL_DOWNLOAD_BYTES).await?);
        let (chunks, turn) =
            (self.objects.frame_by_frame().read(readable, range), Arc::new(Semaphore::new(1)));
        let next = move |mut chunks: ByteStream| {
            let (memory, turn) = (memory.clone(), turn.clone());
            async move {
                let turn = turn.acquire_owned().await;
                Ok(chunks.try_next().await?.map(|chunk| (hold((memory, turn), chunk), chunks)))
            }
        };
        Ok(stream::try_unfold(chunks, next).boxed())
    }
}
