//! Rows: read from Parquet by field id, filtered by their deletes, sorted, and written again.

mod column;
mod conform;
mod deleted;
mod dictionary;
mod layout;
mod metrics;
mod output;
mod read;
mod sort;
mod stream;

pub(crate) use deleted::Deleted;
pub(crate) use layout::Layout;
pub(crate) use output::Output;
pub(crate) use read::{check_readable, read_rows};
pub(crate) use sort::Sorter;

/// The reserved id of the `file_path` column of a position delete file.
pub(crate) const DELETE_PATH: i32 = 2_147_483_546;
