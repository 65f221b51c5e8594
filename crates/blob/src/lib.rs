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
mod verifier;
mod write_behind;
mod writer;

pub use disk::DiskStorage;
pub use error::{Error, is_bad_sector};
pub use frame::{FRAME_LEN, open_whole, plain_len, seal_whole, stored_len};
pub use key::{BlobKey, KeyRing, MasterKey, fill_random};
pub use reader::Reader;
pub use s3::{NO_METADATA_SERVICE, S3Storage, connect as connect_s3};
pub use storage::{BlobIds, Sink, Source, Space, Storage};
pub use verifier::Verifier;
pub use writer::Writer;
