use std::fmt;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use ring::rand::{SecureRandom, SystemRandom};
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
    /// From `ring`, which has 256-bit AES instructions: `aws-lc` has them only beside AVX-512.
    pub(crate) cipher: ring::aead::LessSafeKey,
}

impl BlobKey {
    fn new(id: Uuid, key: &[u8]) -> Result<Self, Error> {
        let key = ring::aead::UnboundKey::new(&ring::aead::AES_256_GCM, key).map_err(|_| Error::Cipher)?;
        Ok(Self { id, cipher: ring::aead::LessSafeKey::new(key) })
    }
}

/// Makes blob keys and wraps them under the master key.
///
/// Wrapping uses AES-GCM-SIV because one key wraps without end, and plain GCM would not survive
/// the repeated nonce that billions of blobs make possible.
pub struct KeyRing {
    current: LessSafeKey,
    retired: Vec<LessSafeKey>,
}

impl KeyRing {
    /// The ring of `master`.
    pub fn new(master: &MasterKey) -> Result<Self, Error> {
        Self::with_retired(master, &[])
    }

    /// A ring that also opens what earlier master keys wrapped.
    pub fn with_retired(master: &MasterKey, retired: &[MasterKey]) -> Result<Self, Error> {
        let wrapper = |master: &MasterKey| {
            let key = Zeroizing::new(master.derive("floeberg blob key wrapping v1"));
            Ok::<_, Error>(LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key.as_ref())?))
        };
        Ok(Self {
            current: wrapper(master)?,
            retired: retired.iter().map(wrapper).collect::<Result<_, _>>()?,
        })
    }

    /// A random key for a new blob, and its wrapped form, which is safe to store.
    ///
    /// Frame nonces are counters, so a key must encrypt one content only.
    pub fn create(&self, id: Uuid) -> Result<(BlobKey, Vec<u8>), Error> {
        let key = random_key()?;
        Ok((BlobKey::new(id, key.as_ref())?, self.wrap(id, key.as_ref())?))
    }

    /// The key that [`KeyRing::create`] wrapped for `id`.
    pub fn open(&self, id: Uuid, wrapped: &[u8]) -> Result<BlobKey, Error> {
        let key = unwrap(&self.current, id, wrapped).or_else(|| self.unwrap_retired(id, wrapped));
        let key = key.ok_or(Error::Damaged { id, reason: "its key does not open under this master key" })?;
        BlobKey::new(id, &key)
    }

    /// The same key under the current master key, if it is under a retired one.
    pub fn rewrap(&self, id: Uuid, wrapped: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.unwrap_retired(id, wrapped).map(|key| self.wrap(id, &key)).transpose()
    }

    /// Wraps other master keys, under the id that no blob has.
    pub fn seal_masters(&self, masters: &[MasterKey]) -> Result<Vec<u8>, Error> {
        let keys: Vec<&[u8]> = masters.iter().map(|master| master.0.as_slice()).collect();
        self.wrap(Uuid::nil(), &Zeroizing::new(keys.concat()))
    }

    /// The keys that [`KeyRing::seal_masters`] wrapped.
    pub fn open_masters(&self, sealed: &[u8]) -> Result<Vec<MasterKey>, Error> {
        let keys = unwrap(&self.current, Uuid::nil(), sealed).ok_or(Error::Cipher)?;
        Ok(keys.as_chunks().0.iter().map(|key| MasterKey(Zeroizing::new(*key))).collect())
    }

    fn wrap(&self, id: Uuid, key: &[u8]) -> Result<Vec<u8>, Error> {
        let mut wrapped = Vec::with_capacity(key.len() + AES_256_GCM_SIV.tag_len());
        wrapped.extend_from_slice(key);
        self.current.seal_in_place_append_tag(wrap_nonce(id)?, Aad::from(id), &mut wrapped)?;
        Ok(wrapped)
    }

    fn unwrap_retired(&self, id: Uuid, wrapped: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        self.retired.iter().rev().find_map(|wrapper| unwrap(wrapper, id, wrapped))
    }
}

fn unwrap(wrapper: &LessSafeKey, id: Uuid, wrapped: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let mut key = Zeroizing::new(wrapped.to_vec());
    let len = wrapper.open_in_place(wrap_nonce(id).ok()?, Aad::from(id), &mut key).ok()?.len();
    key.truncate(len);
    Some(key)
}

fn wrap_nonce(id: Uuid) -> Result<Nonce, Error> {
    Ok(Nonce::try_assume_unique_for_key(&id.as_bytes()[4..])?)
}

/// Fills `bytes` from the operating system's generator. `aws-lc` first spends 70 ms on gathering entropy of its own.
pub fn fill_random(bytes: &mut [u8]) -> Result<(), Error> {
    SystemRandom::new().fill(bytes).map_err(|_| Error::Cipher)
}

fn random_key() -> Result<Zeroizing<[u8; KEY_LEN]>, Error> {
    let mut key = Zeroizing::new([0; KEY_LEN]);
    fill_random(key.as_mut())?;
    Ok(key)
}
