//! A leased table's objects, as the files that the row engine reads and writes.

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use catalog::files::{Object, StreamError};
use rows::{File, Files, NewFile, NewFiles};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::task::Task;
use crate::{Error, Result};

/// Bytes that are handed over at a time.
const PIECE_BYTES: usize = 256 << 10;
/// Room for much of a row group, so that the next is encoded while the disk takes this one.
const PIECES_IN_FLIGHT: usize = (32 << 20) / PIECE_BYTES;

impl Files for Task {
    fn open(&self, key: &str) -> rows::Result<Arc<dyn File>> {
        let key = key.to_owned();
        let found = self.call(|lease| async move { lease.open(key).await })?;
        let object = found.ok_or_else(|| rows::Error::damaged("the file is missing"))?;
        Ok(Arc::new(Stored { task: self.clone(), object }))
    }

    fn checkpoint(&self) -> rows::Result<()> {
        Ok(self.check()?)
    }
}

struct Stored {
    task: Task,
    object: Object,
}

impl File for Stored {
    fn size(&self) -> u64 {
        self.object.size
    }

    fn version(&self) -> Option<u128> {
        Some(self.object.version.as_u128())
    }

    fn read(&self, range: Range<u64>) -> rows::Result<Bytes> {
        let object = self.object.clone();
        self.task.call(|lease| async move {
            match lease.read(&object, range).await {
                // The storage does not give back what was written. Any other failure may pass.
                Err(catalog::Error::Internal(cause)) => Ok(Err(rows::Error::damaged(cause))),
                read => read.map(Ok),
            }
        })?
    }
}

/// A new file lasts only if a commit names it.
impl NewFiles for Task {
    fn create(&self, key: &str) -> rows::Result<Box<dyn NewFile>> {
        let (key, (pieces, mut receiver)) = (key.to_owned(), mpsc::channel(PIECES_IN_FLIGHT));
        let body = futures_util::stream::poll_fn(move |context| {
            receiver
                .poll_recv(context)
                .map(|piece: Option<Option<Bytes>>| piece.ok_or(StreamError::Interrupted).transpose())
        });
        let stored = Some(self.start(|lease| async move { lease.write(key, body).await }));
        Ok(Box::new(Upload { task: self.clone(), piece: Vec::new(), pieces, stored }))
    }

    fn remove(&self, keys: Vec<String>) {
        if !keys.is_empty() {
            let keys = HashSet::<String>::from_iter(keys);
            self.discard(move |key| keys.contains(key));
        }
    }
}

struct Upload {
    task: Task,
    piece: Vec<u8>,
    /// `None` marks the end of the file.
    pieces: mpsc::Sender<Option<Bytes>>,
    stored: Option<JoinHandle<catalog::Result<Object>>>,
}

impl Upload {
    fn outcome(&mut self) -> Result<Object> {
        self.task.join(self.stored.take().ok_or(Error::Stopped)?)
    }

    /// The receiver only hangs up when the write has failed.
    fn send(&mut self, piece: Option<Bytes>) -> rows::Result<()> {
        Ok(self.pieces.blocking_send(piece).map_err(|_| self.outcome().err().unwrap_or(Error::Stopped))?)
    }
}

impl NewFile for Upload {
    fn finish(&mut self) -> rows::Result<u64> {
        self.flush()?;
        self.send(None)?;
        Ok(self.outcome()?.size)
    }
}

impl Write for Upload {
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
