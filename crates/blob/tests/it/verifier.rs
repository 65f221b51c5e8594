//! Authenticating stored bytes as they pass.

use floeberg_blob::{FRAME_LEN, KeyRing, MasterKey, Verifier, seal_whole};
use uuid::Uuid;

#[test]
fn only_the_whole_blob_passes_however_it_is_cut_into_pieces() {
    let (ring, id) = (KeyRing::new(&MasterKey::generate().unwrap()).unwrap(), Uuid::now_v7());
    for len in [0, 1, FRAME_LEN, FRAME_LEN + 1, 2 * FRAME_LEN] {
        let (key, wrapped) = ring.create(id).unwrap();
        let stored = seal_whole(key, &vec![7; len]).unwrap();
        let passes = |bytes: &[u8], piece: usize| {
            let mut verifier = Verifier::new(ring.open(id, &wrapped).unwrap());
            bytes
                .chunks(piece)
                .try_for_each(|chunk| verifier.update(chunk))
                .and_then(|()| verifier.finish())
                .is_ok()
        };
        for piece in [7, 8, FRAME_LEN + 16, usize::MAX] {
            assert!(passes(&stored, piece), "{len} in pieces of {piece}");
            assert!(!passes(&[&stored[..], &[0]].concat(), piece));
            for at in
                [0, 7, 8, 8 + FRAME_LEN + 16, stored.len() - 1].into_iter().filter(|at| *at < stored.len())
            {
                let mut flipped = stored.clone();
                flipped[at] ^= 1;
                assert!(!passes(&flipped, piece) && !passes(&stored[..at], piece), "{len} at {at}");
            }
        }
    }
}
