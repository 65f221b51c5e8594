use std::fs;
use std::ops::Range;

use floeberg_blob::{
    DiskStorage, Error, FRAME_LEN, KeyRing, MasterKey, Reader, Writer, open_whole, plain_len, seal_whole,
    stored_len,
};
use uuid::Uuid;

const STORED_FRAME: usize = FRAME_LEN + 16;

struct Blob {
    _dir: tempfile::TempDir,
    storage: DiskStorage,
    ring: KeyRing,
    id: Uuid,
    wrapped: Vec<u8>,
    plain: Vec<u8>,
}

impl Blob {
    /// Writes `len` random bytes, in pieces of random sizes.
    fn write(len: usize, rng: &mut fastrand::Rng) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let storage = DiskStorage::open(dir.path()).unwrap();
        let ring = KeyRing::new(&MasterKey::generate().unwrap()).unwrap();
        let id = Uuid::now_v7();
        let (key, wrapped) = ring.create(id).unwrap();
        let mut plain = vec![0; len];
        rng.fill(&mut plain);
        let mut writer = Writer::create(&storage, key).unwrap();
        let mut rest = &plain[..];
        while !rest.is_empty() {
            let sizes = [0, 1, FRAME_LEN, rng.usize(..3 * FRAME_LEN)];
            let (piece, later) = rest.split_at(rng.choice(sizes).unwrap().min(rest.len()));
            writer.write(piece).unwrap();
            rest = later;
        }
        writer.finish().unwrap();
        Self { _dir: dir, storage, ring, id, wrapped, plain }
    }

    fn read(&self, range: Range<usize>) -> Result<Vec<u8>, Error> {
        let key = self.ring.open(self.id, &self.wrapped)?;
        let range = range.start as u64..range.end as u64;
        let mut reader = Reader::open(&self.storage, key, self.plain.len() as u64, range)?;
        let mut plain = Vec::new();
        for eager in [true, false].into_iter().cycle() {
            let chunk = if eager { reader.ready_chunk()? } else { reader.next_chunk()? };
            plain.extend_from_slice(&chunk.unwrap_or_default());
            if reader.is_finished() {
                break;
            }
        }
        Ok(plain)
    }

    fn stored(&self) -> Vec<u8> {
        fs::read(self.storage.path(self.id)).unwrap()
    }

    /// Puts `stored` in the blob's place, and returns what each of the two decoders says.
    fn refusals(&self, stored: &[u8]) -> [Error; 2] {
        fs::write(self.storage.path(self.id), stored).unwrap();
        let key = self.ring.open(self.id, &self.wrapped).unwrap();
        [self.read(0..self.plain.len()), open_whole(&key, stored)].map(|result| result.map(drop).unwrap_err())
    }
}

#[test]
fn every_range_of_every_size_reads_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    for len in [
        0,
        1,
        FRAME_LEN - 1,
        FRAME_LEN,
        FRAME_LEN + 1,
        4 * FRAME_LEN,
        5 * FRAME_LEN,
        8 * FRAME_LEN,
        19 * FRAME_LEN + 7,
    ] {
        let blob = Blob::write(len, &mut rng);
        let key = blob.ring.open(blob.id, &blob.wrapped).unwrap();
        assert_eq!(blob.stored().len() as u64, stored_len(len as u64));
        assert_eq!(plain_len(stored_len(len as u64)), len as u64);
        assert_eq!(open_whole(&key, &blob.stored()).unwrap(), blob.plain);
        assert_eq!(seal_whole(key, &blob.plain).unwrap(), blob.stored());
        assert_eq!(blob.read(0..usize::MAX).unwrap(), blob.plain);
        for _ in 0..60 {
            let mut edge =
                || [rng.usize(..=len), len, rng.usize(..=len / FRAME_LEN) * FRAME_LEN][rng.usize(..3)];
            let (a, b) = (edge(), edge());
            let range = a.min(b)..a.max(b);
            assert_eq!(blob.read(range.clone()).unwrap(), blob.plain[range]);
        }
    }
}

#[test]
fn damage_is_an_error() {
    let mut rng = fastrand::Rng::with_seed(2);
    let blob = Blob::write(3 * FRAME_LEN, &mut rng);
    let good = blob.stored();
    let mut damaged: Vec<Vec<u8>> = [0, 5, 8, 20, 8 + STORED_FRAME, 8 + 2 * STORED_FRAME, good.len() - 1]
        .map(|len| good[..len].to_vec())
        .into();
    for position in (0..40).map(|_| rng.usize(8..good.len())).chain([0, good.len() - 1]) {
        let mut flipped = good.clone();
        flipped[position] ^= 1;
        damaged.push(flipped);
    }
    let mut reordered = good.clone();
    reordered[8..8 + 2 * STORED_FRAME].rotate_left(STORED_FRAME);
    damaged.push(reordered);
    damaged.push(Blob::write(3 * FRAME_LEN, &mut rng).stored());
    for stored in damaged {
        for error in blob.refusals(&stored) {
            assert!(matches!(error, Error::Damaged { .. }), "{error}");
        }
    }
}

#[test]
fn a_shortened_length_does_not_pass_for_the_whole() {
    let mut blob = Blob::write(2 * FRAME_LEN, &mut fastrand::Rng::with_seed(3));
    blob.plain.truncate(FRAME_LEN);
    assert!(matches!(blob.read(0..FRAME_LEN), Err(Error::Damaged { .. })));
}

#[test]
fn a_newer_format_is_named() {
    let blob = Blob::write(10, &mut fastrand::Rng::with_seed(4));
    let mut stored = blob.stored();
    stored[7] = 2;
    for error in blob.refusals(&stored) {
        assert!(matches!(error, Error::NewerFormat { version: 2, .. }), "{error}");
    }
}
