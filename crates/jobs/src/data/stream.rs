//! A table's objects as blocking readers and writers, in bounded memory.

use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};
use catalog::files::{Object, StreamError};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::task::Task;
use crate::{Error, Result};

/// A file up to this size is read in one piece.
const WHOLE_BYTES: u64 = 16 << 20;
/// Bytes that are fetched, or handed over, at a time.
const PIECE_BYTES: usize = 256 << 10;
/// Parquet reads a page's header by itself, and then the page.
const HEADER_BYTES: usize = 8 << 10;
/// Room for a row group of the usual size, so that the next is encoded while the disk takes this one.
const PIECES_IN_FLIGHT: usize = super::layout::ROW_GROUP_BYTES / PIECE_BYTES;

/// An object to read at any offset.
#[derive(Clone)]
pub(super) struct Source {
    task: Task,
    object: Object,
    whole: Option<Bytes>,
}

impl Source {
    pub fn new(task: &Task, object: Object) -> Result<Self> {
        let whole = (object.size <= WHOLE_BYTES).then(|| task.read(&object, 0..object.size)).transpose()?;
        Ok(Self { task: task.clone(), object, whole })
    }

    /// Reads an object from its start, holding one piece of it at a time.
    pub fn stream(task: &Task, object: Object) -> Reader {
        Reader {
            source: Self { task: task.clone(), object, whole: None },
            at: 0,
            step: PIECE_BYTES,
            piece: Bytes::new(),
        }
    }

    /// Up to `length` bytes from `start`.
    fn range(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let end = start.saturating_add(length as u64).min(self.object.size);
        match &self.whole {
            _ if start >= end => Ok(Bytes::new()),
            Some(whole) => Ok(whole.slice(start as usize..end as usize)),
            None => self.task.read(&self.object, start..end).map_err(io::Error::other),
        }
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.object.size
    }
}

impl ChunkReader for Source {
    type T = Reader;

    fn get_read(&self, at: u64) -> Result<Reader, ParquetError> {
        Ok(Reader { source: self.clone(), at, step: HEADER_BYTES, piece: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.task.give_way();
        let bytes = Some(self.range(start, length)?).filter(|bytes| bytes.len() == length);
        bytes.ok_or_else(|| ParquetError::EOF("the file ends too early".into()))
    }
}

pub(super) struct Reader {
    source: Source,
    at: u64,
    step: usize,
    piece: Bytes,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            self.piece = self.source.range(self.at, self.step)?;
            self.at += self.piece.len() as u64;
        }
        (&mut self.piece).reader().read(buffer)
    }
}

/// A new file. One that is dropped before [`Sink::finish`] is never named.
pub(super) struct Sink {
    task: Task,
    piece: Vec<u8>,
    /// `None` marks the end of the file.
    pieces: mpsc::Sender<Option<Bytes>>,
    stored: Option<JoinHandle<catalog::Result<Object>>>,
}

impl Sink {
    pub fn new(task: &Task, key: String) -> Self {
        let (pieces, mut receiver) = mpsc::channel(PIECES_IN_FLIGHT);
        let body = futures_util::stream::poll_fn(move |context| {
            receiver
                .poll_recv(context)
                .map(|piece: Option<Option<Bytes>>| piece.ok_or(StreamError::Interrupted).transpose())
        });
        let stored = Some(task.start(|lease| async move { lease.write(key, body).await }));
        Self { task: task.clone(), piece: Vec::new(), pieces, stored }
    }

    pub fn finish(&mut self) -> Result<Object> {
        self.flush()?;
        self.send(None)?;
        self.outcome()
    }

    fn outcome(&mut self) -> Result<Object> {
        self.task.join(self.stored.take().ok_or(Error::Stopped)?)
    }

    /// The receiver only hangs up when the write has failed.
    fn send(&mut self, piece: Option<Bytes>) -> Result<()> {
        self.pieces.blocking_send(piece).map_err(|_| self.outcome().err().unwrap_or(Error::Stopped))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = PIECE_BYTES - self.piece.len();
        let fitting = &bytes[..bytes.len().min(room)];
        self.piece.reserve_exact(room);
        self.piece.extend_from_slice(fitting);
        if fitting.len() == room {
            self.flush()?;
        }
        Ok(fitting.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.task.give_way();
        let piece = std::mem::take(&mut self.piece);
        if piece.is_empty() { Ok(()) } else { self.send(Some(piece.into())).map_err(io::Error::other) }
    }
}
