//! The XML bodies of `DeleteObjects` and `CompleteMultipartUpload`.
#![no_main]

use api::s3::parsers::{parse_completion, parse_deletions};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let _ = parse_completion(body);
    let _ = parse_deletions(body);
    // A key must arrive exactly, or another object would be deleted.
    let Some(key) =
        str::from_utf8(body).ok().filter(|key| !key.is_empty() && !key.contains(char::is_control))
    else {
        return;
    };
    let escaped = key.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let xml = format!("<Delete><Object><Key>{escaped}</Key></Object></Delete>");
    assert_eq!(parse_deletions(xml.as_bytes()).unwrap().0[0].key, key);
});
