//! Iceberg tables: from creation to purge.

mod commit;
mod create;
mod delegate;
mod drop;
mod load;
mod register;
mod rename;

pub use delegate::TableRef;
pub use load::{Load, Loaded};
pub(crate) use {create::STAGED_LIFETIME, register::pointing};
