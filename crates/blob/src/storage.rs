use std::io::{IoSliceMut, Read};
use std::ops::Range;

use uuid::Uuid;

use crate::Error;

/// The name of the marker, beside the shards.
pub(crate) const IDENTITY: &str = "identity";

/// The last byte of a version 7 id is random, so it spreads blobs evenly.
pub(crate) fn shard(id: Uuid) -> u8 {
    id.as_bytes()[15]
}

/// The ids that a storage holds, in no particular order.
pub type BlobIds = Box<dyn Iterator<Item = Result<Uuid, Error>> + Send>;

/// A place that keeps bytes by id. It sees ciphertext only, and an id is written at most once.
pub trait Storage: Send + Sync {
    /// Starts a new blob.
    fn create(&self, id: Uuid) -> Result<Box<dyn Sink>, Error>;

    /// Reads a range of a blob. The reader ends early if the blob does.
    fn read(&self, id: Uuid, range: Range<u64>) -> Result<Box<dyn Source>, Error>;

    /// The stored length of a blob.
    fn len(&self, id: Uuid) -> Result<u64, Error>;

    /// Removes a blob. Removing one that is absent succeeds.
    fn delete(&self, id: Uuid) -> Result<(), Error>;

    /// Every blob, and possibly some that are unfinished.
    fn list(&self) -> Result<BlobIds, Error>;

    /// The marker that says which database this storage belongs to.
    fn identity(&self) -> Result<Option<String>, Error>;

    /// Durably sets the marker, unless there is one already.
    fn set_identity(&self, identity: &str) -> Result<(), Error>;

    /// How full it is, if it has a size.
    fn space(&self) -> Result<Option<Space>, Error> {
        Ok(None)
    }

    /// Puts a damaged blob right from a second copy, if there is one, and says whether it is whole now. The blob may
    /// also be one that the database holds.
    fn repair(&self, _id: Uuid) -> bool {
        false
    }
}

/// The size of a storage, and the part of it that can still be written, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub total: u64,
    pub free: u64,
}

/// A range of a blob that is being read.
pub trait Source: Read + Send {
    /// Fills all of `slices` if that takes no waiting, and says whether it did. If not, nothing is consumed.
    fn read_ready(&mut self, _slices: &mut [IoSliceMut<'_>]) -> bool {
        false
    }
}

/// A blob that is being written. Dropping it unfinished discards what was written.
pub trait Sink: Send {
    /// Appends bytes.
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Waits until what was written has left for the device, so that it cannot delay other writers' syncs.
    fn drain(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Ends the blob. Once this has succeeded, the blob survives a power cut.
    fn finish(self: Box<Self>) -> Result<(), Error>;
}
