//! Tokens of an OpenID Connect issuer, checked against its published keys.

use std::collections::BTreeMap;

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The longest token, in characters.
pub const MAX_TOKEN_CHARS: usize = 32 * 1024;
/// An object with a longer name is not looked into.
const MAX_PATH_BYTES: usize = 256;
/// How far the issuer's clock may run ahead of ours.
const LEEWAY_MS: i64 = 60_000;

/// Why a token was not accepted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a signed JWT of at most {MAX_TOKEN_CHARS} characters")]
    Malformed,
    #[error("its issuer is not a configured one")]
    Issuer,
    #[error("its audience is not a configured one")]
    Audience,
    #[error("it lacks the claim {0}")]
    Lacks(&'static str),
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    Early,
    #[error("none of the issuer's keys signed it")]
    Signature,
}

/// An issuer's public keys.
#[derive(Default)]
pub struct KeySet(Vec<(Option<String>, Key)>);

enum Key {
    /// An uncompressed point, for ES512, which `jsonwebtoken` lacks.
    P521(Vec<u8>),
    Other(DecodingKey),
}

impl Key {
    fn of(jwk: &Jwk) -> Option<Self> {
        match &jwk.algorithm {
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P521 => {
                // Some issuers leave out leading zeros.
                let padded = |text| {
                    let number = URL_SAFE_NO_PAD.decode(text).ok()?;
                    Some([vec![0; 66_usize.checked_sub(number.len())?], number].concat())
                };
                Some(Self::P521([vec![4], padded(&key.x)?, padded(&key.y)?].concat()))
            }
            _ => DecodingKey::from_jwk(jwk)
                .ok()
                .filter(|key| key.family() != AlgorithmFamily::Hmac)
                .map(Self::Other),
        }
    }

    fn has_signed(&self, Unverified { header, signed, signature, .. }: &Unverified) -> bool {
        match self {
            Self::P521(point) => URL_SAFE_NO_PAD.decode(signature).is_ok_and(|signature| {
                let key = UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point);
                header.alg == "ES512" && key.verify(signed.as_bytes(), &signature).is_ok()
            }),
            Self::Other(key) => header.alg.parse::<Algorithm>().is_ok_and(|algorithm| {
                key.family().algorithms().contains(&algorithm)
                    && jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, algorithm)
                        .unwrap_or(false)
            }),
        }
    }
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
}

fn decode<T: DeserializeOwned>(part: &str) -> Result<T, Error> {
    let json = URL_SAFE_NO_PAD.decode(part).map_err(|_| Error::Malformed)?;
    serde_json::from_slice(&json).map_err(|_| Error::Malformed)
}

impl KeySet {
    /// Reads a JWKS document. Keys for encryption, shared secrets and unknown types are passed over.
    pub fn parse(json: &[u8]) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }
        let usable = |value| {
            let jwk: Jwk = serde_json::from_value(value).ok()?;
            let key = Key::of(&jwk)?;
            let signs = jwk.common.public_key_use.is_none_or(|usage| usage == PublicKeyUse::Signature);
            signs.then_some((jwk.common.key_id, key))
        };
        Ok(Self(serde_json::from_slice::<Document>(json)?.keys.into_iter().filter_map(usable).collect()))
    }
}

/// Whom a token speaks for.
#[derive(Debug, Clone)]
pub struct WebIdentity {
    pub issuer: String,
    pub subject: String,
    /// The configured audience that the token names.
    pub audience: String,
    pub expires_at_ms: i64,
    /// Each claim that is a scalar or a list of them, as text, by its name in lower case. A nested one has
    /// the names on its way, joined by dots.
    pub claims: BTreeMap<String, Vec<String>>,
}

/// The issuer that a token claims to be from.
pub fn claimed_issuer(token: &str) -> Result<String, Error> {
    let claims = token.split('.').nth(1).filter(|_| token.len() <= MAX_TOKEN_CHARS);
    let claims: BTreeMap<String, Value> = decode(claims.ok_or(Error::Malformed)?)?;
    claims.get("iss").and_then(Value::as_str).map(Into::into).ok_or(Error::Issuer)
}

