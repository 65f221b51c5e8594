//! The canonical request, and the spellings of its path and query that clients use.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::query::unescape;
use super::{ALGORITHM, Request, Scope, query_fields, sha256};

const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const PATH: &AsciiSet = &COMPONENT.remove(b'/');

/// How a signer turns the path on the wire into the canonical one.
#[derive(Clone, Copy)]
pub(super) enum PathForm {
    /// As it is: what S3 clients sign, since nearly all of them send the canonical form.
    Verbatim,
    /// Decoded, then encoded once: S3's rule, for a client that sends `=` or `:` bare.
    Reencoded,
    /// Encoded a second time: the rule of every other service.
    Doubled,
    /// Each segment decoded and encoded once, and only an encoded slash twice.
    DuckDb,
}

impl PathForm {
    pub(super) fn apply(self, path: &str) -> Cow<'_, str> {
        let decoded = |text| Cow::<[u8]>::from(percent_decode_str(text));
        match self {
            Self::Verbatim => path.into(),
            Self::Reencoded => percent_encode(&decoded(path), PATH).to_string().into(),
            Self::Doubled => percent_encode(path.as_bytes(), PATH).into(),
            Self::DuckDb => {
                let segment = |text| encode(&decoded(text)).replace("%2F", "%252F");
                path.split('/').map(segment).collect::<Vec<_>>().join("/").into()
            }
        }
    }
}

/// How a signer turns the query on the wire into the canonical one.
#[derive(Clone, Copy)]
pub(super) enum QueryForm {
    /// Decoded (`+` is a space) and encoded again, as specified.
    Reencoded,
    /// Only sorted: botocore does that to a URL that it did not build.
    Verbatim,
}

impl QueryForm {
    pub(super) fn apply(self, query: &str) -> String {
        let spell = |text| match self {
            Self::Reencoded if !is_canonical(text) => encode(&unescape(text)).into(),
            Self::Reencoded | Self::Verbatim => Cow::Borrowed(text),
        };
        let mut pairs: Vec<_> = query_fields(query)
            .filter(|(name, _)| *name != "X-Amz-Signature")
            .map(|(name, value)| (spell(name), spell(value)))
            .collect();
        pairs.sort();
        let mut canonical = String::with_capacity(query.len());
        for (name, value) in &pairs {
            canonical.extend([if canonical.is_empty() { "" } else { "&" }, name, "=", value]);
        }
        canonical
    }
}

/// Whether decoding and encoding would give `text` again, as far as a glance tells: the only escape in most presigned
/// queries is the slash.
fn is_canonical(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'_' | b'.' | b'~');
    // Without an early exit, many bytes are compared at once.
    let others = text.bytes().fold(0_u32, |count, byte| count + u32::from(!is_plain(byte)));
    let is_slash = |at: &usize| text.as_bytes()[*at..].starts_with(b"%2F");
    others == 0 || others as usize == memchr::memchr_iter(b'%', text.as_bytes()).filter(is_slash).count()
}

pub(super) fn encode(bytes: &[u8]) -> String {
    percent_encode(bytes, COMPONENT).to_string()
}

/// The canonical request after its query: the signed headers' values, their names, and the body's hash.
pub(super) fn tail(request: Request<'_>, signed_headers: &str, payload: &str) -> Vec<u8> {
    let mut out = Vec::with_capacity(1024);
    for name in signed_headers.split(';') {
        out.extend_from_slice(name.as_bytes());
        out.push(b':');
        for (index, value) in request.headers.get_all(name).iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            for (index, word) in words.enumerate() {
                if index > 0 {
                    out.push(b' ');
                }
                out.extend_from_slice(word);
            }
        }
        if name == "host" && !request.headers.contains_key(http::header::HOST) {
            out.extend_from_slice(host(request.uri).as_bytes());
        }
        out.push(b'\n');
    }
    for part in ["\n", signed_headers, "\n", payload] {
        out.extend_from_slice(part.as_bytes());
    }
    out
}

/// The `Host` header that a client sends for `uri`, which leaves a default port out.
fn host(uri: &http::Uri) -> &str {
    match (uri.scheme_str(), uri.port_u16()) {
        (Some("http"), Some(80)) | (Some("https"), Some(443)) => uri.host().unwrap_or_default(),
        _ => uri.authority().map_or("", http::uri::Authority::as_str),
    }
}

/// The text that is signed. `head` is the method, the canonical path and the canonical query.
pub(super) fn string_to_sign(timestamp: &str, scope: &Scope, head: [&str; 3], tail: &[u8]) -> String {
    let [method, path, query] = head.map(str::as_bytes);
    let (digest, mut digits) = (sha256(&[method, path, query, tail].join(&b'\n')), [0; 64]);
    let digits = hex::encode_to_slice(digest, &mut digits).ok().and_then(|()| str::from_utf8(&digits).ok());
    [ALGORITHM, timestamp, &scope.parts().join("/"), digits.unwrap_or_default()].join("\n")
}
