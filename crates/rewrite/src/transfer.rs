//! Makes a table's current version a table of its own, somewhere else.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::AddAssign;

use parking_lot::Mutex;
use serde::Serialize;

use crate::document::Edit;
use crate::error::optional;
use crate::inspect::Inspector;
use crate::place::PIECE_BYTES;
use crate::relocated::Relocated;
use crate::walk::{Sink, Walk};
use crate::{Document, Error, Origin, Place, Progress, Result, Source, parallel, repair, whole};

/// A file that is the same in the new table.
#[derive(Debug)]
pub struct Unchanged {
    /// Below the target.
    pub key: Box<str>,
    /// In bytes.
    pub size: u64,
    /// Whether it has that key below the source too.
    pub keeps_key: bool,
}

/// What is left to do once the files that hold paths are written.
#[derive(Debug, Default)]
pub struct Rewritten {
    /// The document, which is written last.
    pub json: Vec<u8>,
    /// What is still to be copied.
    pub files: Vec<Unchanged>,
    /// What was corrected or left out, in sentences.
    pub notes: Vec<String>,
    /// Whether broken snapshots were left out.
    pub is_partial: bool,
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

impl AddAssign for Sent {
    fn add_assign(&mut self, more: Self) {
        self.files += more.files;
        self.bytes += more.bytes;
        self.already_there += more.already_there;
    }
}

/// A transfer to one place. Files appear there whole or not at all, so one of the right size is finished.
pub struct Transfer<'a> {
    pub(crate) source: Relocated<'a>,
    pub(crate) target: &'a Place,
    pub(crate) progress: Progress<'a>,
    /// The sizes of the files that were there at the start.
    pub(crate) present: HashMap<String, u64>,
    to_copy: Mutex<Vec<Unchanged>>,
    sent: Mutex<Sent>,
}

impl<'a> Transfer<'a> {
    /// Looks at what `target` holds already. The table's files are under `source`, and perhaps some under `others`.
    pub fn begin(
        source: &'a Source,
        others: &'a [Source],
        target: &'a Place,
        progress: Progress<'a>,
    ) -> Result<Self> {
        let mut present = HashMap::new();
        target.list("", |key, size| _ = present.insert(key.to_owned(), size))?;
        let source = Relocated::new(source, others, target);
        Ok(Self { source, target, progress, present, to_copy: Mutex::default(), sent: Mutex::default() })
    }

    /// Writes every file that holds paths, except for the document. With `skip_broken`, a snapshot that needs a file which
    /// is gone or damaged is left out.
    pub fn rewrite(&self, document: &Document, skip_broken: bool) -> Result<Rewritten> {
        let (from, to, mut notes) = (&self.source, self.target.url(), Vec::new());
        let inspector = Inspector::new(from, from.prefix().key(&document.location).ok());
        let lost = self.lost_statistics(document, &inspector)?;
        let trimmed = repair::without_extras(document, from.prefix(), &lost, &mut notes)?;
        let document = trimmed.as_ref().unwrap_or(document);
        let trial = || Walk::new(from, to, &Nowhere, self.progress).correcting(&inspector);
        let mended = match skip_broken && trial().run(document, HashMap::new()).is_err() {
            true => {
                Some(repair::without_snapshots(document, trial().broken_snapshots(document)?, &mut notes)?)
            }
            false => None,
        };
        let document = mended.as_ref().unwrap_or(document);
        let totals =
            &Walk::new(from, to, self, self.progress).correcting(&inspector).run(document, HashMap::new())?;
        if let count @ 1.. = inspector.corrected() {
            notes.push(format!("Corrected the sizes and counts that were recorded for {count} of its files"));
        }
        let mapped = inspector
            .lacks_ids()
            .then(|| repair::with_name_mapping(document, &mut notes))
            .transpose()?
            .flatten();
        let document = mapped.as_ref().unwrap_or(document);
        let json = document.rewrite(&Edit { from, to, totals, afresh: Some(&to.to_string()) })?;
        let json = if document.is_terse { repair::in_full(json)? } else { json };
        Ok(Rewritten { json, files: self.take_unchanged(), notes, is_partial: mended.is_some() })
    }

    pub(crate) fn take_unchanged(&self) -> Vec<Unchanged> {
        std::mem::take(&mut self.to_copy.lock())
    }

    fn lost_statistics<'d>(&self, document: &'d Document, inspector: &Inspector) -> Result<Vec<&'d str>> {
        let mut lost = Vec::new();
        for (path, recorded) in &document.statistics {
            let size = self
                .source
                .key(path)
                .ok()
                .map(|key| optional(inspector.size(&key, *recorded)))
                .transpose()?;
            lost.extend((size.flatten() != Some(*recorded)).then_some(path.as_str()));
        }
        Ok(lost)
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

    fn copy_one(&self, Unchanged { key, size, .. }: &Unchanged) -> Result<()> {
        let (place, stored) = self.source.locate(key);
        let (stat, piece) = (place.stat(&stored)?, PIECE_BYTES as u64);
        whole::check_size(self.source.url(key), stat.size, *size)?;
        if self.present.get(&**key) == Some(&stat.size) {
            self.sent.lock().already_there += 1;
            return Ok(());
        }
        let mut file = self.target.create(key)?;
        for start in (0..stat.size).step_by(PIECE_BYTES) {
            let (bytes, now) = place.read_range(&stored, start..stat.size.min(start + piece))?;
            if now != stat {
                return Err(Error::of_store(self.source.url(key), "it changed while it was being copied"));
            }
            file.append(&bytes)?;
        }
        file.finish().map(|()| self.count(stat.size))
    }

    pub(crate) fn count(&self, bytes: u64) {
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
            let keeps_key = matches!(self.source.locate(key).1, Cow::Borrowed(_));
            self.to_copy.lock().push(Unchanged { key: key.into(), size, keeps_key });
        }
        Ok(())
    }
}

/// Takes the files of a walk that only looks for damage.
struct Nowhere;

impl Sink for Nowhere {
    fn rewritten(&self, _: &str, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn unchanged(&self, _: &str, _: u64) -> Result<()> {
        Ok(())
    }
}
