//! What the engine is given: a table's document, its files, and a memory allowance.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use manifest::{DataFile, Walk};
use metadata::{TableMetadata, key_in};

use crate::error::unfit;
use crate::memory::Meter;
use crate::{Error, Result};

/// The largest manifest list, manifest or deletion vector. Each is read whole.
pub(crate) const MAX_WHOLE_BYTES: u64 = 256 << 20;

/// The files of one table, by their keys below its location. Calls block.
pub trait Files: Send + Sync {
    /// A file that is missing is [damage](Error::damaged).
    fn open(&self, key: &str) -> Result<Arc<dyn File>>;

    /// Is called about every millisecond of work. It may rest, and it ends the work by failing.
    fn checkpoint(&self) -> Result<()>;
}

/// One version of a stored file.
pub trait File: Send + Sync {
    fn size(&self) -> u64;

    /// A number that no file with other bytes has, if there is one. What was found in the file is kept under it.
    fn version(&self) -> Option<u128>;

    /// The bytes of a range that lies within the file.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

impl File for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn version(&self) -> Option<u128> {
        None
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

/// Files that are in memory, by key.
impl Files for HashMap<String, Bytes> {
    fn open(&self, key: &str) -> Result<Arc<dyn File>> {
        Ok(Arc::new(self.get(key).cloned().ok_or_else(|| Error::damaged("the file is missing"))?))
    }

    fn checkpoint(&self) -> Result<()> {
        Ok(())
    }
}

/// Where new files go. [`Files::open`] finds one once it is finished.
pub trait NewFiles: Sync {
    fn create(&self, key: &str) -> Result<Box<dyn NewFile>>;

    /// Removes files that turned out not to be needed.
    fn remove(&self, keys: Vec<String>);
}

/// A file that is being written. One that is dropped unfinished never appears.
pub trait NewFile: Write + Send {
    /// Makes it durable, and gives its size.
    fn finish(&mut self) -> Result<u64>;
}

/// One version of a table, to be read by one thread.
pub struct Table<'a> {
    pub metadata: &'a TableMetadata,
    pub(crate) files: Arc<dyn Files>,
    pub(crate) meter: Arc<Meter>,
}

impl<'a> Table<'a> {
    /// `memory` is the most bytes of footers, decompressed pages and deletes that reading holds at a time.
    pub fn new(metadata: &'a TableMetadata, files: Arc<dyn Files>, memory: usize) -> Self {
        Self { metadata, files, meter: Meter::new(memory) }
    }

    /// The key of a path. No file outside the table is opened, whatever a manifest says.
    pub fn key<'p>(&self, path: &'p str) -> Result<&'p str> {
        key_in(self.metadata.root(), path)
            .ok_or_else(|| unfit!("A file lies outside the table's location").in_file(path))
    }

    /// Refuses, without opening it, a data file, delete file or vector that could not be read.
    pub fn check_format(&self, file: &DataFile) -> Result<()> {
        let DataFile { path, format, key_metadata, .. } = file;
        self.key(path)?;
        if !format.eq_ignore_ascii_case("parquet") && !file.is_vector() {
            Err(unfit!("The format is {format}, and only Parquet is rewritten").in_file(path))
        } else if key_metadata.is_some() {
            Err(unfit!("The file is encrypted by its writer").in_file(path))
        } else {
            Ok(())
        }
    }

    pub(crate) fn open(&self, path: &str) -> Result<Arc<dyn File>> {
        self.files.open(self.key(path)?).map_err(|error| error.in_file(path))
    }
}

impl Walk for Table<'_> {
    type Error = Error;

    fn parse<T>(&self, path: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let parsed = self.open(path).and_then(|file| match file.size() {
            size @ ..=MAX_WHOLE_BYTES => parse(&file.read(0..size)?),
            _ => Err(Error::damaged(format_args!("it is larger than {MAX_WHOLE_BYTES} bytes"))),
        });
        parsed.map_err(|error| error.in_file(path))
    }
}
