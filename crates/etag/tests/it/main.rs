//! Every digest is compared with the `md-5` crate's.

use floeberg_etag::Md5;
use md5::Digest;

fn oracle(bytes: &[u8]) -> [u8; 16] {
    md5::Md5::digest(bytes).into()
}

fn random(rng: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| rng.u8(..)).take(len).collect()
}

#[test]
fn every_length_around_the_padding_has_the_right_digest() {
    let bytes = random(&mut fastrand::Rng::with_seed(1), 300);
    for len in 0..=bytes.len() {
        assert_eq!(Md5::of(&bytes[..len]), oracle(&bytes[..len]), "{len} bytes");
    }
}

#[test]
fn streams_that_are_cut_and_paired_anyhow_keep_their_own_digests() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut one, mut other) = (Md5::default(), Md5::default());
        let (mut ones, mut others) = (Vec::new(), Vec::new());
        for _ in 0..rng.usize(..20) {
            let [left, right] = [(); 2].map(|()| {
                let len = [0, 64, rng.usize(..70), rng.usize(..1000)][rng.usize(..4)];
                random(&mut rng, len)
            });
            match rng.u8(..3) {
                0 => Md5::update_both((&mut one, &left), (&mut other, &right)),
                1 => Md5::update_both((&mut other, &right), (&mut one, &left)),
                _ => {
                    one.update(&left);
                    other.update(&right);
                }
            }
            ones.extend(left);
            others.extend(right);
        }
        assert_eq!([one.finish(), other.finish()], [oracle(&ones), oracle(&others)], "seed {seed}");
    }
}

#[test]
fn a_length_of_more_than_32_bits_is_counted_whole() {
    let piece = random(&mut fastrand::Rng::with_seed(2), (1 << 20) + 1);
    let (mut ours, mut theirs) = (Md5::default(), md5::Md5::new());
    for _ in 0..512 {
        ours.update(&piece);
        theirs.update(&piece);
    }
    assert_eq!(ours.finish(), <[u8; 16]>::from(theirs.finalize()));
}
