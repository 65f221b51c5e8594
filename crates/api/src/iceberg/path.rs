//! Paths: split first, then decode each segment once.

use std::borrow::Cow;

use catalog::{BucketName, Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// What can follow `/v1/` when the prefix is left out.
const ROOTS: [&str; 6] = ["config", "namespaces", "table-ids", "tables", "transactions", "views"];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The decoded segments of a path. Java's client writes a space as `+`.
pub(crate) fn segments(path: &str) -> Result<Vec<Cow<'_, str>>> {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.strip_suffix('/').unwrap_or(path).split('/').map(decode).collect()
}

fn decode(segment: &str) -> Result<Cow<'_, str>> {
    let decoded = if !segment.bytes().any(|byte| matches!(byte, b'%' | b'+')) {
        Ok(segment.into())
    } else if segment.contains('+') {
        percent_decode_str(&segment.replace('+', " ")).decode_utf8().map(|text| text.into_owned().into())
    } else {
        percent_decode_str(segment).decode_utf8()
    };
    decoded.map_err(|_| Error::Invalid(format!("The path segment {segment} is not UTF-8")))
}

/// The bucket that the prefix names, and the route after it, which is empty if the path is not under `v1`.
pub(super) fn split<'a>(segments: &'a [Cow<str>]) -> (BucketName, Vec<&'a str>) {
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    match segments.as_slice() {
        ["v1", first, ..] if ROOTS.contains(first) => {
            (BucketName::default(), segments.split_at(1).1.to_vec())
        }
        // An ARN whose slash the client did not encode.
        ["v1", arn, name, route @ ..] if arn.starts_with("arn:") && arn.ends_with(":bucket") => {
            (BucketName::parse(&format!("{arn}/{name}")), route.to_vec())
        }
        ["v1", prefix, route @ ..] => (BucketName::parse(prefix), route.to_vec()),
        _ => (BucketName::default(), Vec::new()),
    }
}

/// Whether a route has the form of `pattern`, in which `*` or `{name}` stands for any one segment.
pub(crate) fn fits(pattern: &str, route: &[&str]) -> bool {
    pattern.split('/').count() == route.len()
        && pattern
            .split('/')
            .zip(route)
            .all(|(wanted, given)| wanted.starts_with(['*', '{']) || wanted == *given)
}

/// The prefix that [`split`] reads as `bucket`.
pub(crate) fn prefix(bucket: &BucketName) -> String {
    let BucketName { account, region, name } = bucket;
    let text = if account.is_none() && region.is_none() && !ROOTS.contains(&name.as_str()) {
        name.clone()
    } else {
        let [region, account] = [region, account].map(|part| part.as_deref().unwrap_or_default());
        format!("arn:aws:s3tables:{region}:{account}:bucket/{name}")
    };
    encoded(&text)
}

/// `text` as one segment of a path, or one value of a query.
pub(crate) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bucket_is_found_again_from_its_prefix() {
        for warehouse in ["lake", "tables", "arn:aws:s3tables:eu-west-1:111122223333:bucket/lake"] {
            let bucket = BucketName::parse(warehouse);
            let path = format!("/v1/{}/namespaces/a+b%2Fc%2B", prefix(&bucket));
            assert_eq!(split(&segments(&path).unwrap()), (bucket, vec!["namespaces", "a b/c+"]));
        }
    }
}
