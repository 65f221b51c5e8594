//! Moves a blob's stored bytes, and authenticates them on the way.

use std::io::Read;
use std::sync::Arc;

use blob::{Storage, Verifier};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use objects::backup::Blob;
use uuid::Uuid;

use crate::format::{Keys, names};
use crate::{Chunks, Location, Result, blocking};

/// Files that are moved at once.
pub(crate) const COPIES: usize = 8;
const CHUNK_BYTES: usize = 1 << 20;

/// The bytes of a reader that blocks.
pub(crate) fn chunks_of(source: impl Read + Send + 'static) -> Chunks {
    let next = |mut source| {
        blocking(move || {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            let read = Read::take(&mut source, CHUNK_BYTES as u64).read_to_end(&mut chunk);
            let len = read.map_err(|cause| blob::Error::io("read a blob", cause))?;
            Ok((len > 0).then(|| (Bytes::from(chunk), source)))
        })
    };
    stream::try_unfold(source, next).boxed()
}

/// The length and the stored bytes of a blob in the storage.
pub(crate) async fn read_stored(storage: &Arc<dyn Storage>, id: Uuid) -> Result<(u64, Chunks)> {
    let storage = storage.clone();
    blocking(move || match storage.len(id)? {
        // S3 refuses every range of an empty object.
        0 => Ok((0, stream::empty().boxed())),
        len => Ok((len, chunks_of(storage.read(id, 0..len)?))),
    })
    .await
}

/// The same bytes, followed by an error unless they are the whole of `blob`.
pub(crate) fn authenticated(keys: &Keys, blob: &Blob, chunks: Chunks) -> Result<Chunks> {
    let verifier = Verifier::new(keys.blobs.open(blob.id, &blob.wrapped_key)?);
    let next = |(mut chunks, mut verifier): (Chunks, Verifier)| async move {
        let Some(chunk) = chunks.try_next().await? else { return Ok(verifier.finish().map(|()| None)?) };
        verifier.update(&chunk)?;
        Ok(Some((chunk, (chunks, verifier))))
    };
    Ok(stream::try_unfold((chunks, verifier), next).boxed())
}

/// Succeeds if `chunks` are the whole of `blob`.
pub(crate) async fn authenticate(keys: &Keys, blob: &Blob, chunks: Chunks) -> Result<()> {
    let mut chunks = authenticated(keys, blob, chunks)?;
    while chunks.try_next().await?.is_some() {}
    Ok(())
}

/// Succeeds if `body` is the whole of the small blob `blob`.
pub(crate) fn authenticate_body(keys: &Keys, blob: &Blob, body: &[u8]) -> Result<()> {
    let mut verifier = Verifier::new(keys.blobs.open(blob.id, &blob.wrapped_key)?);
    Ok(verifier.update(body).and_then(|()| verifier.finish())?)
}

/// Writes a blob to the storage, in place of what is there.
pub(crate) async fn write_stored(storage: &Arc<dyn Storage>, id: Uuid, mut chunks: Chunks) -> Result<()> {
    let storage = storage.clone();
    let mut sink = blocking(move || Ok(storage.delete(id).and_then(|()| storage.create(id))?)).await?;
    while let Some(chunk) = chunks.try_next().await? {
        sink = blocking(move || Ok(sink.write(&chunk).map(|()| sink)?)).await?;
    }
    blocking(move || Ok(sink.finish()?)).await
}

/// Copies a blob from a backup to the storage, or with no storage only reads it. Returns what is wrong with it. A
/// damaged one is copied as it is, since its other frames can still be read.
pub(crate) async fn fetch(
    location: &Location,
    keys: &Keys,
    blob: &Blob,
    storage: Option<&Arc<dyn Storage>>,
) -> Result<Option<String>> {
    let name = names::blob(blob.id);
    let copy = async {
        let chunks = location.read(&name).await?;
        match storage {
            Some(storage) => write_stored(storage, blob.id, authenticated(keys, blob, chunks)?).await,
            None => authenticate(keys, blob, chunks).await,
        }
    };
    let Err(error) = copy.await else { return Ok(None) };
    let problem = error.into_problem()?;
    if let Some(storage) = storage {
        let salvaged = async { write_stored(storage, blob.id, location.read(&name).await?).await };
        salvaged.await.or_else(|error| error.into_problem().map(drop))?;
    }
    Ok(Some(problem))
}

/// What is wrong with the server's own copy of a blob. It reads every byte.
pub(crate) async fn problem_of(
    keys: &Keys,
    storage: &Arc<dyn Storage>,
    blob: &Blob,
) -> Result<Option<String>> {
    let checked = match &blob.body {
        Some(body) => authenticate_body(keys, blob, body),
        None => async { authenticate(keys, blob, read_stored(storage, blob.id).await?.1).await }.await,
    };
    checked.err().map(crate::Error::into_problem).transpose()
}
