//! A source whose odd paths get plain keys.
//!
//! A path is odd if the target could not hold its key, or if it lies under another prefix than the table's. Its file goes
//! to `relocated/<a digest of the path>/`, which is the same in every run.

use std::borrow::Cow;
use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::RwLock;

use crate::prefix::file_name;
use crate::{Origin, Place, Prefix, Result, Source};

/// S3 takes 1,024 bytes, of which a location's path takes some.
const MAX_KEY_BYTES: usize = 1000;
/// A file system takes 255, of which the name of an unfinished file takes nine.
const MAX_NAME_BYTES: usize = 246;
/// How much of the end of its name a file keeps.
const KEPT_NAME_BYTES: usize = 100;

pub(crate) struct Relocated<'a> {
    pub main: &'a Source,
    others: &'a [Source],
    max_segment: usize,
    /// By new key, where each odd file is: under which of `others`, if any, and its key there.
    odd: RwLock<HashMap<String, (Option<usize>, String)>>,
}

impl<'a> Relocated<'a> {
    pub fn new(main: &'a Source, others: &'a [Source], target: &Place) -> Self {
        let max_segment = if target.is_local() { MAX_NAME_BYTES } else { MAX_KEY_BYTES };
        Self { main, others, max_segment, odd: RwLock::default() }
    }

    /// Where the file that is to have this key is now.
    pub fn locate<'k>(&self, key: &'k str) -> (&'a Place, Cow<'k, str>) {
        match self.odd.read().get(key) {
            Some((other, key)) => (&self.source(*other).place, Cow::Owned(key.clone())),
            None => (&self.main.place, Cow::Borrowed(key)),
        }
    }

    /// The place of the files under `root`, which is one of the prefixes.
    pub fn bucket(&self, root: &str) -> &'a Place {
        &self.others.iter().find(|it| it.prefix.key(root).is_ok_and(str::is_empty)).unwrap_or(self.main).place
    }

    fn is_plain(&self, key: &str) -> bool {
        let fits = |segment: &str| !is_void(segment) && segment.len() <= self.max_segment;
        key.len() <= MAX_KEY_BYTES
            && key.split('/').all(fits)
            && !key.contains(|c: char| c.is_ascii_control())
    }

    fn source(&self, other: Option<usize>) -> &'a Source {
        other.map_or(self.main, |at| &self.others[at])
    }

    fn relocate(&self, other: Option<usize>, key: &str) -> String {
        let (digest, name) = (etag::Md5::of(self.source(other).prefix.join(key).as_bytes()), file_name(key));
        let end = &name[name.ceil_char_boundary(name.len().saturating_sub(KEPT_NAME_BYTES))..];
        let new = format!(
            "relocated/{}/_{}",
            hex::encode(digest),
            end.replace(|c: char| c.is_ascii_control(), "_")
        );
        // A file system, and Hadoop on any store, read `a//b` as `a/b`.
        let stored = Vec::from_iter(key.split('/').filter(|segment| !is_void(segment))).join("/");
        self.odd.write().insert(new.clone(), (other, stored));
        new
    }
}

fn is_void(segment: &str) -> bool {
    matches!(segment, "" | ".")
}

impl Origin for Relocated<'_> {
    fn prefix(&self) -> &Prefix {
        &self.main.prefix
    }

    fn url(&self, key: &str) -> String {
        let (place, key) = self.locate(key);
        place.url().join(&key)
    }

    fn read(&self, key: &str) -> Result<Bytes> {
        let (place, key) = self.locate(key);
        place.read(&key)
    }

    fn key<'p>(&self, path: &'p str) -> Result<Cow<'p, str>> {
        let (other, key) = match self.main.prefix.key(path) {
            Ok(key) if self.is_plain(key) => return Ok(Cow::Borrowed(key)),
            Ok(key) => (None, key),
            Err(outside) => self
                .others
                .iter()
                .enumerate()
                .find_map(|(at, it)| Some((Some(at), it.prefix.key(path).ok()?)))
                .ok_or(outside)?,
        };
        Ok(Cow::Owned(self.relocate(other, key)))
    }
}
