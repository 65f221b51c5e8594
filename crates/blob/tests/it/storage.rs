//! What every [`Storage`] must do.

use std::io::{self, Read};

use floeberg_blob::{DiskStorage, Error, Storage};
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
    assert!(storage.create(id).and_then(|sink| sink.finish()).is_err(), "a blob is written once");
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

#[test]
fn disk_keeps_the_contract() {
    let dir = tempfile::tempdir().unwrap();
    contract(&DiskStorage::open(dir.path().join("not/made/yet")).unwrap());
}

#[test]
fn a_full_disk_is_told_apart() {
    assert!(matches!(Error::io("write", io::ErrorKind::StorageFull.into()), Error::Full));
    assert!(matches!(Error::io("write", io::ErrorKind::QuotaExceeded.into()), Error::Full));
    assert!(matches!(Error::io("write", io::ErrorKind::PermissionDenied.into()), Error::Io { .. }));
}
