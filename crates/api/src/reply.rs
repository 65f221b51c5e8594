//! JSON replies.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, VARY};
use http::{HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};

use crate::call::Call;

/// A reply smaller than this fits a few packets, and is not worth compressing.
const MIN_COMPRESSED_BYTES: usize = 1024;
/// A reply larger than this is compressed off the I/O threads.
const QUICK_BYTES: usize = 256 << 10;
/// Room for most replies that hold no document.
const USUAL_BYTES: usize = 1024;

/// A tag as an `ETag` spells it.
pub(crate) fn quoted(tag: &str) -> String {
    ["\"", tag, "\""].concat()
}

/// A small reply.
pub(crate) fn json(status: StatusCode, body: &serde_json::Value) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// Appends `text` as a JSON string. It is for the replies to loads and commits, where little needs an escape.
pub(crate) fn push_string(json: &mut String, text: &str) {
    // Without an early exit, many bytes are compared at once.
    if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        json.push_str(&serde_json::Value::from(text).to_string());
    } else {
        json.extend(["\"", text, "\""]);
    }
}

/// JSON text in pieces, so that a document is sent from the cache without being copied.
#[derive(Clone)]
pub(crate) struct Pieces(VecDeque<Bytes>);

impl<const N: usize> From<[Bytes; N]> for Pieces {
    fn from(pieces: [Bytes; N]) -> Self {
        Self(pieces.into())
    }
}

impl From<serde_json::Value> for Pieces {
    fn from(value: serde_json::Value) -> Self {
        let mut text = Vec::with_capacity(USUAL_BYTES);
        // Neither a `Value` nor a `Vec` can fail.
        let _ = serde_json::to_writer(&mut text, &value);
        [text.into()].into()
    }
}

impl Pieces {
    /// A 200 reply, gzipped if the caller takes that.
    pub(crate) async fn reply(self, call: &Call) -> Response {
        let packed = match self.len() {
            size if size < MIN_COMPRESSED_BYTES || !takes_gzip(call) => None,
            size if size <= QUICK_BYTES => self.gzip(),
            _ => {
                let pieces = self.clone();
                tokio::task::spawn_blocking(move || pieces.gzip()).await.ok().flatten()
            }
        };
        let mut response = match packed {
            Some(packed) => ([(CONTENT_ENCODING, "gzip")], packed).into_response(),
            None => Response::new(Body::new(self)),
        };
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response.headers_mut().insert(VARY, HeaderValue::from_static("accept-encoding"));
        response
    }

    fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    fn gzip(&self) -> Option<Bytes> {
        /// The pieces stay alive, and so stay charged to the memory budget, until the reply is sent.
        struct Packed(Vec<u8>, #[expect(dead_code, reason = "held for its drop")] Pieces);

        impl AsRef<[u8]> for Packed {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        self.0.iter().try_for_each(|piece| encoder.write_all(piece)).ok()?;
        Some(Bytes::from_owner(Packed(encoder.finish().ok()?, self.clone())))
    }
}

fn takes_gzip(call: &Call) -> bool {
    call.header_items("accept-encoding").any(|item| {
        let (coding, weight) = item.split_once(';').unwrap_or((item, ""));
        let refused = weight.trim().strip_prefix("q=").and_then(|weight| weight.parse().ok()) == Some(0.0);
        coding.trim().eq_ignore_ascii_case("gzip") && !refused
    })
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.len() as u64)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_string_is_written_as_serde_would() {
        for character in ('\0'..='\u{100}').chain(['\u{2028}', '\u{1f9ca}']) {
            let (mut json, text) = (String::new(), format!("a{character}b"));
            super::push_string(&mut json, &text);
            assert_eq!(json, serde_json::to_string(&text).unwrap());
        }
    }
}
