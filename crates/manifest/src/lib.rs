//! Iceberg manifest lists and manifests, and the Avro containers that hold them.
//!
//! Clients write these files, so nothing in them is trusted: every read is bounded by [`limits`] and
//! damage is an [`Error`], never a panic or a shorter answer.

#![warn(missing_docs)]

pub mod avro;
mod entry;
mod error;
mod inherit;
pub mod limits;
mod list;
mod manifest;
pub mod puffin;
pub mod relocate;
pub mod walk;
pub mod write;

pub use entry::{ByColumn, DataFile, Entry, FileContent, Metrics, PATH_COLUMNS, PartitionValue, Status};
pub use error::{Error, Result};
pub use inherit::Inheritance;
pub use list::{FieldSummary, ManifestContent, ManifestFile, read_list};
pub use manifest::{Columns, Entries, Manifest};
pub use walk::Walk;
