//! Places, as the row engine reads and writes them.

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rows::{File, Files, NewFiles};

use crate::place::NewFile;
use crate::{Error, Place};

impl Files for Place {
    fn open(&self, key: &str) -> rows::Result<Arc<dyn File>> {
        let size = self.stat(key).map_err(failure)?.size;
        Ok(Arc::new(Stored { place: self.clone(), key: key.into(), size }))
    }

    fn checkpoint(&self) -> rows::Result<()> {
        Ok(())
    }
}

struct Stored {
    place: Place,
    key: String,
    size: u64,
}

impl File for Stored {
    fn size(&self) -> u64 {
        self.size
    }

    fn version(&self) -> Option<u128> {
        None
    }

    fn read(&self, range: Range<u64>) -> rows::Result<Bytes> {
        // S3 has no empty range.
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        Ok(self.place.read_range(&self.key, range).map_err(failure)?.0)
    }
}

/// A table's files, and new ones that go to another place.
pub(crate) struct Overlay {
    pub table: Place,
    pub target: Place,
    pub created: Mutex<HashSet<String>>,
}

impl Overlay {
    /// The key in the target of a new file.
    pub fn key_of(new: &str) -> String {
        format!("data/{}", crate::prefix::file_name(new))
    }
}

impl Files for Overlay {
    fn open(&self, key: &str) -> rows::Result<Arc<dyn File>> {
        let is_new = self.created.lock().contains(key);
        if is_new { Files::open(&self.target, &Self::key_of(key)) } else { Files::open(&self.table, key) }
    }

    fn checkpoint(&self) -> rows::Result<()> {
        Ok(())
    }
}

impl NewFiles for Overlay {
    fn create(&self, key: &str) -> rows::Result<Box<dyn rows::NewFile>> {
        self.created.lock().insert(key.into());
        Ok(Box::new(Writing {
            file: Some(self.target.create(&Self::key_of(key)).map_err(failure)?),
            size: 0,
        }))
    }

    fn remove(&self, keys: Vec<String>) {
        // The error that ended the work is the one to report.
        keys.iter().for_each(|key| drop(self.target.remove(&Self::key_of(key))));
    }
}

struct Writing {
    file: Option<NewFile>,
    size: u64,
}

impl Write for Writing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.append(bytes).map_err(io::Error::other)?;
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl rows::NewFile for Writing {
    fn finish(&mut self) -> rows::Result<u64> {
        self.file.take().map_or(Ok(()), NewFile::finish).map(|()| self.size).map_err(failure)
    }
}

fn failure(error: Error) -> rows::Error {
    rows::Error::Caller(Arc::new(error))
}
