//! A folder on local disk.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Draft, Failure, Outcome, Stat, Store, check_whole};

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Local {
    /// Holds no symbolic link.
    root: PathBuf,
    follow_links: bool,
    unsynced: Folders,
}

/// Folders whose names may not be durable yet. One sync of a folder serves all of its new files.
type Folders = Arc<Mutex<BTreeSet<PathBuf>>>;

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == ErrorKind::NotFound { Self::Missing } else { Self::Other(cause.to_string()) }
    }
}

/// The path from the root, without `..`, and without symbolic links as far as it exists.
pub(super) fn resolve(path: &str) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Ok(resolved)
}

impl Local {
    pub fn open(path: &str, follow_links: bool) -> Outcome<Self> {
        Ok(Self { root: resolve(path)?, follow_links, unsynced: Folders::default() })
    }

    pub fn root(&self) -> String {
        self.root.to_string_lossy().into()
    }

    fn path(&self, key: &str) -> PathBuf {
        self.root.join(key.trim_start_matches('/'))
    }

    fn file(&self, key: &str) -> Outcome<(File, Stat)> {
        let path = self.path(key);
        let through_link = || Failure::Other("it is reached through a symbolic link".into());
        if !self.follow_links && path.canonicalize()? != path {
            return Err(through_link());
        }
        // Opening a pipe would wait for ever.
        regular(&path)?;
        let file = File::open(&path)?;
        // Linux says which file was opened, in case a link has been put in the way since the look above.
        let opened = || fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        if !self.follow_links && opened().is_ok_and(|opened| opened != path) {
            return Err(through_link());
        }
        let stat = stat(&file.metadata()?);
        Ok((file, stat))
    }

    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
        self.make_folder(parent)?;
        self.unsynced.lock().insert(parent.into());
        fs::create_dir_all(folder)
    }
}

fn regular(path: &Path) -> Outcome<Metadata> {
    let metadata = Some(fs::metadata(path)?).filter(Metadata::is_file);
    metadata.ok_or_else(|| Failure::Other("it is not a regular file".into()))
}

fn stat(metadata: &Metadata) -> Stat {
    Stat { size: metadata.len(), version: format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec()) }
}

impl Store for Local {
    fn read(&self, key: &str, range: Option<Range<u64>>) -> Outcome<(Bytes, Stat)> {
        let (file, stat) = self.file(key)?;
        let range = range.unwrap_or(0..stat.size);
        let length = range.end.min(stat.size).saturating_sub(range.start);
        check_whole(length)?;
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, range.start)?;
        Ok((bytes.into(), stat))
    }

    fn stat(&self, key: &str) -> Outcome<Stat> {
        if self.follow_links { Ok(stat(&regular(&self.path(key))?)) } else { Ok(self.file(key)?.1) }
    }

    fn list(&self, folder: &str, each: &mut dyn FnMut(&str, u64)) -> Outcome<()> {
        let mut folders = Vec::from_iter(self.path(folder).exists().then(|| folder.to_owned()));
        while let Some(folder) = folders.pop() {
            // A run that was killed may have named files here, which the next one takes for finished.
            self.unsynced.lock().insert(self.path(&folder));
            for entry in fs::read_dir(self.path(&folder))? {
                let entry = entry?;
                let (key, metadata) =
                    (folder.clone() + &entry.file_name().to_string_lossy(), entry.metadata()?);
                if metadata.is_dir() {
                    folders.push(key + "/");
                } else {
                    each(&key, metadata.len());
                }
            }
        }
        Ok(())
    }

    fn create(&self, key: &str) -> Outcome<Box<dyn Draft>> {
        let path = self.path(key);
        let folder = path.parent().unwrap_or(&self.root).to_owned();
        self.make_folder(&folder)?;
        // The name is the same in every run, so that the next one takes over what a killed one left.
        let name = path.file_name().unwrap_or_default().to_string_lossy().replace('.', "_");
        let partial = folder.join(format!(".{name}.partial"));
        let file = BufWriter::with_capacity(BUFFER_BYTES, File::create(&partial)?);
        Ok(Box::new(Partial { file, partial: Some(partial), folder, path, unsynced: self.unsynced.clone() }))
    }

    fn remove(&self, key: &str) -> Outcome<()> {
        let path = self.path(key);
        fs::remove_file(&path)?;
        self.unsynced.lock().extend(path.parent().map(Into::into));
        Ok(())
    }

    fn sync(&self) -> Outcome<()> {
        let folders = std::mem::take(&mut *self.unsynced.lock());
        Ok(folders.iter().try_for_each(|folder| File::open(folder)?.sync_all())?)
    }
}

struct Partial {
    file: BufWriter<File>,
    /// The file's name until it is finished.
    partial: Option<PathBuf>,
    folder: PathBuf,
    path: PathBuf,
    unsynced: Folders,
}

impl Draft for Partial {
    fn append(&mut self, bytes: &[u8]) -> Outcome<()> {
        Ok(self.file.write_all(bytes)?)
    }

    /// The bytes are synced before they get their name, so that no power cut leaves part of a file under it.
    fn finish(&mut self) -> Outcome<()> {
        self.file.flush()?;
        self.file.get_ref().sync_data()?;
        self.partial.iter().try_for_each(|partial| fs::rename(partial, &self.path))?;
        self.partial = None;
        self.unsynced.lock().insert(self.folder.clone());
        Ok(())
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        // The error that ended the file is the one to report.
        let _ = self.partial.as_ref().map(fs::remove_file);
    }
}
