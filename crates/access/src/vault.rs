//! Secret keys: making them, and encrypting them for the store.

use auth::Secret;
use auth::token::identifier;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use blob::MasterKey;
use records::{Error, Result};

/// A long-term key.
#[derive(Debug, Clone)]
pub struct AccessKey {
    pub id: String,
    pub secret: Secret,
}

impl AccessKey {
    /// A random key in AWS's style. The secret has only letters and digits, so that it needs no quoting
    /// in a shell, a URL or a form.
    pub fn generate() -> Result<Self> {
        let secret = STANDARD.encode(random::<30>()?).replace('+', "p").replace('/', "s");
        Ok(Self { id: new_id("AKIA")?, secret: secret.into() })
    }
}

/// A random identifier of twenty characters.
pub(crate) fn new_id(prefix: &str) -> Result<String> {
    Ok(identifier(prefix, &random::<16>()?))
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    blob::fill_random(&mut bytes).map_err(|_| Error::Internal("The system gave no random bytes".into()))?;
    Ok(bytes)
}

/// Encrypts secrets. Each is bound to its key's id and principal, so a row cannot be moved to another.
pub(crate) struct Vault {
    cipher: LessSafeKey,
    retired: Vec<LessSafeKey>,
    fingerprints: hmac::Key,
}

impl Vault {
    pub(crate) fn new(master_key: &MasterKey, retired: &[MasterKey]) -> Result<Self> {
        let cipher = |master: &MasterKey| {
            let key = UnboundKey::new(&AES_256_GCM, &master.derive("floeberg secret keys v1"));
            key.map(LessSafeKey::new).map_err(|_| Error::Internal("The master key gave no cipher".into()))
        };
        // A stored fingerprint keeps a revoked root key revoked, so a rotation must not change any.
        let first = retired.first().unwrap_or(master_key);
        let fingerprints = hmac::Key::new(hmac::HMAC_SHA256, &first.derive("floeberg key fingerprints v1"));
        let retired = retired.iter().map(cipher).collect::<Result<_>>()?;
        Ok(Self { cipher: cipher(master_key)?, retired, fingerprints })
    }

    pub(crate) fn seal(&self, key: &AccessKey, principal: &str) -> Result<Vec<u8>> {
        let (nonce, mut sealed) = (random::<NONCE_LEN>()?, key.secret.expose().as_bytes().to_vec());
        self.cipher
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                bind(&key.id, principal),
                &mut sealed,
            )
            .map_err(|_| Error::Internal("A secret key could not be encrypted".into()))?;
        Ok([&nonce[..], &sealed].concat())
    }

    pub(crate) fn open(&self, id: &str, principal: &str, sealed: Vec<u8>) -> Result<Secret> {
        let mut ciphers = std::iter::once(&self.cipher).chain(&self.retired);
        ciphers
            .find_map(|cipher| open(cipher, id, principal, sealed.clone()))
            .ok_or_else(|| Error::Internal(format!("The secret of {id} does not open under this master key")))
    }

    /// The same secret under the current master key, if it is under a retired one.
    pub(crate) fn reseal(&self, id: &str, principal: &str, sealed: &[u8]) -> Result<Option<Vec<u8>>> {
        let secret = self.retired.iter().find_map(|cipher| open(cipher, id, principal, sealed.to_vec()));
        secret.map(|secret| self.seal(&AccessKey { id: id.into(), secret }, principal)).transpose()
    }

    /// Tells one secret from another under the same id, and reveals nothing of it.
    pub(crate) fn fingerprint(&self, secret: &Secret) -> u64 {
        let tag = hmac::sign(&self.fingerprints, secret.expose().as_bytes());
        u64::from_be_bytes(tag.as_ref().first_chunk().copied().unwrap_or_default())
    }
}

fn open(cipher: &LessSafeKey, id: &str, principal: &str, mut sealed: Vec<u8>) -> Option<Secret> {
    let (nonce, rest) = sealed.split_first_chunk_mut()?;
    let opened =
        cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), bind(id, principal), rest).ok()?;
    let secret = str::from_utf8(opened).ok().map(Secret::from);
    sealed.fill(0);
    secret
}

fn bind(id: &str, principal: &str) -> Aad<String> {
    Aad::from(format!("{id}/{principal}"))
}
