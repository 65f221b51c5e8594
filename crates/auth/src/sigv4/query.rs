//! The fields of a query. A presigned request's is walked several times, so this is quick on long values.

use std::borrow::Cow;

use memchr::{memchr, memchr2};
use percent_encoding::percent_decode_str;

/// Each name and value, as they are on the wire. A name without `=` has an empty value.
pub fn query_fields(mut query: &str) -> impl Iterator<Item = (&str, &str)> {
    let fields = std::iter::from_fn(move || {
        (!query.is_empty()).then(|| {
            let field;
            (field, query) = split(query, b'&');
            field
        })
    });
    fields.filter(|field| !field.is_empty()).map(|field| split(field, b'='))
}

/// What is before the first `mark`, and what is after it.
fn split(text: &str, mark: u8) -> (&str, &str) {
    memchr(mark, text.as_bytes()).map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

/// A name or value without its escapes. `+` is a space.
pub(super) fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    bytes.extend(percent_decode_str(&text.replace('+', " ")));
    bytes
}

/// The same as text.
pub(super) fn decode(text: &str) -> Cow<'_, str> {
    if memchr2(b'%', b'+', text.as_bytes()).is_none() {
        return text.into();
    }
    String::from_utf8(unescape(text))
        .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
        .into()
}
