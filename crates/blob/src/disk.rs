use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, IoSliceMut, Read};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use uuid::Uuid;

use crate::storage::{IDENTITY, shard};
use crate::write_behind::WriteBehind;
use crate::{BlobIds, Error, Sink, Source, Space, Storage};

/// Blobs as files: `<dir>/<last byte of the id>/<id>`.
///
/// A file is written under its final name. No row names it before it is finished, so one that a
/// crash leaves behind is never read, and is reclaimed like any other file without a row.
pub struct DiskStorage {
    root: PathBuf,
    /// Whether a shard's directory is known to be durable. That it exists does not prove so:
    /// whoever made it may not have synced yet, or may have crashed first.
    durable_shards: [AtomicBool; 256],
}

impl DiskStorage {
    /// Opens `dir`, creating it if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let failed = |cause| Error::io("create its directory", cause);
        let root = std::path::absolute(dir).map_err(failed)?;
        if !root.is_dir() {
            create_dir_durably(&root).map_err(failed)?;
        }
        Ok(Self { root, durable_shards: [const { AtomicBool::new(false) }; 256] })
    }

    /// Where the blob `id` is kept.
    pub fn path(&self, id: Uuid) -> PathBuf {
        shard_dir(&self.root, shard(id)).join(id.simple().to_string())
    }

    /// Durably moves a finished blob here from another directory of the same file system.
    pub fn take_from(&self, other: &Self, id: Uuid) -> Result<(), Error> {
        let dir = self.durable_dir(id)?;
        let moved = fs::rename(other.path(id), self.path(id)).and_then(|()| sync_dir(&dir));
        moved.map_err(|cause| Error::io("move a blob", cause))
    }

    fn durable_dir(&self, id: Uuid) -> Result<PathBuf, Error> {
        let dir = shard_dir(&self.root, shard(id));
        let durable = &self.durable_shards[usize::from(shard(id))];
        if !durable.load(Ordering::Acquire) {
            create_dir_durably(&dir).map_err(|cause| Error::io("create a directory", cause))?;
            durable.store(true, Ordering::Release);
        }
        Ok(dir)
    }
}

impl Storage for DiskStorage {
    fn create(&self, id: Uuid) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(DiskSink::create(self.durable_dir(id)?, self.path(id))?))
    }

    fn read(&self, id: Uuid, range: Range<u64>) -> Result<Box<dyn Source>, Error> {
        let file = File::open(self.path(id)).map_err(|cause| missing_or(id, cause))?;
        Ok(Box::new(FileRange { file, range }))
    }

    fn len(&self, id: Uuid) -> Result<u64, Error> {
        Ok(fs::metadata(self.path(id)).map_err(|cause| missing_or(id, cause))?.len())
    }

    fn delete(&self, id: Uuid) -> Result<(), Error> {
        // Not synced: a file that a power cut brings back is deleted again by the next sweep.
        unless(ErrorKind::NotFound, fs::remove_file(self.path(id)))
            .map(drop)
            .map_err(|cause| Error::io("delete a blob", cause))
    }

    fn list(&self) -> Result<BlobIds, Error> {
        let root = self.root.clone();
        Ok(Box::new((0..=u8::MAX).flat_map(move |shard| match list_shard(&root, shard) {
            Ok(ids) => ids.into_iter().map(Ok).collect(),
            Err(cause) => vec![Err(Error::io("list its blobs", cause))],
        })))
    }

    fn identity(&self) -> Result<Option<String>, Error> {
        unless(ErrorKind::NotFound, fs::read_to_string(self.root.join(IDENTITY)))
            .map_err(|cause| Error::io("read its identity", cause))
    }

    fn set_identity(&self, identity: &str) -> Result<(), Error> {
        // Linking a finished draft shows the marker whole or not at all, and never replaces one.
        let draft = self.root.join(format!("{IDENTITY}.{}", Uuid::new_v4().simple()));
        let mut sink = DiskSink::create(self.root.clone(), draft.clone())?;
        sink.write(identity.as_bytes())?;
        sink.file
            .sync()
            .and_then(|()| unless(ErrorKind::AlreadyExists, fs::hard_link(&draft, self.root.join(IDENTITY))))
            .and_then(|_| sync_dir(&self.root))
            .map_err(|cause| Error::io("write its identity", cause))
    }

    fn space(&self) -> Result<Option<Space>, Error> {
        Space::of(&self.root)
    }
}

