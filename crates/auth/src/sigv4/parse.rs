//! Reads a signature from the `Authorization` header or from the query.

use std::borrow::Cow;

use http::header::AUTHORIZATION;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::query::decode;
use super::{
    ALGORITHM, CONTENT_SHA256, DATE, Error, MAX_PRESIGNED_SECONDS, MAX_SKEW_SECONDS, Request, SECURITY_TOKEN,
    Scope, from_hex, query_fields,
};
use crate::Secret;

/// The `x-amz-*` headers that need no signing. The first two are part of what is signed anyway, a session
/// token is tied to its key, and the last means nothing.
const MAY_BE_UNSIGNED: [&str; 4] = [CONTENT_SHA256, DATE, SECURITY_TOKEN, "x-amz-user-agent"];
/// The longest list of signed headers, in bytes. It bounds the work done before a signature is known good.
const MAX_SIGNED_HEADERS_BYTES: usize = 8192;

/// What a request claims about its signature. Nothing in it is verified yet.
#[derive(Debug, Clone)]
pub struct Signature {
    pub access_key_id: String,
    pub session_token: Option<Secret>,
    pub scope: Scope,
    pub(super) timestamp: String,
    pub(super) signed_headers: String,
    pub(super) bytes: [u8; 32],
    /// `x-amz-content-sha256`, from the headers or a presigned query.
    pub(super) content_sha256: Option<String>,
    /// The life of a presigned request, in seconds.
    pub(super) expires: Option<u32>,
    signed_at_ms: i64,
}

/// The fields of a signature, wherever they were found.
#[derive(Default)]
struct Fields<'a> {
    credential: Option<Cow<'a, str>>,
    signed_headers: Option<Cow<'a, str>>,
    signature: Option<Cow<'a, str>>,
    timestamp: Option<Cow<'a, str>>,
    token: Option<Cow<'a, str>>,
    content_sha256: Option<Cow<'a, str>>,
    expires: Option<u32>,
}

impl Signature {
    /// The request's signature, or `None` if it has none (it may carry a bearer token).
    pub fn parse(request: Request<'_>) -> Result<Option<Self>, Error> {
        let fields = match (from_header(request)?, from_query(request)?) {
            (Some(_), Some(_)) => return Err(Error::Malformed("both the header and the query are signed")),
            (Some(fields), None) | (None, Some(fields)) => fields,
            (None, None) => return Ok(None),
        };
        let signature = Self::from_fields(fields)?;
        signature.check_coverage(request)?;
        Ok(Some(signature))
    }

    /// Whether the signature came in the query.
    pub fn is_presigned(&self) -> bool {
        self.expires.is_some()
    }

    /// Refuses a request that is too old or too new.
    pub fn check_time(&self, now_ms: i64) -> Result<(), Error> {
        let age_ms = now_ms.saturating_sub(self.signed_at_ms);
        let skewed = Err(Error::Skewed((age_ms / 1000).abs()));
        match self.expires {
            _ if age_ms < -MAX_SKEW_SECONDS * 1000 => skewed,
            Some(seconds) if age_ms > i64::from(seconds) * 1000 => Err(Error::Expired),
            None if age_ms > MAX_SKEW_SECONDS * 1000 => skewed,
            _ => Ok(()),
        }
    }

    fn from_fields(fields: Fields<'_>) -> Result<Self, Error> {
        let credential = fields.credential.ok_or(Error::Malformed("Credential is missing"))?;
        if credential.contains(char::is_control) {
            return Err(Error::Malformed("Credential holds a control character"));
        }
        let mut parts = credential.rsplitn(5, '/');
        let [Some("aws4_request"), Some(service), Some(region), Some(date), Some(access_key_id)] =
            std::array::from_fn(|_| parts.next())
        else {
            return Err(Error::Malformed("Credential is not KEY/DATE/REGION/SERVICE/aws4_request"));
        };
        let timestamp = fields.timestamp.ok_or(Error::Malformed("X-Amz-Date is missing"))?;
        let signed_at_ms =
            parse_time(&timestamp).ok_or(Error::Malformed("X-Amz-Date is not YYYYMMDDTHHMMSSZ"))?;
        if timestamp.get(..8) != Some(date) {
            return Err(Error::Malformed("the date in Credential is not that of X-Amz-Date"));
        }
        let signed_headers = fields.signed_headers.ok_or(Error::Malformed("SignedHeaders is missing"))?;
        let bytes = fields.signature.as_deref().and_then(from_hex);
        Ok(Self {
            access_key_id: access_key_id.to_owned(),
            session_token: fields.token.filter(|token| !token.is_empty()).map(|t| t.into_owned().into()),
            scope: Scope { date: date.to_owned(), region: region.to_owned(), service: service.to_owned() },
            timestamp: timestamp.into_owned(),
            signed_headers: signed_headers.into_owned(),
            bytes: bytes.ok_or(Error::Malformed("Signature is not 64 hex digits"))?,
            content_sha256: fields.content_sha256.map(Cow::into_owned),
            expires: fields.expires,
            signed_at_ms,
        })
    }

