//! GetObject, HeadObject, GetObjectTagging, PutObject, CopyObject and DeleteObject.

use auth::sigv4::Payload;
use axum::body::Body;
use catalog::files::{ByteRange, ByteStream, Deletion, Download, Selection};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, LAST_MODIFIED};
use http::response::Builder;
use http::{HeaderValue, Method, StatusCode};

use super::Response;
use super::body::Incoming;
use super::error::{Result, S3Error};
use super::headers::{STORED, last_modified, parse_range, reply_about};
use super::request::Call;
use super::xml::Xml;

pub(super) async fn get(call: &Call<'_>) -> Result<Response> {
    let part = call.number("partNumber")?.map(ByteRange::Part);
    if part.is_some() && call.header("range").is_some() {
        return Err(S3Error::invalid("A request cannot have both a Range and a partNumber"));
    }
    let selection = Selection {
        conditions: call.conditions(),
        range: part.or_else(|| call.header("range").and_then(parse_range)),
        if_range: call.header("if-range").map(String::from),
    };
    let Download { object, range, bytes } = if call.method == Method::HEAD {
        Box::pin(call.catalog.files.read_file(&call.caller, &call.file, &selection)).await?
    } else {
        call.catalog.files.download_file(&call.caller, &call.file, &selection).await?
    };
    // A client would compare the checksum with whatever bytes it gets.
    let checksum = match part {
        _ if bytes.is_none() || call.header("x-amz-checksum-mode") != Some("ENABLED") => None,
        Some(ByteRange::Part(number)) => object.checksum_of_part(number),
        _ => object.checksum.clone().filter(|_| range.is_none()),
    };
    let mut reply = reply_about(&object, checksum.as_ref()).header(LAST_MODIFIED, last_modified(&object));
    let Some(bytes) = bytes else { return Ok(reply.status(StatusCode::NOT_MODIFIED).body(Body::empty())?) };

    if part.is_some() {
        reply = reply.header("x-amz-mp-parts-count", object.parts().len());
    }
    let mut stored = object.headers.0;
    stored.extend(call.overrides().filter(|(name, _)| STORED.contains(&name.as_str())));
    if !stored.contains_key(CONTENT_TYPE.as_str()) {
        reply = reply.header(CONTENT_TYPE, const { HeaderValue::from_static("binary/octet-stream") });
    }
    reply = stored.into_iter().fold(reply, |reply, (name, value)| reply.header(name, value.as_bytes()));
    let length = range.as_ref().map_or(object.size, |range| range.end - range.start);
    if let Some(range) = range {
        let content_range = format!("bytes {}-{}/{}", range.start, range.end - 1, object.size);
        reply = reply.status(StatusCode::PARTIAL_CONTENT).header(CONTENT_RANGE, content_range);
    }
    let body = if call.method == Method::HEAD { Body::empty() } else { start(bytes, length).await? };
    Ok(reply
        .header(ACCEPT_RANGES, const { HeaderValue::from_static("bytes") })
        .header(CONTENT_LENGTH, length)
        .body(body)?)
}

/// Reads the first bytes before the status is sent, so that a missing or damaged blob usually gives an
/// error document. Damage further on can only end the connection short of the length.
async fn start(mut bytes: ByteStream, length: u64) -> Result<Body> {
    let first = bytes.try_next().await?.unwrap_or_default();
    if first.len() as u64 == length {
        return Ok(first.into());
    }
    let rest = bytes.inspect_err(|error| tracing::error!(%error, "a download was cut short"));
    Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
}

/// A file has no tags, since writing any is refused. The AWS CLI asks before it copies a large one.
pub(super) async fn tags(call: &Call<'_>) -> Result<Response> {
    call.catalog.files.read_file(&call.caller, &call.file, &Selection::default()).await?;
    let mut xml = Xml::new("Tagging");
    xml.leaf("TagSet", "");
    Ok(xml.into_response())
}

pub(super) async fn put(call: &Call<'_>, body: &mut Incoming, payload: Payload) -> Result<Response> {
    let headers = call.stored_headers()?;
    let (expected, pieces) = body.open(call, payload)?;
    let object =
        call.catalog.files.put_file(&call.caller, call.new_file(), headers, &expected, pieces).await?;
    Ok(reply_about(&object, object.checksum.as_ref()).body(Body::empty())?)
}

pub(super) async fn copy(call: &Call<'_>) -> Result<Response> {
    let headers = match call.header("x-amz-metadata-directive") {
        None | Some("COPY") => None,
        Some("REPLACE") => Some(call.stored_headers()?),
        Some(_) => return Err(S3Error::invalid("x-amz-metadata-directive must be COPY or REPLACE")),
    };
    let (source, algorithm) = (call.copy_source()?, call.algorithm()?);
    let changes = headers.is_some()
        || algorithm.is_some()
        || ["x-amz-storage-class", "x-amz-server-side-encryption"].iter().any(|it| call.header(it).is_some());
    if !changes && (&source.name.bucket, &source.name.key) == (&call.file.bucket, &call.file.key) {
        let message = "A copy of a file onto itself must change its metadata or its checksum";
        return Err(S3Error::new(400, "InvalidRequest", message));
    }
    let object =
        call.catalog.files.copy_file(&call.caller, source, call.new_file(), headers, algorithm).await?;
    let mut xml = Xml::new("CopyObjectResult");
    xml.stamp(&object.etag, object.modified_at).checksums(&object.checksum);
    Ok(xml.into_response())
}

pub(super) async fn delete(call: &Call<'_>) -> Result<Response> {
    let deletion = Deletion { key: call.file.key.clone(), if_match: call.conditions().if_match };
    let outcomes =
        call.catalog.files.delete_files(&call.caller, &call.file.bucket, [deletion].into()).await?;
    outcomes.into_iter().collect::<catalog::Result<()>>()?;
    Ok(Builder::new().status(StatusCode::NO_CONTENT).body(Body::empty())?)
}
