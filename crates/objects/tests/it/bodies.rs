//! Bytes in and out.

use std::ops::Range;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use md5::{Digest, Md5};
use objects::{Algorithm, Checksum, Error, Expected, Object, Piece, Refusal};
use store::testing::Backend;

use crate::{Fixture, LARGE, noise, pieces};

store::on_both_stores!(
    every_size_and_range_comes_back,
    uploads_at_once_keep_their_own_etags,
    documents_are_compressed_and_read_like_any_object,
    a_small_object_is_offered_from_memory_but_checked_in_the_store
);

pub async fn assert_ranges(fixture: &Fixture, object: &Object, bytes: &Bytes) {
    let mut random = fastrand::Rng::with_seed(object.size);
    let mut offset = || random.usize(..=bytes.len());
    let ranges = (0..6).map(|_| (offset(), offset())).map(|(a, b)| a.min(b)..a.max(b));
    for Range { start, end } in ranges.chain([0..bytes.len(), bytes.len().saturating_sub(1)..bytes.len()]) {
        let read: Vec<Bytes> =
            fixture.objects.read(object, start as u64..end as u64).try_collect().await.unwrap();
        assert!(read.concat() == bytes[start..end], "{start}..{end} of {}", bytes.len());
    }
}

async fn every_size_and_range_comes_back(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    for (size, piece, files) in [
        (0, 1, 0),
        (1, 1, 0),
        (65_536, 7, 0),
        (65_537, 100, 1),
        (512 << 10, 1 << 20, 2),
        (9 << 20, 300_000, 3),
    ] {
        let bytes = noise(size, 1);
        let staged = fixture.objects.stage(pieces(&bytes, piece), &Expected::default()).await.unwrap();
        let object = fixture.name("key", staged).await.unwrap();
        assert_eq!((object.size, &object.etag), (size as u64, &hex::encode(Md5::digest(&bytes))));
        assert_eq!(fixture.files().len(), files, "small bodies stay in the store");
        assert!(fixture.get("key").await == Some(bytes.clone()));
        assert_ranges(&fixture, &object, &bytes).await;
    }
    fixture.assert_nothing_leaks().await;
}

async fn uploads_at_once_keep_their_own_etags(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let upload = async |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let bytes = noise(random.usize(LARGE..5 << 20), seed);
        let empty = stream::iter([Ok(Piece::Data(Bytes::new()))]);
        let body = empty.chain(pieces(&bytes, random.usize(1000..700_000)));
        if seed % 4 == 3 {
            let broken = body.take(4).chain(stream::iter([Err(Error::Interrupted)]));
            return assert!(fixture.objects.stage(broken, &Expected::default()).await.is_err());
        }
        let staged = fixture.objects.stage(body, &Expected::default()).await.unwrap();
        assert_eq!(staged.etag, hex::encode(Md5::digest(&bytes)), "seed {seed}");
    };
    for seeds in [0..2, 2..5, 5..14] {
        futures_util::future::join_all(seeds.map(&upload)).await;
    }
}

