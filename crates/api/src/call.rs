//! A request to one of the JSON APIs: authenticated, admitted and read.

use std::borrow::Cow;

use auth::sigv4::sha256;
use aws_lc_rs::digest::{Context, SHA256};
use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use catalog::{Caller, Catalog, Error, Permit, Result};
use http::request::Parts;
use http_body::Body as _;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use crate::authenticate;

const MAX_BODY_BYTES: u64 = 64 << 20;
/// A body this small costs no more than its connection's buffers, and needs no admission.
const FREE_BYTES: u64 = 64 << 10;
/// A body larger than this is parsed off the I/O threads.
const QUICK_BYTES: usize = 256 << 10;

pub(crate) struct Call {
    pub parts: Parts,
    pub caller: Caller,
    /// An error if there was no room for the body, which was then only hashed.
    body: Result<Bytes>,
    body_sha256: [u8; 32],
}

impl Call {
    /// Checks the key, then admits and reads the body, then checks the signature over it.
    pub(crate) async fn receive(catalog: &Catalog, request: Request) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let pending = authenticate::begin(catalog, &parts).await?;
        let mut intake =
            Intake { catalog, hash: Context::new(&SHA256), size: 0, kept: Ok((Vec::new(), None)) };
        if !body.is_end_stream() {
            intake.read(body).await?;
        }
        let body_sha256 = intake.hash.finish().as_ref().first_chunk().copied().unwrap_or_default();
        let body = intake.kept.map(|(bytes, permit)| match permit {
            Some(permit) => permit.attach(bytes.into()),
            None => bytes.into(),
        });
        Ok(Self { caller: pending.finish(&parts, &body_sha256)?, parts, body, body_sha256 })
    }

    /// The call as a request for a change.
    pub(crate) fn request(&self) -> Result<catalog::Request> {
        let key = self.parts.headers.get("idempotency-key").map(|value| value.as_bytes());
        catalog::Request::new(self.caller.clone(), key, &self.content())
    }

    /// The same for an API of AWS. Its SDKs mark all tries of one call with one id, which serves as the key.
    pub(crate) fn sdk_request(&self) -> Result<catalog::Request> {
        let Some(id) = self.parts.headers.get("amz-sdk-invocation-id") else { return self.request() };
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

    pub(crate) async fn json<T: DeserializeOwned + Send + 'static>(&self) -> Result<T> {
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

    /// The items of a header that holds a list.
    pub(crate) fn header_items(&self, name: &str) -> impl Iterator<Item = &str> {
        let lines = self.parts.headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(',')).map(str::trim)
    }
}

/// A body on its way in.
struct Intake<'a> {
    catalog: &'a Catalog,
    hash: Context,
    size: u64,
    kept: Result<(Vec<u8>, Option<Permit>)>,
}

impl Intake<'_> {
    /// A body that finds no room is still read to its end, since its hash may show that it is a resend.
    async fn read(&mut self, mut body: Body) -> Result<()> {
        let declared = body.size_hint().exact();
        self.make_room(declared.unwrap_or_default(), declared).await?;
        let timeout = self.catalog.settings().body_timeout;
        let receive = async {
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| Error::Invalid("The request body was cut short".into()))?;
                let Some(data) = frame.data_ref() else { continue };
                self.size += data.len() as u64;
                self.make_room(self.size, declared).await?;
                self.hash.update(data);
                if let Ok((bytes, _)) = &mut self.kept {
                    bytes.extend_from_slice(data);
                }
            }
            Ok(())
        };
        let late = |_| Error::Invalid(format!("The request body did not arrive within {timeout:?}"));
        tokio::time::timeout(timeout, receive).await.map_err(late)?
    }

    async fn make_room(&mut self, size: u64, declared: Option<u64>) -> Result<()> {
        if size > MAX_BODY_BYTES {
            return Err(Error::TooLarge(format!(
                "The request body is over the limit of {MAX_BODY_BYTES} bytes"
            )));
        }
        let Ok((bytes, permit @ None)) = &mut self.kept else { return Ok(()) };
        if size > FREE_BYTES {
            match self.catalog.admit_body(declared.unwrap_or(MAX_BODY_BYTES)).await {
                Ok(granted) => {
                    bytes.reserve(usize::try_from(size).unwrap_or_default());
                    *permit = Some(granted);
                }
                Err(refusal) => self.kept = Err(refusal),
            }
        }
        Ok(())
    }
}
