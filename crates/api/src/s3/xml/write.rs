use std::fmt::{self, Display, Write};

use catalog::files::Checksum;
use http::HeaderValue;
use http::header::CONTENT_TYPE;

use crate::reply::quoted;
use crate::s3::Response;

const NAMESPACE: &str = r#" xmlns="http://s3.amazonaws.com/doc/2006-03-01/""#;

/// A reply's document. Names are the protocol's own, and every value is escaped.
pub(in crate::s3) struct Xml {
    root: &'static str,
    text: String,
}

impl Xml {
    pub(in crate::s3) fn new(root: &'static str) -> Self {
        Self::start(root, NAMESPACE)
    }

    /// Errors have no namespace, and some clients find none of their fields if they do.
    pub(in crate::s3) fn error() -> Self {
        Self::start("Error", "")
    }

    fn start(root: &'static str, attributes: &str) -> Self {
        Self { root, text: format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}{attributes}>") }
    }

    pub(in crate::s3) fn text(&mut self, value: impl Display) -> &mut Self {
        // Writing to a string does not fail.
        let _ = write!(Escaping(&mut self.text), "{value}");
        self
    }

    /// An element, with whatever `fill` adds inside it.
    pub(in crate::s3) fn node(&mut self, name: &str, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.text.extend(["<", name, ">"]);
        fill(self).text.extend(["</", name, ">"]);
        self
    }

    pub(in crate::s3) fn leaf(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.node(name, |xml| xml.text(value))
    }

    pub(in crate::s3) fn optional(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.leaf(name, value),
            None => self,
        }
    }

    pub(in crate::s3) fn time(&mut self, name: &str, milliseconds: i64) -> &mut Self {
        let time = jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default();
        self.leaf(name, format_args!("{time:.3}"))
    }

    /// The ETag and time of an object or a part.
    pub(in crate::s3) fn stamp(&mut self, etag: &str, modified_at: i64) -> &mut Self {
        self.time("LastModified", modified_at).leaf("ETag", quoted(etag))
    }

    pub(in crate::s3) fn checksums<'a>(&mut self, all: impl IntoIterator<Item = &'a Checksum>) -> &mut Self {
        for checksum in all {
            self.leaf(&format!("Checksum{}", checksum.algorithm.name()), checksum);
        }
        self
    }

    pub(in crate::s3) fn into_response(mut self) -> Response {
        self.text.extend(["</", self.root, ">"]);
        let mut response = Response::new(self.text.into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
        response
    }
}

/// Control characters become references, as on AWS. Clients that cannot parse those ask for
/// `encoding-type=url`.
struct Escaping<'a>(&'a mut String);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            match character {
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                '&' => self.0.push_str("&amp;"),
                '"' => self.0.push_str("&quot;"),
                _ if character.is_control() => write!(self.0, "&#x{:X};", u32::from(character))?,
                _ => self.0.push(character),
            }
        }
        Ok(())
    }
}
