//! Signs requests, in headers or as presigned URLs.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method, Uri};

use super::canonical::{self, PathForm, QueryForm};
use super::{
    ALGORITHM, CONTENT_SHA256, DATE, Error, MAX_PRESIGNED_SECONDS, Request, SECURITY_TOKEN, Scope,
    SigningKey, UNSIGNED_PAYLOAD,
};
use crate::Secret;

/// Headers that HTTP libraries and proxies change, or that differ between tries of one request.
const NEVER_SIGNED: [&str; 9] = [
    "accept-encoding",
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "amz-sdk-retry",
    "connection",
    "expect",
    "transfer-encoding",
    "user-agent",
    "x-amzn-trace-id",
];

/// Credentials, and the region and service to sign for.
#[derive(Debug, Clone)]
pub struct Signer {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Option<Secret>,
    pub region: String,
    pub service: String,
}

impl Signer {
    /// Adds `Authorization`, `x-amz-date`, `x-amz-content-sha256` and any session token to `headers`.
    ///
    /// `uri` is absolute unless `headers` has `Host`. `payload` is the body's [`sha256_hex`](super::sha256_hex)
    /// or [`UNSIGNED_PAYLOAD`].
    pub fn sign(
        &self,
        method: &Method,
        uri: &Uri,
        headers: &mut HeaderMap,
        payload: &str,
        now_ms: i64,
    ) -> Result<(), Error> {
        let (timestamp, scope) = self.scope(now_ms)?;
        headers.remove(AUTHORIZATION);
        headers.insert(DATE, value(&timestamp)?);
        headers.insert(CONTENT_SHA256, value(payload)?);
        match &self.session_token {
            Some(token) => headers.insert(SECURITY_TOKEN, sensitive(token.expose())?),
            None => headers.remove(SECURITY_TOKEN),
        };
        let mut names: Vec<_> = headers.keys().map(|name| name.as_str()).chain(["host"]).collect();
        names.retain(|name| !NEVER_SIGNED.contains(name));
        names.sort_unstable();
        names.dedup();
        let names = names.join(";");
        let tail = canonical::tail(Request { method, uri, headers }, &names, payload);
        let query = QueryForm::Reencoded.apply(uri.query().unwrap_or_default());
        let signature = self.signature(&timestamp, &scope, [method.as_str(), uri.path(), &query], &tail);
        let key = &self.access_key_id;
        let text =
            format!("{ALGORITHM} Credential={key}/{scope}, SignedHeaders={names}, Signature={signature}");
        headers.insert(AUTHORIZATION, sensitive(&text)?);
        Ok(())
    }

    /// An S3 URL that lets its holder make this one request for `seconds`. `uri` is absolute.
    pub fn presign(&self, method: &Method, uri: &Uri, seconds: u32, now_ms: i64) -> Result<String, Error> {
        let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(Error::Malformed("a URL to presign needs a scheme and a host"));
        };
        if seconds > MAX_PRESIGNED_SECONDS {
            return Err(Error::Malformed("a presigned URL lasts at most 604800 seconds"));
        }
        let (timestamp, scope) = self.scope(now_ms)?;
        let credential = canonical::encode(format!("{}/{scope}", self.access_key_id).as_bytes());
        let mut query = format!(
            "{}&X-Amz-Algorithm={ALGORITHM}&X-Amz-Credential={credential}&X-Amz-Date={timestamp}\
             &X-Amz-Expires={seconds}&X-Amz-SignedHeaders=host",
            uri.query().unwrap_or_default()
        );
        if let Some(token) = &self.session_token {
            query = format!("{query}&X-Amz-Security-Token={}", canonical::encode(token.expose().as_bytes()));
        }
        let query = QueryForm::Reencoded.apply(&query);
        let tail =
            canonical::tail(Request { method, uri, headers: &HeaderMap::new() }, "host", UNSIGNED_PAYLOAD);
        let signature = self.signature(&timestamp, &scope, [method.as_str(), uri.path(), &query], &tail);
        Ok(format!("{scheme}://{authority}{}?{query}&X-Amz-Signature={signature}", uri.path()))
    }

    fn scope(&self, now_ms: i64) -> Result<(String, Scope), Error> {
        let now = jiff::Timestamp::from_millisecond(now_ms)
            .map_err(|_| Error::Malformed("the time is out of range"))?;
        let date = now.strftime("%Y%m%d").to_string();
        let timestamp = format!("{date}T{}Z", now.strftime("%H%M%S"));
        Ok((timestamp, Scope { date, region: self.region.clone(), service: self.service.clone() }))
    }

    fn signature(
        &self,
        timestamp: &str,
        scope: &Scope,
        [method, path, query]: [&str; 3],
        tail: &[u8],
    ) -> String {
        let form = if self.service == "s3" { PathForm::Verbatim } else { PathForm::Doubled };
        let text = canonical::string_to_sign(timestamp, scope, [method, &form.apply(path), query], tail);
        hex::encode(SigningKey::derive(&self.secret_access_key, scope).sign(&text))
    }
}

fn value(text: &str) -> Result<HeaderValue, Error> {
    HeaderValue::from_str(text)
        .map_err(|_| Error::Malformed("a key, token or hash holds a control character"))
}

fn sensitive(text: &str) -> Result<HeaderValue, Error> {
    let mut value = value(text)?;
    value.set_sensitive(true);
    Ok(value)
}
