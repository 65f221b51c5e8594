//! Objects whose bytes are a file of someone else's. That file is read in place, and never written or deleted.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use store::{Tx, params};
use uuid::Uuid;

use crate::content::{Content, Form, LINK_FORM};
use crate::digests::opaque_etag;
use crate::{ByteStream, Error, Headers, Object, Objects, Staged, blocking};

/// How much of a linked file one reader holds at a time.
const PIECE_BYTES: usize = 4 << 20;

/// A file under a source, as it was at one time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub url: String,
    pub size: u64,
    /// The file's ETag, or the time of its last change.
    pub version: String,
}

/// The places where linked files may be. Calls block, refuse any other URL, and fail with a message.
pub trait Sources: Debug + Send + Sync {
    /// Succeeds if `url` is under a source.
    fn check_covers(&self, url: &str) -> Result<(), String>;
    /// What the file is now.
    fn stat(&self, url: &str) -> Result<Link, String>;
    /// A range of the file, and what the file was when that was read.
    fn read(&self, url: &str, range: Range<u64>) -> Result<(Bytes, Link), String>;
}

impl Link {
    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&(&self.url, self.size, &self.version)).unwrap_or_default()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().map(|(url, size, version)| Self { url, size, version })
    }

    fn check_is(&self, now: &Self) -> Result<(), Error> {
        let changed = || Error::Link(format!("{} has changed since it was linked", self.url));
        (self == now).then_some(()).ok_or_else(changed)
    }
}

impl Object {
    /// Whether its bytes are a file under a source.
    pub fn is_link(&self) -> bool {
        self.content.link.is_some()
    }
}

impl Objects {
    /// The same objects, with links read from `sources`.
    pub fn with_sources(self, sources: Option<Arc<dyn Sources>>) -> Self {
        Self { sources, ..self }
    }

    /// Succeeds if files under `url` can be linked.
    pub fn check_source(&self, url: &str) -> Result<(), Error> {
        self.sources(url)?.check_covers(url).map_err(Error::Link)
    }

    /// An object that is the file at `url`, for as long as that stays as it is now.
    pub async fn stage_link(&self, url: String) -> Result<Staged, Error> {
        let (link, version) = (self.stat_link(url).await?, Uuid::now_v7());
        let (size, etag) = (link.size, opaque_etag(version));
        let content = Content { form: Form::Plain, extents: Vec::new(), link: Some(Arc::new(link)) };
        let (checksums, headers) = (Vec::new(), Headers::default());
        Ok(Staged { version, size, etag, checksums, headers, content, new_blob: None })
    }

    pub(crate) async fn verify_link(&self, link: &Link) -> Result<(), Error> {
        link.check_is(&self.stat_link(link.url.clone()).await?)
    }

    pub(crate) fn read_link(&self, link: Arc<Link>, range: Range<u64>) -> ByteStream {
        let (objects, end) = (self.clone(), range.end.min(link.size));
        let read = move |start: u64| {
            let (sources, link) = (objects.sources(&link.url), link.clone());
            blocking(move || {
                let piece = start..end.min(start.saturating_add(PIECE_BYTES as u64));
                let (bytes, now) = sources?.read(&link.url, piece).map_err(Error::Link)?;
                link.check_is(&now).map(|()| bytes)
            })
        };
        stream::iter((range.start..end).step_by(PIECE_BYTES)).then(read).boxed()
    }

    async fn stat_link(&self, url: String) -> Result<Link, Error> {
        let sources = self.sources(&url)?;
        blocking(move || sources.stat(&url).map_err(Error::Link)).await
    }

    fn sources(&self, url: &str) -> Result<Arc<dyn Sources>, Error> {
        self.sources.clone().ok_or_else(|| Error::Link(format!("{url} is not under a source: there is none")))
    }
}

/// How many of a table's objects are links. This reads all of the table's rows.
pub fn count_links(tx: &mut Tx, table: Uuid) -> Result<i64, store::Error> {
    let sql = "SELECT COUNT(*) FROM objects WHERE table_id = ?1 AND substr(content, 1, 1) = ?2";
    Ok(tx.value(sql, params![table, [LINK_FORM].as_slice()])?.unwrap_or_default())
}
