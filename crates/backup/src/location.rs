//! Where a backup is kept: a folder, or a prefix in an S3-compatible store. Files appear whole or not at all.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use blob::{DiskStorage, S3Storage, Storage};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayloadMut, WriteMultipart};

use crate::{Error, Result};

/// The variables that say how to reach an S3 location are AWS's, with this in front.
const VARIABLE_PREFIX: &str = "BACKUP_";
/// What holds unless a variable says otherwise. Several parts share an uplink that may be slow.
const DEFAULTS: [(&str, &str); 1] = [("AWS_READ_TIMEOUT", "180s")];
const PART_BYTES: usize = 8 << 20;
/// A draft in a folder that nothing has written to for this long was left by a killed process.
const DRAFT_LIFETIME: Duration = Duration::from_secs(3600);

/// Bytes as they arrive.
pub type Chunks = BoxStream<'static, Result<Bytes>>;

/// A folder of files, named by their paths below it. Clones share a client.
#[derive(Clone)]
pub struct Location {
    url: String,
    store: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
    /// How S3 is reached, under AWS's own names.
    variables: Arc<[(String, String)]>,
}

impl Location {
    /// The location at a path, or at a `file://` or `s3://` URL. Nothing is sent or made yet.
    pub fn open(url: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let refused = |cause: String| Error::Refused(format!("cannot use {url} for a backup: {cause}"));
        let url = if url.len() > 1 { url.trim_end_matches('/') } else { url };
        let path = match scheme(url) {
            Some("s3") => {
                let variables = own_variables(variables);
                let store = s3(url, &variables).map_err(refused)?;
                return Ok(Self { url: url.into(), store, folder: None, variables });
            }
            Some("file") => url.strip_prefix("file://").filter(|path| path.starts_with('/')),
            Some(_) => None,
            None => Some(url).filter(|path| !path.is_empty()),
        };
        let path =
            path.ok_or_else(|| refused("give a folder, or a URL such as s3://bucket/prefix".into()))?;
        let folder = resolve(path.as_ref()).map_err(|cause| refused(cause.to_string()))?;
        let prefix = Path::from_absolute_path(&folder).map_err(|cause| refused(cause.to_string()))?;
        let store = Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix));
        Ok(Self { url: path.into(), store, folder: Some(folder), variables: Arc::default() })
    }

    /// As it was given.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The folder, with its symbolic links followed, unless the location is in S3.
    pub fn folder(&self) -> Option<&std::path::Path> {
        self.folder.as_deref()
    }

    pub(crate) fn gone(&self) -> Error {
        Error::Gone(self.url.clone())
    }

    pub(crate) fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        let store = Arc::new(PrefixStore::new(self.store.clone(), name));
        let folder = self.folder.as_ref().map(|folder| folder.join(name));
        Self { url: self.url_of(name), store, folder, variables: self.variables.clone() }
    }

    /// The blobs here, which are laid out as a server's are. `None` for a folder that has none.
    pub(crate) fn blobs(&self) -> Result<Option<Box<dyn Storage>>> {
        let Self { url, folder, variables, .. } = self.child(crate::format::names::BLOBS);
        Ok(match folder {
            Some(folder) if folder.is_dir() => Some(Box::new(DiskStorage::open(folder)?)),
            Some(_) => None,
            None => {
                Some(Box::new(S3Storage::open(&url, variables.to_vec(), tokio::runtime::Handle::current())?))
            }
        })
    }

    /// Makes the folder, for its owner alone.
    pub(crate) fn make(&self) -> Result<()> {
        let make = |folder: &PathBuf| {
            let new = folder.ancestors().take_while(|it| !it.exists()).count();
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            // A folder that this user may not list cannot be synced by it either.
            folder.ancestors().take(new + 1).flat_map(fs::File::open).try_for_each(|it| it.sync_all())
        };
        let made = self.folder.iter().filter(|folder| !folder.is_dir()).try_for_each(make);
        made.map_err(|cause| Error::Location { url: self.url.clone(), cause: cause.to_string() })
    }

    /// A whole file, if there is one.
    pub(crate) async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.optional(name, async { self.store.get(&name.into()).await?.bytes().await }.await)
    }

    /// A file of any size.
    pub(crate) async fn read(&self, name: &str) -> Result<Chunks> {
        let found = self.optional(name, self.store.get(&name.into()).await)?;
        let found = found.ok_or_else(|| Error::damaged(name, "is missing"))?;
        let (location, name) = (self.clone(), name.to_owned());
        Ok(match found.payload {
            object_store::GetResultPayload::File(file, _) => crate::copy::chunks_of(file),
            object_store::GetResultPayload::Stream(chunks) => {
                chunks.map_err(move |cause| location.failed(&name, &cause)).boxed()
            }
        })
    }

    pub(crate) async fn head(&self, name: &str) -> Result<Option<ObjectMeta>> {
        self.optional(name, self.store.head(&name.into()).await)
    }

    pub(crate) async fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.store.put(&name.into(), bytes.into()).await.map(drop).map_err(|cause| self.unwritten(&cause))
    }

    /// Writes a file unless there is one, and says whether the file now holds these bytes. So it can be repeated.
    pub(crate) async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        match self.store.put_opts(&name.into(), bytes.clone().into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(cause @ object_store::Error::AlreadyExists { .. }) => {
                Ok(self.get(name).await?.ok_or_else(|| self.unwritten(&cause))? == bytes)
            }
            // The operator has said that the store has no conditional write.
            Err(object_store::Error::NotImplemented { .. }) => match self.get(name).await? {
                Some(found) => Ok(found == bytes),
                None => self.put(name, bytes).await.map(|()| true),
            },
            Err(cause) => Err(self.unwritten(&cause)),
        }
    }

    /// Writes a file of any size, in the memory of two parts. If `chunks` fails, no file appears.
    pub(crate) async fn upload(&self, name: &str, mut chunks: Chunks) -> Result<()> {
        let mut first = PutPayloadMut::new();
        while first.content_length() < PART_BYTES {
            let Some(chunk) = chunks.try_next().await? else {
                let put = self.store.put(&name.into(), first.freeze()).await;
                return put.map(drop).map_err(|cause| self.unwritten(&cause));
            };
            first.push(chunk);
        }
        let started = self.store.put_multipart(&name.into()).await.map_err(|cause| self.unwritten(&cause))?;
        let mut upload = WriteMultipart::new_with_chunk_size(started, PART_BYTES);
        first.freeze().into_iter().for_each(|chunk| upload.put(chunk));
        let sent = async {
            while let Some(chunk) = chunks.try_next().await? {
                upload.wait_for_capacity(2).await.map_err(|cause| self.unwritten(&cause))?;
                upload.put(chunk);
            }
            Ok(())
        };
        if let Err(error) = sent.await {
            if let Err(cause) = upload.abort().await {
                tracing::debug!(%cause, "the parts of an upload stay until a lifecycle rule removes them");
            }
            return Err(error);
        }
        upload.finish().await.map(drop).map_err(|cause| self.unwritten(&cause))
    }

    /// Removing a file that is absent succeeds.
    pub(crate) async fn delete(&self, name: &str) -> Result<()> {
        self.optional(name, self.store.delete(&name.into()).await).map(drop)
    }

    /// Every file below `folder` whose path sorts after `after`, as `parse` reads its last segment and its size.
    pub(crate) async fn list<T, C: Default + Extend<T>>(
        &self,
        folder: &str,
        after: Option<&str>,
        parse: impl Fn(&str, u64) -> Option<T>,
    ) -> Result<C> {
        let mut files = match after {
            Some(after) => self.store.list_with_offset(Some(&folder.into()), &after.into()),
            None => self.store.list(Some(&folder.into())),
        };
        let mut found = C::default();
        while let Some(file) = files.try_next().await.map_err(|cause| self.unwritten(&cause))? {
            found.extend(file.location.filename().and_then(|name| parse(name, file.size)));
        }
        Ok(found)
    }

    /// The names of the files and folders at the top.
    pub(crate) async fn entries(&self) -> Result<Vec<String>> {
        let listed = self.store.list_with_delimiter(None).await.map_err(|cause| self.unwritten(&cause))?;
        let paths = listed.objects.into_iter().map(|file| file.location).chain(listed.common_prefixes);
        Ok(paths.filter_map(|path| path.filename().map(Into::into)).collect())
    }

    /// Deletes files, several at a time.
    pub(crate) async fn delete_all(&self, names: Vec<String>) -> Result<()> {
        let deletes = stream::iter(names).map(|name| async move { self.delete(&name).await });
        deletes.buffer_unordered(crate::copy::COPIES).try_collect().await
    }

    /// Removes the drafts that killed writers left in a folder, which no listing shows.
    pub(crate) async fn remove_drafts(&self) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        let removed = crate::blocking(move || Ok(remove_drafts(&folder))).await?;
        removed.map_err(|cause| Error::Location { url: self.url.clone(), cause: cause.to_string() })
    }

    fn optional<T>(&self, name: &str, outcome: object_store::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|cause| self.failed(name, &cause)),
        }
    }

    /// A bad sector under one file is damage to that file, and no outage.
    fn failed(&self, name: &str, cause: &object_store::Error) -> Error {
        match root_cause(cause).downcast_ref::<io::Error>().filter(|cause| blob::is_bad_sector(cause)) {
            Some(cause) => Error::damaged(name, format!("is damaged: {cause}")),
            None => self.unwritten(cause),
        }
    }

    fn unwritten(&self, cause: &object_store::Error) -> Error {
        // The client's own text leaves out a refused connection or a bad certificate.
        let (text, root) = (cause.to_string(), root_cause(cause).to_string());
        let cause = if text.contains(&root) { text } else { format!("{text}: {root}") };
        Error::Location { url: self.url.clone(), cause }
    }
}

