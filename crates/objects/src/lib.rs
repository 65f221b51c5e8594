//! Keys over blobs.
//!
//! Writing takes two steps. [`Objects::stage`] makes bytes durable and names nothing; then a function
//! of [`index`] or [`multipart`] names them inside the caller's transaction, together with whatever
//! else must hold. Bytes that are never named, or no longer, are freed by [`Objects::reclaim_blobs`].

pub mod backup;
mod blobs;
mod checksum;
mod content;
mod digests;
mod document;
mod error;
mod facts;
pub mod index;
mod lanes;
mod link;
pub mod multipart;
mod object;
mod open;
mod read;
mod recent;
mod reclaim;
mod reserve;
mod rotate;
mod rows;
mod stage;
pub mod usage;
mod verify;

pub use checksum::{Algorithm, Checksum};
pub use digests::Expected;
pub use document::{Lineage, Revision};
pub use error::{Error, Refusal};
pub use link::{Link, Sources, count_links};
pub use object::{Headers, Object, Staged};
pub use open::Objects;
pub use read::{ByteStream, Readable};
pub use reclaim::{Freed, UNREAD};
pub use reserve::Disk;
pub use rotate::switch_master_key;
pub use stage::{MAX_BODY_SIZE, Piece};

/// Runs work that blocks, or that is long enough to hold up other requests, on a thread of its own.
/// It starts at once, and not when the result is awaited.
fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> impl Future<Output = Result<T, Error>> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await.map_err(|_| Error::Interrupted)? }
}