async fn documents_are_compressed_and_read_like_any_object(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let repetitive = Bytes::from(r#"{"snapshot-id":1},"#.repeat(200_000));
    for (json, files) in [(Bytes::from("{}"), 0), (repetitive, 0), (noise(1_200_000, 2), 1)] {
        let (staged, _) = fixture.objects.stage_document(json.clone(), None).await.unwrap();
        let object = fixture.name("document", staged).await.unwrap();
        assert_eq!((object.size, fixture.files().len()), (json.len() as u64, files));
        assert!(fixture.get("document").await == Some(json.clone()));
        assert_ranges(&fixture, &object, &json).await;

        let mut changed = json.to_vec();
        *changed.last_mut().unwrap() ^= 1;
        for (other, same) in [(json.clone(), true), (changed.into(), false), (json.slice(1..), false)] {
            let staged = fixture.stage(&other).await.unwrap();
            assert_eq!(fixture.objects.same_bytes(&object, &staged).await.unwrap(), same);
        }
        fixture.reclaim().await.unwrap();
    }
}

async fn a_small_object_is_offered_from_memory_but_checked_in_the_store(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let offered = async |object: &Object, range: Range<u64>| {
        let (objects, mut existing) = (fixture.objects.clone(), objects::index::Existing::default());
        existing.current = Some(object.clone());
        let readable = fixture.store.read(move |tx| objects.offer(tx, &existing)).await.unwrap().unwrap();
        fixture.objects.read(readable, range).try_collect::<Vec<_>>().await.map(|chunks| chunks.concat())
    };
    let (old, new) = (noise(5000, 1), noise(5000, 2));
    let first = fixture.put("key", &old).await.unwrap();
    assert_eq!(offered(&first, 10..20).await.unwrap(), old[10..20]);
    let second = fixture.put("key", &new).await.unwrap();
    assert_eq!(offered(&second, 0..5000).await.unwrap(), new);
    let unread = fixture.put("other", &new).await.unwrap();

    fixture.write(|tx| tx.execute("UPDATE bodies SET bytes = substr(bytes, 1, 100)", &[])).await;
    assert_eq!(offered(&first, 4990..6000).await.unwrap(), old[4990..]);
    assert_eq!(offered(&second, 6000..7000).await.unwrap(), b"");
    assert!(offered(&unread, 0..1).await.is_err());
    assert!(fixture.objects.verify(&second, true).await.is_err());
}

#[test]
fn checksums_are_those_of_s3() {
    let known = [
        (Algorithm::Crc32, "NhCmhg=="),
        (Algorithm::Crc32c, "mnG7TA=="),
        (Algorithm::Crc64Nvme, "M3eFcAZSQlc="),
        (Algorithm::Sha1, "qvTGHdzF6KLavt4PO0gs2a6pQ00="),
        (Algorithm::Sha256, "LPJNul+wow4m6DsqxbninhsWHlwfp0JecwQzYpOLmCQ="),
    ];
    for (algorithm, text) in known {
        assert_eq!(algorithm.checksum(b"hello").to_string(), text);
        assert_eq!(Checksum::parse(algorithm, text), Some(algorithm.checksum(b"hello")));
        assert_eq!(Checksum::parse(algorithm, "AAAA"), None);
    }
}

#[tokio::test]
async fn a_body_that_is_not_what_was_promised_leaves_nothing() {
    let fixture = Fixture::new(Backend::Sqlite).await;
    let wrong = Algorithm::Crc32.checksum(b"other");
    let none = Expected::default;
    for size in [10, LARGE] {
        let cases = [
            (Expected { md5: Some([0; 16]), ..none() }, None, Refusal::BadDigest("Content-MD5")),
            (Expected { sha256: Some([0; 32]), ..none() }, None, Refusal::PayloadMismatch),
            (Expected { checksum: Some(wrong.clone()), ..none() }, None, Refusal::BadDigest("CRC32")),
            (
                Expected { algorithms: vec![Algorithm::Crc32], ..none() },
                Some(Ok(Piece::Trailer(wrong.clone()))),
                Refusal::BadDigest("CRC32"),
            ),
            (none(), Some(Err(Refusal::IncompleteBody.into())), Refusal::IncompleteBody),
        ];
        for (expected, last, refusal) in cases {
            let body = pieces(&noise(size, 3), 1000).chain(stream::iter(last));
            let staged = fixture.objects.stage(body, &expected).await;
            assert!(matches!(&staged, Err(Error::Refused(found)) if *found == refusal), "{staged:?}");
            assert!(fixture.files().is_empty());
        }
    }
}

#[tokio::test]
async fn damage_is_an_error_and_never_wrong_bytes() {
    let fixture = Fixture::new(Backend::Sqlite).await;
    let object = fixture.put("key", &noise(LARGE, 4)).await.unwrap();
    let path = fixture.disk.path(fixture.files()[0]);
    let verified = async |deep| fixture.objects.verify(&object, deep).await;

    let mut stored = std::fs::read(&path).unwrap();
    stored[LARGE - 10] ^= 1;
    std::fs::write(&path, &stored).unwrap();
    assert!(verified(false).await.is_ok());
    assert!(matches!(verified(true).await, Err(Error::Blob(blob::Error::Damaged { .. }))));
    assert!(fixture.objects.read_all(&object).await.is_err());

    std::fs::write(&path, &stored[..LARGE / 2]).unwrap();
    assert!(matches!(verified(false).await, Err(Error::Blob(blob::Error::Damaged { .. }))));
    std::fs::remove_file(&path).unwrap();
    assert!(matches!(verified(false).await, Err(Error::Blob(blob::Error::Missing(_)))));
}
