//! Bounds on the JSON that is accepted.
//!
//! Parts of a document are stored without being parsed, so the bounds are checked on the text. The lengths
//! are those of Java's JSON parser, which could not read a document that exceeds them.

use crate::Result;
use crate::error::ensure;

/// Deepest nesting of arrays and objects in a document: 38 structs within each other. It leaves room for a
/// reply's envelope below the 128 levels at which common parsers stop.
pub const MAX_DEPTH: usize = 120;
/// Most members of one JSON object, such as the properties or the refs.
pub const MAX_MEMBERS: usize = 1_000_000;
/// Most updates in one commit that add or choose a schema, spec, sort order or view version. Each is compared
/// with all that the document holds.
pub const MAX_LAYOUT_UPDATES: usize = 1_000;
/// Longest name of a JSON member, such as a property or a ref, in bytes.
pub const MAX_NAME_BYTES: usize = 50_000;
/// Longest JSON string, in bytes.
pub const MAX_STRING_BYTES: usize = 20_000_000;
/// Longest JSON number, in digits.
pub const MAX_DIGITS: usize = 1_000;

/// Checks nesting and token lengths in one pass. Syntax is left to the parser.
pub(crate) fn check(text: &str, max_depth: usize) -> Result<()> {
    let mut rest = text.as_bytes();
    let (mut depth, mut digits, mut last_string) = (0_usize, 0, 0);
    while let Some((byte, tail)) = rest.split_first() {
        rest = tail;
        match byte {
            b'"' => {
                last_string = string_length(rest);
                ensure!(last_string <= MAX_STRING_BYTES, "A JSON string exceeds {MAX_STRING_BYTES} bytes");
                rest = rest.get(last_string + 1..).unwrap_or_default();
            }
            b':' => {
                ensure!(last_string <= MAX_NAME_BYTES, "A JSON name exceeds {MAX_NAME_BYTES} bytes");
                digits = 0;
            }
            b'{' | b'[' => {
                depth += 1;
                ensure!(depth <= max_depth, "JSON is nested more than {max_depth} levels deep");
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'0'..=b'9' => {
                digits += 1;
                ensure!(digits <= MAX_DIGITS, "A JSON number exceeds {MAX_DIGITS} digits");
            }
            b',' => digits = 0,
            _ => {}
        }
    }
    Ok(())
}

/// The number of bytes before the closing quote.
fn string_length(text: &[u8]) -> usize {
    let mut length = 0;
    while let Some(byte) = text.get(length) {
        match byte {
            b'"' => break,
            b'\\' => length += 2,
            _ => length += 1,
        }
    }
    length
}
