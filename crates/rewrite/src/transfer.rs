//! Makes a table's current version a table of its own, somewhere else.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::Serialize;

use crate::document::Edit;
use crate::place::PIECE_BYTES;
use crate::walk::{Sink, Walk};
use crate::{Document, Error, Place, Progress, Result, Source, parallel, whole};

/// A file that is the same in the new table.
#[derive(Debug)]
pub struct Unchanged {
    /// Below the source and the target alike.
    pub key: Box<str>,
    /// As the table records it.
    pub size: u64,
}

/// What a transfer has written, and what it found in place.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Sent {
    /// Files written.
    pub files: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Files that an earlier run had written.
    pub already_there: u64,
}

/// A transfer to one place. Files appear there whole or not at all, so one of the right size is finished.
pub struct Transfer<'a> {
    source: &'a Source,
    target: &'a Place,
    progress: Progress<'a>,
    /// The sizes of the files that were there at the start.
    pub(crate) present: HashMap<String, u64>,
    to_copy: Mutex<Vec<Unchanged>>,
    sent: Mutex<Sent>,
}

impl<'a> Transfer<'a> {
    /// Looks at what `target` holds already.
    pub fn begin(source: &'a Source, target: &'a Place, progress: Progress<'a>) -> Result<Self> {
        let mut present = HashMap::new();
        target.list("", |key, size| _ = present.insert(key.to_owned(), size))?;
        Ok(Self { source, target, progress, present, to_copy: Mutex::default(), sent: Mutex::default() })
    }

    /// Writes every file that holds paths, except for the document, which it gives back: that is written
    /// last, after the unchanged files, which it gives too.
    pub fn rewrite(&self, document: &Document) -> Result<(Vec<u8>, Vec<Unchanged>)> {
        let (from, to) = (&self.source.prefix, self.target.url());
        let walk = Walk::new(self.source, to, self, self.progress);
        let json = document.rewrite(&Edit {
            from,
            to,
            growth: &walk.run(document, Default::default())?,
            afresh: true,
        })?;
        Ok((json, std::mem::take(&mut self.to_copy.lock())))
    }

    /// Copies files as they are.
    pub fn copy(&self, files: &[Unchanged]) -> Result<()> {
        parallel::map(self.progress, "Copying files", files, |file| self.copy_one(file)).map(drop)
    }

    /// Makes the transfer durable so far, and then this file too. It is left if it is there with these bytes.
    pub fn write(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.unless_there(key, bytes, Place::write)?;
        self.target.sync()
    }

    /// What has been done so far.
    pub fn sent(&self) -> Sent {
        *self.sent.lock()
    }

    fn unless_there(
        &self,
        key: &str,
        bytes: &[u8],
        write: fn(&Place, &str, &[u8]) -> Result<()>,
    ) -> Result<()> {
        if self.present.get(key) == Some(&(bytes.len() as u64)) && self.target.read(key)? == bytes {
            self.sent.lock().already_there += 1;
            return Ok(());
        }
        write(self.target, key, bytes).map(|()| self.count(bytes.len() as u64))
    }

    fn copy_one(&self, Unchanged { key, size }: &Unchanged) -> Result<()> {
        let place = &self.source.place;
        let (stat, piece) = (place.stat(key)?, PIECE_BYTES as u64);
        whole::check_size(place, key, stat.size, *size)?;
        if self.present.get(&**key) == Some(&stat.size) {
            self.sent.lock().already_there += 1;
            return Ok(());
        }
        let mut file = self.target.create(key)?;
        for start in (0..stat.size).step_by(PIECE_BYTES) {
            let (bytes, now) = place.read_range(key, start..stat.size.min(start + piece))?;
            if now != stat {
                return Err(Error::within(place.url().join(key), "it changed while it was being copied"));
            }
            file.append(&bytes)?;
        }
        file.finish().map(|()| self.count(stat.size))
    }

    fn count(&self, bytes: u64) {
        let mut sent = self.sent.lock();
        sent.files += 1;
        sent.bytes += bytes;
    }
}

impl Sink for Transfer<'_> {
    fn rewritten(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.unless_there(key, bytes, Place::put)
    }

    fn unchanged(&self, key: &str, size: u64) -> Result<()> {
        if self.present.get(key) == Some(&size) {
            self.sent.lock().already_there += 1;
        } else {
            self.to_copy.lock().push(Unchanged { key: key.into(), size });
        }
        Ok(())
    }
}
