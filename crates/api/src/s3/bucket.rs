//! HeadBucket, GetBucketLocation, ListObjects in both versions, and DeleteObjects.

use std::borrow::Cow;
use std::sync::Arc;

use auth::sigv4::Payload;
use axum::body::Body;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use catalog::files::{Deletion, Entry, ListQuery, MAX_ENTRIES};
use http::response::Builder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Response;
use super::body::Incoming;
use super::error::{Result, S3Error};
use super::request::Call;
use super::xml::{Xml, parse_deletions};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// How a listing writes keys: `Some("url")`, or `None` for as they are.
#[derive(Clone, Copy)]
pub(super) struct Encoding(pub(super) Option<&'static str>);

impl Encoding {
    pub(super) const URL: Self = Self(Some("url"));

    pub(super) fn of(call: &Call) -> Result<Self> {
        match call.param("encoding-type") {
            None | Some("") => Ok(Self(None)),
            Some("url") => Ok(Self::URL),
            Some(_) => Err(S3Error::invalid("encoding-type must be url")),
        }
    }

    pub(super) fn apply(self, key: &str) -> Cow<'_, str> {
        if self.0.is_some() { utf8_percent_encode(key, ESCAPED).into() } else { key.into() }
    }
}

pub(super) async fn head(call: &Call<'_>) -> Result<Response> {
    let table = call.catalog.files.bucket_table(&call.caller, &call.file.bucket).await?;
    Ok(Builder::new().header("x-amz-bucket-region", table.bucket.region).body(Body::empty())?)
}

pub(super) async fn location(call: &Call<'_>) -> Result<Response> {
    let region = call.catalog.files.bucket_table(&call.caller, &call.file.bucket).await?.bucket.region;
    let mut xml = Xml::new("LocationConstraint");
    // S3 writes its first region as no constraint.
    xml.text(if region == "us-east-1" { "" } else { &region });
    Ok(xml.into_response())
}

pub(super) async fn list(call: &Call<'_>) -> Result<Response> {
    let (v2, encoding) = (call.param("list-type") == Some("2"), Encoding::of(call)?);
    let token = call.param("continuation-token");
    let after = match token.filter(|token| !token.is_empty()) {
        Some(token) => decode_token(token)?,
        None => call.text(if v2 { "start-after" } else { "marker" }),
    };
    let limit = call.number("max-keys")?.unwrap_or(MAX_ENTRIES);
    let query = ListQuery { prefix: call.text("prefix"), delimiter: call.text("delimiter"), after, limit };
    let page = call.catalog.files.list_files(&call.caller, &call.file.bucket, query.clone()).await?;
    let next = page.entries.last().filter(|_| page.truncated).map(|last| last.name.as_str());

    let mut xml = Xml::new("ListBucketResult");
    xml.leaf("Name", &call.file.bucket)
        .leaf("Prefix", encoding.apply(&query.prefix))
        .optional("Delimiter", Some(encoding.apply(&query.delimiter)).filter(|text| !text.is_empty()))
        .leaf("MaxKeys", limit)
        .optional("EncodingType", encoding.0)
        .leaf("IsTruncated", page.truncated);
    if v2 {
        xml.leaf("KeyCount", page.entries.len())
            .optional("StartAfter", call.param("start-after").map(|key| encoding.apply(key)))
            .optional("ContinuationToken", token)
            .optional("NextContinuationToken", next.map(|key| URL_SAFE_NO_PAD.encode(key)));
    } else {
        xml.leaf("Marker", encoding.apply(&query.after))
            .optional("NextMarker", next.map(|key| encoding.apply(key)));
    }
    write_entries(&mut xml, &page.entries, encoding);
    Ok(xml.into_response())
}

/// Elements of one name stay together, which some clients' parsers need.
fn write_entries(xml: &mut Xml, entries: &[Entry], encoding: Encoding) {
    for (key, object) in entries.iter().filter_map(|entry| Some((&entry.name, entry.object.as_ref()?))) {
        xml.node("Contents", |xml| {
            xml.leaf("Key", encoding.apply(key))
                .stamp(&object.etag, object.modified_at)
                .leaf("Size", object.size)
                .leaf("StorageClass", "STANDARD")
        });
    }
    for prefix in entries.iter().filter(|entry| entry.object.is_none()) {
        xml.node("CommonPrefixes", |xml| xml.leaf("Prefix", encoding.apply(&prefix.name)));
    }
}

fn decode_token(token: &str) -> Result<String> {
    let key = URL_SAFE_NO_PAD.decode(token).ok().and_then(|key| String::from_utf8(key).ok());
    key.ok_or_else(|| S3Error::invalid("The continuation token is not one that a listing gave"))
}

pub(super) async fn delete_objects(
    call: &Call<'_>,
    body: &mut Incoming,
    payload: Payload,
) -> Result<Response> {
    let (deletions, quiet) = body.xml(call, payload, call.checksum()?, parse_deletions).await?;
    let deletions: Arc<[Deletion]> = deletions.into();
    let outcomes =
        call.catalog.files.delete_files(&call.caller, &call.file.bucket, deletions.clone()).await?;
    let mut xml = Xml::new("DeleteResult");
    let mut failures = Vec::new();
    for (Deletion { key, .. }, outcome) in deletions.iter().zip(outcomes) {
        match outcome {
            Ok(()) if quiet => {}
            Ok(()) => _ = xml.node("Deleted", |xml| xml.leaf("Key", key)),
            Err(error) => failures.push((key, S3Error::from(error))),
        }
    }
    for (key, error) in failures {
        xml.node("Error", |xml| xml.leaf("Key", key).leaf("Code", error.code).leaf("Message", error.message));
    }
    Ok(xml.into_response())
}
