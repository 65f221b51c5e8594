//! The rows of access control, and the statements that read and write them. Nothing here authorises.

pub(super) mod account;
pub(super) mod entity;
pub(super) mod key;
pub(super) mod link;
pub(super) mod text;

pub use account::Account;
pub use entity::{Entity, EntityKind};
pub use key::KeyRecord;
pub use text::Text;
