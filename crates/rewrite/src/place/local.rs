//! A folder on local disk.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::{Draft, Failure, Outcome, Stat, Store, check_whole};

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Local {
    /// Holds no symbolic link.
    root: PathBuf,
    follow_links: bool,
}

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
        Ok(Self { root: resolve(path)?, follow_links })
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
        if !fs::metadata(&path)?.is_file() {
            return Err(Failure::Other("it is not a regular file".into()));
        }
        let file = File::open(&path)?;
        // Linux says which file was opened, in case a link has been put in the way since the look above.
        let opened = || fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        if !self.follow_links && opened().is_ok_and(|opened| opened != path) {
            return Err(through_link());
        }
        let stat = stat(&file.metadata()?);
        Ok((file, stat))
    }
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
        self.file(key).map(|(_, stat)| stat)
    }

    fn list(&self) -> Outcome<HashMap<String, u64>> {
        let (mut sizes, mut folders) = (HashMap::new(), Vec::new());
        folders.extend(self.root.exists().then(String::new));
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.path(&folder))? {
                let entry = entry?;
                let (key, metadata) =
                    (folder.clone() + &entry.file_name().to_string_lossy(), entry.metadata()?);
                if metadata.is_dir() {
                    folders.push(key + "/");
                } else {
                    sizes.insert(key, metadata.len());
                }
            }
        }
        Ok(sizes)
    }

    fn create(&self, key: &str) -> Outcome<Box<dyn Draft>> {
        let path = self.path(key);
        let folder = path.parent().unwrap_or(&self.root).to_owned();
        make_folder(&folder)?;
        // The name is the same in every run, so that the next one takes over what a killed one left.
        let name = path.file_name().unwrap_or_default().to_string_lossy().replace('.', "_");
        let partial = folder.join(format!(".{name}.partial"));
        let file = BufWriter::with_capacity(BUFFER_BYTES, File::create(&partial)?);
        Ok(Box::new(Partial { file, partial, folder, path }))
    }

    fn remove(&self, key: &str) -> Outcome<()> {
        Ok(fs::remove_file(self.path(key))?)
    }
}

fn make_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    fs::create_dir_all(folder)?;
    File::open(parent)?.sync_all()
}

struct Partial {
    file: BufWriter<File>,
    partial: PathBuf,
    folder: PathBuf,
    path: PathBuf,
}

impl Draft for Partial {
    fn append(&mut self, bytes: &[u8]) -> Outcome<()> {
        Ok(self.file.write_all(bytes)?)
    }

    fn finish(&mut self) -> Outcome<()> {
        self.file.flush()?;
        self.file.get_ref().sync_data()?;
        fs::rename(&self.partial, &self.path)?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        // A finished file has left this name.
        let _ = fs::remove_file(&self.partial);
    }
}
