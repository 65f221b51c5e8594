//! Clients' quirks and bad signatures.

use aws_sigv4::sign::v4::{calculate_signature, generate_signing_key};
use base64::Engine;
use floeberg_auth::sigv4::{
    EMPTY_SHA256, Error, Payload, Signature, Signer, SigningKeys, UNSIGNED_PAYLOAD, sha256, sha256_hex,
};
use http::request::Parts;
use http::{HeaderValue, Method};

pub const SECRET: &str = "a secret/for+tests";
pub const NOW_MS: i64 = 1_700_000_000_000;
const STAMP: &str = "20231114T221320Z";

pub fn now() -> std::time::SystemTime {
    std::time::UNIX_EPOCH + std::time::Duration::from_millis(NOW_MS as u64)
}

pub fn signer(service: &str, token: Option<&str>) -> Signer {
    Signer {
        access_key_id: "KEY".into(),
        secret_access_key: SECRET.into(),
        session_token: token.map(Into::into),
        region: "us-east-1".into(),
        service: service.into(),
    }
}

pub fn parts(method: Method, url: &str) -> Parts {
    http::Request::builder().method(method).uri(url).body(()).unwrap().into_parts().0
}

pub fn verify_s3(parts: &Parts) -> Result<Payload, Error> {
    let signature = Signature::parse(parts.into())?.expect("signed");
    signature.check_time(NOW_MS)?;
    signature.verify_s3(parts.into(), &SigningKeys::default().get(&SECRET.into(), &signature.scope))
}

pub fn verify_api(parts: &Parts, body: &[u8]) -> Result<(), Error> {
    let signature = Signature::parse(parts.into())?.expect("signed");
    signature.verify_api(
        parts.into(),
        &SigningKeys::default().get(&SECRET.into(), &signature.scope),
        &floeberg_auth::sigv4::sha256(body),
    )
}

fn signed(service: &str, url: &str, payload: &str) -> Parts {
    let mut parts = parts(Method::PUT, url);
    signer(service, None).sign(&parts.method, &parts.uri, &mut parts.headers, payload, NOW_MS).unwrap();
    parts
}

/// A request signed over a canonical path and query that the test spells out.
fn spelled(wire: &str, path: &str, query: &str, payload: &str) -> Parts {
    let scope = "20231114/us-east-1/s3tables/aws4_request";
    let canonical =
        format!("POST\n{path}\n{query}\nhost:h\nx-amz-date:{STAMP}\n\nhost;x-amz-date\n{payload}");
    let text = format!("AWS4-HMAC-SHA256\n{STAMP}\n{scope}\n{}", sha256_hex(canonical.as_bytes()));
    let key = generate_signing_key(SECRET, now(), "us-east-1", "s3tables");
    let signature = calculate_signature(key, text.as_bytes());
    let header = format!(
        "AWS4-HMAC-SHA256 Credential=KEY/{scope},SignedHeaders=host;x-amz-date,Signature={signature}"
    );
    let mut parts = parts(Method::POST, wire);
    for (name, value) in [("host", "h"), ("x-amz-date", STAMP), ("authorization", &header)] {
        parts.headers.insert(name, value.parse().unwrap());
    }
    parts
}

#[test]
fn each_clients_path_and_query_verify() {
    for (wire, path, query) in [
        ("/v1/arn%3Ab%2Flake/namespaces/a%1Fb", "/v1/arn%253Ab%252Flake/namespaces/a%251Fb", ""),
        ("/v1/arn:b%2Flake/namespaces/a%1Fb", "/v1/arn%3Ab%252Flake/namespaces/a%1Fb", ""),
        ("/v1/a+b?parent=x+y&pageToken", "/v1/a%2Bb", "pageToken=&parent=x%20y"),
        ("/v1/config?warehouse=arn:b/lake", "/v1/config", "warehouse=arn%3Ab%2Flake"),
        ("/v1/config?warehouse=arn:b/lake", "/v1/config", "warehouse=arn:b/lake"),
    ] {
        assert_eq!(verify_api(&spelled(wire, path, query, EMPTY_SHA256), b""), Ok(()), "{wire}");
    }
    assert_eq!(verify_api(&spelled("/v1/b", "/v1/a", "", EMPTY_SHA256), b""), Err(Error::Mismatch));
    assert!(verify_s3(&spelled("/b/k=a+b", "/b/k%3Da%2Bb", "", EMPTY_SHA256)).is_ok());
}