impl Space {
    /// Of the file system that holds `path`. Some network file systems report no size.
    pub fn of(path: &Path) -> Result<Option<Self>, Error> {
        let disk = rustix::fs::statvfs(path).map_err(|cause| Error::io("measure its space", cause.into()))?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Ok((disk.f_blocks > 0).then(|| Self { total: bytes(disk.f_blocks), free: bytes(disk.f_bavail) }))
    }
}

struct DiskSink {
    file: WriteBehind,
    dir: PathBuf,
    path: PathBuf,
    finished: bool,
}

impl DiskSink {
    fn create(dir: PathBuf, path: PathBuf) -> Result<Self, Error> {
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        let file = file.map_err(|cause| Error::io("create a file", cause))?;
        Ok(Self { file: WriteBehind::new(file), dir, path, finished: false })
    }
}

impl Sink for DiskSink {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write(bytes).map_err(|cause| Error::io("write a blob", cause))
    }

    fn drain(&mut self) -> Result<(), Error> {
        self.file.sync().map_err(|cause| Error::io("sync a blob", cause))
    }

    fn finish(mut self: Box<Self>) -> Result<(), Error> {
        self.drain()?;
        sync_dir(&self.dir).map_err(|cause| Error::io("sync a directory", cause))?;
        self.finished = true;
        Ok(())
    }
}

impl Drop for DiskSink {
    fn drop(&mut self) {
        if !self.finished {
            // If this fails, the sweep finds the file.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// What is still to be read of a file.
struct FileRange {
    file: File,
    range: Range<u64>,
}

impl FileRange {
    fn left(&self) -> usize {
        usize::try_from(self.range.end.saturating_sub(self.range.start)).unwrap_or(usize::MAX)
    }

    fn advance(&mut self, read: usize) -> usize {
        self.range.start += read as u64;
        read
    }
}

fn total_len(slices: &[IoSliceMut<'_>]) -> usize {
    slices.iter().map(|slice| slice.len()).sum()
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.left());
        self.file.read_at(&mut buffer[..len], self.range.start).map(|read| self.advance(read))
    }

    fn read_vectored(&mut self, slices: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        if total_len(slices) > self.left() {
            return slices.iter_mut().find(|slice| !slice.is_empty()).map_or(Ok(0), |slice| self.read(slice));
        }
        let read = rustix::io::preadv(&self.file, slices, self.range.start)?;
        Ok(self.advance(read))
    }
}

impl Source for FileRange {
    /// Whatever fails here is tried again by a read that may wait, which reports it.
    #[cfg(target_os = "linux")]
    fn read_ready(&mut self, slices: &mut [IoSliceMut<'_>]) -> bool {
        let (len, flags) = (total_len(slices), rustix::io::ReadWriteFlags::NOWAIT);
        let whole =
            len <= self.left() && rustix::io::preadv2(&self.file, slices, self.range.start, flags) == Ok(len);
        self.advance(if whole { len } else { 0 });
        whole
    }
}

fn shard_dir(root: &Path, shard: u8) -> PathBuf {
    root.join(format!("{shard:02x}"))
}

/// Files that are not named like a blob are someone else's, and are left out.
fn list_shard(root: &Path, shard: u8) -> io::Result<Vec<Uuid>> {
    let mut ids = Vec::new();
    for entry in unless(ErrorKind::NotFound, fs::read_dir(shard_dir(root, shard)))?.into_iter().flatten() {
        ids.extend(Uuid::try_parse_ascii(entry?.file_name().as_encoded_bytes()));
    }
    Ok(ids)
}

fn create_dir_durably(dir: &Path) -> io::Result<()> {
    let Some(parent) = dir.parent() else { return Ok(()) };
    if !parent.is_dir() {
        create_dir_durably(parent)?;
    }
    unless(ErrorKind::AlreadyExists, DirBuilder::new().mode(0o700).create(dir))?;
    sync_dir(parent)
}

fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// Turns the one expected kind of failure into `None`.
fn unless<T>(expected: ErrorKind, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == expected => Ok(None),
        other => other.map(Some),
    }
}

fn missing_or(id: Uuid, cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound => Error::Missing(id),
        _ => Error::io("open a blob", cause),
    }
}
