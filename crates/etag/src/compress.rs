//! The compression function, for any number of streams in step.

use std::sync::LazyLock;

pub(crate) const BLOCK: usize = 64;
pub(crate) type State = [u32; 4];

const ROTATIONS: [[u32; 4]; 4] = [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]];

/// Worked out at run time on purpose: the compiler adds a constant last, where the next step has to wait for it, and that
/// costs a sixth of the speed. Each product is far enough from a whole number that every `sin` gives the same table.
static SINES: LazyLock<[u32; 64]> =
    LazyLock::new(|| std::array::from_fn(|step| ((step as f64 + 1.0).sin().abs() * 2f64.powi(32)) as u32));

/// Compresses as many blocks of each stream as the shortest has.
pub(crate) fn compress<const N: usize>(mut states: [&mut State; N], blocks: [&[[u8; BLOCK]]; N]) {
    let sines = &*SINES;
    let mut sums: [State; N] = std::array::from_fn(|stream| *states[stream]);
    for index in 0..blocks.iter().map(|blocks| blocks.len()).min().unwrap_or_default() {
        let blocks = blocks.map(|blocks| &blocks[index]);
        let mut mixed = sums;
        // Spelled out, so that each step's word and rotation are constants.
        macro_rules! steps {
            ($($step:literal)*) => {$(
                for stream in 0..N {
                    mixed[stream] = step::<$step>(mixed[stream], blocks[stream], sines[$step]);
                }
            )*};
        }
        steps!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        steps!(16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
        steps!(32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47);
        steps!(48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63);
        for (sum, mixed) in sums.as_flattened_mut().iter_mut().zip(mixed.as_flattened()) {
            *sum = sum.wrapping_add(*mixed);
        }
    }
    states.iter_mut().zip(sums).for_each(|(state, sum)| **state = sum);
}

/// Only `b` is new since the last step, so all that can be done without it is done first.
#[inline(always)]
fn step<const STEP: usize>([a, b, c, d]: State, block: &[u8; BLOCK], sine: u32) -> State {
    let round = STEP / 16;
    let word = block.as_chunks().0[[STEP, 5 * STEP + 1, 3 * STEP + 5, 7 * STEP][round] % 16];
    let early = a.wrapping_add(u32::from_le_bytes(word)).wrapping_add(sine);
    let sum = match round {
        0 => early.wrapping_add(d ^ (b & (c ^ d))),
        1 => early.wrapping_add(c & !d).wrapping_add(b & d),
        2 => early.wrapping_add(c ^ d ^ b),
        _ => early.wrapping_add(c ^ (b | !d)),
    };
    [d, b.wrapping_add(sum.rotate_left(ROTATIONS[round][STEP % 4])), b, c]
}