/// A token whose claims are acceptable, and whose signature is still to be checked.
pub struct Unverified<'t> {
    header: Header,
    signed: &'t str,
    signature: &'t str,
    identity: WebIdentity,
}

impl<'t> Unverified<'t> {
    /// Checks issuer, audience and lifetime. That needs no keys, so a stray token causes no fetch of them.
    pub fn parse(token: &'t str, issuer: &str, audiences: &[String], now_ms: i64) -> Result<Self, Error> {
        let parts = token.rsplit_once('.').filter(|_| token.len() <= MAX_TOKEN_CHARS);
        let (signed, signature) = parts.ok_or(Error::Malformed)?;
        let (header, claims) = signed.split_once('.').ok_or(Error::Malformed)?;
        let (header, claims): (Header, BTreeMap<String, Value>) = (decode(header)?, decode(claims)?);
        if header.alg != "ES512" && header.alg.parse::<Algorithm>().is_err() {
            return Err(Error::Malformed);
        }
        let text = |name| claims.get(name).and_then(Value::as_str);
        let time_ms =
            |name| claims.get(name).and_then(Value::as_f64).map(|seconds| (seconds * 1000.0) as i64);
        if text("iss") != Some(issuer) {
            return Err(Error::Issuer);
        }
        let named = claims.get("aud").map(texts).unwrap_or_default();
        let audience = named.iter().find(|it| audiences.contains(it)).cloned().ok_or(Error::Audience)?;
        let expires_at_ms = time_ms("exp").ok_or(Error::Lacks("exp"))?;
        if now_ms >= expires_at_ms {
            return Err(Error::Expired);
        }
        if time_ms("nbf").is_some_and(|start| start > now_ms.saturating_add(LEEWAY_MS)) {
            return Err(Error::Early);
        }
        let subject = text("sub").filter(|it| !it.is_empty()).ok_or(Error::Lacks("sub"))?.to_owned();
        let mut nested = BTreeMap::new();
        claims.iter().for_each(|(name, value)| add_members(name, value, &mut nested));
        // Names sort capitals first, so `sub` has the last word over a claim named `SUB`.
        nested.extend(claims.iter().map(|(name, value)| (name.to_lowercase(), texts(value))));
        // On AWS, `aud` stands for the authorised party if there is one, and `oaud` for the audience.
        let party = text("azp").map(String::from).filter(|party| !named.contains(party));
        nested.insert("aud".into(), party.into_iter().chain(named.clone()).collect());
        nested.insert("oaud".into(), named);
        let claims = nested;
        Ok(Self {
            header,
            signed,
            signature,
            identity: WebIdentity { issuer: issuer.into(), subject, audience, expires_at_ms, claims },
        })
    }

    /// The identity, if one of `keys` signed the token.
    pub fn verify(&self, keys: &KeySet) -> Result<WebIdentity, Error> {
        let kid = &self.header.kid;
        let signed_it =
            |(id, key): &(Option<String>, Key)| (kid.is_none() || kid == id) && key.has_signed(self);
        if keys.0.iter().any(signed_it) { Ok(self.identity.clone()) } else { Err(Error::Signature) }
    }
}

/// Adds what an object holds, under names such as `realm_access.roles`.
fn add_members(path: &str, value: &Value, claims: &mut BTreeMap<String, Vec<String>>) {
    for (name, member) in value.as_object().filter(|_| path.len() < MAX_PATH_BYTES).into_iter().flatten() {
        let path = format!("{path}.{name}");
        claims.insert(path.to_lowercase(), texts(member));
        add_members(&path, member, claims);
    }
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Bool(_) | Value::Number(_) => vec![value.to_string()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Null | Value::Object(_) => Vec::new(),
    }
}
