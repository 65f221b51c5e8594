//! GetObjectAttributes.

use catalog::files::{MAX_ENTRIES, Object, Selection};
use http::header::LAST_MODIFIED;
use http::{HeaderValue, StatusCode};

use super::Response;
use super::error::{Result, S3Error};
use super::headers::{checksum_type, last_modified};
use super::request::Call;
use super::xml::Xml;

const WANTED: &str = "x-amz-object-attributes";

pub(super) async fn get(call: &Call<'_>) -> Result<Response> {
    let selection = Selection { conditions: call.conditions(), ..Selection::default() };
    let found = call.catalog.files.read_file(&call.caller, &call.file, &selection).await?;
    let (object, mut xml) = (&found.object, Xml::new("GetObjectAttributesResponse"));
    if found.bytes.is_none() {
        return Ok(http::Response::builder().status(StatusCode::NOT_MODIFIED).body(Default::default())?);
    }
    let lines = Vec::from_iter(call.headers.get_all(WANTED).iter().filter_map(|line| line.to_str().ok()));
    for name in lines.join(",").split(',').map(str::trim) {
        match (name, &object.checksum) {
            ("ETag", _) => xml.leaf(name, &object.etag),
            ("ObjectSize", _) => xml.leaf(name, object.size),
            ("StorageClass", _) => xml.leaf(name, "STANDARD"),
            ("ObjectParts", _) => parts(call, object, &mut xml)?,
            ("Checksum", None) => &mut xml,
            ("Checksum", Some(checksum)) => xml.node(name, |xml| {
                xml.checksums([checksum]).leaf("ChecksumType", checksum_type(checksum.parts.is_some()))
            }),
            _ => {
                return Err(S3Error::invalid(format!(
                    "{WANTED} must list some of ETag, Checksum, ObjectParts, StorageClass and ObjectSize"
                )));
            }
        };
    }
    let mut response = xml.into_response();
    response
        .headers_mut()
        .extend(HeaderValue::try_from(last_modified(object)).ok().map(|it| (LAST_MODIFIED, it)));
    Ok(response)
}

/// Only an object that came by a multipart upload has parts, which its ETag shows.
fn parts<'x>(call: &Call, object: &Object, xml: &'x mut Xml) -> Result<&'x mut Xml> {
    if !object.etag.contains('-') {
        return Ok(xml);
    }
    let all = object.parts();
    let within = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    let after = call.header_number("x-amz-part-number-marker")?.map_or(0, within).min(all.len());
    let limit = call.header_number("x-amz-max-parts")?.map_or(usize::MAX, within).min(MAX_ENTRIES);
    let last = all.len().min(after + limit);
    Ok(xml.node("ObjectParts", |xml| {
        xml.leaf("PartsCount", all.len())
            .leaf("PartNumberMarker", after)
            .leaf("NextPartNumberMarker", last)
            .leaf("MaxParts", limit)
            .leaf("IsTruncated", last < all.len());
        (after + 1..).zip(&all[after..last]).fold(xml, |xml, (number, bytes)| {
            xml.node("Part", |xml| {
                xml.leaf("PartNumber", number)
                    .leaf("Size", bytes.end - bytes.start)
                    .checksums(&object.checksum_of_part(number))
            })
        })
    }))
}
