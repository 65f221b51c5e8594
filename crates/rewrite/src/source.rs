//! Where a table's files are said to be, and where they are.

use std::borrow::Cow;

use bytes::Bytes;

use crate::prefix::file_name;
use crate::{Document, Place, Prefix, Result, Variables};

/// The files of a table.
pub struct Source {
    /// What their paths start with in the metadata.
    pub prefix: Prefix,
    /// Where the files under that prefix can be read.
    pub place: Place,
}

impl Source {
    /// The files under `from`, read there or at `read_from`, and the document that `metadata` names in either.
    pub fn open(
        from: Prefix,
        read_from: Option<&str>,
        metadata: &str,
        aws: &Variables,
    ) -> Result<(Self, Document)> {
        let place = Place::open(read_from.unwrap_or(&from.join("")), aws)?;
        let document = match from.key(metadata) {
            Ok(key) => Document::find(&place, key)?,
            Err(_) => Document::open(metadata, aws)?,
        };
        Ok((Self { prefix: from, place }, document))
    }

    /// The files under the location of the document at `metadata`. Unless `read_from` says otherwise, they are
    /// beside its `metadata` folder, so a table that was copied or is mounted is read where it now is.
    pub fn around(metadata: &str, read_from: Option<&str>, aws: &Variables) -> Result<(Self, Document)> {
        let document = Document::open(metadata, aws)?;
        let prefix: Prefix = document.location.parse()?;
        let folder = document.url().strip_suffix(file_name(document.url()));
        let beside = folder.and_then(|folder| folder.strip_suffix("/metadata/"));
        let moved = beside.filter(|_| prefix.key(document.url()).is_err());
        let place = Place::open(read_from.or(moved).unwrap_or(&document.location), aws)?;
        Ok((Self { prefix, place }, document))
    }

    /// The files under `prefix`, read there.
    pub fn at(prefix: Prefix, aws: &Variables) -> Result<Self> {
        Ok(Self { place: Place::open(&prefix.join(""), aws)?, prefix })
    }

    /// The key of a document. One that was read elsewhere belongs in the table's `metadata` folder.
    pub(crate) fn key_of(&self, document: &Document) -> Result<String> {
        if let Ok(key) = self.place.url().key(document.url()) {
            return Ok(key.into());
        }
        let location: Prefix = document.location.parse()?;
        let path = location.join(&format!("metadata/{}", file_name(document.url())));
        self.prefix.key(&path).map(Into::into)
    }
}

/// Whatever has a table's files.
pub trait Origin: Sync {
    /// What their paths start with in the metadata.
    fn prefix(&self) -> &Prefix;
    /// Where the file with this key below that really is, for a message.
    fn url(&self, key: &str) -> String;
    /// All of its bytes.
    fn read(&self, key: &str) -> Result<Bytes>;

    /// The key that the file at `path` is to have. It is borrowed if it is the one that the file has now.
    fn key<'p>(&self, path: &'p str) -> Result<Cow<'p, str>> {
        self.prefix().key(path).map(Cow::Borrowed)
    }
}

impl Origin for Source {
    fn prefix(&self) -> &Prefix {
        &self.prefix
    }

    fn url(&self, key: &str) -> String {
        self.place.url().join(key)
    }

    fn read(&self, key: &str) -> Result<Bytes> {
        self.place.read(key)
    }
}

impl dyn Origin + '_ {
    /// Reads the file at `path` and works on it. A failure names the file.
    pub(crate) fn with<T>(&self, path: &str, work: impl FnOnce(Bytes) -> Result<T>) -> Result<T> {
        self.blame(path, work(self.read(&self.key(path)?)?))
    }

    /// The path that the file at `path` is to have below `to`.
    pub(crate) fn moved(&self, path: &str, to: &Prefix) -> Result<String> {
        match self.key(path)? {
            Cow::Borrowed(_) => self.prefix().replace(path, to),
            Cow::Owned(key) => Ok(to.join(&key)),
        }
    }

    /// Names the file at `path` in a failure.
    pub(crate) fn blame<T>(&self, path: &str, result: Result<T>) -> Result<T> {
        result.or_else(|cause| Err(cause.within(self.url(&self.key(path)?))))
    }
}
