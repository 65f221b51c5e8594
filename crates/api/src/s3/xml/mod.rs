//! S3's XML.

mod read;
mod write;

pub use read::{parse_completion, parse_deletions};
pub(super) use write::Xml;
