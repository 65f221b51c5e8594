//! Dumps that this release did not write, or that did not arrive whole.

use aws_lc_rs::digest::{SHA256, digest};
use floeberg_store::dump::{self, Reader};
use floeberg_store::{Address, Error, SCHEMA_VERSION, Store, Tx};

/// What the release with the first schema wrote for a database with one fact.
fn first_schema() -> Vec<u8> {
    let number = |number: usize| (number as u64).to_be_bytes();
    let text = |tag: &[u8], text: &[u8]| [tag, &number(text.len()), text].concat();
    let (section, name, value) = (text(b"S", b"meta"), text(b"B", b"name"), text(b"B", b"value"));
    let body =
        [&b"Floeberg records 1\n"[..], &number(1), &section, b"R", &number(2), &name, &value, b"E"].concat();
    [&body, digest(&SHA256, &body).as_ref()].concat()
}

async fn load(store: &Store, bytes: Vec<u8>) -> Result<(), Error> {
    store.write(move |tx| dump::load(tx, Reader::new(bytes.as_slice())?)).await
}

#[tokio::test]
async fn a_harmed_dump_leaves_nothing_and_an_old_one_is_migrated() {
    let dir = tempfile::tempdir().unwrap();
    let (store, whole) = (Store::connect(Address::Sqlite(&dir.path().join("db"))).unwrap(), first_schema());
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x80;
        assert!(load(&store, flipped).await.is_err(), "byte {at} changed");
        assert!(load(&store, whole[..at].to_vec()).await.is_err(), "cut at {at}");
    }
    load(&store, whole.clone()).await.unwrap();

    let read = |tx: &mut Tx| {
        let fact: Option<String> = tx.value("SELECT value FROM meta WHERE name = 'name'", &[])?;
        Ok::<_, Error>((fact, tx.value("SELECT MAX(version) FROM schema_versions", &[])?))
    };
    assert_eq!(store.read(read).await.unwrap(), (Some("value".into()), Some(SCHEMA_VERSION)));
    assert_eq!(load(&store, whole).await.unwrap_err().to_string(), "the database is not empty");
}
