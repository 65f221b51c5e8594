//! Tells whether reclaim has emptied part of a table's trash.
//!
//! That leaves the version token alone, since clients hold it. Yet a change that counted on files in the
//! trash, such as an undrop, must then be worked out anew.

use store::Tx;
use uuid::Uuid;

use super::attributes;
use crate::Result;

const FAMILY: &str = "reclaim";
const NAME: &str = "sweep";

/// Differs after every sweep that took something.
#[derive(Debug, PartialEq, Eq)]
pub struct SweepMark(Option<String>);

pub fn get(tx: &mut Tx, table: Uuid) -> Result<SweepMark> {
    attributes::get(tx, table, FAMILY, NAME).map(SweepMark)
}

/// The caller holds the table's row, so a swap either comes first or sees the new mark.
pub fn renew(tx: &mut Tx, table: Uuid) -> Result<()> {
    attributes::set(tx, table, FAMILY, NAME, &Uuid::new_v4().to_string())
}
