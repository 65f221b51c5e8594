//! What AWS's `s3tables` and Glue APIs add to the catalog: empty tables, tags, stored
//! configuration, and Glue's way to rename.

mod configuration;
mod glue;
mod maintenance;

mod policy;
mod subject;
mod tables;
mod tags;

pub use configuration::{Encryption, Options, StorageClass};
pub use glue::Existing;
pub(crate) use maintenance::switch_maintenance_off;
pub use maintenance::{Job, JobState, JobStatus, Maintenance};
pub use policy::{Policy, Strategy};
pub use subject::Subject;
pub use tables::Described;

pub use tags::Tags;
