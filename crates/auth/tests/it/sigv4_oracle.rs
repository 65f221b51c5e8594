//! Agreement with AWS's own signer, on seeded requests.

use std::time::Duration;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation,
    SigningSettings, UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4;
use floeberg_auth::sigv4::{Error, Payload, sha256, sha256_hex};
use http::Method;
use http::request::Parts;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::sigv4::{NOW_MS, SECRET, now, parts, signer, verify_api, verify_s3};

fn oracle(mut parts: Parts, service: &str, token: Option<&str>, body: SignableBody, presign: bool) -> Parts {
    let mut settings = SigningSettings::default();
    settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    if service == "s3" {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
    }
    if presign {
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
    } else {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    let identity = Credentials::new("KEY", SECRET, token.map(Into::into), None, "test").into();
    let params = v4::SigningParams::builder().identity(&identity).region("us-east-1").name(service);
    let params = params.time(now()).settings(settings).build().unwrap().into();
    let headers = parts.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    let signable = SignableRequest::new(parts.method.as_str(), parts.uri.to_string(), headers, body).unwrap();
    let instructions = sign(signable, &params).unwrap().into_parts().0;
    let mut request = http::Request::from_parts(parts, ());
    instructions.apply_to_request_http1x(&mut request);
    (parts, ()) = request.into_parts();
    parts
}

fn random_url(random: &mut fastrand::Rng) -> String {
    let mut word = || {
        let pieces = ["a", "Z", "0", " ", "+", "%", "/", "=", "&", ":", "é", "\u{1f}", "~", "-", "%2F"];
        let text: String = (0..random.usize(1..5)).map(|_| random.choice(pieces).unwrap()).collect();
        utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string()
    };
    format!("http://h:81/{}/{}?b={}&a={}&a-b={}&uploads", word(), word(), word(), word(), word())
}

#[test]
fn signing_and_verifying_headers_agree_with_aws() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let service = random.choice(["s3", "s3tables"]).unwrap();
        let token = random.bool().then_some("to+ken/=");
        let mut ours = parts(Method::PUT, &random_url(&mut random));
        ours.headers.append("x-amz-meta-a", "one   two".parse().unwrap());
        ours.headers.append("x-amz-meta-a", "three".parse().unwrap());
        let mut theirs = oracle(ours.clone(), service, token, SignableBody::Bytes(b"body"), false);
        let hash = sha256_hex(b"body");
        signer(service, token).sign(&ours.method, &ours.uri, &mut ours.headers, &hash, NOW_MS).unwrap();
        assert_eq!(ours.headers["authorization"], theirs.headers["authorization"], "{}", ours.uri);
        let verify = |parts: &Parts| match service {
            "s3" => verify_s3(parts).map(|_| ()),
            _ => verify_api(parts, b"body"),
        };
        assert_eq!(verify(&theirs), Ok(()));
        theirs.uri = format!("{}x", theirs.uri).parse().unwrap();
        assert_eq!(verify(&theirs), Err(Error::Mismatch));
    }
}

#[test]
fn presigned_urls_agree_with_aws() {
    let mut random = fastrand::Rng::with_seed(3);
    let signature = |url: &str| url.split_once("X-Amz-Signature=").unwrap().1[..64].to_owned();
    for _ in 0..200 {
        let token = random.bool().then_some("to+ken/=");
        let request = parts(Method::GET, &random_url(&mut random));
        let ours = signer("s3", token).presign(&Method::GET, &request.uri, 60, NOW_MS).unwrap();
        let theirs = oracle(request, "s3", token, SignableBody::UnsignedPayload, true);
        assert_eq!(signature(&ours), signature(&theirs.uri.to_string()));
        assert!(matches!(verify_s3(&theirs), Ok(Payload::Unsigned)));
        assert_eq!(verify_s3(&parts(Method::PUT, &ours)).err(), Some(Error::Mismatch));
    }
}

#[test]
fn chunks_and_trailers_verify_only_in_their_order() {
    let claim = SignableBody::Precomputed("STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER".into());
    let request = oracle(parts(Method::PUT, "http://h/b/k"), "s3", None, claim, false);
    let identity = Credentials::new("KEY", SECRET, None, None, "test").into();
    let params = v4::SigningParams::builder().identity(&identity).region("us-east-1").name("s3");
    let params = params.time(now()).settings(()).build().unwrap();
    let seed = request.headers["authorization"].to_str().unwrap().rsplit('=').next().unwrap();
    let chunk = |data: &'static [u8], previous: &str| {
        v4::sign_chunk(&data.into(), previous, &params).unwrap().signature().to_owned()
    };
    let first = chunk(b"hello", seed);
    let last = chunk(b"", &first);
    let mut trailers = http::HeaderMap::new();
    trailers.insert("x-amz-checksum-crc32", "NhCmhg==".parse().unwrap());
    let trailer =
        v4::sign_trailer(&trailers.try_into().unwrap(), &last, &params).unwrap().signature().to_owned();

    let Ok(Payload::SignedChunks { mut verifier, trailer: true }) = verify_s3(&request) else {
        panic!("expected signed chunks with a trailer");
    };
    assert_eq!(verifier.chunk(&sha256(b""), &last), Err(Error::Mismatch));
    assert_eq!(verifier.chunk(&sha256(b"jello"), &first), Err(Error::Mismatch));
    assert_eq!(verifier.chunk(&sha256(b"hello"), &first), Ok(()));
    assert_eq!(verifier.chunk(&sha256(b""), &last), Ok(()));
    assert_eq!(verifier.trailers(&[("x-amz-checksum-crc32", "AAAAAA==")], &trailer), Err(Error::Mismatch));
    assert_eq!(verifier.trailers(&[("X-Amz-Checksum-Crc32", "NhCmhg==")], &trailer), Ok(()));
}
