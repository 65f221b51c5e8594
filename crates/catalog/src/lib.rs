//! Buckets, namespaces, tables, views and their files.
//!
//! [`Catalog`] is a bundle of parts that have one job each. A public operation takes its caller and a name, has the
//! [`Resolver`] turn those into a permit, and hands the permit to whatever reads or changes the table. Every
//! operation fails with the one [`Error`] enum.

pub mod attention;
pub mod aws;
pub mod browse;
mod buckets;
mod catalog;
mod check;
pub mod copies;
mod documents;
pub mod erasure;
pub mod feed;
pub mod files;
mod first_start;
mod format;
mod grants;
mod iceberg;
pub mod ingest;
pub mod lance;
mod loader;
pub mod maintenance;
mod memory;
mod metrics;
mod namespaces;
mod operate;
pub mod properties;
mod quotas;
mod reclaim;
mod request;
mod resolver;
mod settings;
pub mod space;
mod swap;
mod tables;
pub mod trash;
pub mod uploads;
mod views;
mod weighed;
mod when;
mod writers;

pub use access::{self, AccessKey, Caller};
pub use buckets::Buckets;
pub use check::{CheckCursor, CheckReport, Checker, Fault};
pub use grants::{Grants, MAX_JUDGED, PolicyHolder, Reach};
pub use iceberg::IcebergTables;
pub use iceberg::commit::{Commits, Expected, Version};
pub use iceberg::import::{Import, ImportUpdate, LinkedFile, MAX_LINKS_IN_A_CALL};
pub use iceberg::load::{History, Load};
pub use iceberg::planning::ScanPlans;
pub use iceberg::rollback::{Rollback, RolledBack, columns_beyond};
pub use loader::Loaded;
pub use memory::{Buffer, Holder, Memory, Reservation};
pub use metrics::Metrics;
pub use namespaces::{LoadedNamespace, Namespaces, PropertyChanges};
pub use objects::{Link, Sources};
pub use operate::{NotReady, Operator, Rewrapped};
pub use quotas::{Quota, Quotas};
pub use reclaim::{Reclaimed, Reclaimer, Schedule};
pub use records::audit::{AuditNotes, AuditScope, detach};
pub use records::{
    AuthFailure, Bucket, BucketName, BucketRecord, Clock, DEFAULT_BUCKET, Error, FIRST_ACCOUNT, Kind,
    Namespace, NamespaceRecord, Page, Paging, Result, State, Table, TableName,
};
pub use records::{dotted, log};
pub use request::Request;
pub use resolver::{Resolver, Shown};
pub use settings::Settings;
pub use tables::{TableRef, Tables};
pub use views::Views;
pub use when::Moment;

pub use self::catalog::{Catalog, Parts, Shared};

/// The region of a server whose first start names none.
pub const DEFAULT_REGION: &str = "us-east-1";
