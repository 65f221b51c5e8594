//! The headers that several operations share.

use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use catalog::files::{
    Algorithm, ByteRange, Checksum, Conditions, CopySource, FileName, Headers, NewFile, Object,
};
use http::header::ETAG;
use http::response::Builder;
use http::{HeaderName, HeaderValue};

use super::error::{Result, S3Error};
use super::guards;
use super::request::{Call, decode};
use crate::reply::quoted;

pub(super) const COPY_SOURCE: &str = "x-amz-copy-source";
pub(super) const CONDITIONS: [&str; 4] =
    ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since"];
pub(super) const COPY_CONDITIONS: [&str; 4] = [
    "x-amz-copy-source-if-match",
    "x-amz-copy-source-if-none-match",
    "x-amz-copy-source-if-modified-since",
    "x-amz-copy-source-if-unmodified-since",
];
pub(super) const CHECKSUM_ALGORITHM: &str = "x-amz-checksum-algorithm";
pub(super) const CHECKSUM_TYPE: &str = "x-amz-checksum-type";
pub(super) const AWS_CHUNKED: &str = "aws-chunked";
const ENCRYPTION: HeaderName = HeaderName::from_static("x-amz-server-side-encryption");
/// How many headers a reply about an object has by the time it is sent.
const USUAL_HEADERS: usize = 12;

/// The standard headers that are stored with a file. A `response-` parameter overrides each.
pub(super) const STORED: [&str; 6] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
];
/// The most bytes of names and values that are stored with a file: AWS's limit on a write's headers.
const MAX_STORED_BYTES: usize = 8 << 10;

/// The header that carries a checksum.
pub(crate) fn checksum_header(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Crc32 => "x-amz-checksum-crc32",
        Algorithm::Crc32c => "x-amz-checksum-crc32c",
        Algorithm::Crc64Nvme => "x-amz-checksum-crc64nvme",
        Algorithm::Sha1 => "x-amz-checksum-sha1",
        Algorithm::Sha256 => "x-amz-checksum-sha256",
        Algorithm::Sha512 => "x-amz-checksum-sha512",
        Algorithm::Md5 => "x-amz-checksum-md5",
    }
}

/// The algorithm whose checksum the header or trailer `name` carries.
pub(super) fn algorithm_of_header(name: &str) -> Option<Algorithm> {
    Algorithm::ALL.into_iter().find(|algorithm| checksum_header(*algorithm).eq_ignore_ascii_case(name.trim()))
}

pub(super) fn checksum_type(composite: bool) -> &'static str {
    if composite { "COMPOSITE" } else { "FULL_OBJECT" }
}

pub(super) fn unknown_algorithm(name: &str) -> S3Error {
    S3Error::invalid(format!("{name} names none of {}", Algorithm::ALL.map(Algorithm::name).join(", ")))
}

/// Starts a reply about stored bytes.
pub(super) fn reply() -> Builder {
    let mut reply = Builder::new();
    if let Some(headers) = reply.headers_mut() {
        headers.reserve(USUAL_HEADERS);
        headers.insert(ENCRYPTION, const { HeaderValue::from_static("AES256") });
    }
    reply
}

/// Starts a reply about an object, with the checksum of the whole or of a part.
pub(super) fn reply_about(object: &Object, checksum: Option<&Checksum>) -> Builder {
    let reply = reply().header(ETAG, quoted(&object.etag));
    match checksum.zip(object.checksum.as_ref()) {
        Some((checksum, whole)) => reply
            .header(checksum_header(checksum.algorithm), checksum.to_string())
            .header(CHECKSUM_TYPE, checksum_type(whole.parts.is_some())),
        None => reply,
    }
}

pub(super) fn last_modified(object: &Object) -> String {
    httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(object.modified_at.unsigned_abs()))
}

/// One range. Like S3, the caller ignores any other form.
pub(super) fn parse_range(text: &str) -> Option<ByteRange> {
    let (first, last) = text.strip_prefix("bytes=")?.trim().split_once('-')?;
    if first.is_empty() {
        return last.parse().ok().map(ByteRange::Last);
    }
    let (first, last) = (first.parse().ok()?, if last.is_empty() { u64::MAX } else { last.parse().ok()? });
    (first <= last).then_some(ByteRange::Span(first, last))
}

