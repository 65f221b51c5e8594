//! The subcommands' way to a running server.

use std::time::Duration;

use anyhow::{Context, Result};
use auth::Secret;
use auth::sigv4::{Signer, sha256_hex};
use bytes::Bytes;
use catalog::{AccessKey, Clock};
use futures_util::{Stream, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Response;
use serde_json::Value;
use tokio::time::timeout;

use crate::data_dir::DataDir;
use crate::output::{items, printable};
use crate::settings::DEFAULT_DATA;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest pause in a download.
const STALL: Duration = Duration::from_secs(120);

pub struct Client {
    http: reqwest::Client,
    endpoint: String,
    signer: Signer,
}

/// The server's answer that it did not do something.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Refusal {
    pub status: StatusCode,
    pub text: String,
}

impl Refusal {
    /// The status with which a server refused, if one did.
    pub fn status_of<T>(outcome: &Result<T>) -> Option<StatusCode> {
        Some(outcome.as_ref().err()?.downcast_ref::<Self>()?.status)
    }
}

/// Starts an HTTP client. Unless it `is_plain`, it trusts the authorities in the file that the variable `bundle` names.
pub fn http_client(is_plain: bool, bundle: &str) -> Result<reqwest::ClientBuilder> {
    let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
    if is_plain {
        // Plain HTTP needs no certificates, and a small container has none.
        return Ok(http.tls_certs_only([]).no_proxy());
    }
    let Some(file) = optional(bundle) else { return Ok(http) };
    let pem = std::fs::read(&file).with_context(|| format!("cannot read {bundle}, {file}"))?;
    Ok(http.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?))
}

/// Whether the server has said that the request was at fault, and so did nothing.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|it| it.status.is_client_error())
}

/// `None` if the server refused with this `status`.
pub fn unless<T>(status: StatusCode, outcome: Result<T>) -> Result<Option<T>> {
    if Refusal::status_of(&outcome) == Some(status) { Ok(None) } else { outcome.map(Some) }
}

impl Client {
    /// A client from the variables that `floeberg env` prints. What they leave out comes from the data
    /// directory, if the server is the one that runs there.
    pub fn from_env() -> Result<Self> {
        let data = DataDir(optional("FLOEBERG_DATA").unwrap_or_else(|| DEFAULT_DATA.into()).into());
        let (endpoint, local_region) = match optional("AWS_ENDPOINT_URL") {
            Some(url) => {
                let url = url.trim_end_matches('/').to_owned();
                // A directory that this user cannot read is not its server's.
                let local = data.address().ok().flatten().filter(|(own, _)| *own == url);
                (url, local.map(|(_, region)| region))
            }
            None => data.address()?.map(|(url, region)| (url, Some(region))).with_context(|| {
                let shown = data.0.display();
                format!("no server has run on {shown}: set AWS_ENDPOINT_URL, or FLOEBERG_DATA to its data directory")
            })?,
        };
        let (AccessKey { id, secret }, session_token) = credentials(local_region.as_ref().map(|_| &data))?;
        // Without an address in the variables, a region there is meant for AWS.
        let region = optional("AWS_ENDPOINT_URL")
            .and(optional("AWS_REGION").or_else(|| optional("AWS_DEFAULT_REGION")));
        let signer = Signer {
            access_key_id: id,
            secret_access_key: secret,
            session_token,
            region: region.or(local_region).unwrap_or_else(|| catalog::DEFAULT_REGION.into()),
            service: String::new(),
        };
        Self::new(endpoint, signer)
    }

    /// A client of the server at `endpoint`.
    pub fn new(endpoint: String, signer: Signer) -> Result<Self> {
        let http = http_client(!endpoint.starts_with("https:"), "AWS_CA_BUNDLE")?;
        Ok(Self { http: http.build()?, endpoint, signer })
    }

