//! An Avro container walker.
//!
//! It follows the writer's own schema and builds no tree of values, so unwanted fields cost only a skip,
//! and a rewrite can keep the header and every field that it does not know byte for byte.

mod codec;
mod container;
mod cursor;
pub(crate) mod patch;
mod schema;
mod writer;

pub use codec::Codec;
pub use container::{Container, Records, inflates_within};
pub use cursor::{Cursor, Scalar};
pub use schema::{Field, IdsByName, Schema};
pub use writer::{Writer, put_bytes, put_long};
