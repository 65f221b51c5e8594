//! Iceberg tables: from creation to purge.

mod commit;
mod create;
mod delegate;
mod drop;
mod import;
mod listed;
mod load;
mod merge;
mod pointer;
mod rebuilt;
mod register;
mod rename;
mod totals;

pub use delegate::TableRef;
pub use import::{Import, LinkedFile, MAX_LINKS_IN_A_CALL};
pub use load::{Load, Loaded};
pub use pointer::{Expected, Version};
pub(crate) use {
    commit::COPIES_IN_A_COMMIT,
    create::{STAGED_LIFETIME, draft, first_document},
    listed::Listed,
    register::pointing,
};
