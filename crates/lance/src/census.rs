//! Counts the parts of a manifest before it is decoded: two bytes of it can ask for a hundred of memory.
//!
//! A list of `()` has a length and takes no room. A repeated message that is read as a single one is
//! merged into it, which joins the lists of all its occurrences.

use prost::Message;

/// Fields, levels of fixed-size lists and entries of metadata.
const MAX_SCHEMA_PARTS: usize = 250_000;
/// Lance spends more than twice this on each fragment and each data file, whose name alone is longer.
const BYTES_PER_PART: usize = 16;

#[derive(Message)]
struct Outer {
    #[prost(message, repeated, tag = "1")]
    fields: Vec<()>,
    #[prost(message, repeated, tag = "2")]
    fragments: Vec<()>,
    #[prost(message, repeated, tag = "5")]
    schema_metadata: Vec<()>,
    #[prost(message, repeated, tag = "19")]
    table_metadata: Vec<()>,
}

#[derive(Message)]
struct Inner {
    #[prost(message, optional, tag = "1")]
    fields: Option<Fields>,
    #[prost(message, optional, tag = "2")]
    fragments: Option<Fragments>,
}

#[derive(Message)]
struct Fields {
    #[prost(message, repeated, tag = "10")]
    metadata: Vec<()>,
}

#[derive(Message)]
struct Fragments {
    #[prost(message, repeated, tag = "2")]
    files: Vec<()>,
}

/// Refuses a message with too many parts, and gives the number that its schema may still have.
pub(crate) fn check(message: &[u8]) -> Result<usize, String> {
    let outer = Outer::decode(message).map_err(|error| error.to_string())?;
    let inner = Inner::decode(message).map_err(|error| error.to_string())?;
    let files = outer.fragments.len() + inner.fragments.map_or(0, |all| all.files.len());
    if files > 1000 + message.len() / BYTES_PER_PART {
        return Err(format!("its {} bytes cannot describe {files} fragments and files", message.len()));
    }
    let metadata = outer.schema_metadata.len()
        + outer.table_metadata.len()
        + inner.fields.map_or(0, |all| all.metadata.len());
    MAX_SCHEMA_PARTS.checked_sub(outer.fields.len() + metadata).ok_or_else(too_many)
}

pub(crate) fn too_many() -> String {
    format!("it has more than {MAX_SCHEMA_PARTS} fields and entries of metadata")
}
