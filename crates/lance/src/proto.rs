//! The parts of Lance's protobuf messages that Floeberg uses. It never rewrites a client's manifest, so
//! the rest can be skipped.

use std::collections::BTreeMap;

use prost::Message;

pub(crate) type Metadata = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Message)]
pub(crate) struct Manifest {
    /// Depth first, so a parent comes before its children.
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<Field>,
    #[prost(message, repeated, tag = "2")]
    pub fragments: Vec<Fragment>,
    #[prost(uint64, tag = "3")]
    pub version: u64,
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub schema_metadata: Metadata,
    #[prost(message, optional, tag = "7")]
    pub timestamp: Option<Timestamp>,
    #[prost(message, optional, tag = "13")]
    pub writer: Option<Versioned>,
    #[prost(message, optional, tag = "15")]
    pub data_format: Option<Versioned>,
    #[prost(btree_map = "string, string", tag = "19")]
    pub table_metadata: BTreeMap<String, String>,
}

#[derive(Clone, Message)]
pub(crate) struct Field {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub id: i32,
    /// [`NO_PARENT`] at the top.
    #[prost(int32, tag = "4")]
    pub parent_id: i32,
    #[prost(string, tag = "5")]
    pub logical_type: String,
    #[prost(bool, tag = "6")]
    pub nullable: bool,
    #[prost(btree_map = "string, bytes", tag = "10")]
    pub metadata: Metadata,
    #[prost(bool, tag = "12")]
    pub unenforced_primary_key: bool,
}

pub(crate) const NO_PARENT: i32 = -1;

#[derive(Clone, Message)]
pub(crate) struct Fragment {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, repeated, tag = "2")]
    pub files: Vec<DataFile>,
    #[prost(message, optional, tag = "3")]
    pub deletions: Option<DeletionFile>,
    /// With the deleted ones. Early writers left it 0.
    #[prost(uint64, tag = "4")]
    pub rows: u64,
}

#[derive(Clone, Message)]
pub(crate) struct DataFile {
    #[prost(string, tag = "1")]
    pub path: String,
    /// Set if the file lies in another dataset.
    #[prost(uint32, optional, tag = "7")]
    pub base_id: Option<u32>,
}

#[derive(Clone, Message)]
pub(crate) struct DeletionFile {
    /// An enum of two values on the wire. The other is an Arrow array.
    #[prost(bool, tag = "1")]
    pub is_bitmap: bool,
    #[prost(uint64, tag = "2")]
    pub read_version: u64,
    #[prost(uint64, tag = "3")]
    pub id: u64,
    #[prost(uint64, tag = "4")]
    pub rows: u64,
    #[prost(uint32, optional, tag = "7")]
    pub base_id: Option<u32>,
}

#[derive(Clone, Message)]
pub(crate) struct Timestamp {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

/// A library or a file format.
#[derive(Clone, Message)]
pub(crate) struct Versioned {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
}
