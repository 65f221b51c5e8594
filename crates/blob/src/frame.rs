//! The stored format: a header, then frames of ciphertext, each followed by its tag.
//!
//! A frame's nonce is its index and whether it is the last; its associated data are the header and
//! the blob's id. So a frame that is moved, dropped or taken from another blob does not open.

use ring::aead::{Aad, Nonce, Tag};
use uuid::Uuid;

use crate::{BlobKey, Error};

/// Plaintext bytes in every frame but the last.
pub const FRAME_LEN: usize = 64 * 1024;
pub(crate) const TAG_LEN: usize = 16;
pub(crate) const HEADER_LEN: usize = 8;

const MAGIC: &[u8] = b"FLOEBG";
const VERSION: u16 = 1;
pub(crate) const HEADER: [u8; HEADER_LEN] = *b"FLOEBG\x00\x01";

/// An empty blob has one empty frame, so that it too is authenticated.
pub(crate) fn frame_count(plain_len: u64) -> u64 {
    plain_len.div_ceil(FRAME_LEN as u64).max(1)
}

/// The stored length of a blob that holds `plain_len` bytes.
pub fn stored_len(plain_len: u64) -> u64 {
    plain_len.saturating_add(HEADER_LEN as u64 + frame_count(plain_len) * TAG_LEN as u64)
}

/// The reverse of [`stored_len`].
pub fn plain_len(stored_len: u64) -> u64 {
    let frames = stored_len.saturating_sub(HEADER_LEN as u64);
    frames.saturating_sub(frames.div_ceil((FRAME_LEN + TAG_LEN) as u64) * TAG_LEN as u64)
}

pub(crate) fn check_header(id: Uuid, header: &[u8; HEADER_LEN]) -> Result<(), Error> {
    let version = u16::from_be_bytes([header[6], header[7]]);
    if *header == HEADER {
        Ok(())
    } else if header.starts_with(MAGIC) && version > VERSION {
        Err(Error::NewerFormat { id, version })
    } else {
        Err(Error::Damaged { id, reason: "its header is not a blob's" })
    }
}

pub(crate) fn cut_short(id: Uuid) -> Error {
    Error::Damaged { id, reason: "it is cut short" }
}

impl BlobKey {
    /// Encrypts `plain` into `sealed`, which must be longer by exactly a tag.
    pub(crate) fn seal(&self, index: u64, last: bool, plain: &[u8], sealed: &mut [u8]) -> Result<(), Error> {
        let (body, tag) = sealed.split_at_mut_checked(plain.len()).ok_or(Error::Cipher)?;
        body.copy_from_slice(plain);
        let made = self.cipher.seal_in_place_separate_tag(nonce(index, last), self.aad(), body);
        let made = made.ok().filter(|made| made.as_ref().len() == tag.len()).ok_or(Error::Cipher)?;
        tag.copy_from_slice(made.as_ref());
        Ok(())
    }

    /// Decrypts `body` in place.
    pub(crate) fn open(
        &self,
        index: u64,
        last: bool,
        body: &mut [u8],
        tag: &[u8; TAG_LEN],
    ) -> Result<(), Error> {
        match self.cipher.open_in_place_separate_tag(
            nonce(index, last),
            self.aad(),
            Tag::from(*tag),
            body,
            0..,
        ) {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::Damaged { id: self.id, reason: "a frame fails authentication" }),
        }
    }

    fn aad(&self) -> Aad<[u8; HEADER_LEN + 16]> {
        let mut aad = [0; HEADER_LEN + 16];
        aad[..HEADER_LEN].copy_from_slice(&HEADER);
        aad[HEADER_LEN..].copy_from_slice(self.id.as_bytes());
        Aad::from(aad)
    }
}

fn nonce(index: u64, last: bool) -> Nonce {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&index.to_be_bytes());
    nonce[11] = u8::from(last);
    Nonce::assume_unique_for_key(nonce)
}

/// The stored form of a blob that is small enough to hold in memory.
pub fn seal_whole(key: BlobKey, plain: &[u8]) -> Result<Vec<u8>, Error> {
    let frames = frame_count(plain.len() as u64);
    let mut stored = vec![0; HEADER_LEN + plain.len() + frames as usize * TAG_LEN];
    let (header, body) = stored.split_at_mut(HEADER_LEN);
    header.copy_from_slice(&HEADER);
    let mut chunks = plain.chunks(FRAME_LEN);
    for (index, sealed) in (0..).zip(body.chunks_mut(FRAME_LEN + TAG_LEN)) {
        key.seal(index, index + 1 == frames, chunks.next().unwrap_or_default(), sealed)?;
    }
    Ok(stored)
}

/// The plaintext of a whole stored blob.
pub fn open_whole(key: &BlobKey, stored: &[u8]) -> Result<Vec<u8>, Error> {
    let (header, body) = stored.split_first_chunk().ok_or_else(|| cut_short(key.id))?;
    check_header(key.id, header)?;
    if body.is_empty() {
        return Err(cut_short(key.id));
    }
    let frames = body.chunks(FRAME_LEN + TAG_LEN);
    let count = frames.len() as u64;
    let mut plain = Vec::with_capacity(body.len());
    for (index, frame) in (0..).zip(frames) {
        let (sealed, tag) = frame.split_last_chunk::<TAG_LEN>().ok_or_else(|| cut_short(key.id))?;
        let start = plain.len();
        plain.extend_from_slice(sealed);
        key.open(index, index + 1 == count, &mut plain[start..], tag)?;
    }
    Ok(plain)
}
