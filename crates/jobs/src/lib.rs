//! Tables look after themselves: compaction, snapshot expiry and orphan removal.
//!
//! A [`Worker`] leases a table from the catalog and runs the three jobs on it, on threads of low priority.
//! The jobs are plain blocking code. Each plans from one version of the table and commits against exactly
//! that version, and whatever it cannot read or rewrite faithfully, it keeps.

mod ages;
mod committing;
mod compaction;
mod error;
mod expiry;
mod files;
mod left;
mod orphans;
mod parking;
mod priority;
mod properties;
mod room;
mod task;
mod urgency;
mod worker;

pub use error::{Error, Result};
pub use worker::Worker;
