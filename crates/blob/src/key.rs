use std::fmt;

use aws_lc_rs::aead::{AES_256_GCM, AES_256_GCM_SIV, Aad, Algorithm, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::{hmac, rand};
use uuid::Uuid;
use zeroize::Zeroizing;

use crate::Error;

const KEY_LEN: usize = 32;

/// The one secret from which every other key is derived, or by which it is wrapped.
#[derive(Clone)]
pub struct MasterKey(Zeroizing<[u8; KEY_LEN]>);

impl MasterKey {
    /// A new random key.
    pub fn generate() -> Result<Self, Error> {
        random_key().map(Self)
    }

    /// Parses 64 hexadecimal digits. A byte order mark and white space, which editors add, are ignored.
    pub fn from_hex(text: &str) -> Result<Self, Error> {
        let mut digits = Zeroizing::new(String::with_capacity(text.len()));
        digits.extend(text.trim_start_matches('\u{feff}').split_whitespace());
        let mut key = Zeroizing::new([0; KEY_LEN]);
        hex::decode_to_slice(digits.as_bytes(), key.as_mut()).map_err(|_| Error::InvalidMasterKey)?;
        Ok(Self(key))
    }

    /// The form that [`MasterKey::from_hex`] reads.
    pub fn to_hex(&self) -> Zeroizing<String> {
        Zeroizing::new(hex::encode(self.0.as_ref()))
    }

    /// A key for the one purpose that `label` names. It reveals neither this key nor another label's.
    pub fn derive(&self, label: &str) -> [u8; KEY_LEN] {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.0.as_ref()), label.as_bytes());
        let mut derived = [0; KEY_LEN];
        derived.copy_from_slice(tag.as_ref());
        derived
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MasterKey(..)")
    }
}

/// The key of one blob, bound to that blob's id.
pub struct BlobKey {
    pub(crate) id: Uuid,
    pub(crate) cipher: LessSafeKey,
}

/// Makes blob keys and wraps them under the master key.
///
/// Wrapping uses AES-GCM-SIV because one key wraps without end, and plain GCM would not survive
/// the repeated nonce that billions of blobs make possible.
pub struct KeyRing(LessSafeKey);

impl KeyRing {
    /// The ring of `master`.
    pub fn new(master: &MasterKey) -> Result<Self, Error> {
        let key = Zeroizing::new(master.derive("floeberg blob key wrapping v1"));
        cipher(&AES_256_GCM_SIV, key.as_ref()).map(Self)
    }

    /// A random key for a new blob, and its wrapped form, which is safe to store.
    ///
    /// Frame nonces are counters, so a key must encrypt one content only.
    pub fn create(&self, id: Uuid) -> Result<(BlobKey, Vec<u8>), Error> {
        let key = random_key()?;
        let mut wrapped = Vec::with_capacity(KEY_LEN + AES_256_GCM_SIV.tag_len());
        wrapped.extend_from_slice(key.as_ref());
        self.0.seal_in_place_append_tag(wrap_nonce(id)?, Aad::from(id), &mut wrapped)?;
        Ok((BlobKey { id, cipher: cipher(&AES_256_GCM, key.as_ref())? }, wrapped))
    }

    /// The key that [`KeyRing::create`] wrapped for `id`.
    pub fn open(&self, id: Uuid, wrapped: &[u8]) -> Result<BlobKey, Error> {
        let mut buffer = Zeroizing::new(wrapped.to_vec());
        let key = self
            .0
            .open_in_place(wrap_nonce(id)?, Aad::from(id), &mut buffer)
            .map_err(|_| Error::Damaged { id, reason: "its key does not open under this master key" })?;
        Ok(BlobKey { id, cipher: cipher(&AES_256_GCM, key)? })
    }
}

fn wrap_nonce(id: Uuid) -> Result<Nonce, Error> {
    Ok(Nonce::try_assume_unique_for_key(&id.as_bytes()[4..])?)
}

fn cipher(algorithm: &'static Algorithm, key: &[u8]) -> Result<LessSafeKey, Error> {
    Ok(LessSafeKey::new(UnboundKey::new(algorithm, key)?))
}

fn random_key() -> Result<Zeroizing<[u8; KEY_LEN]>, Error> {
    let mut key = Zeroizing::new([0; KEY_LEN]);
    rand::fill(key.as_mut())?;
    Ok(key)
}