    /// An unsigned `x-amz-*` header would let whoever holds a request change its meaning: add
    /// `x-amz-copy-source` to a presigned upload, say.
    fn check_coverage(&self, request: Request<'_>) -> Result<(), Error> {
        if self.signed_headers.len() > MAX_SIGNED_HEADERS_BYTES {
            return Err(Error::Malformed("SignedHeaders is longer than 8192 bytes"));
        }
        // A name that is listed many times would have its value hashed as often.
        let mut signed: Vec<_> = self.signed_headers.split(';').collect();
        signed.sort_unstable();
        if self.signed_headers.bytes().any(|byte| byte.is_ascii_uppercase())
            || !signed.is_sorted_by(|a, b| a < b)
        {
            return Err(Error::Malformed("SignedHeaders must list distinct names in lower case"));
        }
        let needs_signing = |name: &&str| name.starts_with("x-amz-") && !MAY_BE_UNSIGNED.contains(name);
        let mut needed =
            request.headers.keys().map(|name| name.as_str()).filter(needs_signing).chain(["host"]);
        match needed.find(|name| signed.binary_search(name).is_err()) {
            Some(name) => Err(Error::UnsignedHeader(name.to_owned())),
            None => Ok(()),
        }
    }
}

/// The service that a request says it is signed for. It only picks a protocol, so nothing is checked.
pub fn signing_name<'a>(uri: &'a http::Uri, headers: &'a http::HeaderMap) -> Option<&'a str> {
    let before_end = |text: &'a str, slash: &str| {
        text.split_once("aws4_request")?.0.strip_suffix(slash)?.rsplit(slash).next()
    };
    match headers.get(AUTHORIZATION) {
        Some(value) => before_end(value.to_str().ok()?, "/"),
        None => {
            let (_, credential) = query_fields(uri.query()?).find(|(name, _)| *name == "X-Amz-Credential")?;
            ["%2F", "%2f", "/"].into_iter().find_map(|slash| before_end(credential, slash))
        }
    }
}

fn header<'a>(request: Request<'a>, name: &str) -> Option<Cow<'a, str>> {
    request.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

fn from_header(request: Request<'_>) -> Result<Option<Fields<'_>>, Error> {
    let value = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let list = match value.map(|value| value.split_once(' ').unwrap_or((value, ""))) {
        Some((ALGORITHM, list)) => list,
        Some((scheme, _)) if scheme.starts_with("AWS") => return Err(UNSUPPORTED),
        _ => return Ok(None),
    };
    let mut fields = Fields {
        timestamp: header(request, DATE).or_else(|| header(request, "date")),
        token: header(request, SECURITY_TOKEN),
        content_sha256: header(request, CONTENT_SHA256),
        ..Fields::default()
    };
    for (name, value) in list.split(',').filter_map(|field| field.trim().split_once('=')) {
        match name {
            "Credential" => fields.credential = Some(value.into()),
            "SignedHeaders" => fields.signed_headers = Some(value.into()),
            "Signature" => fields.signature = Some(value.into()),
            _ => {}
        }
    }
    Ok(Some(fields))
}

const UNSUPPORTED: Error =
    Error::Malformed("only AWS4-HMAC-SHA256 is supported (in boto3, set signature_version to s3v4)");

fn from_query(request: Request<'_>) -> Result<Option<Fields<'_>>, Error> {
    let query = request.uri.query().unwrap_or_default();
    if !query.contains("Signature=") {
        return Ok(None);
    }
    let mut fields = Fields::default();
    let (mut algorithm, mut expires) = (None, None);
    for (name, value) in query_fields(query) {
        let slot = match &*decode(name) {
            "AWSAccessKeyId" => return Err(UNSUPPORTED),
            "X-Amz-Algorithm" => &mut algorithm,
            "X-Amz-Expires" => &mut expires,
            "X-Amz-Credential" => &mut fields.credential,
            "X-Amz-SignedHeaders" => &mut fields.signed_headers,
            "X-Amz-Signature" => &mut fields.signature,
            "X-Amz-Date" => &mut fields.timestamp,
            "X-Amz-Security-Token" => &mut fields.token,
            "X-Amz-Content-Sha256" => &mut fields.content_sha256,
            _ => continue,
        };
        if slot.replace(decode(value)).is_some() {
            return Err(Error::Malformed("a signing parameter is repeated in the query"));
        }
    }
    if fields.signature.is_none() {
        return Ok(None);
    }
    if algorithm.as_deref() != Some(ALGORITHM) {
        return Err(UNSUPPORTED);
    }
    let seconds = expires.and_then(|text| text.parse().ok()).filter(|n| *n <= MAX_PRESIGNED_SECONDS);
    fields.expires = Some(seconds.ok_or(Error::Malformed("X-Amz-Expires must be 0 to 604800 seconds"))?);
    Ok(Some(fields))
}

fn parse_time(text: &str) -> Option<i64> {
    let (date, time) = text.strip_suffix('Z')?.split_once('T')?;
    if date.len() != 8 || time.len() != 6 || !date.bytes().chain(time.bytes()).all(|b| b.is_ascii_digit()) {
        return None;
    }
    let pair = |text: &str, at: usize| text.get(at..at + 2)?.parse::<i8>().ok();
    let (year, month, day) = (date.get(..4)?.parse().ok()?, pair(date, 4)?, pair(date, 6)?);
    let civil = DateTime::new(year, month, day, pair(time, 0)?, pair(time, 2)?, pair(time, 4)?, 0).ok()?;
    Some(Offset::UTC.to_timestamp(civil).ok()?.as_millisecond())
}
