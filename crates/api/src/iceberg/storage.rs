//! How a client reaches a table's files: with vended credentials, or by having each request signed.

use std::collections::BTreeMap;

use auth::token::Credentials;
use axum::response::{IntoResponse, Response};
use catalog::{Error, Table, TableRef};
use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::{Result, Scope, path};
use crate::call::Call;
use crate::reply::{Pieces, push_string};

/// The header in which a client says how it can reach the files.
pub(super) const DELEGATION: &str = "x-iceberg-access-delegation";
const MAX_SIGNED_HEADERS: usize = 200;
/// Room for the usual storage settings.
const CONFIG_BYTES: usize = 1024;

pub(super) enum Delegation {
    Credentials,
    Signing,
}

impl Delegation {
    /// Signing costs a round trip for each file, so it is for clients that take nothing else.
    pub(super) fn asked(call: &Call) -> Self {
        let asked = |what: &str| call.header_items(DELEGATION).any(|item| item == what);
        if asked("remote-signing") && !asked("vended-credentials") {
            Self::Signing
        } else {
            Self::Credentials
        }
    }
}

/// The JSON of the storage settings with keys, in the one form that every client accepts.
pub(super) fn vended_config(scope: &Scope<'_>, table: &Table, credentials: &Credentials) -> String {
    let keys = [
        ("s3.access-key-id", credentials.access_key_id.as_str()),
        ("s3.secret-access-key", credentials.secret_access_key.expose()),
        ("s3.session-token", credentials.session_token.expose()),
        ("s3.session-token-expires-at-ms", &credentials.expires_at_ms.to_string()),
        ("client.refresh-credentials-endpoint", &route(scope, table, "credentials")),
    ];
    config(scope, table, &keys)
}

/// The JSON of the storage settings without keys. Clients of different ages read different names, and of
/// PyIceberg's file readers only one can sign remotely.
pub(super) fn signing_config(scope: &Scope<'_>, table: &Table) -> String {
    let signer = route(scope, table, "sign");
    let signing = [
        ("s3.remote-signing-enabled", "true"),
        ("signer.endpoint", &signer),
        ("s3.signer.endpoint", &signer),
        ("s3.signer", "S3V4RestSigner"),
        ("py-io-impl", "pyiceberg.io.fsspec.FsspecFileIO"),
    ];
    config(scope, table, &signing)
}

fn config(scope: &Scope<'_>, table: &Table, access: &[(&str, &str)]) -> String {
    // Without the slash, ClickHouse doubles the key.
    let endpoint = [&scope.endpoint, "/"].concat();
    let region = table.bucket.region.as_str();
    let place = [
        ("s3.endpoint", &*endpoint),
        ("s3.path-style-access", "true"),
        ("s3.region", region),
        ("client.region", region),
    ];
    let mut config = String::with_capacity(CONFIG_BYTES);
    for (name, value) in place.iter().chain(access) {
        config.extend([if config.is_empty() { "{\"" } else { ",\"" }, name, "\":"]);
        push_string(&mut config, value);
    }
    config + "}"
}

/// A route of the table, relative to the catalog's URI.
fn route(scope: &Scope<'_>, table: &Table, operation: &str) -> String {
    let mut buffer = Uuid::encode_buffer();
    let id = table.id.hyphenated().encode_lower(&mut buffer);
    ["v1/", &path::prefix(&scope.bucket), "/table-ids/", id, "/", operation].concat()
}

/// The `storage-credentials` member of a reply.
pub(super) fn credentials_field(table: &Table, config: &str) -> String {
    [r#""storage-credentials":[{"prefix":""#, &table.location(), r#"","config":"#, config, "}]"].concat()
}

pub(super) async fn credentials(scope: &Scope<'_>, table: &TableRef) -> Result<Response> {
    let (table, credentials) = scope.catalog.tables.table_credentials(&scope.call.caller, table).await?;
    let field = credentials_field(&table, &vended_config(scope, &table, &credentials));
    Ok(Pieces::from([format!("{{{field}}}").into()]).reply(&scope.call).await)
}

#[derive(Deserialize)]
struct Sign {
    method: String,
    uri: String,
    headers: BTreeMap<String, Vec<String>>,
    provider: Option<String>,
}

pub(super) async fn sign(scope: &Scope<'_>, table: &TableRef) -> Result<Response> {
    let Sign { method, uri, mut headers, provider } = scope.call.json().await?;
    if let Some(provider) = provider.filter(|provider| provider != "s3") {
        return Err(Error::Invalid(format!("Only requests to s3 can be signed, not to {provider:?}")).into());
    }
    let verb: Method = method.parse().map_err(|_| unsignable("method"))?;
    let target =
        uri.parse::<Uri>().ok().filter(|uri| uri.authority().is_some()).ok_or_else(|| unsignable("uri"))?;
    let mut signed = headers_to_sign(&headers).ok_or_else(|| unsignable("headers"))?;
    scope.catalog.tables.sign(&scope.call.caller, table, (&verb, &target), &mut signed).await?;
    headers.retain(|name, _| !signed.contains_key(name.as_str()));
    for (name, value) in &signed {
        let text = String::from_utf8_lossy(value.as_bytes()).into_owned();
        headers.entry(name.to_string()).or_default().push(text);
    }
    // Java would cache a signature by method and URI alone, and reuse it with other headers.
    let response = scope.ok(json!({"uri": uri, "headers": headers})).await?;
    Ok(([(CACHE_CONTROL, "no-cache")], response).into_response())
}

/// The headers that S3 demands a signature for. HTTP libraries change the others after signing.
fn headers_to_sign(headers: &BTreeMap<String, Vec<String>>) -> Option<HeaderMap> {
    let pairs = headers.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
    let mut signed = HeaderMap::new();
    for (count, (name, value)) in pairs.enumerate() {
        let name = HeaderName::try_from(name).ok().filter(|_| count < MAX_SIGNED_HEADERS)?;
        if name == "host" || name.as_str().starts_with("x-amz-") {
            signed.append(name, HeaderValue::try_from(value).ok()?);
        }
    }
    Some(signed)
}

fn unsignable(field: &str) -> Error {
    Error::Invalid(format!("The request to sign has invalid {field}"))
}
