//! Blobs in an S3-compatible store, laid out as on disk: `<prefix>/<last byte of the id>/<id>`.

mod client;
mod download;
mod listing;
mod sink;
mod statuses;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use uuid::Uuid;

pub use self::client::{NO_METADATA_SERVICE, connect};
use self::download::Download;
use self::listing::Listing;
use crate::storage::{IDENTITY, shard};
use crate::{BlobIds, Error, Sink, Source, Storage};

/// A prefix of a bucket. Its calls block, so they must not be made on the runtime's own threads.
#[derive(Clone)]
pub struct S3Storage {
    bucket: AmazonS3,
    prefix: Path,
    runtime: Handle,
    large_uploads: Arc<Semaphore>,
}

impl S3Storage {
    /// The storage at `s3://bucket/prefix`, reached as the `AWS_*` among `variables` say.
    pub fn open(
        url: &str,
        variables: impl IntoIterator<Item = (String, String)>,
        runtime: Handle,
    ) -> Result<Self, Error> {
        let (bucket, prefix) = client::connect_patiently(url, variables).map_err(Error::InvalidStorage)?;
        Ok(Self { bucket, prefix, runtime, large_uploads: Arc::new(Semaphore::new(sink::LARGE_UPLOADS)) })
    }

    fn path(&self, id: Uuid) -> Path {
        self.prefix.clone().join(format!("{:02x}", shard(id))).join(id.simple().to_string())
    }

    fn marker(&self) -> Path {
        self.prefix.clone().join(IDENTITY)
    }

    /// Any other key is someone else's, such as a storage under a longer prefix.
    fn blob_id(&self, object: &ObjectMeta) -> Option<Uuid> {
        Uuid::try_parse(object.location.filename()?).ok().filter(|id| self.path(*id) == object.location)
    }
}

impl Storage for S3Storage {
    fn create(&self, id: Uuid) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(sink::S3Sink::new(self.clone(), self.path(id))))
    }

    fn read(&self, id: Uuid, range: Range<u64>) -> Result<Box<dyn Source>, Error> {
        Ok(Box::new(Download::start(self, id, range)?))
    }

    fn len(&self, id: Uuid) -> Result<u64, Error> {
        let found = self.runtime.block_on(self.bucket.head(&self.path(id)));
        Ok(found.map_err(|cause| missing_or(id, cause))?.size)
    }

    fn delete(&self, id: Uuid) -> Result<(), Error> {
        match self.runtime.block_on(self.bucket.delete(&self.path(id))) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(failed("delete a blob", cause)),
        }
    }

    fn list(&self) -> Result<BlobIds, Error> {
        let ids = |page: Result<Vec<_>, _>| {
            page.map_or_else(|error| vec![Err(error)], |ids| ids.into_iter().map(Ok).collect())
        };
        Ok(Box::new(Listing::new(self.clone()).flat_map(ids)))
    }

    fn identity(&self) -> Result<Option<String>, Error> {
        match self.runtime.block_on(async { self.bucket.get(&self.marker()).await?.bytes().await }) {
            Ok(marker) => Ok(Some(String::from_utf8_lossy(&marker).into_owned())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(failed("read its identity", cause)),
        }
    }

    fn set_identity(&self, identity: &str) -> Result<(), Error> {
        // Some stores ignore the condition below.
        if self.identity()?.is_some() {
            return Ok(());
        }
        let put = |mode: PutMode| {
            let (path, body) = (self.marker(), identity.to_owned().into());
            self.runtime.block_on(self.bucket.put_opts(&path, body, mode.into()))
        };
        match put(PutMode::Create) {
            Err(object_store::Error::AlreadyExists { .. }) => return Ok(()),
            Err(object_store::Error::NotImplemented { .. }) => put(PutMode::Overwrite),
            Err(cause) if statuses::kind_of(&cause) == io::ErrorKind::Unsupported => put(PutMode::Overwrite),
            written => written,
        }
        .map(drop)
        .map_err(|cause| failed("write its identity", cause))
    }
}

/// Names the deepest cause too: the client's own text leaves out a refused connection or a bad certificate.
fn failed(action: &'static str, cause: object_store::Error) -> Error {
    let top: &dyn std::error::Error = &cause;
    let root = std::iter::successors(Some(top), |cause| cause.source()).last().unwrap_or(top).to_string();
    let text = cause.to_string();
    let text = if text.contains(&root) { text } else { format!("{text}: {root}") };
    Error::io(action, io::Error::new(statuses::kind_of(&cause), text))
}

fn missing_or(id: Uuid, cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { .. } => Error::Missing(id),
        cause => failed("open a blob", cause),
    }
}
