//! The directory of a backup. Every call here blocks.
//!
//! `blobs/` is shared by all backups in it, and `records-<time>` is one backup. Whatever is unfinished is
//! under `incoming/`, so a file under its final name is whole, and records come after their blobs.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use blob::{DiskStorage, Sink, Storage};
use store::dump::Reader;
use uuid::Uuid;

use super::STORED;
use crate::Error;
use crate::facts::IDENTITY;

const RECORDS: &str = "records-";
const BLOBS: &str = "blobs";
const INCOMING: &str = "incoming";

/// A file of records that has been read to its end and found whole.
#[derive(Clone)]
pub struct Records {
    path: PathBuf,
    pub(super) facts: HashMap<String, Vec<u8>>,
}

impl Records {
    fn verify(path: PathBuf) -> Result<Self, Error> {
        let (mut reader, mut facts) = (read(&path)?, HashMap::new());
        while let Some(section) = reader.section()? {
            while section == "meta"
                && let Some(mut row) = reader.row()?
            {
                facts.insert(row.take()?, row.take()?);
            }
        }
        Ok(Self { path, facts })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The id and wrapped key of each blob that the records need beside them.
    pub fn blobs(&self) -> Result<impl Iterator<Item = Result<(Uuid, Vec<u8>), Error>> + use<>, Error> {
        let mut reader = read(&self.path)?;
        while reader.section()?.is_some_and(|section| section != STORED) {}
        let rows = std::iter::from_fn(move || reader.row().transpose());
        Ok(rows.map(|row| Ok(row.and_then(|mut row| Ok((row.take()?, row.take()?)))?)))
    }
}

pub(super) fn read(path: &Path) -> Result<Reader<BufReader<File>>, Error> {
    Ok(Reader::new(BufReader::new(File::open(path).map_err(failed(path))?))?)
}

/// One finished backup.
pub struct Archive {
    /// Its records.
    pub records: Records,
    pub(super) blobs: DiskStorage,
}

impl Archive {
    /// The newest backup in the directory `path`, or the one whose records are the file `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = if path.is_file() { Some(path.to_owned()) } else { newest(path).map_err(failed(path))? };
        let none = || Error::Backup(format!("{} holds no finished backup", path.display()));
        let records = Records::verify(file.ok_or_else(none)?)?;
        Ok(Self { blobs: DiskStorage::open(records.path.with_file_name(BLOBS))?, records })
    }
}

fn newest(dir: &Path) -> io::Result<Option<PathBuf>> {
    let names: Vec<_> = fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
    let backups = names.into_iter().filter(|name| name.to_string_lossy().starts_with(RECORDS));
    Ok(backups.max().map(|name| dir.join(name)))
}

/// A backup that is being added to a directory.
pub struct Draft {
    dir: PathBuf,
    blobs: DiskStorage,
    incoming: DiskStorage,
    _lock: File,
}

impl Draft {
    /// Starts one in `dir`, which must be new, empty or a backup directory that is not being written.
    pub fn begin(dir: &Path) -> Result<Self, Error> {
        let shown = dir.display();
        let lock = dir.join("backup.lock");
        if !lock.exists() && fs::read_dir(dir).into_iter().flatten().flatten().any(is_visible) {
            return Err(Error::Backup(format!("{shown} is neither empty nor a backup directory")));
        }
        let lock = fs::create_dir_all(dir).and_then(|()| File::create(lock)).map_err(failed(dir))?;
        lock.try_lock().map_err(|_| Error::Backup(format!("another backup is being written to {shown}")))?;
        clear(&dir.join(INCOMING))?;
        let (blobs, incoming) = (DiskStorage::open(dir.join(BLOBS))?, DiskStorage::open(dir.join(INCOMING))?);
        Ok(Self { dir: dir.to_owned(), blobs, incoming, _lock: lock })
    }

    /// The file to write the records to.
    pub fn create_records(&self) -> Result<File, Error> {
        let path = self.records_path();
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).map_err(failed(&path))
    }

    /// Checks the records that were written, and that earlier backups here are of the same database.
    pub fn accept_records(&self) -> Result<Records, Error> {
        let records = Records::verify(self.records_path())?;
        let identity = String::from_utf8_lossy(records.facts.get(IDENTITY).map_or(&[], Vec::as_slice));
        self.blobs.set_identity(&identity)?;
        if self.blobs.identity()?.as_deref() != Some(&identity) {
            return Err(Error::Backup(format!("{} holds backups of another database", self.dir.display())));
        }
        Ok(records)
    }

    /// Whether an earlier backup brought this blob.
    pub fn has_blob(&self, id: Uuid) -> bool {
        self.blobs.len(id).is_ok()
    }

    /// Starts the copy of a blob.
    pub fn create_blob(&self, id: Uuid) -> Result<Box<dyn Sink>, Error> {
        Ok(self.incoming.create(id)?)
    }

    /// Ends the copy of a blob.
    pub fn accept_blob(&self, id: Uuid, copy: Box<dyn Sink>) -> Result<(), Error> {
        copy.finish()?;
        Ok(self.blobs.take_from(&self.incoming, id)?)
    }

    /// Makes the backup count, under a `time` that sorts as text. Returns the path of its records.
    pub fn finish(self, time: &str) -> Result<PathBuf, Error> {
        let (draft, path) = (self.records_path(), self.dir.join(format!("{RECORDS}{time}")));
        let publish = || {
            File::open(&draft)?.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.dir)?.sync_all()
        };
        publish().map_err(failed(&path))?;
        clear(&self.dir.join(INCOMING)).map(|()| path)
    }

    fn records_path(&self) -> PathBuf {
        self.dir.join(INCOMING).join("records")
    }
}

/// The root of a new file system is as good as empty.
fn is_visible(entry: fs::DirEntry) -> bool {
    entry.file_name() != "lost+found" && !entry.file_name().to_string_lossy().starts_with('.')
}

fn clear(dir: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(dir) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failed(dir)(cause)),
        _ => Ok(()),
    }
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Backup(format!("cannot use {}: {cause}", path.display()))
}
