//! Puffin files, which hold deletion vectors.

use std::ops::Range;

use crc_fast::CrcAlgorithm;
use serde_json::{Value, json};

use crate::Error;

const MAGIC: &[u8; 4] = b"PFA1";
const VECTOR_MAGIC: &[u8] = &[0xd1, 0xd3, 0x39, 0x64];
const FOOTER_COMPRESSED: u8 = 1;

/// The Roaring bitmap in a deletion vector, which is its length, the magic bytes, the bitmap, and a checksum of
/// those two. `None` if it is damaged.
pub fn bitmap_of(vector: &[u8]) -> Option<&[u8]> {
    let (length, rest) = vector.split_first_chunk()?;
    let (body, found) = rest.split_last_chunk()?;
    let is_whole = u32::from_be_bytes(*length) as usize == body.len() && *found == checksum(body);
    body.strip_prefix(VECTOR_MAGIC).filter(|_| is_whole)
}

/// A Puffin file with one deletion vector, of `cardinality` rows of the data file at `target`, and where in the file
/// that lies.
pub fn with_vector(bitmap: &[u8], target: &str, cardinality: u64) -> (Vec<u8>, Range<usize>) {
    /// The field id of a row's position.
    const POSITION: i32 = 2_147_483_645;
    let body = [VECTOR_MAGIC, bitmap].concat();
    let vector = [&(body.len() as u32).to_be_bytes(), &body[..], &checksum(&body)].concat();
    let blob = json!({
        "type": "deletion-vector-v1", "fields": [POSITION], "snapshot-id": -1, "sequence-number": -1,
        "offset": MAGIC.len(), "length": vector.len(),
        "properties": {"referenced-data-file": target, "cardinality": cardinality.to_string()},
    });
    let footer = json!({"blobs": [blob]}).to_string();
    let (length, flags) = ((footer.len() as u32).to_le_bytes(), [0; 4]);
    let file = [MAGIC, &vector[..], MAGIC, footer.as_bytes(), &length, &flags, MAGIC].concat();
    (file, MAGIC.len()..MAGIC.len() + vector.len())
}

fn checksum(body: &[u8]) -> [u8; 4] {
    (crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, body) as u32).to_be_bytes()
}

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