#[test]
fn the_body_is_covered_whether_its_hash_is_absent_hex_or_base64() {
    let base64 = base64::engine::general_purpose::STANDARD.encode(sha256(b"body"));
    for claim in [None, Some(sha256_hex(b"body")), Some(base64)] {
        let mut parts = spelled("/v1", "/v1", "", &sha256_hex(b"body"));
        if let Some(claim) = &claim {
            parts.headers.insert("x-amz-content-sha256", claim.parse().unwrap());
        }
        assert_eq!(verify_api(&parts, b"body"), Ok(()));
        let refusal = if claim.is_some() { Error::BodyMismatch } else { Error::Mismatch };
        assert_eq!(verify_api(&parts, b"other"), Err(refusal));
        parts.headers.insert("x-amz-content-sha256", HeaderValue::from_static(UNSIGNED_PAYLOAD));
        assert_eq!(verify_api(&parts, b"other"), Err(Error::Mismatch));
    }
}

#[test]
fn an_unsigned_amz_header_is_refused() {
    let url = signer("s3", None).presign(&Method::PUT, &"http://h/b/k".parse().unwrap(), 60, NOW_MS).unwrap();
    for mut parts in [signed("s3", "http://h/b/k", UNSIGNED_PAYLOAD), parts(Method::PUT, &url)] {
        assert!(matches!(verify_s3(&parts), Ok(Payload::Unsigned)));
        parts.headers.insert("x-amz-copy-source", HeaderValue::from_static("/b/other"));
        assert_eq!(verify_s3(&parts).err(), Some(Error::UnsignedHeader("x-amz-copy-source".into())));
    }
}

#[test]
fn time_is_bounded_on_both_sides() {
    let at = |parts: &Parts, s: i64| {
        Signature::parse(parts.into()).unwrap().unwrap().check_time(NOW_MS + s * 1000)
    };
    let header = signed("s3", "http://h/b/k", EMPTY_SHA256);
    assert_eq!([at(&header, -900), at(&header, 900)], [Ok(()), Ok(())]);
    assert_eq!([at(&header, -901), at(&header, 901)], [Err(Error::Skewed(901)), Err(Error::Skewed(901))]);
    let url =
        signer("s3", None).presign(&Method::GET, &"http://h/b/k".parse().unwrap(), 3600, NOW_MS).unwrap();
    let query = parts(Method::GET, &url);
    assert_eq!([at(&query, 3600), at(&query, 3601)], [Ok(()), Err(Error::Expired)]);
    assert_eq!(at(&query, -901), Err(Error::Skewed(901)));
    let longer = parts(Method::GET, &url.replace("Expires=3600", "Expires=7200"));
    assert_eq!(verify_s3(&longer).err(), Some(Error::Mismatch));
}

#[test]
fn a_malformed_signature_names_its_fault() {
    for (from, to, fault) in [
        ("AWS4-HMAC-SHA256", "AWS", "only AWS4-HMAC-SHA256"),
        ("/aws4_request", "", "Credential is not"),
        ("20231114/", "20231113/", "the date in Credential"),
        ("Signature=", "Signature=0", "64 hex digits"),
        ("=host;", "=host;host;", "distinct names"),
        ("=host;", "=", "host is present but not signed"),
    ] {
        let mut parts = signed("s3", "http://h/b/k", EMPTY_SHA256);
        let header = parts.headers["authorization"].to_str().unwrap().replace(from, to);
        parts.headers.insert("authorization", header.parse().unwrap());
        let message = verify_s3(&parts).unwrap_err().to_string();
        assert!(message.contains(fault), "{message}");
    }
    assert!(matches!(verify_s3(&signed("s3", "http://h/b/k", "nonsense")), Err(Error::Malformed(_))));
}

#[test]
fn a_damaged_authorization_header_never_verifies() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut parts = signed("s3", "http://h/b/k", EMPTY_SHA256);
        let mut header = parts.headers["authorization"].as_bytes().to_vec();
        // Past the key's id, which the caller looks up.
        let at = random.usize("AWS4-HMAC-SHA256 Credential=KEY".len()..header.len());
        header[at] = random.choice(*b"!#%~\xff").unwrap();
        parts.headers.insert("authorization", HeaderValue::from_bytes(&header).unwrap());
        if !matches!(Signature::parse((&parts).into()), Ok(None)) {
            assert!(verify_s3(&parts).is_err(), "{}", String::from_utf8_lossy(&header));
        }
    }
}

/// The region names what is looked up, and PostgreSQL fails on such text.
#[test]
fn a_presigned_region_cannot_hold_a_control_character() {
    let signer = Signer { region: "a\0b".into(), ..signer("s3", None) };
    let url = signer.presign(&Method::GET, &"http://h/b/k".parse().unwrap(), 60, NOW_MS).unwrap();
    assert!(matches!(verify_s3(&parts(Method::GET, &url)), Err(Error::Malformed(_))));
}
