//! From a URL and the `AWS_*` variables to a client.

use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};

use super::statuses::Connector;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest silence. It also covers sending a request, which is at most one part.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// It counts from the start of the first try, so it must be longer than a silence.
const RETRY_WINDOW: Duration = Duration::from_secs(25);
/// The variable that keeps a client from asking the instance for credentials.
pub const NO_METADATA_SERVICE: &str = "AWS_EC2_METADATA_DISABLED";

/// The bucket and the prefix of `url`, for a caller that tries again by itself. Nothing is sent yet.
pub fn connect(
    url: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<(AmazonS3, Path), String> {
    build(url, variables, 3, BackoffConfig::default())
}

/// The same for one whose client may not, so that it outlasts about ten seconds of `SlowDown`.
pub(super) fn connect_patiently(
    url: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<(AmazonS3, Path), String> {
    let (init_backoff, max_backoff) = (Duration::from_millis(300), Duration::from_secs(3));
    build(url, variables, 7, BackoffConfig { init_backoff, max_backoff, base: 4.0 })
}

fn build(
    url: &str,
    variables: impl IntoIterator<Item = (String, String)>,
    max_retries: usize,
    backoff: BackoffConfig,
) -> Result<(AmazonS3, Path), String> {
    let variables = Vec::from_iter(variables);
    let (bucket, prefix) = split(url).ok_or("it must be a URL such as s3://bucket/prefix")?;
    // No limit on a whole request, because a download goes at the pace of its reader.
    let options = ClientOptions::new()
        .with_timeout_disabled()
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_read_timeout(READ_TIMEOUT);
    let mut builder = AmazonS3Builder::new()
        .with_client_options(
            authorities(&variables)?.into_iter().fold(options, ClientOptions::with_root_certificate),
        )
        .with_retry(RetryConfig { max_retries, retry_timeout: RETRY_WINDOW, backoff })
        .with_http_connector(Connector)
        .with_disable_bulk_delete(true);
    let mut may_ask_instance = true;
    for (name, value) in variables {
        if name == NO_METADATA_SERVICE {
            may_ask_instance = !value.eq_ignore_ascii_case("true");
        } else if name.starts_with("AWS_")
            && !value.is_empty()
            && let Ok(key) = name.to_ascii_lowercase().parse()
        {
            builder = builder.with_config(key, value);
        }
    }
    if !may_ask_instance && !has_credentials(&builder) {
        return Err(format!(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: there are no other credentials, and \
             {NO_METADATA_SERVICE} is true"
        ));
    }
    match builder.get_config_value(&Key::S3Endpoint).or_else(|| builder.get_config_value(&Key::Endpoint)) {
        Some(endpoint) if endpoint.starts_with("http://") => builder = builder.with_allow_http(true),
        Some(endpoint) if !endpoint.starts_with("https://") => {
            return Err("AWS_ENDPOINT_URL must start with http:// or https://".into());
        }
        _ => {}
    }
    Ok((builder.with_bucket_name(bucket).build().map_err(|error| error.to_string())?, prefix))
}

/// Those of `AWS_CA_BUNDLE`, which are trusted beside the system's.
fn authorities(variables: &[(String, String)]) -> Result<Vec<Certificate>, String> {
    let bundle = variables.iter().rfind(|(name, file)| name == "AWS_CA_BUNDLE" && !file.is_empty());
    let Some((_, file)) = bundle else { return Ok(Vec::new()) };
    let text = std::fs::read(file).map_err(|cause| format!("cannot read AWS_CA_BUNDLE {file}: {cause}"))?;
    let found = Certificate::from_pem_bundle(&text).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("AWS_CA_BUNDLE {file} is not a PEM file of certificates"))
}

fn split(url: &str) -> Option<(&str, Path)> {
    let rest = url.strip_prefix("s3://")?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let legal = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    (!bucket.is_empty() && bucket.chars().all(legal)).then_some((bucket, Path::parse(prefix).ok()?))
}

/// Without any of these, `object_store` asks the instance's metadata service, whatever the variables say.
fn has_credentials(builder: &AmazonS3Builder) -> bool {
    let sources: [&[Key]; 4] = [
        &[Key::AccessKeyId],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    ];
    sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some()))
}
