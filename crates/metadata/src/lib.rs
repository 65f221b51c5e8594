//! Iceberg table and view documents: parse, check, update, serialise. No I/O and no clock.
//!
//! The rules are those of Apache Iceberg's Java library, and so are the messages, because clients match on
//! them. `docs/reference/compatibility.md` lists where the two differ on purpose.

mod error;
mod json;
pub mod limits;
mod list;
mod location;
mod partition;
mod properties;
mod request;
mod schema;
mod sort;
mod sources;
mod table;
mod transform;
mod view;

pub use error::{Error, Result};
pub use location::{FOLDER, PATH_PROPERTIES, key_for, key_in};
pub use partition::{PartitionField, PartitionSpec};
pub use properties::Properties;
pub use request::{CommitContext, Identifier};
pub use schema::{Field, ListType, MapType, PrimitiveType, Schema, StructType, Type};
pub use sort::{NullOrder, SortDirection, SortField, SortOrder};
pub use table::{
    COMPACTED_AT, COMPACTION_MARK, Chain, LoneAppend, MAIN_BRANCH, MAX_FORMAT_VERSION, NewTable, Operation,
    ROW_EXPIRY_MARK, Rebase, RefKind, Snapshot, SnapshotLogEntry, SnapshotRef, TableChange, TableMetadata,
    UNDO_MARK,
};
pub use transform::Transform;
pub use view::{NewView, ViewChange, ViewMetadata, ViewVersion};
