//! The rows of access control, and the statements that read and write them. Nothing here authorises.

pub(crate) mod account;
pub(crate) mod entity;
pub(crate) mod key;
pub(crate) mod link;
pub(crate) mod text;

pub use account::Account;
pub use entity::{Entity, EntityKind};
pub use key::KeyRecord;
pub use text::Text;
