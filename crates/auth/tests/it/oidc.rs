//! Tokens of an issuer against its keys.

use aws_lc_rs::hmac;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use floeberg_auth::oidc::{Error, KeySet, Unverified, WebIdentity};
use serde_json::{Value, json};

const ISSUER: &str = "https://id.example";
const NOW: i64 = 1_900_000_000;
const SHARED_SECRET: &[u8] = b"published along with the public keys";

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

/// A good token's claims with `changes`, under `header` and whatever `sign` makes.
fn token(header: Value, changes: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let mut claims = json!({"iss": ISSUER, "aud": ["other", "lake"], "sub": "ada", "exp": NOW + 1});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(sign(signed.as_bytes())))
}

fn signed_by(seed: u8, changes: &Value) -> String {
    token(json!({"alg": "EdDSA", "kid": "one"}), changes, |bytes| pair(seed).sign(bytes).as_ref().to_vec())
}

fn verify(token: &str) -> Result<WebIdentity, Error> {
    let keys = json!({"keys": [
        {"kty": "novel"},
        {"kty": "oct", "kid": "shared", "k": BASE64.encode(SHARED_SECRET)},
        {"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": BASE64.encode(pair(1).public_key())},
    ]});
    let keys = KeySet::parse(keys.to_string().as_bytes()).unwrap();
    Unverified::parse(token, ISSUER, &["lake".into()], NOW * 1000)?.verify(&keys)
}

#[test]
fn a_good_token_gives_its_claims() {
    let identity =
        verify(&signed_by(1, &json!({"Groups": ["a", 2], "SUB": "eve", "nbf": NOW + 30}))).unwrap();
    assert_eq!((&*identity.subject, &*identity.audience), ("ada", "lake"));
    assert_eq!(identity.claims["groups"], ["a", "2"]);
    assert_eq!(identity.claims["sub"], ["ada"]);
}

#[test]
fn each_claim_is_checked() {
    for (changes, error) in [
        (json!({"iss": "https://id.example.org"}), Error::Issuer),
        (json!({"aud": "other"}), Error::Audience),
        (json!({"aud": null}), Error::Audience),
        (json!({"exp": NOW}), Error::Expired),
        (json!({"exp": null}), Error::Lacks("exp")),
        (json!({"sub": ""}), Error::Lacks("sub")),
        (json!({"nbf": NOW + 61}), Error::Early),
    ] {
        assert_eq!(verify(&signed_by(1, &changes)).unwrap_err(), error, "{changes}");
    }
}

#[test]
fn only_a_private_key_of_the_issuer_can_sign() {
    let with_hmac = |kid: &str, secret: &[u8]| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        token(json!({"alg": "HS256", "kid": kid}), &json!({}), |bytes| {
            hmac::sign(&key, bytes).as_ref().to_vec()
        })
    };
    for (token, error) in [
        (signed_by(2, &json!({})), Error::Signature),
        (with_hmac("shared", SHARED_SECRET), Error::Signature),
        (with_hmac("one", pair(1).public_key().as_ref()), Error::Signature),
        (token(json!({"alg": "none"}), &json!({}), |_| Vec::new()), Error::Malformed),
        ("a.b".into(), Error::Malformed),
    ] {
        assert_eq!(verify(&token).unwrap_err(), error, "{token}");
    }
}
