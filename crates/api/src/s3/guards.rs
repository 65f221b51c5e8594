//! Refuses what a table's bucket does not do, so that no client believes that it was done.

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method};

use super::error::{Result, S3Error};
use super::headers::{CONDITIONS, COPY_CONDITIONS};
use super::request::Call;

const ONE_KEY: &str = "every file is encrypted under the server's own key (AES256)";
const TABLE_POLICY: &str = "access is granted on the table";

/// The start of a header's name, the values that ask for nothing special, and why others are refused.
const HEADERS: [(&str, &[&str], &str); 12] = [
    ("x-amz-server-side-encryption-", &["false"], ONE_KEY),
    ("x-amz-server-side-encryption", &["AES256"], ONE_KEY),
    ("x-amz-copy-source-server-side-encryption", &[], ONE_KEY),
    ("x-amz-acl", &["private", "bucket-owner-full-control"], TABLE_POLICY),
    ("x-amz-grant-", &[], TABLE_POLICY),
    ("x-amz-object-lock-", &[], "files have no locks; live ones are protected without"),
    ("x-amz-storage-class", &["STANDARD"], "there is one storage class"),
    ("x-amz-tagging", &["", "COPY", "REPLACE"], "files have no tags"),
    ("x-amz-write-offset-bytes", &[], "files cannot be appended to"),
    ("x-amz-if-match-", &[], "a condition can name an ETag, but no size or time"),
    ("x-amz-website-redirect-location", &[], "files are not served as a website"),
    ("content-range", &[], "a file is written whole, or in the parts of an upload"),
];

/// Checks what any operation may carry.
pub(super) fn check(call: &Call) -> Result<()> {
    if call.file.bucket.is_empty() {
        return Err(S3Error::not_implemented(
            "Buckets are not listed: each table has one, which the catalog gives as the table's location",
        ));
    }
    for (name, value) in &call.headers {
        let rule = HEADERS.iter().find(|(start, ..)| name.as_str().starts_with(start));
        if let Some((_, _, reason)) = rule.filter(|(_, allowed, _)| !allowed.iter().any(|text| value == text))
        {
            return Err(S3Error::invalid(format!("This value of {name} is not supported: {reason}")));
        }
    }
    if !matches!(call.method, Method::GET | Method::HEAD) {
        check_conditions(call)?;
    }
    call.param("versionId").map_or(Ok(()), check_version)
}

/// HTTP lets a server ignore a condition that it cannot use, but that would change a file that was meant to stay.
fn check_conditions(call: &Call) -> Result<()> {
    let enforced: &[&str] = match (&call.method, call.subresource()) {
        (&Method::PUT, None) | (&Method::POST, Some("uploadId")) => {
            &["if-match", "if-none-match", "if-unmodified-since"]
        }
        (&Method::DELETE, None) => &["if-match"],
        _ => &[],
    };
    let mut given = CONDITIONS.into_iter().filter(|name| call.headers.contains_key(*name));
    if let Some(name) = given.find(|name| !enforced.contains(name)) {
        return Err(S3Error::invalid(format!("The condition {name} is not supported on this operation")));
    }
    let mut times =
        [CONDITIONS, COPY_CONDITIONS].into_iter().flatten().filter(|name| name.ends_with("-since"));
    match times.find(|name| call.headers.contains_key(*name) && call.time(name).is_none()) {
        Some(name) => {
            Err(S3Error::invalid(format!("{name} must be a date such as Mon, 02 Mar 2026 09:30:00 GMT")))
        }
        None => Ok(()),
    }
}

/// Checks the accounts that the request expects its buckets to belong to.
pub(super) async fn check_owners(call: &Call<'_>) -> Result<()> {
    let expected = |name| call.headers.get(name).map(|it| it.to_str().unwrap_or_default());
    if let Some(account) = expected("x-amz-expected-bucket-owner") {
        Box::pin(call.catalog.files.check_owner(&call.caller, &call.file.bucket, account)).await?;
    }
    if let Some(account) = expected("x-amz-source-expected-bucket-owner") {
        let source = call.copy_source()?.name;
        Box::pin(call.catalog.files.check_owner(&call.caller, &source.bucket, account)).await?;
    }
    Ok(())
}

/// A browser's form carries its signature in its body, so it must be told apart before it is taken for unsigned.
pub(super) fn check_not_form(request: &Parts) -> Result<()> {
    let is_form = |kind: &HeaderValue| kind.as_bytes().starts_with(b"multipart/form-data");
    let is_signed = || request.headers.contains_key(AUTHORIZATION) || request.uri.query().is_some();
    if request.method == Method::POST
        && request.headers.get(CONTENT_TYPE).is_some_and(is_form)
        && !is_signed()
    {
        return Err(S3Error::not_implemented(
            "Uploads by a POST form are not supported: presign a PUT instead",
        ));
    }
    Ok(())
}

/// `null` is S3's name for the one version in a bucket without versioning.
pub(super) fn check_version(id: &str) -> Result<()> {
    if id == "null" {
        Ok(())
    } else {
        Err(S3Error::invalid("Files have no versions, so no version id is valid"))
    }
}

/// The error for a request that is none of the operations.
pub(super) fn unsupported(call: &Call) -> S3Error {
    let changes_bucket = call.file.key.is_empty() && matches!(call.method, Method::PUT | Method::DELETE);
    let not_allowed = |message| S3Error::new(405, "MethodNotAllowed", message);
    match call.subresource() {
        None if changes_bucket => {
            not_allowed("A bucket comes and goes with its table: create or drop the table instead".into())
        }
        Some(name) if changes_bucket => not_allowed(format!(
            "A table's bucket is managed by the catalog, so its {name} cannot be changed"
        )),
        Some(name) => S3Error::not_implemented(format!("{} ?{name} is not supported", call.method)),
        None => not_allowed(format!("{} is not allowed on this resource", call.method)),
    }
}
