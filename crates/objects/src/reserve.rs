//! Keeps the last of the disk from uploads, so that deletes, revocations and reclaim can still be written.

use blob::Space;

use crate::{Error, Objects};

/// The default reserve is a twentieth of a disk, within these bounds. The least holds SQLite's log.
const LEAST_BYTES: u64 = 40 << 20;
const MOST_BYTES: u64 = 1 << 30;

/// A disk that the server writes to.
#[derive(Debug, Clone, Copy)]
pub struct Disk {
    pub free: u64,
    pub reserve: u64,
}

impl Objects {
    /// The same objects, with a reserve of `bytes` on each disk in place of the default.
    pub fn with_reserve(self, bytes: Option<u64>) -> Self {
        Self { reserve: bytes, ..self }
    }

    /// The disk of the storage, if it is one.
    pub fn storage_disk(&self) -> Option<Disk> {
        self.disk(self.storage.space())
    }

    /// The disk of the database, if that is a file.
    pub fn database_disk(&self) -> Option<Disk> {
        self.disk(Space::of(self.store.file()?))
    }

    /// Refuses a file of `bytes` that would reach into the reserve.
    pub fn check_room_for_file(&self, bytes: u64) -> Result<(), Error> {
        let fits = |disk: Option<Disk>, bytes: u64| {
            disk.is_none_or(|it| it.free.saturating_sub(bytes) >= it.reserve)
        };
        full_unless(fits(self.storage_disk(), bytes) && fits(self.database_disk(), 0))
    }

    /// Refuses a document once half of the reserve has gone too. Until then, files that were taken can be committed.
    pub fn check_room_for_document(&self) -> Result<(), Error> {
        full_unless(
            self.database_disk().or_else(|| self.storage_disk()).is_none_or(|it| it.free >= it.reserve / 2),
        )
    }

    fn disk(&self, space: Result<Option<Space>, blob::Error>) -> Option<Disk> {
        // A write to a disk that cannot be measured fails with a better message than this could give.
        let space = space.inspect_err(|error| tracing::debug!(%error, "a disk could not be measured"));
        let Space { total, free } = space.unwrap_or_default()?;
        let default = (total / 20).clamp(LEAST_BYTES, MOST_BYTES).min(total / 4);
        Some(Disk { free, reserve: self.reserve.unwrap_or(default) })
    }
}

fn full_unless(has_room: bool) -> Result<(), Error> {
    if has_room { Ok(()) } else { Err(blob::Error::Full.into()) }
}
