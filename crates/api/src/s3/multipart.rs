//! The operations of multipart uploads.

use auth::sigv4::Payload;
use axum::body::Body;
use catalog::files::{ByteRange, Completion, MAX_ENTRIES, NewUpload, PartTarget, Refusal, Upload};
use http::StatusCode;
use http::header::ETAG;
use http::response::Builder;
use uuid::Uuid;

use super::Response;
use super::body::Incoming;
use super::bucket::Encoding;
use super::error::{Result, S3Error};
use super::headers::{CHECKSUM_ALGORITHM, CHECKSUM_TYPE, checksum_header, checksum_type, parse_range, reply};
use super::request::Call;
use super::xml::{Xml, parse_completion};
use crate::reply::quoted;

pub(super) async fn create(call: &Call<'_>) -> Result<Response> {
    let composite = match call.header(CHECKSUM_TYPE) {
        None => None,
        Some("COMPOSITE") => Some(true),
        Some("FULL_OBJECT") => Some(false),
        Some(_) => return Err(S3Error::invalid(format!("{CHECKSUM_TYPE} must be COMPOSITE or FULL_OBJECT"))),
    };
    let new = NewUpload { headers: call.stored_headers()?, algorithm: call.algorithm()?, composite };
    let upload = call.catalog.files.create_upload(&call.caller, &call.file, new).await?;
    let mut reply = reply();
    if let Some(algorithm) = upload.algorithm {
        reply = reply.header(CHECKSUM_ALGORITHM, algorithm.name());
        reply = reply.header(CHECKSUM_TYPE, checksum_type(upload.composite));
    }
    let mut xml = about("InitiateMultipartUploadResult", call);
    xml.leaf("UploadId", upload.id.simple());
    with_headers(reply, xml)
}

pub(super) async fn put_part(call: &Call<'_>, body: &mut Incoming, payload: Payload) -> Result<Response> {
    let (expected, pieces) = body.open(call, payload)?;
    let sent = expected
        .checksum
        .as_ref()
        .map(|checksum| checksum.algorithm)
        .or(expected.algorithms.first().copied());
    let part = call.catalog.files.put_part(&call.caller, part_target(call)?, expected, pieces).await?;
    let mut reply = reply().header(ETAG, quoted(&part.etag));
    if let Some(checksum) = part.checksums.iter().find(|checksum| Some(checksum.algorithm) == sent) {
        reply = reply.header(checksum_header(checksum.algorithm), checksum.to_string());
    }
    Ok(reply.body(Body::empty())?)
}

pub(super) async fn copy_part(call: &Call<'_>) -> Result<Response> {
    let range = call.header("x-amz-copy-source-range").map(|text| {
        let span =
            parse_range(text).filter(|range| matches!(range, ByteRange::Span(_, last) if *last < u64::MAX));
        span.ok_or_else(|| S3Error::invalid("x-amz-copy-source-range must be bytes=first-last"))
    });
    let (source, range, target) = (call.copy_source()?, range.transpose()?, part_target(call)?);
    let part = call.catalog.files.copy_part(&call.caller, source, range, target).await?;
    let mut xml = Xml::new("CopyPartResult");
    xml.stamp(&part.etag, part.modified_at).checksums(&part.checksums);
    with_headers(reply(), xml)
}

pub(super) async fn complete(call: &Call<'_>, body: &mut Incoming, payload: Payload) -> Result<Response> {
    // Here a checksum header is about the object, and not about this request's body.
    let (checksum, size) = (call.checksum()?, call.header_number("x-amz-mp-object-size")?);
    let completion =
        Completion { parts: body.xml(call, payload, None, parse_completion).await?, checksum, size };
    let object = call
        .catalog
        .files
        .complete_upload(&call.caller, call.new_file(), upload_id(call)?, &completion)
        .await?;
    let mut xml = about("CompleteMultipartUploadResult", call);
    xml.leaf("Location", format_args!("/{}/{}", call.file.bucket, Encoding::URL.apply(&call.file.key)))
        .leaf("ETag", quoted(&object.etag))
        .checksums(&object.checksum)
        .optional("ChecksumType", object.checksum.map(|checksum| checksum_type(checksum.parts.is_some())));
    with_headers(reply(), xml)
}