    /// Makes one of Floeberg's own calls. `route` follows `/floeberg/v1/`.
    pub async fn call(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Value> {
        self.call_at(method, &own(route), body).await
    }

    /// Makes a call to that API, to Iceberg's or to `s3tables`, by its whole path.
    pub async fn call_at(&self, method: Method, target: &str, body: Option<&Value>) -> Result<Value> {
        let body = body.map(Value::to_string).unwrap_or_default();
        self.parse(self.json_call(method, target, body).await?).await
    }

    /// The `field` of every page of a listing. `target` ends where a query parameter can follow. `token` has
    /// the names of a page's token in the request and in the reply.
    pub async fn list(&self, target: &str, field: &str, token: [&str; 2]) -> Result<Vec<Value>> {
        let (mut all, mut next) = (Vec::new(), Some(String::new()));
        while let Some(page) = next {
            let page = self.call_at(Method::GET, &format!("{target}{}={page}", token[0]), None).await?;
            all.extend_from_slice(items(&page[field]));
            next = page[token[1]].as_str().map(encoded);
        }
        Ok(all)
    }

    /// The region that requests are signed for.
    pub fn region(&self) -> &str {
        &self.signer.region
    }

    /// Makes one of Floeberg's own calls, and gives the bytes of its reply as they arrive.
    pub async fn download(
        &self,
        method: Method,
        route: &str,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let next = |mut reply: Response| async move {
            let chunk = timeout(STALL, reply.chunk()).await.context("the server stopped sending")??;
            Ok(chunk.map(|chunk| (chunk, reply)))
        };
        Ok(stream::try_unfold(self.json_call(method, &own(route), String::new()).await?, next))
    }

    /// Puts bytes at one of Floeberg's own routes.
    pub async fn upload(&self, route: &str, content_type: &'static str, body: Bytes) -> Result<()> {
        self.checked(self.send(Method::PUT, &own(route), "s3tables", content_type, body).await?)
            .await
            .map(drop)
    }

    async fn json_call(&self, method: Method, target: &str, body: String) -> Result<Response> {
        self.checked(self.send(method, target, "s3tables", "application/json", body).await?).await
    }

    async fn checked(&self, reply: Response) -> Result<Response> {
        let status = reply.status();
        if !status.is_success() {
            let in_header = reply.headers().get("x-amzn-errortype").cloned();
            let reply = self.parse(reply).await?;
            let error = reply.get("error").unwrap_or(&reply);
            // The commands ask `s3tables`, which names the error in a header, about table buckets.
            let of_aws = in_header.as_ref().and_then(|it| it.to_str().ok());
            let of_aws =
                of_aws.map(|it| if it == "NotFoundException" { "NoSuchWarehouseException" } else { it });
            let kind = error["type"].as_str().or(of_aws);
            let message = error["message"].as_str().unwrap_or(status.as_str());
            let says_what_to_do = message.contains("`floeberg ");
            let text = printable(message) + next_step(kind.filter(|_| !says_what_to_do).unwrap_or_default());
            return Err(Refusal { status, text }.into());
        }
        Ok(reply)
    }

    async fn parse(&self, reply: Response) -> Result<Value> {
        let status = reply.status();
        if status == StatusCode::NO_CONTENT {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&reply.bytes().await?)
            .with_context(|| format!("{} answered {status}, and not as Floeberg does", self.endpoint))
    }

    /// The variables with which an S3 client reaches the server as this caller.
    pub fn variables(&self) -> Vec<(String, String)> {
        let Signer { access_key_id, secret_access_key, session_token, region, .. } = &self.signer;
        let always = [
            ("AWS_ENDPOINT_URL", self.endpoint.as_str()),
            ("AWS_REGION", region),
            ("AWS_ACCESS_KEY_ID", access_key_id),
            ("AWS_SECRET_ACCESS_KEY", secret_access_key.expose()),
        ];
        let token = session_token.as_ref().map(|token| ("AWS_SESSION_TOKEN", token.expose()));
        always.into_iter().chain(token).map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Sends a request signed for `service`, and gives the reply whatever its status.
    pub async fn send(
        &self,
        method: Method,
        target: &str,
        service: &str,
        content_type: &'static str,
        body: impl Into<Bytes>,
    ) -> Result<Response> {
        let body = body.into();
        let url = format!("{}{target}", self.endpoint);
        let uri = url.parse().with_context(|| format!("AWS_ENDPOINT_URL is not a URL: {}", self.endpoint))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        let signer = Signer { service: service.into(), ..self.signer.clone() };
        signer.sign(&method, &uri, &mut headers, &sha256_hex(&body), Clock::default().now())?;
        let sent = self.http.request(method, url).headers(headers).body(body).send().await;
        sent.with_context(|| format!("cannot reach the server at {} (is it running?)", self.endpoint))
    }
}

fn optional(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.is_empty())
}

/// The key and session token in the variables, or if they name no key, the root key in `local`.
fn credentials(local: Option<&DataDir>) -> Result<(AccessKey, Option<Secret>)> {
    let key = match (optional("AWS_ACCESS_KEY_ID"), optional("AWS_SECRET_ACCESS_KEY"), local) {
        (Some(id), Some(secret), _) => {
            return Ok((
                AccessKey { id, secret: secret.into() },
                optional("AWS_SESSION_TOKEN").map(Into::into),
            ));
        }
        (None, None, Some(data)) => data.root_key()?,
        _ => None,
    };
    let missing =
        "there is no key: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as floeberg env prints them";
    Ok((key.context(missing)?, None))
}

/// What to try after an error of this type, in the words of Iceberg, `s3tables` or IAM.
pub fn next_step(kind: &str) -> &'static str {
    match kind {
        "NoSuchWarehouseException" => " (see floeberg bucket list)",
        "NoSuchNamespaceException" => " (see floeberg namespace list)",
        "NoSuchTableException" => " (see floeberg table list, and --dropped)",
        "NamespaceNotEmptyException" => " (drop what floeberg table list and namespace list show in it)",
        "NoSuchEntity" => " (see floeberg user list, or key list)",
        "AlreadyExistsException" | "EntityAlreadyExists" => " (choose another name)",
        "NotAuthorizedException"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "UnrecognizedClientException"
        | "InvalidSignatureException" => " (check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)",
        "ForbiddenException" => " (see floeberg grant --help)",
        "AccessDenied" | "AccessDeniedException" => " (use a key that has this right)",
        _ => "",
    }
}

fn own(route: &str) -> String {
    format!("/floeberg/v1/{route}")
}

/// `text` as one segment of a path, or one value of a query.
pub fn encoded(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
