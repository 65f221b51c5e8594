//! The rows of a restricted mirror: what a [`Rule`] leaves of its source's, and how they change with those.
//!
//! Nothing ties a row of the mirror to a file of the source. Rows are found by their values, so either table can be
//! compacted without the other.

mod bag;
mod difference;
mod rule;
#[cfg(test)]
mod rule_tests;
mod view;

pub use self::bag::Bag;
pub use self::difference::Difference;
pub use self::rule::{Amendment, Mask, Rule};
pub use self::view::View;
