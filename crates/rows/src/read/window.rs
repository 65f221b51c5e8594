//! Fetches a file's bytes in few reads and little memory.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;

use crate::{Error, File, Result};

/// A file up to this size is read in one piece. Of a larger one, as much is read ahead over all its columns.
pub(super) const WHOLE_BYTES: usize = 16 << 20;

/// A file to read at any offset.
#[derive(Clone)]
pub(super) struct Source {
    file: Arc<dyn File>,
    whole: Option<Bytes>,
}

impl Source {
    pub fn new(file: Arc<dyn File>) -> Result<Self> {
        let whole = (file.size() <= WHOLE_BYTES as u64).then(|| file.read(0..file.size())).transpose()?;
        Ok(Self { file, whole })
    }

    pub fn size(&self) -> u64 {
        self.file.size()
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match &self.whole {
            _ if range.start > range.end || range.end > self.size() => {
                Err(Error::damaged("it ends too early"))
            }
            Some(whole) => Ok(whole.slice(range.start as usize..range.end as usize)),
            None => self.file.read(range),
        }
    }
}

/// A part of a file that is read from its start to its end, `step` bytes ahead.
pub(super) struct Window {
    source: Source,
    pub end: u64,
    step: u64,
    /// The bytes at hand, and their offset.
    held: Mutex<(u64, Bytes)>,
}

impl Window {
    pub fn new(source: Source, end: u64, step: usize) -> Self {
        Self { source, end, step: step as u64, held: Mutex::default() }
    }

    /// The `length` bytes from `start`, or as many as there are before the end.
    pub fn get(&self, start: u64, length: usize) -> Result<Bytes> {
        let end = start.saturating_add(length as u64).min(self.end);
        let (from, bytes) = &mut *self.held.lock();
        if start >= end {
            return Ok(Bytes::new());
        } else if end - start > self.step {
            return self.source.read(start..end);
        } else if start < *from || end > *from + bytes.len() as u64 {
            (*from, *bytes) = (start, self.source.read(start..(start + self.step).min(self.end))?);
        }
        Ok(bytes.slice((start - *from) as usize..(end - *from) as usize))
    }
}

/// Reads a [`Window`] from an offset on.
pub(super) struct Reader {
    pub window: Arc<Window>,
    pub at: u64,
    pub piece: Bytes,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        /// Only page headers are read this way.
        const PIECE_BYTES: usize = 256;
        if self.piece.is_empty() {
            self.piece = self.window.get(self.at, PIECE_BYTES).map_err(io::Error::other)?;
            self.at += self.piece.len() as u64;
        }
        (&mut self.piece).reader().read(buffer)
    }
}
