//! Puffin files, which hold deletion vectors.

use serde_json::Value;

use crate::Error;

const MAGIC: &[u8; 4] = b"PFA1";
const VECTOR_MAGIC: &[u8] = &[0xd1, 0xd3, 0x39, 0x64];
const FOOTER_COMPRESSED: u8 = 1;

/// Rewrites the footer's `referenced-data-file` properties. Every blob keeps its offset and its bytes.
pub fn relocate<E: From<Error>>(
    bytes: &[u8],
    moved: impl Fn(&str) -> Result<String, E>,
) -> Result<Vec<u8>, E> {
    // Readers go by the manifest's offset, so some writers leave out all but the vector.
    if !bytes.starts_with(MAGIC) && bytes.get(4..8) == Some(VECTOR_MAGIC) {
        return Ok(bytes.to_vec());
    }
    let (body, payload, flags) = split(bytes).ok_or(Error::Puffin("it has no whole footer"))?;
    if flags[0] & FOOTER_COMPRESSED != 0 {
        return Err(Error::Puffin("its footer is compressed, which is not supported").into());
    }
    let mut footer: Value =
        serde_json::from_slice(payload).map_err(|_| Error::Puffin("its footer is not JSON"))?;
    let blobs = footer.get_mut("blobs").and_then(Value::as_array_mut);
    for blob in blobs.ok_or(Error::Puffin("its footer lists no blobs"))? {
        if let Some(Value::String(path)) = blob.pointer_mut("/properties/referenced-data-file") {
            *path = moved(path)?;
        }
    }
    let payload = footer.to_string();
    let length = i32::try_from(payload.len()).map_err(|_| Error::Puffin("its footer is too long"))?;
    Ok([body, payload.as_bytes(), &length.to_le_bytes(), flags, MAGIC].concat())
}

/// All that precedes the footer's payload, the payload, and the flags.
fn split(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8; 4])> {
    let (rest, flags) = bytes.strip_suffix(MAGIC)?.split_last_chunk()?;
    let (rest, length) = rest.split_last_chunk()?;
    let length = usize::try_from(i32::from_le_bytes(*length)).ok()?;
    let (body, payload) = rest.split_at(rest.len().checked_sub(length)?);
    (body.starts_with(MAGIC) && body.ends_with(MAGIC)).then_some((body, payload, flags))
}
