//! The commands that move tables, and what they share.

pub mod export;
pub mod import;
pub mod rewrite_path;

use anyhow::{Result, anyhow, ensure};
use rewrite::{Progress, Sent};

use crate::meter::Meter;

/// Where `AWS_*` is taken by Floeberg itself, the same names with this before them reach another store.
const REMOTE: &str = "REMOTE_";

/// The variables for `urls` that a user gives: all of `REMOTE_AWS_*`, or else all of `AWS_*`. They are never mixed, so
/// that one store's key is not sent to the other. An S3 URL that is malformed, or has no credentials, is refused.
pub fn remote_variables(urls: &[impl AsRef<str>]) -> Result<Vec<(String, String)>> {
    let (own, remote) = (aws_variables(""), aws_variables(REMOTE));
    let shared = |(name, _): &(String, String)| remote.is_empty() || name == blob::NO_METADATA_SERVICE;
    let variables: Vec<_> = own.into_iter().filter(shared).chain(remote.clone()).collect();
    for url in urls.iter().map(AsRef::as_ref) {
        if let Some(scheme @ ("s3" | "s3a" | "s3n")) = backup::scheme(url) {
            let bucket: Vec<_> = url[scheme.len()..].split('/').take(3).collect();
            let connected = blob::connect_s3(&format!("s3{}", bucket.join("/")), variables.clone());
            connected.map_err(|cause| anyhow!("cannot use {url}: {cause}"))?;
        }
    }
    Ok(variables)
}

fn aws_variables(prefix: &str) -> Vec<(String, String)> {
    let all = std::env::vars_os().filter_map(|(name, value)| {
        Some((name.to_str()?.strip_prefix(prefix)?.to_owned(), value.into_string().ok()?))
    });
    all.filter(|(name, _)| name.starts_with("AWS_")).collect()
}

/// Refuses to look for another store's bucket on the server, which has only those of its tables.
pub fn check_reachable(url: &str) -> Result<()> {
    let bucket =
        ["s3://", "s3a://", "s3n://"].iter().find_map(|scheme| url.strip_prefix(scheme)?.split('/').next());
    let is_foreign = bucket.is_some_and(|bucket| catalog::Table::id_of_s3_bucket(bucket).is_none());
    ensure!(
        !is_foreign || !aws_variables(REMOTE).is_empty() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some(),
        "the AWS_* variables lead to Floeberg, and not to {url}: set {REMOTE}AWS_ACCESS_KEY_ID, \
         {REMOTE}AWS_SECRET_ACCESS_KEY, and {REMOTE}AWS_REGION or {REMOTE}AWS_ENDPOINT_URL"
    );
    Ok(())
}

/// Runs work that blocks, and shows its progress.
fn with_progress<T>(work: impl FnOnce(Progress<'_>) -> Result<T>) -> Result<T> {
    let meter = Meter::new();
    tokio::task::block_in_place(|| work(&|step| meter.show(step.what, step.done as u64, step.total as u64)))
}

fn describe(Sent { files, bytes, already_there }: Sent) -> String {
    format!("{files} files written ({}), {already_there} already there", indicatif::HumanBytes(bytes))
}
