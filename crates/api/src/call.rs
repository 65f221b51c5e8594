//! A request to one of the JSON APIs: authenticated, admitted and read.

use std::borrow::Cow;

use auth::sigv4::sha256;
use axum::extract::Request;
use bytes::Bytes;
use catalog::{Caller, Catalog, Error, Result};
use formats::{Format, Payload};
use http::header::USER_AGENT;
use http::request::Parts;
use serde::de::DeserializeOwned;

use crate::authenticate;
use crate::intake::{Intake, MAX_VALUES};

/// A body larger than this is parsed off the I/O threads.
const QUICK_BYTES: usize = 256 << 10;

pub(crate) struct Call {
    pub parts: Parts,
    pub caller: Caller,
    /// An error if there was no room for the body, which was then only hashed.
    body: Result<Bytes>,
    body_sha256: [u8; 32],
    values: u64,
}

impl Call {
    /// Checks the key, then admits and reads the body, then checks the signature over it.
    pub(crate) async fn receive(catalog: &Catalog, request: Request) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let pending = authenticate::begin(catalog, &parts).await?;
        let intake = Intake::of(catalog, pending.holder(&parts), body).await?;
        let (body_sha256, values) = (intake.sha256(), intake.values);
        let caller = pending.finish(&parts, &body_sha256)?;
        let body = intake.into_bytes(&caller).await;
        Ok(Self { parts, caller, body, body_sha256, values })
    }

    /// The call as a request for a change.
    pub(crate) fn request(&self) -> Result<catalog::Request> {
        let key = self.parts.headers.get("idempotency-key").map(|value| value.as_bytes());
        catalog::Request::new(self.caller.clone(), key, &self.content())
    }

    /// The same for an API of AWS. Its SDKs mark all tries of one call with one id, which serves as the key
    /// if there is no other.
    pub(crate) fn sdk_request(&self) -> Result<catalog::Request> {
        let id = self.parts.headers.get("amz-sdk-invocation-id");
        let Some(id) = id.filter(|_| !self.parts.headers.contains_key("idempotency-key")) else {
            return self.request();
        };
        let content = self.content();
        // Nothing obliges a client to keep an id to one request, so the key covers the content too.
        let key = sha256(&[id.as_bytes(), &content.join(&b'\n')].join(&b'\n'));
        catalog::Request::new(self.caller.clone(), Some(&key), &content)
    }

    fn content(&self) -> [&[u8]; 4] {
        let Parts { method, uri, headers, .. } = &self.parts;
        let target = uri.path_and_query().map_or("", |target| target.as_str());
        let operation = headers.get("x-amz-target").map_or(&b""[..], |value| value.as_bytes());
        [method.as_str().as_bytes(), operation, target.as_bytes(), &self.body_sha256]
    }

    /// Why the body was not kept, if it was not.
    pub(crate) fn shed(&self) -> Option<Error> {
        self.body.as_ref().err().cloned()
    }

    pub(crate) fn body(&self) -> Result<Bytes> {
        self.body.clone()
    }

    /// The body as rows.
    pub(crate) fn payload(&self, format: Format) -> Result<Payload> {
        let is_gzipped = match self.header_items("content-encoding").collect::<Vec<_>>()[..] {
            [] | ["identity"] => false,
            [coding] if coding.eq_ignore_ascii_case("gzip") => true,
            _ => return Err(Error::Invalid("The only Content-Encoding of rows is gzip".into())),
        };
        Ok(Payload { format, body: self.body()?, is_gzipped })
    }

    pub(crate) async fn json<T: DeserializeOwned + Send + 'static>(&self) -> Result<T> {
        if self.values > MAX_VALUES {
            return Err(Error::TooLarge(format!(
                "The request body is over the limit of {MAX_VALUES} values, counted by its commas and opening brackets"
            )));
        }
        let body = self.body()?;
        let quick = body.len() <= QUICK_BYTES;
        let parse = move || serde_json::from_slice(&body);
        let parsed = if quick { parse() } else { tokio::task::spawn_blocking(parse).await? };
        parsed.map_err(|error| Error::Invalid(format!("Invalid request body: {error}")))
    }

    /// The first value of a query parameter.
    pub(crate) fn query(&self, name: &str) -> Option<Cow<'_, str>> {
        self.query_all(name).next()
    }

    /// Every value of a query parameter.
    pub(crate) fn query_all<'a>(&'a self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        let pairs = form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes());
        pairs.filter(move |(key, _)| key == name).map(|(_, value)| value)
    }

    /// A query parameter that is true or false, in any case: Python clients capitalise it.
    pub(crate) fn flag(&self, name: &str) -> Result<bool> {
        let Some(text) = self.query(name) else { return Ok(false) };
        let invalid = |_| Error::Invalid(format!("{name} must be true or false, not {text:?}"));
        text.to_ascii_lowercase().parse().map_err(invalid)
    }

    /// Empty if the client gives none.
    pub(crate) fn user_agent(&self) -> &str {
        self.parts.headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default()
    }

    /// The items of a header that holds a list.
    pub(crate) fn header_items(&self, name: &str) -> impl Iterator<Item = &str> {
        let lines = self.parts.headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(',')).map(str::trim)
    }
}
