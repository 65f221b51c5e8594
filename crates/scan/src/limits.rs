//! Bounds on what one plan may cost.

/// Longest filter, as JSON: an `in` of about 100,000 numbers.
pub const FILTER_BYTES: usize = 1 << 20;

/// Deepest nesting of a filter's JSON. Java's JSON writer stops at the same depth.
pub const FILTER_DEPTH: usize = 1000;

/// Most names in `stats-fields`.
pub const STATS_FIELDS: usize = 10_000;

/// How much one reply holds before the rest of the scan is left to a plan task.
#[derive(Debug, Clone, Copy)]
pub struct PageSize {
    /// Data files.
    pub files: usize,
    /// Memory for data files, and as much again for their delete files.
    pub bytes: usize,
    /// Bytes of manifest lists and data manifests read, however few files matched.
    pub read_bytes: usize,
}

impl Default for PageSize {
    fn default() -> Self {
        Self { files: 10_000, bytes: 16 << 20, read_bytes: 64 << 20 }
    }
}

/// Longest filter in SQL.
pub const SQL_BYTES: usize = 8 << 10;

/// Deepest nesting of a filter in SQL.
pub const SQL_DEPTH: usize = 16;
