//! The subcommands' way to a running server.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use auth::sigv4::{Signer, sha256_hex};
use catalog::Clock;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Response;
use serde_json::Value;
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest pause in a download.
const STALL: Duration = Duration::from_secs(120);

pub struct Client {
    http: reqwest::Client,
    endpoint: String,
    signer: Signer,
}

impl Client {
    /// A client from the variables that `floeberg env` prints.
    pub fn from_env() -> Result<Self> {
        let optional = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let required =
            |name| optional(name).with_context(|| format!("{name} is not set: run eval \"$(floeberg env)\""));
        let endpoint = required("AWS_ENDPOINT_URL")?.trim_end_matches('/').to_owned();
        let region = optional("AWS_REGION").or_else(|| optional("AWS_DEFAULT_REGION"));
        let signer = Signer {
            access_key_id: required("AWS_ACCESS_KEY_ID")?,
            secret_access_key: required("AWS_SECRET_ACCESS_KEY")?.into(),
            session_token: optional("AWS_SESSION_TOKEN").map(Into::into),
            region: region.unwrap_or_else(|| catalog::DEFAULT_REGION.into()),
            service: String::new(),
        };
        let mut http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
        if !endpoint.starts_with("https:") {
            // Plain HTTP needs no certificates, and a small container has none.
            http = http.tls_certs_only([]).no_proxy();
        } else if let Some(file) = optional("AWS_CA_BUNDLE") {
            let pem = std::fs::read(&file).with_context(|| format!("cannot read AWS_CA_BUNDLE, {file}"))?;
            http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Self { http: http.build()?, endpoint, signer })
    }

    /// Makes one of Floeberg's own calls. `route` follows `/floeberg/v1/`.
    pub async fn call(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Value> {
        self.call_at(method, &own(route), body).await
    }

    /// Makes a call to that API or to Iceberg's, by its whole path.
    pub async fn call_at(&self, method: Method, target: &str, body: Option<&Value>) -> Result<Value> {
        let body = body.map(Value::to_string).unwrap_or_default();
        self.parse(self.json_call(method, target, body).await?).await
    }

    /// Makes such a call, and hands the bytes of its reply to `take` as they arrive.
    pub async fn download(
        &self,
        method: Method,
        route: &str,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut reply = self.json_call(method, &own(route), String::new()).await?;
        while let Some(chunk) =
            timeout(STALL, reply.chunk()).await.context("the server stopped sending")??
        {
            take(&chunk)?;
        }
        Ok(())
    }

    async fn json_call(&self, method: Method, target: &str, body: String) -> Result<Response> {
        let reply = self.send(method, target, "s3tables", "application/json", body).await?;
        let status = reply.status();
        if !status.is_success() {
            bail!("{}", self.parse(reply).await?["error"]["message"].as_str().unwrap_or(status.as_str()));
        }
        Ok(reply)
    }

    async fn parse(&self, reply: Response) -> Result<Value> {
        let status = reply.status();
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
        body: String,
    ) -> Result<Response> {
        let url = format!("{}{target}", self.endpoint);
        let uri = url.parse().with_context(|| format!("AWS_ENDPOINT_URL is not a URL: {}", self.endpoint))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        let signer = Signer { service: service.into(), ..self.signer.clone() };
        signer.sign(&method, &uri, &mut headers, &sha256_hex(body.as_bytes()), Clock::default().now())?;
        let sent = self.http.request(method, url).headers(headers).body(body).send().await;
        sent.with_context(|| format!("cannot reach the server at {}", self.endpoint))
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
