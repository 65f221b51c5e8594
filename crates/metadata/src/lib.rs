//! Iceberg table and view documents: parse, check, update, serialise.
#![allow(dead_code)]

mod error;
mod json;
pub mod limits;
mod location;
mod partition;
mod schema;
mod sort;
mod transform;

pub use error::{Error, Result};
pub use location::key_in;
pub use partition::{PartitionField, PartitionSpec};
pub use schema::{Field, ListType, MapType, PrimitiveType, Schema, StructType, Type};
pub use sort::{NullOrder, SortDirection, SortField, SortOrder};
pub use transform::Transform;

/// The properties of a table or view.
pub type Properties = std::collections::BTreeMap<String, String>;
