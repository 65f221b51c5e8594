//! Takes bytes in: hashes them, encrypts them, and syncs those that are too many for the store.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use blob::Writer;
use bytes::Bytes;
use futures_util::future::join;
use futures_util::{Stream, StreamExt};
use uuid::Uuid;

use crate::blobs::{NewBlob, Place};
use crate::content::{Content, Extent, Form};
use crate::digests::{Checksums, Verified, opaque_etag};
use crate::{Checksum, Error, Expected, Headers, Objects, Refusal, Staged, blocking};

/// The largest body of one request, as on AWS. Larger objects come in parts.
pub const MAX_BODY_SIZE: u64 = 5 << 30;
/// The longest that one body may take to arrive. Reclaim keeps its claims for longer than this.
pub(crate) const MAX_STAGING_TIME: Duration = Duration::from_secs(24 * 3600);

/// The largest body that is kept in the store.
pub(crate) const INLINE_BODY: usize = 64 << 10;
/// Bytes handed to the hashing and writing threads at a time. An upload holds three such batches.
const BATCH_BYTES: usize = 512 << 10;
/// A batch with this many pieces is joined into one, so that tiny pieces cost no more than large ones.
const BATCH_PIECES: usize = 256;

/// What a body consists of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Data(Bytes),
    /// The checksum that follows the data.
    Trailer(Checksum),
}

impl Objects {
    /// Takes in a body in constant memory. If it fails or is not what was `expected`, nothing is kept.
    pub async fn stage(
        &self,
        body: impl Stream<Item = Result<Piece, Error>>,
        expected: &Expected,
    ) -> Result<Staged, Error> {
        let mut body = Intake { pieces: pin!(body.fuse()), size: 0, trailer: None, started: Instant::now() };
        let first = body.batch().await?;
        let (blob, Verified { etag, checksums }) = if body.size <= INLINE_BODY as u64 {
            let plain = if let [only] = first.as_slice() { only.clone() } else { first.concat().into() };
            let verified = expected.verify(&plain, body.trailer.as_ref())?;
            (self.seal_inline(&plain)?, verified)
        } else {
            Box::pin(self.stream_to_storage(first, &mut body, expected)).await?
        };
        Ok(Staged { etag, checksums, ..staged(blob, body.size) })
    }

    pub(crate) fn seal_inline(&self, plain: &[u8]) -> Result<NewBlob, Error> {
        let id = Uuid::now_v7();
        let (key, wrapped) = self.keys.create(id)?;
        Ok(NewBlob {
            id,
            wrapped_key: wrapped.into(),
            place: Place::Inline(blob::seal_whole(key, plain)?.into()),
        })
    }

    pub(crate) fn create_in_storage(&self) -> Result<(Writer, NewBlob), Error> {
        let id = Uuid::now_v7();
        let place = Place::Storage { _pin: Arc::new(self.pins.pin(id)) };
        let (key, wrapped) = self.keys.create(id)?;
        Ok((Writer::create(&*self.storage, key)?, NewBlob { id, wrapped_key: wrapped.into(), place }))
    }

    async fn open_outlet(&self, expected: &Expected) -> Result<(Outlet, NewBlob), Error> {
        let objects = self.clone();
        let (writer, blob) = blocking(move || objects.create_in_storage()).await?;
        Ok((Outlet { objects: self.clone(), writer, checksums: Checksums::new(expected) }, blob))
    }

    /// Hashes one batch and writes it, on two threads, while the next arrives. No thread waits for
    /// the sender.
    async fn stream_to_storage(
        &self,
        mut batch: Vec<Bytes>,
        body: &mut Intake<'_, impl Stream<Item = Result<Piece, Error>>>,
        expected: &Expected,
    ) -> Result<(NewBlob, Verified), Error> {
        let ((mut outlet, blob), md5) = (self.open_outlet(expected).await?, self.lanes.open());
        while !batch.is_empty() {
            let to_write = batch.clone();
            let next = async {
                md5.push(batch).await?;
                body.batch().await
            };
            let (written, next) = join(blocking(move || outlet.write(&to_write)), next).await;
            (outlet, batch) = (written?, next?);
        }
        let Outlet { writer, checksums, .. } = outlet;
        let verified = expected.conclude(md5.finish().await?, checksums, body.trailer.as_ref())?;
        blocking(move || Ok(writer.finish()?)).await?;
        Ok((blob, verified))
    }

