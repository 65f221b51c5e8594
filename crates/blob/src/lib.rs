//! Immutable encrypted bytes.
//!
//! A [`Storage`] keeps opaque bytes under a blob id. A [`Writer`] and a [`Reader`] put AES-256-GCM
//! frames between it and the caller, under a [`BlobKey`] that the caller keeps, wrapped by the
//! [`KeyRing`]. Calls here block, unless they say otherwise.

mod disk;
mod error;
mod frame;
mod key;
mod reader;
mod s3;
mod storage;
#[cfg(feature = "testing")]
pub mod testing;
mod write_behind;
mod writer;

pub use disk::DiskStorage;
pub use error::Error;
pub use frame::{FRAME_LEN, open_whole, plain_len, seal_whole, stored_len};
pub use key::{BlobKey, KeyRing, MasterKey, fill_random};
pub use reader::Reader;
pub use s3::S3Storage;
pub use storage::{BlobIds, Sink, Source, Space, Storage};
pub use writer::Writer;
