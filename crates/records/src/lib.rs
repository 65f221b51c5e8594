//! What access control and the catalog share: names, the one [`Error`] enum, the clock, and the records of
//! buckets, namespaces and tables with the statements that read and write them. Nothing here authorises.

pub mod attributes;
pub mod audit;
pub mod aws_names;
pub mod bucket;
mod clock;
pub mod dotted;
mod error;
pub mod former_name;
pub mod lease;
pub mod log;
mod name;
pub mod namespace;
mod page;
mod queue;
mod stored_enum;
pub mod sweep_mark;
pub mod table;

pub use bucket::{Bucket, BucketRecord};
pub use clock::Clock;
pub use error::{AuthFailure, Error, Result};
pub use name::{BucketName, Namespace, TableName};
pub use namespace::NamespaceRecord;
pub use page::{Page, Paging, Span};
pub use queue::{BriefTurn, Queues, Turn};
pub use table::{Kind, State, Table};

/// The account that the first start makes.
pub const FIRST_ACCOUNT: &str = "000000000000";
/// The table bucket that the first start makes, and that a client gets if it names none.
pub const DEFAULT_BUCKET: &str = "warehouse";
