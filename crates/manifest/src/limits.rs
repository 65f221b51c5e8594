//! Bounds on what one file may cost to read.

/// Longest Avro schema text. A manifest's is about 4 KiB plus 100 bytes for each partition field.
pub const SCHEMA_BYTES: usize = 1 << 20;

/// Deepest nesting of Avro types. A manifest's is 6.
pub const SCHEMA_DEPTH: usize = 32;

/// Most key-value pairs in a header. Iceberg writes about ten.
pub const HEADER_KEYS: usize = 1024;

/// Largest block once inflated. Java closes a block at 64 KB; some writers put a whole file in one.
pub const BLOCK_BYTES: usize = 128 << 20;

/// Most bytes that one file's blocks may inflate to. Java aims at manifests of 8 MiB, compressed.
pub const INFLATED_BYTES: usize = 1 << 30;

/// Most records in one file.
pub const RECORDS: u64 = 1 << 24;

/// Most items in one array or map, such as the columns of a file's metrics.
pub const ITEMS: u64 = 1 << 18;

/// Most memory that a decoded manifest list may take: about 500,000 manifests.
pub const LIST_BYTES: usize = 256 << 20;

/// Most values visited for each byte of a block. Nulls and empty records take no bytes, so without this
/// a short file could describe endless work. Real files need about one.
pub const STEPS_PER_BYTE: usize = 8;
