//! Signed requests. The input is a request's head: `METHOD target`, then one `name:value` on each line.
#![no_main]

use auth::sigv4::{EMPTY_SHA256, Request, Signature, Signer, SigningKey, sha256};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};

const NOW_MS: i64 = 1_700_000_000_000;

libfuzzer_sys::fuzz_target!(|head: &[u8]| {
    let Some((method, uri, mut headers)) = parse(head) else { return };
    let signer = Signer {
        access_key_id: "KEY".into(),
        secret_access_key: String::from("secret").into(),
        session_token: None,
        region: "us-east-1".into(),
        service: "s3".into(),
    };
    let verifies = |headers: &HeaderMap| {
        let request = Request { method: &method, uri: &uri, headers };
        let signature = Signature::parse(request).ok()??;
        let key = SigningKey::derive(&signer.secret_access_key, &signature.scope);
        let _ = signature.check_time(NOW_MS);
        Some(
            signature.verify_api(request, &key, &sha256(b"")).is_ok()
                | signature.verify_s3(request, &key).is_ok(),
        )
    };
    assert_ne!(verifies(&headers), Some(true), "a request passed without the secret key");
    if signer.sign(&method, &uri, &mut headers, EMPTY_SHA256, NOW_MS).is_ok() {
        assert_ne!(verifies(&headers), Some(false), "a request failed with the secret key");
    }
});

fn parse(head: &[u8]) -> Option<(Method, Uri, HeaderMap)> {
    let mut lines = head.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    let (method, target) = str::from_utf8(lines.next()?).ok()?.split_once(' ')?;
    let mut headers = HeaderMap::new();
    for line in lines {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
        headers.append(HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(&value[1..]).ok()?);
    }
    Some((method.parse().ok()?, target.parse().ok()?, headers))
}
