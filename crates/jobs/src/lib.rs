//! Tables look after themselves: row expiry, compaction, snapshot expiry and orphan removal. The same worker writes
//! and reads rows for the requests that need no engine.
//!
//! A [`Worker`] leases a table from the catalog and runs the jobs on it, on threads of low priority.
//! The jobs are plain blocking code. Each plans from one version of the table and commits against exactly
//! that version, and whatever it cannot read or rewrite faithfully, it keeps.

mod ages;
mod committing;
mod compaction;
mod edit;
mod erasure;
mod error;
mod expiry;
mod files;
mod left;
mod orphans;
mod parking;
mod priority;
mod properties;
mod requests;
mod room;
mod row_commit;
mod row_expiry;
mod task;
mod totals;
mod urgency;
mod worker;

pub use erasure::Erase;
pub use error::{Error, Result};
pub use requests::{
    Health, History, Load, Loaded, Preview, Problem, Proposal, Remedy, SnapshotFacts, Upload, removed_rows,
};
pub use worker::Worker;
