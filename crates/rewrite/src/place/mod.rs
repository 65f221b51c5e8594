//! A folder of files, on local disk or in an object store.

mod local;
mod remote;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use self::local::Local;
use self::remote::Remote;
use crate::prefix::split_scheme;
use crate::{Error, Prefix, Result};

/// Files are copied in pieces of this size. Object stores take 10,000 pieces.
pub(crate) const PIECE_BYTES: usize = 8 << 20;

/// The largest file that is read whole: a document, a manifest or a position delete file.
pub(crate) const WHOLE_BYTES: u64 = 2 << 30;

/// The `AWS_*` variables, by name, with which an `s3://` place is reached.
pub type Variables = [(String, String)];

/// What tells one content of a file from another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stat {
    /// In bytes.
    pub size: u64,
    /// The ETag, or the time of the last change.
    pub version: String,
}

/// Why a store failed. The place adds the file's URL.
enum Failure {
    Missing,
    Other(String),
}

type Outcome<T> = std::result::Result<T, Failure>;

trait Store: Send + Sync {
    /// With no `range`, the whole file.
    fn read(&self, key: &str, range: Option<Range<u64>>) -> Outcome<(Bytes, Stat)>;
    fn stat(&self, key: &str) -> Outcome<Stat>;
    /// `folder` is empty, or ends with a slash.
    fn list(&self, folder: &str, each: &mut dyn FnMut(&str, u64)) -> Outcome<()>;
    fn create(&self, key: &str) -> Outcome<Box<dyn Draft>>;
    fn remove(&self, key: &str) -> Outcome<()>;
    /// Makes every finished file and every removal durable. In an object store they are at once.
    fn sync(&self) -> Outcome<()> {
        Ok(())
    }
}

/// A file that has no name until it is finished. Dropping it leaves nothing.
trait Draft: Send {
    fn append(&mut self, bytes: &[u8]) -> Outcome<()>;
    fn finish(&mut self) -> Outcome<()>;
}

/// A folder of files, named by their keys below it.
#[derive(Clone)]
pub struct Place {
    url: Prefix,
    real: Prefix,
    store: Arc<dyn Store>,
}

impl Place {
    /// The folder at a path, or at a `file`, `s3`, `gs`, `az` or `abfss` URL. It need not exist.
    pub fn open(url: &str, aws: &Variables) -> Result<Self> {
        Self::with_links(url, aws, true)
    }

    /// Like [`open`](Self::open), but no file is read through a symbolic link below the folder.
    pub fn confined(url: &str, aws: &Variables) -> Result<Self> {
        Self::with_links(url, aws, false)
    }

    fn with_links(url: &str, aws: &Variables, follow_links: bool) -> Result<Self> {
        let url = absolute(url)?;
        let opened = match split_scheme(&url) {
            ("file", path) => {
                Local::open(path, follow_links).map(|it| (it.root(), Arc::new(it) as Arc<dyn Store>))
            }
            (scheme, rest) => Remote::open(scheme, rest, aws).map(|it| (url.clone(), Arc::new(it) as _)),
        };
        let (real, store) = opened.map_err(|failure| failure.at(url.clone()))?;
        Ok(Self { url: url.parse()?, real: real.parse()?, store })
    }

    /// Where the folder is, as it was given.
    pub fn url(&self) -> &Prefix {
        &self.url
    }

    pub(crate) fn is_local(&self) -> bool {
        split_scheme(&self.url.to_string()).0 == "file"
    }

    /// Where the folder is, once symbolic links are followed.
    pub fn real(&self) -> &Prefix {
        &self.real
    }

    /// A file's size and version.
    pub fn stat(&self, key: &str) -> Result<Stat> {
        self.on(key, |store| store.stat(key))
    }

    /// The bytes of `range` that the file has, and what the file was when they were read.
    pub fn read_range(&self, key: &str, range: Range<u64>) -> Result<(Bytes, Stat)> {
        self.on(key, |store| store.read(key, Some(range)))
    }

    /// All of a file's bytes.
    pub fn read(&self, key: &str) -> Result<Bytes> {
        self.on(key, |store| store.read(key, None)).map(|(bytes, _)| bytes)
    }

    /// Gives `each` the key and size of every file below `folder`, which is a key or empty.
    pub fn list(&self, folder: &str, mut each: impl FnMut(&str, u64)) -> Result<()> {
        let folder = [folder.trim_end_matches('/'), if folder.is_empty() { "" } else { "/" }].concat();
        self.on(&folder, |store| store.list(&folder, &mut each))
    }

    /// Writes a file whole and durably, or not at all. It appears only once all earlier files are durable.
    pub fn write(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.sync()?;
        self.put(key, bytes)?;
        self.sync()
    }

    /// Makes durable all that was put, finished or removed.
    pub(crate) fn sync(&self) -> Result<()> {
        self.on("", |store| store.sync())
    }

    /// Writes a file whole or not at all.
    pub(crate) fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(key)?;
        file.append(bytes)?;
        file.finish()
    }

    pub(crate) fn create(&self, key: &str) -> Result<NewFile> {
        Ok(NewFile { draft: self.on(key, |store| store.create(key))?, url: self.url.join(key) })
    }

    /// Removes a file, if it exists.
    pub(crate) fn remove(&self, key: &str) -> Result<()> {
        crate::error::optional(self.on(key, |store| store.remove(key))).map(drop)
    }

    fn on<T>(&self, key: &str, work: impl FnOnce(&dyn Store) -> Outcome<T>) -> Result<T> {
        let url = self.url.join(key);
        self.url.key(&url)?;
        work(&*self.store).map_err(|failure| failure.at(url))
    }
}

/// A file that is being written, and that appears when it is finished. It is durable after [`Place::sync`].
pub(crate) struct NewFile {
    url: String,
    draft: Box<dyn Draft>,
}

impl NewFile {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.append(bytes).map_err(|failure| failure.at(self.url.clone()))
    }

    pub fn finish(mut self) -> Result<()> {
        self.draft.finish().map_err(|failure| failure.at(self.url))
    }
}

impl Failure {
    fn at(self, url: String) -> Error {
        match self {
            Self::Missing => Error::Missing(url),
            Self::Other(cause) => Error::of_store(url, cause),
        }
    }
}

fn check_whole(size: u64) -> Outcome<()> {
    match size {
        ..=WHOLE_BYTES => Ok(()),
        _ => Err(Failure::Other(format!("it has {size} bytes, over the limit of {WHOLE_BYTES}"))),
    }
}

/// A URL as it is, and a relative path from the root.
pub(crate) fn absolute(url: &str) -> Result<String> {
    match split_scheme(url) {
        ("file", path) if !path.starts_with('/') => {
            Ok(local::resolve(path).map_err(|cause| Error::of_store(url, cause))?.to_string_lossy().into())
        }
        _ => Ok(url.into()),
    }
}
