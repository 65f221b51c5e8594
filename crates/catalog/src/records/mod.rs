//! The catalog's rows, and the statements that read and write them. Nothing here authorises.

pub(crate) mod attributes;
pub(crate) mod bucket;
pub(crate) mod former_name;
pub(crate) mod namespace;
pub(crate) mod sweep_mark;
pub(crate) mod table;

pub use bucket::{Bucket, BucketRecord};
pub use namespace::NamespaceRecord;
pub use table::{Kind, State, Table};
