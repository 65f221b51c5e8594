//! Gzipped documents, which are recognised by their content and never by their name.

use std::io::{self, Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Takes the outer layer off a file that is gzipped twice, as PyIceberg leaves one whose name ends in
/// `.gz`: Arrow compresses it again on the way out. That layer gains little, which bounds the work.
pub(super) fn single_layer(file: Bytes) -> Bytes {
    let size = inflated_size(&file);
    if !file.starts_with(&MAGIC) || size > 2 * file.len() as u64 {
        return file;
    }
    inflate(file.clone(), size).ok().filter(|inner| inner.starts_with(&MAGIC)).unwrap_or(file)
}

/// The length of the JSON in a file, as far as the file itself says.
pub(super) fn inflated_size(file: &[u8]) -> u64 {
    match file.last_chunk() {
        Some(trailer) if file.starts_with(&MAGIC) => u32::from_le_bytes(*trailer).into(),
        _ => file.len() as u64,
    }
}

/// The JSON in a file. Inflating stops at `size` bytes, whatever the file holds.
pub(super) fn inflate(file: Bytes, size: u64) -> io::Result<Bytes> {
    if !file.starts_with(&MAGIC) {
        return Ok(file);
    }
    let mut json = Vec::with_capacity(usize::try_from(size).unwrap_or_default());
    let mut decoder = MultiGzDecoder::new(&file[..]);
    decoder.by_ref().take(size).read_to_end(&mut json)?;
    if decoder.read(&mut [0])? > 0 {
        return Err(io::Error::other(format!("it holds more than the {size} bytes that it declares")));
    }
    Ok(json.into())
}

pub(super) fn deflate(json: &[u8]) -> io::Result<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(json)?;
    Ok(encoder.finish()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_and_gzipped_files_give_their_json() {
        let once = deflate(b"{}").unwrap();
        for file in [Bytes::from_static(b"{}"), deflate(&once).unwrap(), once].map(single_layer) {
            assert_eq!(inflated_size(&file), 2);
            assert_eq!(inflate(file, 2).unwrap(), "{}");
        }
    }

    #[test]
    fn a_file_that_understates_its_size_is_refused() {
        let file = Bytes::from([deflate(&vec![b' '; 1 << 20]).unwrap(), deflate(b"{}").unwrap()].concat());
        let error = inflate(file.clone(), inflated_size(&file)).unwrap_err();
        assert_eq!(error.to_string(), "it holds more than the 2 bytes that it declares");
    }
}