pub(super) async fn abort(call: &Call<'_>) -> Result<Response> {
    call.catalog.files.abort_upload(&call.caller, &call.file, upload_id(call)?).await?;
    Ok(Builder::new().status(StatusCode::NO_CONTENT).body(Body::empty())?)
}

pub(super) async fn list_parts(call: &Call<'_>) -> Result<Response> {
    let after = call.number("part-number-marker")?.unwrap_or(0);
    let limit = call.number("max-parts")?.unwrap_or(MAX_ENTRIES);
    let (upload, parts, more) =
        call.catalog.files.list_parts(&call.caller, &call.file, upload_id(call)?, after, limit).await?;
    let mut xml = about("ListPartsResult", call);
    describe(&mut xml, &upload)
        .leaf("PartNumberMarker", after)
        .leaf("NextPartNumberMarker", parts.last().map_or(after, |last| last.number))
        .leaf("MaxParts", limit)
        .leaf("IsTruncated", more);
    for part in &parts {
        let named = part.checksums.iter().filter(|checksum| Some(checksum.algorithm) == upload.algorithm);
        xml.node("Part", |xml| {
            xml.leaf("PartNumber", part.number)
                .stamp(&part.etag, part.modified_at)
                .leaf("Size", part.size())
                .checksums(named)
        });
    }
    Ok(xml.into_response())
}

pub(super) async fn list(call: &Call<'_>) -> Result<Response> {
    if !call.text("delimiter").is_empty() {
        return Err(S3Error::not_implemented("Uploads cannot be listed with a delimiter"));
    }
    let (encoding, prefix, key_marker) = (Encoding::of(call)?, call.text("prefix"), call.text("key-marker"));
    let id_marker = call.text("upload-id-marker");
    let after = (key_marker.clone(), Uuid::try_parse(&id_marker).unwrap_or(Uuid::max()));
    let limit = call.number("max-uploads")?.unwrap_or(MAX_ENTRIES);
    let (uploads, more) = call
        .catalog
        .files
        .list_uploads(&call.caller, &call.file.bucket, prefix.clone(), after, limit)
        .await?;
    let mut xml = Xml::new("ListMultipartUploadsResult");
    xml.leaf("Bucket", &call.file.bucket)
        .leaf("Prefix", encoding.apply(&prefix))
        .leaf("KeyMarker", encoding.apply(&key_marker))
        .leaf("UploadIdMarker", id_marker)
        .optional("NextKeyMarker", uploads.last().map(|last| encoding.apply(&last.key)))
        .optional("NextUploadIdMarker", uploads.last().map(|last| last.id.simple()))
        .optional("EncodingType", encoding.0)
        .leaf("MaxUploads", limit)
        .leaf("IsTruncated", more);
    for upload in &uploads {
        xml.node("Upload", |xml| {
            describe(xml.leaf("Key", encoding.apply(&upload.key)), upload)
                .time("Initiated", upload.created_at)
        });
    }
    Ok(xml.into_response())
}

fn upload_id(call: &Call) -> Result<Uuid> {
    Uuid::try_parse(&call.text("uploadId")).map_err(|_| Refusal::NoSuchUpload.into())
}

fn part_target(call: &Call) -> Result<PartTarget> {
    let number = call.number("partNumber")?.ok_or_else(|| S3Error::invalid("partNumber is missing"))?;
    Ok(PartTarget { file: call.file.clone(), upload: upload_id(call)?, number })
}

/// Starts a document about the request's key.
fn about(root: &'static str, call: &Call) -> Xml {
    let mut xml = Xml::new(root);
    xml.leaf("Bucket", &call.file.bucket).leaf("Key", &call.file.key);
    xml
}

fn describe<'a>(xml: &'a mut Xml, upload: &Upload) -> &'a mut Xml {
    xml.leaf("UploadId", upload.id.simple())
        .leaf("StorageClass", "STANDARD")
        .optional("ChecksumAlgorithm", upload.algorithm.map(|algorithm| algorithm.name()))
        .optional("ChecksumType", upload.algorithm.map(|_| checksum_type(upload.composite)))
}

fn with_headers(reply: Builder, xml: Xml) -> Result<Response> {
    let mut response = xml.into_response();
    response.headers_mut().extend(reply.body(())?.into_parts().0.headers);
    Ok(response)
}
