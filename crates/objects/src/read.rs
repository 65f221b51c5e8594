//! Gives bytes out, authenticated.

use std::ops::Range;

use blob::Reader;
use bytes::{Buf, Bytes};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use store::Tx;

use crate::blobs::{self, Located};
use crate::content::{Content, Extent, Form};
use crate::document::compression;
use crate::{Error, Object, Objects, Staged, blocking};

/// An object's bytes. An error ends it, and no wrong byte comes before one.
pub type ByteStream = BoxStream<'static, Result<Bytes, Error>>;

/// What it takes to read an object, or bytes that are staged.
#[derive(Debug, Clone)]
pub struct Readable {
    pub(crate) size: u64,
    pub(crate) content: Content,
    pub(crate) known: Known,
}

/// What need not be looked up of one of an object's blobs.
#[derive(Debug, Clone)]
pub(crate) enum Known {
    Nothing,
    Place(Located),
    /// The same, and its plaintext is to be remembered.
    ToKeep(Located),
    /// The plaintext of its only blob.
    Plain(Bytes),
}

impl Readable {
    /// Looks up the object's blob in the transaction that found the object, which saves another.
    pub fn prefetch(tx: &mut Tx, object: &Object) -> Result<Self, Error> {
        let known = match object.content.extents.as_slice() {
            [only] => Known::Place(blobs::locate(tx, only.blob)?),
            _ => Known::Nothing,
        };
        Ok(Self { known, ..object.into() })
    }
}

impl From<&Object> for Readable {
    fn from(object: &Object) -> Self {
        Self { size: object.size, content: object.content.clone(), known: Known::Nothing }
    }
}

impl From<&Staged> for Readable {
    fn from(staged: &Staged) -> Self {
        let known = staged.new_blob.as_ref().map_or(Known::Nothing, |new| Known::Place(new.locate()));
        Self { size: staged.size, content: staged.content.clone(), known }
    }
}

impl Objects {
    /// The same objects, whose reads hold an eighth of the memory and are slower for it.
    pub fn frame_by_frame(&self) -> Self {
        Self { is_frugal: true, ..self.clone() }
    }

    /// Streams a range, clipped to the object, in constant memory.
    pub fn read(&self, object: impl Into<Readable>, range: Range<u64>) -> ByteStream {
        let object = object.into();
        let range = range.start..range.end.min(object.size);
        match object.content.form {
            Form::Plain => self.read_stored(object, range),
            Form::Compressed => compression::decompress_range(self.read_stored(object, 0..u64::MAX), range)
                .unwrap_or_else(|error| stream::iter([Err(error)]).boxed()),
            Form::Patched => self.read_patched(object, range),
        }
    }

    /// Reads a whole object into memory. The caller has checked that its size allows that.
    pub async fn read_all(&self, object: impl Into<Readable>) -> Result<Bytes, Error> {
        let object = object.into();
        let size = object.size;
        match object.content.form {
            Form::Plain => self.read_plain(object).await,
            Form::Compressed => compression::decompress(self.read_plain(object).await?, size).await,
            Form::Patched => join(self.read_patched(object, 0..size), size).await,
        }
    }

    /// All of the blobs' plaintext.
    pub(crate) async fn read_plain(&self, object: Readable) -> Result<Bytes, Error> {
        let len = object.content.len();
        join(self.read_stored(object, 0..len), len).await
    }

