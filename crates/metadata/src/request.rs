//! What changes to tables and to views have in common.

use std::collections::HashSet;

use uuid::Uuid;

use crate::Result;
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object};
use crate::limits::MAX_LAYOUT_UPDATES;

/// The id by which an update names what an earlier update of the same request added.
pub(crate) const LAST_ADDED: i32 = -1;

/// What the server knows of a commit.
#[derive(Debug, Clone, Copy)]
pub struct CommitContext<'a> {
    /// The server's time, in milliseconds since 1970.
    pub now_ms: i64,
    /// Where the table or view lies. A location that a client asks for is ignored.
    pub location: &'a str,
    /// The path of the document that is replaced, for the metadata log.
    pub base_metadata_location: Option<&'a str>,
}

/// The name of a table or view in a request's body.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
pub struct Identifier {
    pub namespace: Vec<String>,
    pub name: String,
}

impl Decode<'_> for Identifier {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(Self { namespace: object.or_default("namespace")?, name: object.required("name")? })
    }
}

/// Resolves [`LAST_ADDED`].
pub(crate) fn resolve_id(id: i32, last_added: Option<i32>, what: &str) -> Result<i32> {
    match id {
        LAST_ADDED => {
            last_added.ok_or_else(|| invalid!("Cannot set last added {what}: no {what} has been added"))
        }
        id => Ok(id),
    }
}

/// The lowest id from `first` on that is above all that are taken.
pub(crate) fn next_id(taken: impl Iterator<Item = i32>, first: i32) -> Result<i32> {
    let next = taken.max().map_or(Some(first), |highest| highest.checked_add(1));
    next.map(|next| next.max(first)).ok_or_else(|| invalid!("No id is left above {}", i32::MAX))
}

pub(crate) fn check_unique_ids(mut ids: impl Iterator<Item = i32>, what: &str) -> Result<()> {
    let mut seen = HashSet::new();
    ids.find(|id| !seen.insert(*id))
        .map_or(Ok(()), |id| Err(invalid!("More than one {what} has the id {id}")))
}

pub(crate) fn check_layout_update_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_LAYOUT_UPDATES,
        "More than {MAX_LAYOUT_UPDATES} updates concern schemas, partition specs, sort orders or view versions"
    );
    Ok(())
}

/// Makes the [`crate::Error::Conflict`] of a requirement that does not hold.
macro_rules! failed {
    ($($message:tt)+) => { $crate::Error::Conflict(format!("Requirement failed: {}", format_args!($($message)+))) };
}

pub(crate) use failed;

/// `required` is text, because one that is no UUID fails the requirement and not the parser.
pub(crate) fn check_uuid(what: &str, required: &str, actual: Uuid) -> Result<()> {
    if Uuid::try_parse(required) == Ok(actual) {
        return Ok(());
    }
    Err(failed!("{what} does not match: expected {actual} != {required}"))
}
