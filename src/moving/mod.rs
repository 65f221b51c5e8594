//! The commands that move tables, and what they share.

pub mod export;
mod folder_name;
pub mod import;
mod report;
pub mod rewrite_path;

use std::collections::BTreeMap;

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
    urls.iter().try_for_each(|url| check_s3(url.as_ref(), &variables))?;
    Ok(variables)
}

/// The variables for a URL that is not the server's.
pub fn reach(url: &str) -> Result<Vec<(String, String)>> {
    check_reachable(url).and_then(|()| remote_variables(&[url]))
}

/// The same for a table of another catalog, which has `vended` some. `REMOTE_AWS_*` goes before those, and `AWS_*` is never used.
fn reach_with(url: &str, mut vended: Vec<(String, String)>) -> Result<Vec<(String, String)>> {
    let remote = aws_variables(REMOTE);
    let has_key = |all: &[(String, String)]| all.iter().any(|(name, _)| name == "AWS_ACCESS_KEY_ID");
    if has_key(&remote) {
        vended.retain(|(name, _)| matches!(name.as_str(), "AWS_ENDPOINT_URL" | "AWS_REGION"));
    }
    ensure!(
        !url.starts_with("s3") || has_key(&vended) || !remote.is_empty(),
        "the catalog vends no key for {url}: set {REMOTE}AWS_ACCESS_KEY_ID, {REMOTE}AWS_SECRET_ACCESS_KEY, and \
         {REMOTE}AWS_REGION or {REMOTE}AWS_ENDPOINT_URL"
    );
    let no_metadata = aws_variables("").into_iter().filter(|(name, _)| name == blob::NO_METADATA_SERVICE);
    let all = Vec::from_iter(BTreeMap::from_iter(vended.into_iter().chain(no_metadata).chain(remote)));
    check_s3(url, &all).map(|()| all)
}

fn check_s3(url: &str, variables: &[(String, String)]) -> Result<()> {
    if let Some(scheme @ ("s3" | "s3a" | "s3n")) = backup::scheme(url) {
        let bucket: Vec<_> = url[scheme.len()..].split('/').take(3).collect();
        let connected = blob::connect_s3(&format!("s3{}", bucket.join("/")), variables.to_vec());
        connected.map_err(|cause| anyhow!("cannot use {url}: {cause}"))?;
    }
    Ok(())
}

fn aws_variables(prefix: &str) -> Vec<(String, String)> {
    let all = std::env::vars_os().filter_map(|(name, value)| {
        Some((name.to_str()?.strip_prefix(prefix)?.to_owned(), value.into_string().ok()?))
    });
    all.filter(|(name, _)| name.starts_with("AWS_")).collect()
}

/// Refuses to look for another store's bucket on the server, which has only those of its tables.
fn check_reachable(url: &str) -> Result<()> {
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