    /// Takes in a file of background work, without holding up requests. Each batch reaches the disk before the
    /// next is written, since a commit's sync waits for all that the disk was given before it. As with a
    /// document, the ETag of a large file is no MD5.
    pub async fn stage_paced(&self, body: impl Stream<Item = Result<Bytes, Error>>) -> Result<Staged, Error> {
        let pieces = pin!(body.map(|piece| piece.map(Piece::Data)).fuse());
        let mut body = Intake { pieces, size: 0, trailer: None, started: Instant::now() };
        let mut batch = body.batch().await?;
        if body.size < BATCH_BYTES as u64 {
            let whole = futures_util::stream::iter([Ok(Piece::Data(batch.concat().into()))]);
            return self.stage(whole, &Expected::default()).await;
        }
        let (mut outlet, blob) = self.open_outlet(&Expected::default()).await?;
        while !batch.is_empty() {
            outlet = blocking(move || outlet.write(&batch)?.drain()).await?;
            batch = body.batch().await?;
        }
        let Outlet { writer, checksums, .. } = outlet;
        blocking(move || Ok(writer.finish()?)).await?;
        Ok(Staged { etag: opaque_etag(blob.id), checksums: checksums.finish(), ..staged(blob, body.size) })
    }
}

/// A body on its way out to the storage. It moves to whichever thread writes the next batch.
struct Outlet {
    objects: Objects,
    writer: Writer,
    checksums: Checksums,
}

impl Outlet {
    fn write(mut self, batch: &[Bytes]) -> Result<Self, Error> {
        self.objects.check_room_for_file(batch.iter().map(|piece| piece.len() as u64).sum())?;
        for piece in batch {
            self.checksums.update(piece);
            self.writer.write(piece)?;
        }
        Ok(self)
    }

    fn drain(mut self) -> Result<Self, Error> {
        self.writer.drain()?;
        Ok(self)
    }
}

pub(crate) fn staged(blob: NewBlob, len: u64) -> Staged {
    Staged {
        version: blob.id,
        size: len,
        etag: String::new(),
        checksums: Vec::new(),
        headers: Headers::default(),
        content: Content { form: Form::Plain, extents: vec![Extent { blob: blob.id, len }], link: None },
        new_blob: Some(blob),
    }
}

/// A body on its way in.
struct Intake<'a, S> {
    pieces: Pin<&'a mut S>,
    size: u64,
    trailer: Option<Checksum>,
    started: Instant,
}

impl<S: Stream<Item = Result<Piece, Error>>> Intake<'_, S> {
    /// The next data. Only the last batch is short, and those after it are empty.
    async fn batch(&mut self) -> Result<Vec<Bytes>, Error> {
        let mut batch: Vec<Bytes> = Vec::new();
        let full = self.size + BATCH_BYTES as u64;
        while self.size < full {
            match self.pieces.next().await.transpose()? {
                Some(Piece::Data(data)) => {
                    self.size += data.len() as u64;
                    batch.push(data);
                }
                Some(Piece::Trailer(checksum)) => self.trailer = Some(checksum),
                None => break,
            }
            if batch.len() == BATCH_PIECES {
                batch = vec![batch.concat().into()];
            }
        }
        if self.size > MAX_BODY_SIZE {
            return Err(Refusal::TooLarge(MAX_BODY_SIZE).into());
        }
        if self.started.elapsed() > MAX_STAGING_TIME {
            return Err(Refusal::SlowBody.into());
        }
        Ok(batch)
    }
}
