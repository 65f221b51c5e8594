//! Blobs in an S3-compatible store, laid out as on disk: `<prefix>/<last byte of the id>/<id>`.

mod client;
mod sink;

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use uuid::Uuid;

pub use self::client::{NO_METADATA_SERVICE, connect};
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
        let (bucket, prefix) = connect(url, variables).map_err(Error::InvalidStorage)?;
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
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let found = self.runtime.block_on(self.bucket.get_opts(&self.path(id), options));
        let chunks = found.map_err(|cause| missing_or(id, cause))?.into_stream();
        Ok(Box::new(Download { chunks, chunk: Bytes::new(), runtime: self.runtime.clone() }))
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
        let (storage, runtime) = (self.clone(), self.runtime.clone());
        let mut objects = self.bucket.list(Some(&self.prefix)).fuse();
        let listed = std::iter::from_fn(move || runtime.block_on(objects.next()));
        Ok(Box::new(listed.filter_map(move |object| match object {
            Ok(object) => storage.blob_id(&object).map(Ok),
            Err(cause) => Some(Err(failed("list its blobs", cause))),
        })))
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
            written => written,
        }
        .map(drop)
        .map_err(|cause| failed("write its identity", cause))
    }
}

/// A body that is read as it arrives. `object_store` resumes one that is cut short.
struct Download {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    runtime: Handle,
}

impl Source for Download {}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.chunks.next()) else { return Ok(0) };
            self.chunk = chunk.map_err(io::Error::other)?;
        }
        let len = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..len]);
        Ok(len)
    }
}

/// Names the deepest cause too: the client's own text leaves out a refused connection or a bad certificate.
fn failed(action: &'static str, cause: object_store::Error) -> Error {
    let top: &dyn std::error::Error = &cause;
    let root = std::iter::successors(Some(top), |cause| cause.source()).last().unwrap_or(top).to_string();
    let text = cause.to_string();
    Error::io(action, io::Error::other(if text.contains(&root) { text } else { format!("{text}: {root}") }))
}

fn missing_or(id: Uuid, cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { .. } => Error::Missing(id),
        cause => failed("open a blob", cause),
    }
}
