use floeberg_blob::{Error, KeyRing, MasterKey, open_whole, seal_whole};
use uuid::Uuid;

#[test]
fn a_master_key_survives_an_editor() {
    let key = MasterKey::generate().unwrap();
    let edited = format!("\u{feff} {}\r\n", key.to_hex().to_uppercase());
    assert_eq!(MasterKey::from_hex(&edited).unwrap().to_hex(), key.to_hex());
}

#[test]
fn text_that_is_no_key_is_refused() {
    for text in [String::new(), "ab".repeat(31), "ab".repeat(33), "zz".repeat(32), "é".repeat(32)] {
        assert!(matches!(MasterKey::from_hex(&text), Err(Error::InvalidMasterKey)), "{text}");
    }
}

#[test]
fn derived_keys_differ_by_label_and_master() {
    let (one, other) = (MasterKey::generate().unwrap(), MasterKey::generate().unwrap());
    assert_eq!(one.derive("a"), one.derive("a"));
    assert_ne!(one.derive("a"), one.derive("b"));
    assert_ne!(one.derive("a"), other.derive("a"));
}

#[test]
fn debug_hides_the_key() {
    assert_eq!(format!("{:?}", MasterKey::generate().unwrap()), "MasterKey(..)");
}

#[test]
fn a_wrapped_key_opens_only_for_its_blob_and_master() {
    let ring = || KeyRing::new(&MasterKey::generate().unwrap()).unwrap();
    let (ours, id) = (ring(), Uuid::now_v7());
    let (_, wrapped) = ours.create(id).unwrap();
    assert!(ours.open(id, &wrapped).is_ok());
    assert!(matches!(ours.open(Uuid::now_v7(), &wrapped), Err(Error::Damaged { .. })));
    assert!(matches!(ring().open(id, &wrapped), Err(Error::Damaged { .. })));
    assert!(matches!(ours.open(id, &wrapped[..5]), Err(Error::Damaged { .. })));
}

#[test]
fn a_rewrapped_key_needs_only_the_new_master() {
    let [old, new] = [(); 2].map(|()| MasterKey::generate().unwrap());
    let [old_ring, new_ring] = [&old, &new].map(|master| KeyRing::new(master).unwrap());
    let id = Uuid::now_v7();
    let (key, wrapped) = old_ring.create(id).unwrap();
    let stored = seal_whole(key, b"data").unwrap();
    let retired = new_ring.open_masters(&new_ring.seal_masters(&[old]).unwrap()).unwrap();
    let both = KeyRing::with_retired(&new, &retired).unwrap();
    assert_eq!(open_whole(&both.open(id, &wrapped).unwrap(), &stored).unwrap(), b"data");

    let rewrapped = both.rewrap(id, &wrapped).unwrap().unwrap();
    assert_eq!(open_whole(&new_ring.open(id, &rewrapped).unwrap(), &stored).unwrap(), b"data");
    assert!(old_ring.open(id, &rewrapped).is_err());
    assert_eq!(both.rewrap(id, &rewrapped).unwrap(), None);
}
