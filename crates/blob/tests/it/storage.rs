//! What every [`Storage`] must do.

use std::io::{self, Read};

use floeberg_blob::{DiskStorage, Error, S3Storage, Storage};
use tokio::runtime::Runtime;
use uuid::Uuid;

fn read(storage: &dyn Storage, id: Uuid, range: std::ops::Range<u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    storage.read(id, range).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

fn listed(storage: &dyn Storage) -> Vec<Uuid> {
    storage.list().unwrap().map(Result::unwrap).collect()
}

fn contract(storage: &dyn Storage) {
    let id = Uuid::now_v7();
    let mut sink = storage.create(id).unwrap();
    sink.write(b"hello, ").unwrap();
    sink.write(b"world").unwrap();
    sink.finish().unwrap();
    assert_eq!(read(storage, id, 0..99), b"hello, world");
    assert_eq!(read(storage, id, 3..5), b"lo");
    assert_eq!(storage.len(id).unwrap(), 12);

    storage.create(Uuid::now_v7()).unwrap().write(b"abandoned").unwrap();
    assert_eq!(storage.identity().unwrap(), None);
    storage.set_identity("first").unwrap();
    storage.set_identity("second").unwrap();
    assert_eq!(storage.identity().unwrap().as_deref(), Some("first"));
    assert_eq!(listed(storage), [id]);

    storage.delete(id).unwrap();
    storage.delete(id).unwrap();
    assert!(listed(storage).is_empty());
    assert!(matches!(storage.read(id, 0..1), Err(Error::Missing(_))));
    assert!(matches!(storage.len(id), Err(Error::Missing(_))));
}

fn holds_a_large_blob(storage: &dyn Storage) {
    let (id, mut bytes) = (Uuid::now_v7(), vec![0; (17 << 20) + 5]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let write = || {
        let mut sink = storage.create(id).unwrap();
        bytes.chunks(300_000).for_each(|chunk| sink.write(chunk).unwrap());
        sink
    };
    drop(write());
    assert!(listed(storage).is_empty());
    write().finish().unwrap();
    assert!(read(storage, id, 0..bytes.len() as u64) == bytes);
    assert_eq!(read(storage, id, (8 << 20) - 2..(8 << 20) + 2), bytes[(8 << 20) - 2..][..4]);
}

/// A prefix on the store that `./test` starts, and that `scripts/minio` describes.
fn s3(prefix: &str, runtime: &Runtime) -> S3Storage {
    let endpoint = std::env::var("FLOEBERG_TEST_S3").expect("FLOEBERG_TEST_S3 is set by ./test");
    let variables = [
        ("AWS_ENDPOINT_URL", endpoint.as_str()),
        ("AWS_ACCESS_KEY_ID", "floeberg"),
        ("AWS_SECRET_ACCESS_KEY", "floeberg-tests"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    let variables = variables.map(|(name, value)| (name.into(), value.into()));
    S3Storage::open(&format!("s3://floeberg/{prefix}"), variables, runtime.handle().clone()).unwrap()
}

#[test]
fn s3_keeps_the_contract_beside_a_storage_under_a_longer_prefix() {
    let (runtime, prefix) = (Runtime::new().unwrap(), format!("{}/a b", Uuid::new_v4()));
    s3(&format!("{prefix}/inner"), &runtime).create(Uuid::now_v7()).unwrap().finish().unwrap();
    contract(&s3(&prefix, &runtime));
    holds_a_large_blob(&s3(&prefix, &runtime));
}

#[test]
fn a_file_is_written_once() {
    let dir = tempfile::tempdir().unwrap();
    let (storage, id) = (DiskStorage::open(dir.path()).unwrap(), Uuid::now_v7());
    storage.create(id).unwrap().finish().unwrap();
    assert!(storage.create(id).is_err());
}

#[test]
fn disk_keeps_the_contract() {
    let dir = tempfile::tempdir().unwrap();
    let storage = DiskStorage::open(dir.path().join("not/made/yet")).unwrap();
    contract(&storage);
    holds_a_large_blob(&storage);
}

#[test]
fn a_full_disk_is_told_apart() {
    assert!(matches!(Error::io("write", io::ErrorKind::StorageFull.into()), Error::Full));
    assert!(matches!(Error::io("write", io::ErrorKind::QuotaExceeded.into()), Error::Full));
    assert!(matches!(Error::io("write", io::ErrorKind::PermissionDenied.into()), Error::Io { .. }));
}
