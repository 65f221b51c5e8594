//! The parsers of S3 bodies, on seeded random input.

use bytes::Bytes;
use catalog::files::{Algorithm, Checksum, Refusal};
use fastrand::Rng;
use floeberg_api::s3::parsers::{ChunkDecoder, parse_completion, parse_deletions};

type Decoded = (Vec<u8>, Option<Checksum>);

/// Decodes `wire`, cut into random pieces.
fn decode(
    wire: &[u8],
    length: Option<u64>,
    trailer: Option<Algorithm>,
    random: &mut Rng,
) -> Result<Decoded, Refusal> {
    let mut decoder = ChunkDecoder::new(None, length, trailer);
    let (mut rest, mut data) = (Bytes::copy_from_slice(wire), Vec::new());
    while !rest.is_empty() {
        let mut piece = rest.split_to(random.usize(0..=rest.len().min(40)));
        while let Some(decoded) = decoder.decode(&mut piece)? {
            data.extend_from_slice(&decoded);
        }
    }
    Ok((data, decoder.finish()?))
}

/// A random body, whose data looks like framing, and what it decodes to.
fn encode(random: &mut Rng) -> (Vec<u8>, Decoded) {
    let (mut wire, mut data) = (Vec::new(), Vec::new());
    for _ in 0..random.usize(..4) {
        let chunk: Vec<u8> = (0..random.usize(1..30)).map(|_| b"0\r\n;a"[random.usize(..5)]).collect();
        wire.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat());
        data.extend(chunk);
    }
    let checksum = Algorithm::ALL.get(random.usize(..7)).map(|algorithm| algorithm.checksum(&data));
    let trailer = checksum.as_ref().map(|it| format!("x-amz-checksum-{}:{it}\r\n", it.algorithm.name()));
    wire.extend(format!("0\r\n{}\r\n", trailer.unwrap_or_default()).bytes());
    (wire, (data, checksum))
}

fn mutate(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let at = random.usize(..bytes.len());
    match random.u8(..3) {
        0 => bytes[at] = random.u8(..),
        1 => _ = bytes.remove(at),
        _ => bytes.insert(at, bytes[random.usize(..bytes.len())]),
    }
    bytes
}

#[test]
fn a_body_decodes_however_it_arrives_and_only_if_whole() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (wire, decoded) = encode(random);
        let length = random.bool().then_some(decoded.0.len() as u64);
        let trailer = decoded.1.as_ref().map(|checksum| checksum.algorithm);
        assert_eq!(decode(&wire, length, trailer, random), Ok(decoded), "seed {seed}");
        for cut in 0..wire.len() {
            assert_eq!(
                decode(&wire[..cut], length, trailer, random),
                Err(Refusal::IncompleteBody),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_damaged_body_is_refused_or_has_its_declared_length() {
    for seed in 0..5000 {
        let random = &mut Rng::with_seed(seed);
        let (wire, (data, checksum)) = encode(random);
        let trailer = checksum.map(|checksum| checksum.algorithm);
        if let Ok((found, sent)) = decode(&mutate(&wire, random), Some(data.len() as u64), trailer, random) {
            assert_eq!((found.len(), sent.map(|sent| sent.algorithm)), (data.len(), trailer), "seed {seed}");
        }
    }
}

#[test]
fn malformed_framing_is_named() {
    let endless = "0".repeat(5000);
    for (wire, length, trailer, cause) in [
        ("hello\r\n", None, None, "does not start with its size"),
        ("+5\r\nhello\r\n0\r\n\r\n", None, None, "does not start with its size"),
        ("10000000000000000\r\n", None, None, "does not start with its size"),
        ("4\r\nhello\r\n0\r\n\r\n", None, None, "longer than its header"),
        ("5\r\nhello\r\n0\r\n\r\n", Some(4), None, "more than x-amz-decoded-content-length"),
        ("5\r\nhello\r\n0\r\n\r\n", Some(6), None, "ended before"),
        ("0\r\n\r\n", None, Some(Algorithm::Crc32), "ended before"),
        ("0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n", None, None, "announced"),
        ("0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n", None, Some(Algorithm::Crc32c), "announced"),
        ("0\r\n\r\n1\r\nx\r\n0\r\n\r\n", None, None, "announced"),
        (&endless, None, None, "too long"),
    ] {
        let refusal = decode(wire.as_bytes(), length, trailer, &mut Rng::with_seed(0)).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{wire:?}: {refusal}");
    }
}

const DELETE: &str = r#"<?xml version="1.0"?><Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/">
    <Object><Key> a &amp; b&#13;&#x1; </Key></Object> <!-- note --> <Quiet>true</Quiet>
    <Object><Key><![CDATA[<c>]]></Key><VersionId/><ETag>"e"</ETag></Object></Delete>"#;
const COMPLETE: &str = "<CompleteMultipartUpload><Part><ETag>&quot;e&quot;</ETag><PartNumber> 2 </PartNumber>
    <ChecksumCRC32>NhCmhg==</ChecksumCRC32><ChecksumSHA1/></Part></CompleteMultipartUpload>";

#[test]
fn xml_bodies_keep_their_text_exactly() {
    let (deletions, quiet) = parse_deletions(DELETE.as_bytes()).unwrap();
    let keys: Vec<_> = deletions.iter().map(|it| (it.key.as_str(), it.if_match.as_deref())).collect();
    assert_eq!((keys, quiet), (vec![(" a & b\r\u{1} ", None), ("<c>", Some("\"e\""))], true));

    let [part] = &parse_completion(COMPLETE.as_bytes()).unwrap()[..] else { panic!("one part") };
    assert_eq!((part.number, part.etag.as_str()), (2, "e"));
    assert_eq!(part.checksums, [Algorithm::Crc32.checksum(b"hello")]);
}

#[test]
fn bad_xml_is_refused_with_its_cause() {
    let delete = |inner: &str| format!("<Delete>{inner}</Delete>");
    for (xml, cause) in [
        (String::new(), "ends before"),
        ("<Delete><Object><Key>a</Key></Object>".into(), "ends before"),
        ("<Remove/>".into(), "out of place"),
        ("<!DOCTYPE d [<!ENTITY e 'x'>]><Delete/>".into(), "document type"),
        (delete(""), "no objects"),
        (delete("<Object/>"), "lacks its Key"),
        (delete("<Object><Key>&e;</Key></Object>"), "unknown entity"),
        (delete("<Object><Key><Key/></Key></Object>"), "out of place"),
        (delete("<Object><Key>a</Key><VersionId>1</VersionId></Object>"), "version"),
        (delete(&format!("<Object>{}</Object>", "<Key/>".repeat(17))), "over 16 fields"),
        (delete(&"<Object><Key>a</Key></Object>".repeat(1001)), "over 1000 objects"),
    ] {
        let reason = parse_deletions(xml.as_bytes()).unwrap_err();
        assert!(reason.contains(cause), "{xml}: {reason}");
    }
}

#[test]
fn damaged_xml_never_gives_more_entries() {
    let random = &mut Rng::with_seed(0);
    for _ in 0..3000 {
        assert!(parse_deletions(&mutate(DELETE.as_bytes(), random)).map_or(0, |(all, _)| all.len()) <= 2);
        assert!(parse_completion(&mutate(COMPLETE.as_bytes(), random)).map_or(0, |all| all.len()) <= 1);
    }
}
