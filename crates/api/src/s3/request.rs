//! What a request is about: its bucket, key and parameters.

use std::str::FromStr;

use auth::sigv4::query_fields;
use catalog::files::FileName;
use catalog::{Caller, Catalog, Table};
use http::header::HOST;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode_str;

use super::error::{Result, S3Error};

/// Parameters that qualify an operation. Any other selects one, so that a request for an operation
/// that is not implemented, such as `PUT ?tagging`, is never taken for a plain write or delete.
const QUALIFIERS: [&str; 15] = [
    "continuation-token",
    "delimiter",
    "encoding-type",
    "fetch-owner",
    "key-marker",
    "list-type",
    "marker",
    "max-keys",
    "max-parts",
    "max-uploads",
    "part-number-marker",
    "prefix",
    "start-after",
    "upload-id-marker",
    "versionId",
];

/// An authenticated request, without its body.
pub(super) struct Call<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) caller: Caller,
    pub(super) method: Method,
    /// The key is empty in a request for the bucket itself.
    pub(super) file: FileName,
    pub(super) headers: HeaderMap,
    query: Vec<(String, String)>,
}

impl<'a> Call<'a> {
    pub(super) fn new(catalog: &'a Catalog, caller: Caller, parts: Parts) -> Result<Self> {
        let Parts { method, uri, mut headers, .. } = parts;
        let path = uri.path().strip_prefix('/').unwrap_or_default();
        let file = match bucket_in_host(&headers) {
            Some(bucket) => FileName { bucket: bucket.into(), key: decode(path)? },
            None => {
                let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
                FileName { bucket: decode(bucket)?, key: decode(key)? }
            }
        };
        let mut query = Vec::new();
        for (name, value) in query_fields(uri.query().unwrap_or_default()) {
            let parameter = || decode(&value.replace('+', " "));
            if is_hoisted_header(name) {
                let malformed = || S3Error::invalid(format!("The parameter {name} is not a valid header"));
                let header = HeaderName::try_from(name).map_err(|_| malformed())?;
                headers.insert(header, HeaderValue::try_from(parameter()?).map_err(|_| malformed())?);
            } else if !name.starts_with("x-") && !name.starts_with("X-") {
                query.push((decode(name)?, parameter()?));
            }
        }
        Ok(Self { catalog, caller, method, file, headers, query })
    }

    /// The parameter that selects the operation.
    pub(super) fn subresource(&self) -> Option<&str> {
        let part_qualifies = self.param("uploadId").is_some() || self.method.is_safe();
        self.query.iter().map(|(name, _)| name.as_str()).find(|&name| {
            !(QUALIFIERS.contains(&name)
                || name.starts_with("response-")
                || part_qualifies && name == "partNumber")
        })
    }

    pub(super) fn param(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// The headers that `response-` parameters ask the reply to have.
    pub(super) fn overrides(&self) -> impl Iterator<Item = (String, String)> {
        let query = self.query.iter();
        query.filter_map(|(name, value)| Some((name.strip_prefix("response-")?.to_owned(), value.clone())))
    }

    /// A parameter that is the same absent as empty.
    pub(super) fn text(&self, name: &str) -> String {
        self.param(name).unwrap_or_default().into()
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        parse_number(name, self.param(name).filter(|text| !text.is_empty()))
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    pub(super) fn header_number(&self, name: &str) -> Result<Option<u64>> {
        parse_number(name, self.header(name))
    }
}

fn parse_number<T: FromStr>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    let invalid = |_| S3Error::invalid(format!("{name} must be a whole number that is not negative"));
    text.map(|text| text.parse().map_err(invalid)).transpose()
}

/// Presigners move `x-amz-` headers into the query. Checksums are left out: some compute them before
/// the body is known, and AWS ignores those.
fn is_hoisted_header(name: &str) -> bool {
    name.starts_with("x-amz-") && !name.contains("checksum")
}

/// The bucket of a request in virtual-host style.
pub(crate) fn bucket_in_host(headers: &HeaderMap) -> Option<&str> {
    let (label, _) = headers.get(HOST)?.to_str().ok()?.split_once('.')?;
    Table::id_of_s3_bucket(label).map(|_| label)
}

/// Decodes exactly once. In a path, `+` is itself.
pub(super) fn decode(text: &str) -> Result<String> {
    if !text.contains('%') {
        return Ok(text.into());
    }
    let decoded = percent_decode_str(text).decode_utf8();
    decoded
        .map(String::from)
        .map_err(|_| S3Error::new(400, "InvalidURI", "The URI is not UTF-8 once decoded"))
}
