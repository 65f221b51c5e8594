//! The row engine: reads a table's files as Arrow batches with their deletes applied, and writes batches as data
//! files. It is given its [`Files`] and a memory allowance, and knows no lease, catalog or HTTP.
//!
//! Two rules hold throughout. What a writer recorded about a file may save work, but is never the only ground for
//! destroying something, so a [`rewrite`] comes with its [`proof`]. And memory is counted in decoded bytes, since
//! a file of a few kilobytes can hold gigabytes of values.

mod column;
mod deletes;
mod error;
mod file_scan;
mod layout;
mod listing;
mod memory;
mod project;
pub mod proof;
pub mod properties;
mod read;
mod rewrite;
mod row_map;
mod sort;
mod table;
#[cfg(test)]
mod tests;
mod variant;
mod write;

pub use deletes::{DeleteIndex, TargetCache, paths_in};
pub use error::{Error, Fault, FaultKind, Result};
pub use file_scan::Input;
pub use layout::{Layout, Order};
pub use listing::{Identity, Listing, LiveFile, PartitionKey, identity};
pub use rewrite::{Rewriter, Rewritten};
pub use table::{File, Files, NewFile, NewFiles, Table};
pub use write::DeleteWriter;
