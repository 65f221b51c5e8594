//! Records and transactions, on SQLite and PostgreSQL.
//!
//! A transaction is a synchronous closure over a [`Tx`]. It may run on another thread and more than
//! once, so it must have no effect outside the store. Each query is written once, in the SQL that
//! both databases share:
//!
//! - Parameters are `?1`, `?2`, and so on. Columns are `BIGINT`, `TEXT` or `BYTEA`; a flag is a
//!   `BIGINT`. Cast a `SUM` to `BIGINT`.
//! - Whatever is listed in order, or may hold any character, is `BYTEA` and is bound as bytes:
//!   PostgreSQL sorts `TEXT` by locale and refuses NUL in it.
//! - SQLite runs one write at a time; PostgreSQL runs them together under READ COMMITTED. So every
//!   invariant is a constraint, a conditional write, or is checked under a row lock. A query may end
//!   in ` FOR UPDATE` or ` FOR SHARE`, which SQLite does not need and does not see.
//! - A failed statement fails its transaction. Use `ON CONFLICT` where a collision is expected.
//! - On PostgreSQL each answer that is waited for costs a round trip. [`Tx::send`] and [`Tx::ask`] do not wait, so
//!   that several statements share one.

mod driver;
pub mod dump;
mod error;
mod migrate;
mod postgres;
mod sqlite;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod tx;
mod value;

pub use driver::{Answer, Connection, Driver, Lane, Verdict, Work, Written};
pub use error::Error;
pub use migrate::SCHEMA_VERSION;
pub use postgres::{DEFAULT_CONNECTIONS, MIN_CONNECTIONS, Url as PostgresUrl};
pub use sqlite::{Capture, Change, Cut, Mark, Replica, Snapshot, check_log};
pub use store::{Address, Outcome, Store};
pub use tx::{Asked, Sent, Tx};
pub use value::{Cell, Column, Param, Row, Value};
