//! Scan planning: which data and delete files a filter needs.
//!
//! A [`Request`] is pinned to a [`Plan`], and a [`Planner`] works out one page of it. There is no I/O here:
//! the planner names each file that it needs, and the caller feeds it the bytes.
//!
//! Pruning is inclusive. Whatever is unknown, a missing statistic or an unfamiliar function, keeps the file.

#![warn(missing_docs)]

mod deletes;
mod error;
mod filter;
pub mod limits;
pub mod matcher;
mod partition;
mod plan;
mod planner;
mod predicate;
mod pruner;
mod reply;
mod stats;
mod task;
mod transform;
mod value;

pub use error::{Error, Result};
pub use plan::{Plan, Position, Query, Request, Source};
pub use planner::Planner;
pub use predicate::Predicate;
pub use reply::Tasks;
pub use transform::{apply as transform_value, result_type};
pub use value::{Value, nanos_per_unit, parse_value, read_literal, to_json};
