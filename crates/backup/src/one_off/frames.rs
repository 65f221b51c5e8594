//! The replies of a one-off backup: a series of frames, each a kind, a length and that many bytes.

use std::io::{self, Write};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::TryStreamExt;

use crate::{Chunks, Error, Result};

/// Above any file of records.
const MAX_FRAME_BYTES: usize = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The lineage of the database. It comes first.
    Owner = 1,
    /// The name of a file, whose content is the next frame.
    Name,
    /// A file's content, or a piece of a blob.
    Bytes,
    /// Blobs that the snapshot needs, each as its id and its stored length, or 0 if that is not known.
    Blobs,
    /// Damaged small blobs as JSON, or what is wrong with the blob that was asked for.
    Problems,
    /// A reply without this was cut short.
    End,
}

pub(super) fn encode(kind: Kind, bytes: &[u8]) -> Bytes {
    [&[kind as u8][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat().into()
}

pub(super) fn write(out: &mut dyn Write, kind: Kind, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&encode(kind, bytes))
}

pub(super) struct Frames {
    chunks: Chunks,
    buffer: BytesMut,
}

impl Frames {
    pub(super) fn new(chunks: Chunks) -> Self {
        Self { chunks, buffer: BytesMut::new() }
    }

    pub(super) async fn next(&mut self) -> Result<(Kind, Bytes)> {
        let mut head = self.take(5).await?;
        let (tag, len) = (head.get_u8(), head.get_u32() as usize);
        let kinds = [Kind::Owner, Kind::Name, Kind::Bytes, Kind::Blobs, Kind::Problems, Kind::End];
        let kind = kinds.into_iter().find(|kind| *kind as u8 == tag && len <= MAX_FRAME_BYTES);
        Ok((kind.ok_or_else(malformed)?, self.take(len).await?))
    }

    async fn take(&mut self, len: usize) -> Result<Bytes> {
        while self.buffer.len() < len {
            let chunk = self.chunks.try_next().await?;
            self.buffer
                .extend_from_slice(&chunk.ok_or_else(|| Error::Server("its reply was cut short".into()))?);
        }
        Ok(self.buffer.split_to(len).freeze())
    }
}

pub(super) fn malformed() -> Error {
    Error::Server("its reply is malformed".into())
}