/// The scheme of a URL, also of one that has lost a slash on its way through a path library, or of a mistyped one of S3.
pub fn scheme(text: &str) -> Option<&str> {
    let legal = |c: char| c.is_ascii_alphanumeric() || "+-".contains(c);
    let given =
        text.split_once(":/").map(|(scheme, _)| scheme).filter(|it| !it.is_empty() && it.chars().all(legal));
    given.or(["s3:", "s3//"].iter().any(|typo| text.starts_with(typo)).then_some("s3"))
}

fn own_variables(variables: impl IntoIterator<Item = (String, String)>) -> Arc<[(String, String)]> {
    let own = variables.into_iter().filter_map(|(name, value)| {
        let shared = name == blob::NO_METADATA_SERVICE;
        Some((if shared { name } else { name.strip_prefix(VARIABLE_PREFIX)?.into() }, value))
    });
    let defaults = DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned()));
    defaults.into_iter().chain(own).collect()
}

fn s3(url: &str, variables: &[(String, String)]) -> Result<Arc<dyn ObjectStore>, String> {
    let (bucket, prefix) = blob::connect_s3(url, variables.to_vec()).map_err(|cause| {
        let renamed = cause.replace("AWS_", &format!("{VARIABLE_PREFIX}AWS_"));
        renamed.replace(&format!("{VARIABLE_PREFIX}{}", blob::NO_METADATA_SERVICE), blob::NO_METADATA_SERVICE)
    })?;
    Ok(Arc::new(PrefixStore::new(bucket, prefix)))
}

fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error)
}

/// An absolute path without links, of a folder that need not exist.
pub fn resolve(path: &std::path::Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|it| it.exists()).unwrap_or(&path);
    let mut resolved = existing.canonicalize()?;
    resolved.extend(path.components().skip(existing.components().count()));
    Ok(resolved)
}

fn remove_drafts(folder: &std::path::Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_drafts(&entry.path())?;
        } else if entry.file_name().to_string_lossy().contains('#')
            // A draft that is in use may have its final name by now.
            && let Ok(written) = entry.metadata().and_then(|it| it.modified())
            && written.elapsed().is_ok_and(|age| age > DRAFT_LIFETIME)
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
