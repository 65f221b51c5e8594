//! Where a table's new files go.

use metadata::{TableMetadata, key_for};
use uuid::Uuid;

/// The key of a new file in the folder that the property `setting` names, or else in `usual`.
pub fn new_key(metadata: &TableMetadata, setting: &str, usual: &str, name: &str) -> String {
    key_for(metadata.location(), metadata.properties(), (setting, usual), name)
}

/// The key of a new manifest.
pub fn manifest_key(metadata: &TableMetadata) -> String {
    new_key(metadata, "write.metadata.path", "metadata", &format!("{}-m0.avro", Uuid::new_v4()))
}

/// The key of a new manifest list for the snapshot `id`.
pub fn list_key(metadata: &TableMetadata, id: i64) -> String {
    new_key(metadata, "write.metadata.path", "metadata", &format!("snap-{id}-{}.avro", Uuid::new_v4()))
}

/// The path by which the table's metadata names a key.
pub fn path_of(metadata: &TableMetadata, key: &str) -> String {
    format!("{}/{key}", metadata.root().trim_end_matches('/'))
}
