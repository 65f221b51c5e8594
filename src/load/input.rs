//! One file of a load, and how far it has been read.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use bytes::Bytes;
use formats::file::{Reading, RowFile};
use formats::{Guess, Rows};

use super::fetch::LocalFile;

pub struct Input {
    file: LocalFile,
    tracked: Arc<Tracked>,
    rows: RowFile,
}

/// It is opened for each read, since a load may have more files than a process can hold open.
struct Tracked {
    path: PathBuf,
    size: u64,
    /// How far the last reader has come in it.
    position: AtomicU64,
}

impl Input {
    pub fn open(file: LocalFile, reading: &Reading) -> Result<Self> {
        let tracked = Arc::new(Tracked {
            path: file.path.clone(),
            size: file.path.metadata()?.len(),
            position: 0.into(),
        });
        let rows = RowFile::open(&file.name, tracked.clone(), reading)?;
        if let Some(line) = rows.header_line().filter(|_| reading.dialect.skip.is_none()) {
            eprintln!("note: the header of {} is taken to be line {line} (see --skip-lines)", file.name);
        }
        tracked.position.store(0, Ordering::Relaxed);
        Ok(Self { file, tracked, rows })
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn size(&self) -> u64 {
        self.tracked.size
    }

    pub fn position(&self) -> u64 {
        self.tracked.position.load(Ordering::Relaxed)
    }

    /// The columns that its start and its folders suggest.
    pub fn guess(&self) -> Result<Guess> {
        let mut guess = self.rows.guess()?;
        self.file.partition.iter().for_each(|(name, value)| guess.add_constant(name, value.as_deref()));
        self.tracked.position.store(0, Ordering::Relaxed);
        Ok(guess)
    }

    pub fn read(&self, rows: &mut Rows) -> Result<()> {
        rows.set_constants(&self.file.partition);
        self.rows.read(rows)?;
        self.tracked.position.store(self.size(), Ordering::Relaxed);
        Ok(())
    }
}

impl rows::File for Tracked {
    fn size(&self) -> u64 {
        self.size
    }

    fn version(&self) -> Option<u128> {
        None
    }

    fn read(&self, range: Range<u64>) -> rows::Result<Bytes> {
        self.position.store(range.start, Ordering::Relaxed);
        formats::file::read_range(&File::open(&self.path)?, range)
    }
}