    /// Whether two objects hold the same bytes. ETags cannot say: they depend on how bytes were sent.
    pub async fn same_bytes(&self, a: impl Into<Readable>, b: impl Into<Readable>) -> Result<bool, Error> {
        let (a, b) = (a.into(), b.into());
        if a.size != b.size || a.content == b.content {
            return Ok(a.size == b.size);
        }
        let (mut a, mut b) = (self.read(a, 0..u64::MAX), self.read(b, 0..u64::MAX));
        let mut right = Bytes::new();
        while let Some(mut left) = a.try_next().await? {
            while !left.is_empty() {
                if right.is_empty() {
                    let Some(next) = b.try_next().await? else { return Ok(false) };
                    right = next;
                }
                let common = left.len().min(right.len());
                if left.copy_to_bytes(common) != right.copy_to_bytes(common) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// A range of the blobs' plaintext.
    pub(crate) fn read_stored(&self, object: Readable, range: Range<u64>) -> ByteStream {
        if let Some(link) = object.content.link {
            return self.read_link(link, range);
        }
        if let Known::Plain(plain) = object.known {
            let end = range.end.min(plain.len() as u64);
            return stream::iter([Ok(plain.slice(range.start.min(end) as usize..end as usize))]).boxed();
        }
        let mut offset = 0;
        let slices = object.content.extents.into_iter().filter_map(move |extent| {
            let slice = range.start.saturating_sub(offset)..range.end.saturating_sub(offset).min(extent.len);
            offset += extent.len;
            (!slice.is_empty()).then_some((extent, slice))
        });
        let objects = self.clone();
        let opened = stream::iter(slices)
            .then(move |(extent, slice)| objects.clone().read_blob(extent, object.known.clone(), slice));
        opened.try_flatten().boxed()
    }

    async fn read_blob(self, extent: Extent, known: Known, range: Range<u64>) -> Result<ByteStream, Error> {
        let chunks = match self.open_blob(extent, known, range.clone()).await {
            Ok(chunks) => chunks,
            Err(error) => return self.repair_and_resume(extent, range, error).await,
        };
        // A stream that knows its length is in memory, and has been authenticated.
        if chunks.size_hint().1.is_some() {
            return Ok(chunks);
        }
        let mut next = range.start;
        let go_on = move |chunk: Result<Bytes, Error>| match chunk {
            Ok(bytes) => {
                next += bytes.len() as u64;
                stream::iter([Ok(bytes)]).left_stream()
            }
            Err(error) => stream::once(self.clone().repair_and_resume(extent, next..range.end, error))
                .try_flatten()
                .right_stream(),
        };
        Ok(chunks.flat_map(go_on).boxed())
    }

    /// Reads the rest of a range again if `error` is damage that the storage can repair.
    fn repair_and_resume(
        self,
        extent: Extent,
        rest: Range<u64>,
        error: Error,
    ) -> BoxFuture<'static, Result<ByteStream, Error>> {
        Box::pin(async move {
            let repairable = self.repairs && matches!(&error, Error::Blob(cause) if cause.is_damage());
            if repairable && self.on_storage(move |storage| Ok(storage.repair(extent.blob))).await? {
                return self.open_blob(extent, Known::Nothing, rest).await;
            }
            Err(error)
        })
    }

    async fn open_blob(&self, extent: Extent, known: Known, range: Range<u64>) -> Result<ByteStream, Error> {
        let keeps = matches!(known, Known::ToKeep(_));
        let located = match known {
            Known::Place(located) | Known::ToKeep(located) if located.id == extent.blob => located,
            _ => self.store.read(move |tx| blobs::locate(tx, extent.blob)).await?,
        };
        let key = self.keys.open(extent.blob, &located.wrapped_key)?;
        let Some(stored) = located.inline else {
            let is_frugal = self.is_frugal;
            let open = move |storage: &dyn blob::Storage| {
                let mut reader = Reader::open(storage, key, extent.len, range)?;
                if is_frugal {
                    reader.read_single_frames();
                }
                Ok((reader.next_chunk()?, reader))
            };
            let (first, reader) = self.on_storage(open).await?;
            return Ok(stream::iter(first.map(Ok)).chain(stream::try_unfold(reader, next_chunk)).boxed());
        };
        let plain = Bytes::from(blob::open_whole(&key, &stored)?);
        if plain.len() as u64 != extent.len {
            return Err(Error::Damaged("a blob is not of its recorded length"));
        }
        if keeps {
            self.recent.keep(extent.blob, plain.clone());
        }
        Ok(stream::iter([Ok(plain.slice(range.start as usize..range.end as usize))]).boxed())
    }
}

/// The `len` bytes of `chunks` in one piece.
async fn join(mut chunks: ByteStream, len: u64) -> Result<Bytes, Error> {
    let first = chunks.try_next().await?.unwrap_or_default();
    if first.len() as u64 == len {
        return Ok(first);
    }
    let mut whole = Vec::with_capacity(usize::try_from(len).unwrap_or_default());
    whole.extend_from_slice(&first);
    while let Some(chunk) = chunks.try_next().await? {
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// What is in the page cache is decrypted on the caller's thread, which costs less than handing it to another.
async fn next_chunk(mut reader: Reader) -> Result<Option<(Bytes, Reader)>, Error> {
    if reader.is_finished() {
        return Ok(None);
    }
    tokio::task::yield_now().await;
    if let Some(chunk) = reader.ready_chunk()? {
        return Ok(Some((chunk, reader)));
    }
    blocking(move || Ok(reader.next_chunk()?.map(|chunk| (chunk, reader)))).await
}
