//! MD5 (RFC 1321), which S3's ETag is.
//!
//! Each of its steps needs the one before, so one stream leaves half of a core's units idle. Two streams whose steps
//! alternate take hardly longer than one.

mod compress;

use compress::{BLOCK, State, compress};

/// The digest of a stream, so far.
#[derive(Clone)]
pub struct Md5 {
    state: State,
    /// The bytes after the last whole block.
    partial: [u8; BLOCK],
    len: u64,
}

impl Default for Md5 {
    fn default() -> Self {
        Self { state: [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476], partial: [0; BLOCK], len: 0 }
    }
}

impl Md5 {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> [u8; 16] {
        let mut md5 = Self::default();
        md5.update(bytes);
        md5.finish()
    }

    /// Appends bytes.
    pub fn update(&mut self, bytes: &[u8]) {
        let blocks = self.whole_blocks(bytes);
        compress([&mut self.state], [blocks]);
    }

    /// Appends bytes to each of two streams. It is fastest if they are equally many.
    pub fn update_both((one, ones): (&mut Self, &[u8]), (other, others): (&mut Self, &[u8])) {
        let (ones, others) = (one.whole_blocks(ones), other.whole_blocks(others));
        let common = ones.len().min(others.len());
        compress([&mut one.state, &mut other.state], [ones, others]);
        compress([&mut one.state], [&ones[common..]]);
        compress([&mut other.state], [&others[common..]]);
    }

    /// Ends the stream.
    pub fn finish(mut self) -> [u8; 16] {
        let bits = self.len.wrapping_mul(8).to_le_bytes();
        self.update(&[0x80]);
        self.update(&[0; BLOCK][..(2 * BLOCK - bits.len() - self.held()) % BLOCK]);
        self.update(&bits);
        std::array::from_fn(|index| self.state[index / 4].to_le_bytes()[index % 4])
    }

    fn held(&self) -> usize {
        (self.len % BLOCK as u64) as usize
    }

    /// Takes in both ends of `bytes`, and leaves the blocks between them for the caller to compress.
    fn whole_blocks<'a>(&mut self, bytes: &'a [u8]) -> &'a [[u8; BLOCK]] {
        let held = self.held();
        self.len = self.len.wrapping_add(bytes.len() as u64);
        let (head, rest) = bytes.split_at(bytes.len().min((BLOCK - held) % BLOCK));
        self.partial[held..held + head.len()].copy_from_slice(head);
        if held + head.len() == BLOCK {
            compress([&mut self.state], [&[self.partial]]);
        }
        let (blocks, tail) = rest.as_chunks();
        self.partial[..tail.len()].copy_from_slice(tail);
        blocks
    }
}
