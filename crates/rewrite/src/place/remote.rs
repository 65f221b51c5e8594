//! A folder in S3, Google Cloud Storage or Azure.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{
    ClientConfigKey, ClientOptions, GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
};
use tokio::runtime::Handle;

use super::{Draft, Failure, Outcome, PIECE_BYTES, Stat, Store, Variables, check_whole};

/// For one request, which on a slow line may carry a whole manifest.
const TIMEOUT: &str = "10m";
const RETRIES: usize = 5;

#[derive(Clone)]
pub(super) struct Remote {
    store: Arc<dyn ObjectStore>,
    /// Empty, or ending with a slash.
    folder: String,
    runtime: Handle,
}

impl From<object_store::Error> for Failure {
    fn from(cause: object_store::Error) -> Self {
        match cause {
            object_store::Error::NotFound { .. } => Self::Missing,
            _ => Self::Other(cause.to_string()),
        }
    }
}

fn retry() -> RetryConfig {
    RetryConfig { max_retries: RETRIES, ..RetryConfig::default() }
}

fn s3(bucket: &str, aws: &Variables) -> object_store::Result<AmazonS3> {
    let settings = aws.iter().filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
    let settings: Vec<(AmazonS3ConfigKey, _)> = settings.filter(|(_, value)| !value.is_empty()).collect();
    let setting = |wanted| settings.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value);
    let endpoint = setting(AmazonS3ConfigKey::S3Endpoint).or(setting(AmazonS3ConfigKey::Endpoint));
    // Plain HTTP needs no certificates, and a small container has none.
    let plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http:"));
    let client = ClientOptions::new().with_allow_http(plain).with_no_system_certificates(plain);
    let builder = AmazonS3Builder::new()
        .with_client_options(client.with_config(ClientConfigKey::Timeout, TIMEOUT))
        .with_retry(retry());
    let builder = settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    builder.with_bucket_name(bucket).build()
}

impl Remote {
    pub fn open(scheme: &str, rest: &str, aws: &Variables) -> Outcome<Self> {
        let (bucket, folder) = rest.split_once('/').unwrap_or((rest, ""));
        let url = format!("{scheme}://{bucket}");
        let store: Arc<dyn ObjectStore> = match scheme {
            "s3" => Arc::new(s3(bucket, aws)?),
            "gs" => {
                let builder = GoogleCloudStorageBuilder::from_env().with_url(url).with_retry(retry());
                Arc::new(
                    builder
                        .with_config(GoogleConfigKey::Client(ClientConfigKey::Timeout), TIMEOUT)
                        .build()?,
                )
            }
            "az" | "abfs" | "abfss" => {
                let builder = MicrosoftAzureBuilder::from_env().with_url(url).with_retry(retry());
                Arc::new(
                    builder.with_config(AzureConfigKey::Client(ClientConfigKey::Timeout), TIMEOUT).build()?,
                )
            }
            _ => {
                return Err(Failure::Other(format!(
                    "{scheme}:// cannot be opened, only file, s3, gs, az and abfss can: to read a table there, \
                     name a mount or a gateway with --read-from"
                )));
            }
        };
        let folder = folder.split('/').filter(|part| !part.is_empty()).flat_map(|part| [part, "/"]).collect();
        let runtime = Handle::try_current().map_err(|cause| Failure::Other(cause.to_string()))?;
        Ok(Self { store, folder, runtime })
    }

    /// Parsing keeps a key as it is, except for a slash at either end.
    fn path(&self, key: &str) -> Outcome<Path> {
        if key.starts_with('/') {
            return Err(Failure::Other("a key with an empty segment is not supported".into()));
        }
        Path::parse([&self.folder, key].concat()).map_err(|cause| Failure::Other(cause.to_string()))
    }
}

fn stat(meta: &ObjectMeta) -> Stat {
    Stat { size: meta.size, version: meta.e_tag.clone().unwrap_or_else(|| meta.last_modified.to_string()) }
}

impl Store for Remote {
    fn read(&self, key: &str, range: Option<Range<u64>>) -> Outcome<(Bytes, Stat)> {
        let (path, options) =
            (self.path(key)?, GetOptions { range: range.map(Into::into), ..Default::default() });
        self.runtime.block_on(async {
            let reply = self.store.get_opts(&path, options).await?;
            check_whole(reply.range.end.saturating_sub(reply.range.start))?;
            let stat = stat(&reply.meta);
            Ok((reply.bytes().await?, stat))
        })
    }

    fn stat(&self, key: &str) -> Outcome<Stat> {
        Ok(stat(&self.runtime.block_on(self.store.head(&self.path(key)?))?))
    }

    fn list(&self, folder: &str, each: &mut dyn FnMut(&str, u64)) -> Outcome<()> {
        let folder = self.path(folder)?;
        self.runtime.block_on(async {
            let mut files = self.store.list(Some(&folder));
            while let Some(meta) = files.try_next().await? {
                each(meta.location.as_ref().strip_prefix(&self.folder).unwrap_or_default(), meta.size);
            }
            Ok(())
        })
    }

    fn create(&self, key: &str) -> Outcome<Box<dyn Draft>> {
        Ok(Box::new(Upload { remote: self.clone(), path: self.path(key)?, piece: Vec::new(), parts: None }))
    }

    fn remove(&self, key: &str) -> Outcome<()> {
        // A look first, so that a first run needs no right to delete.
        self.stat(key)?;
        Ok(self.runtime.block_on(self.store.delete(&self.path(key)?))?)
    }
}

/// One request for a file of one piece, else a multipart upload.
struct Upload {
    remote: Remote,
    path: Path,
    piece: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    fn send_piece(&mut self) -> Outcome<()> {
        let Remote { store, runtime, .. } = &self.remote;
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(runtime.block_on(store.put_multipart(&self.path))?),
        };
        let piece = std::mem::take(&mut self.piece);
        Ok(runtime.block_on(async { parts.put_part(piece.into()).await })?)
    }
}

impl Draft for Upload {
    fn append(&mut self, mut bytes: &[u8]) -> Outcome<()> {
        while !bytes.is_empty() {
            if self.piece.len() == PIECE_BYTES {
                self.send_piece()?;
            }
            let (fitting, rest) = bytes.split_at(bytes.len().min(PIECE_BYTES - self.piece.len()));
            self.piece.extend_from_slice(fitting);
            bytes = rest;
        }
        Ok(())
    }

    fn finish(&mut self) -> Outcome<()> {
        if self.parts.is_some() {
            self.send_piece()?;
        }
        let Remote { store, runtime, .. } = &self.remote;
        match &mut self.parts {
            Some(parts) => runtime.block_on(parts.complete())?,
            None => runtime.block_on(store.put(&self.path, std::mem::take(&mut self.piece).into()))?,
        };
        self.parts = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = &mut self.parts {
            // The error that ended the upload is the one to report.
            let _ = self.remote.runtime.block_on(parts.abort());
        }
    }
}
