//! Stateless tokens: claims and an expiry under an HMAC, so that any node with the key can check them.
//!
//! A token is the URL-safe base64 of: version (1 byte), purpose (1), expiry in milliseconds (8, big-endian),
//! nonce (8), the claims as JSON, and the HMAC-SHA256 of all that. Claims can be read by the holder.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Secret;

/// The longest token, in characters. It must fit a request header.
pub const MAX_TOKEN_CHARS: usize = 16 * 1024;

const VERSION: u8 = 1;
const HEADER_BYTES: usize = 18;
const TAG_BYTES: usize = 32;

/// What a token is for. One kind is never accepted as the other: a session token travels in presigned URLs
/// and is worth nothing without its secret key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Bearer = 1,
    Session = 2,
    /// A scan plan or one of its tasks.
    Plan = 3,
    /// A sign-in that waits for an OpenID Connect issuer.
    Detour = 4,
}

/// Why a token was not accepted, or could not be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the token is not one that this server issued")]
    Invalid,
    #[error("the token has expired")]
    Expired,
    #[error("the claims do not fit a token of {MAX_TOKEN_CHARS} characters")]
    TooLarge,
}

/// Temporary credentials.
#[derive(Debug, Clone)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Secret,
    pub expires_at_ms: i64,
}

/// The content of a genuine token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Opened<T> {
    pub claims: T,
    pub expires_at_ms: i64,
}

/// Makes and checks tokens.
pub struct TokenKey {
    tag: hmac::Key,
    session: hmac::Key,
}

impl TokenKey {
    /// Tokens made under `key` stay good for as long as it is the same.
    pub fn new(key: &[u8; 32]) -> Self {
        let root = hmac::Key::new(hmac::HMAC_SHA256, key);
        let derive = |algorithm, label: &[u8]| hmac::Key::new(algorithm, hmac::sign(&root, label).as_ref());
        Self { tag: derive(hmac::HMAC_SHA256, b"tag"), session: derive(hmac::HMAC_SHA512, b"session") }
    }

    /// A token for `claims`. `nonce` tells apart tokens that are otherwise alike; it need not be secret.
    pub fn seal(
        &self,
        purpose: Purpose,
        claims: &impl Serialize,
        expires_at_ms: i64,
        nonce: u64,
    ) -> Result<Secret, Error> {
        let mut bytes = vec![VERSION, purpose as u8];
        bytes.extend(expires_at_ms.to_be_bytes());
        bytes.extend(nonce.to_be_bytes());
        serde_json::to_writer(&mut bytes, claims).map_err(|_| Error::Invalid)?;
        let tag = hmac::sign(&self.tag, &bytes);
        bytes.extend(tag.as_ref());
        let token = URL_SAFE_NO_PAD.encode(bytes);
        if token.len() > MAX_TOKEN_CHARS { Err(Error::TooLarge) } else { Ok(token.into()) }
    }

    /// The claims of a genuine, unexpired token.
    pub fn open<T: DeserializeOwned>(
        &self,
        purpose: Purpose,
        token: &str,
        now_ms: i64,
    ) -> Result<Opened<T>, Error> {
        if token.len() > MAX_TOKEN_CHARS {
            return Err(Error::Invalid);
        }
        let bytes = URL_SAFE_NO_PAD.decode(token).map_err(|_| Error::Invalid)?;
        let (signed, tag) = bytes.split_last_chunk::<TAG_BYTES>().ok_or(Error::Invalid)?;
        hmac::verify(&self.tag, signed, tag).map_err(|_| Error::Invalid)?;
        let (header, claims) = signed.split_first_chunk::<HEADER_BYTES>().ok_or(Error::Invalid)?;
        let expiry = header.strip_prefix(&[VERSION, purpose as u8]).and_then(<[u8]>::first_chunk);
        let expires_at_ms = i64::from_be_bytes(*expiry.ok_or(Error::Invalid)?);
        if now_ms >= expires_at_ms {
            return Err(Error::Expired);
        }
        Ok(Opened { claims: serde_json::from_slice(claims).map_err(|_| Error::Invalid)?, expires_at_ms })
    }

    /// Temporary credentials whose session token holds `claims`.
    pub fn credentials(
        &self,
        claims: &impl Serialize,
        expires_at_ms: i64,
        nonce: u64,
    ) -> Result<Credentials, Error> {
        let session_token = self.seal(Purpose::Session, claims, expires_at_ms, nonce)?;
        let (access_key_id, secret_access_key) = self.session_key(session_token.expose());
        Ok(Credentials { access_key_id, secret_access_key, session_token, expires_at_ms })
    }

    /// The access key id and secret key that go with a session token.
    pub fn session_key(&self, token: &str) -> (String, Secret) {
        let derived = hmac::sign(&self.session, token.as_bytes());
        let (id, rest) = derived.as_ref().split_at(16);
        (identifier("ASIA", id), URL_SAFE_NO_PAD.encode(rest.split_at(30).0).into())
    }
}

/// An identifier in AWS's style: `prefix`, then a capital or digit for the low five bits of each byte.
pub fn identifier(prefix: &str, bytes: &[u8]) -> String {
    let symbol = |byte: &u8| char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[usize::from(byte & 31)]);
    prefix.chars().chain(bytes.iter().map(symbol)).collect()
}
