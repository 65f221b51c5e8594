//! A body that is read as it arrives, and taken up again if it is cut.

use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::{GetOptions, ObjectStore};
use uuid::Uuid;

use super::{S3Storage, missing_or};
use crate::{Error, Source};

/// `object_store` resumes a body only shortly after its request began. This many more requests in a row may each end
/// within [`PROGRESS`] bytes.
const RESUMPTIONS: u32 = 2;
const PROGRESS: u64 = 1 << 20;

pub(super) struct Download {
    storage: S3Storage,
    id: Uuid,
    /// What is still to arrive, and where the last request began.
    rest: Range<u64>,
    began: u64,
    setbacks: u32,
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
}

impl Download {
    pub(super) fn start(storage: &S3Storage, id: Uuid, range: Range<u64>) -> Result<Self, Error> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let found = storage.runtime.block_on(storage.bucket.get_opts(&storage.path(id), options));
        let found = found.map_err(|cause| missing_or(id, cause))?;
        let (storage, rest, chunk) = (storage.clone(), found.range.clone(), Bytes::new());
        Ok(Self { storage, id, began: rest.start, rest, setbacks: 0, chunks: found.into_stream(), chunk })
    }

    fn resume(&mut self, cause: object_store::Error) -> io::Result<()> {
        let setbacks = if self.rest.start - self.began >= PROGRESS { 0 } else { self.setbacks + 1 };
        if setbacks > RESUMPTIONS {
            return Err(io::Error::other(cause));
        }
        *self = Self {
            setbacks,
            ..Self::start(&self.storage, self.id, self.rest.clone()).map_err(io::Error::other)?
        };
        Ok(())
    }
}

impl Source for Download {}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !self.rest.is_empty() {
            match self.storage.runtime.block_on(self.chunks.next()) {
                None => break,
                Some(Ok(chunk)) => {
                    (self.rest.start, self.chunk) = (self.rest.start + chunk.len() as u64, chunk)
                }
                Some(Err(cause)) => self.resume(cause)?,
            }
        }
        let len = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..len]);
        Ok(len)
    }
}