impl Call<'_> {
    /// The conditions on the file that the request names.
    pub(super) fn conditions(&self) -> Conditions {
        self.conditions_in(CONDITIONS)
    }

    /// The key to write, and the conditions on writing it.
    pub(super) fn new_file(&self) -> NewFile {
        NewFile { name: self.file.clone(), conditions: self.conditions() }
    }

    pub(super) fn copy_source(&self) -> Result<CopySource> {
        let source = self.header(COPY_SOURCE).unwrap_or_default();
        let (path, version) = source.split_once("?versionId=").unwrap_or((source, "null"));
        guards::check_version(version)?;
        let path = decode(path)?;
        let parts =
            path.strip_prefix('/').unwrap_or(&path).split_once('/').filter(|(_, key)| !key.is_empty());
        let (bucket, key) =
            parts.ok_or_else(|| S3Error::invalid(format!("{COPY_SOURCE} must be bucket/key")))?;
        let conditions = self.conditions_in(COPY_CONDITIONS);
        Ok(CopySource { name: FileName { bucket: bucket.into(), key: key.into() }, conditions })
    }

    /// The headers to keep with a file.
    pub(super) fn stored_headers(&self) -> Result<Headers> {
        let mut stored = Headers::default();
        for name in self.headers.keys().map(HeaderName::as_str) {
            if !STORED.contains(&name) && !name.starts_with("x-amz-meta-") {
                continue;
            }
            let values = self.headers.get_all(name).iter().map(|value| str::from_utf8(value.as_bytes()));
            let values = values.collect::<Result<Vec<_>, _>>();
            let value =
                values.map_err(|_| S3Error::invalid(format!("The header {name} is not UTF-8")))?.join(",");
            let value = if name == "content-encoding" { without_framing(&value) } else { Some(value) };
            stored.0.extend(value.map(|value| (name.to_owned(), value)));
        }
        if stored.0.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_STORED_BYTES {
            let message = format!("A file's metadata and headers may have at most {MAX_STORED_BYTES} bytes");
            return Err(S3Error::new(400, "MetadataTooLarge", message));
        }
        Ok(stored)
    }

    /// The checksum in an `x-amz-checksum-` header.
    pub(super) fn checksum(&self) -> Result<Option<Checksum>> {
        let mut found = None;
        for name in self.headers.keys().map(HeaderName::as_str) {
            if matches!(name.strip_prefix("x-amz-checksum-"), None | Some("algorithm" | "mode" | "type")) {
                continue;
            }
            let algorithm = algorithm_of_header(name).ok_or_else(|| unknown_algorithm(name))?;
            let checksum = self.header(name).and_then(|value| Checksum::parse(algorithm, value));
            let invalid =
                |problem| S3Error::new(400, "InvalidRequest", format!("The header {name} {problem}"));
            if found.replace(checksum.ok_or_else(|| invalid("is not a checksum in base64"))?).is_some() {
                return Err(invalid("is a second checksum; send one"));
            }
        }
        Ok(found)
    }

    /// The algorithm that a copy or a new upload asks for.
    pub(super) fn algorithm(&self) -> Result<Option<Algorithm>> {
        let named = |name| Algorithm::named(name).ok_or_else(|| unknown_algorithm(CHECKSUM_ALGORITHM));
        self.header(CHECKSUM_ALGORITHM).map(named).transpose()
    }

    pub(super) fn content_md5(&self) -> Result<Option<[u8; 16]>> {
        let Some(value) = self.headers.get("content-md5") else { return Ok(None) };
        let md5 = STANDARD.decode(value).ok().and_then(|md5| md5.try_into().ok());
        md5.map(Some).ok_or_else(|| S3Error::new(400, "InvalidDigest", "Content-MD5 is not an MD5 in base64"))
    }

    /// The seconds since the epoch that a header gives as a date.
    pub(super) fn time(&self, name: &str) -> Option<i64> {
        let time = httpdate::parse_http_date(self.header(name)?).ok()?;
        i64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_secs()).ok()
    }

    /// On a read, a date that does not parse is no condition, as HTTP has it.
    fn conditions_in(&self, [matching, not_matching, modified, unmodified]: [&str; 4]) -> Conditions {
        let tags = |name| self.headers.get(name).map(|tags| String::from_utf8_lossy(tags.as_bytes()).into());
        Conditions {
            if_match: tags(matching),
            if_none_match: tags(not_matching),
            if_modified_since: self.time(modified),
            if_unmodified_since: self.time(unmodified),
        }
    }
}

/// `aws-chunked` describes the request, and not the file.
fn without_framing(encodings: &str) -> Option<String> {
    let kept: Vec<_> = encodings.split(',').filter(|encoding| encoding.trim() != AWS_CHUNKED).collect();
    Some(kept.join(",").trim().to_owned()).filter(|kept| !kept.is_empty())
}
