//! The files of a source and its copy, as the path rewrite reads and writes them. Its calls block.

use std::sync::Arc;

use access::Permit;
use bytes::Bytes;
use objects::{Object, Staged, index};
use parking_lot::Mutex;
use records::table;
use rewrite::{Origin, Prefix, Sink};
use store::Tx;
use tokio::runtime::Handle;

use super::Copier;
use crate::iceberg::manifests::{BYTES_PER_BYTE, MAX_AVRO_BYTES};
use crate::memory::hold;
use crate::{Error, Reservation, Result};

/// The files that one transaction names, few enough that commits do not wait long behind it.
const BATCH: usize = 200;
/// A rewritten file keeps the ETag of its original in this header.
const ORIGIN: &str = "x-amz-meta-floeberg-origin";

/// A key, and its new bytes unless it is to share those of the source.
type Pending = (String, Option<Staged>);

pub(super) struct Files {
    pub copier: Arc<Copier>,
    pub runtime: Handle,
    pub reservation: Reservation,
    pub prefix: Prefix,
    pub source: Permit,
    pub copy: Permit,
    pub pending: Mutex<Vec<Pending>>,
    /// The rewrite only passes words on, so the first error of the catalog's own is kept here.
    pub failure: Mutex<Option<Error>>,
}

impl Origin for Files {
    fn prefix(&self) -> &Prefix {
        &self.prefix
    }

    fn url(&self, key: &str) -> String {
        self.prefix.join(key)
    }

    fn read(&self, key: &str) -> rewrite::Result<Bytes> {
        self.wait(async {
            let (original, _) = self.find(vec![key.into()]).await?.pop().unwrap_or_default();
            self.read_whole(key, &original.ok_or_else(|| self.missing(key))?).await
        })
    }
}

impl Sink for Files {
    fn rewritten(&self, key: &str, bytes: &[u8]) -> rewrite::Result<()> {
        self.wait(async {
            let body = futures_util::stream::iter([Ok(Bytes::copy_from_slice(bytes))]);
            self.add((key.into(), Some(self.copier.objects.stage_paced(body).await?))).await
        })
    }

    fn unchanged(&self, key: &str, _: u64) -> rewrite::Result<()> {
        self.wait(self.add((key.into(), None)))
    }

    fn earlier(&self, key: &str) -> rewrite::Result<Option<Bytes>> {
        if self.copy.document.is_none() {
            return Ok(None);
        }
        self.wait(async {
            match self.find(vec![key.into()]).await?.pop() {
                Some((Some(original), Some(own))) => {
                    self.check_same(key, &original, &own)?;
                    self.read_whole(key, &own).await.map(Some)
                }
                _ => Ok(None),
            }
        })
    }
}

impl Files {
    /// Names the files that still wait for their batch to fill.
    pub async fn finish(&self) -> Result<()> {
        let rest = std::mem::take(&mut *self.pending.lock());
        self.name(rest).await
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> rewrite::Result<T> {
        let kept = |error| rewrite::Error::Invalid(self.failure.lock().get_or_insert(error).to_string());
        self.runtime.block_on(call).map_err(kept)
    }

    async fn add(&self, file: Pending) -> Result<()> {
        let full = {
            let mut pending = self.pending.lock();
            pending.push(file);
            if pending.len() < BATCH { Vec::new() } else { std::mem::take(&mut *pending) }
        };
        self.name(full).await
    }

    /// Gives the copy those of `files` that it lacks.
    async fn name(&self, files: Vec<Pending>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let found = self.find(files.iter().map(|(key, _)| key.clone()).collect()).await?;
        let mut new = Vec::new();
        for ((key, rewritten), (original, own)) in files.into_iter().zip(found) {
            let original = original.ok_or_else(|| self.missing(&key))?;
            match (own, rewritten) {
                (Some(own), _) => self.check_same(&key, &original, &own)?,
                (None, None) => new.push((key, original.copy())),
                (None, Some(mut staged)) => {
                    staged.headers.0.insert(ORIGIN.into(), original.etag);
                    new.push((key, staged));
                }
            }
        }
        let Copier { store, objects, clock, quotas, .. } = &*self.copier;
        objects.check_room_for_document()?;
        let _charge = quotas.charge(&self.copy, new.iter().map(|(_, it)| it.stored_size()).sum()).await?;
        let (copy, now) = (self.copy.clone(), clock.now());
        let name = move |tx: &mut Tx| {
            table::keep_unerased(tx, &copy)?;
            // Another node that takes the same step names the same files.
            let files = new.iter().map(|(key, staged)| (key.as_str(), staged));
            Ok(index::create_missing(tx, copy.id, files, now).map(drop)?)
        };
        store.write(name).await
    }

    /// What each key holds in the source, where the trash counts, and in the copy.
    async fn find(&self, keys: Vec<String>) -> Result<Vec<(Option<Object>, Option<Object>)>> {
        let (source, copy) = (self.source.id, self.copy.id);
        let find = move |tx: &mut Tx| {
            Ok(index::held(tx, source, &keys)?.into_iter().zip(index::get_many(tx, copy, &keys)?).collect())
        };
        self.copier.store.scan(find).await
    }

    async fn read_whole(&self, key: &str, object: &Object) -> Result<Bytes> {
        if object.size > MAX_AVRO_BYTES {
            return Err(Error::TooLarge(format!(
                "{} names other files, and is too large to be rewritten: the limit is {MAX_AVRO_BYTES} bytes",
                self.url(key)
            )));
        }
        let extension = self.reservation.extend(object.size * BYTES_PER_BYTE).await?;
        Ok(hold(extension, self.copier.objects.read_all(object).await?))
    }

    /// A writer may use the name of an expired file again, while the copy's own history still needs the old one.
    fn check_same(&self, key: &str, original: &Object, own: &Object) -> Result<()> {
        if own.etag == original.etag || own.headers.0.get(ORIGIN) == Some(&original.etag) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "The source has put other bytes under the name {key}, which the mirror still has: expire the mirror's \
             snapshots, or make it again"
        )))
    }

    fn missing(&self, key: &str) -> Error {
        Error::NotFound(format!(
            "{} needs the file {}, which is gone",
            self.source.full_name(),
            self.url(key)
        ))
    }
}
