//! `aws-chunked` bodies. How the network cuts a body into pieces must not change its data or its verdict.
#![no_main]

use api::s3::parsers::ChunkDecoder;
use bytes::Bytes;
use catalog::files::{Algorithm, Checksum};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for trailer in [None, Some(Algorithm::Crc32)] {
        let whole = decode(body, usize::MAX, None, trailer);
        assert_eq!(decode(body, 1 + body.len() % 7, None, trailer), whole);
        let Some((data, _)) = &whole else { continue };
        let length = data.len() as u64;
        assert_eq!(decode(body, usize::MAX, Some(length), trailer), whole);
        assert_eq!(decode(body, usize::MAX, Some(length + 1), trailer), None);
        assert_eq!(decode(&body[..body.len() - 1], usize::MAX, None, trailer), None);
    }
});

fn decode(
    body: &[u8],
    piece: usize,
    length: Option<u64>,
    trailer: Option<Algorithm>,
) -> Option<(Vec<u8>, Option<Checksum>)> {
    let (mut decoder, mut data) = (ChunkDecoder::new(None, length, trailer), Vec::new());
    for mut input in body.chunks(piece).map(Bytes::copy_from_slice) {
        while let Some(more) = decoder.decode(&mut input).ok()? {
            data.extend(more);
        }
    }
    Some((data, decoder.finish().ok()?))
}
