//! Another Iceberg REST catalog.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use auth::sigv4::{Signer, sha256_hex};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use metadata::Properties;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::RequestBuilder;
use serde_json::Value;

use super::{Contents, Entry, Located, Member};
use crate::client::{Refusal, encoded, http_client};
use crate::output::{cell, items, printable};
use crate::table_name::TableName;

const TIMEOUT: Duration = Duration::from_secs(120);
/// The pauses before each further try of a request that the catalog is too busy for.
const PAUSES: [Duration; 3] = [Duration::from_millis(300), Duration::from_secs(2), Duration::from_secs(8)];
/// How catalogs answer a listing of views, or of namespaces within one, if they have no such thing.
const UNSUPPORTED: [u16; 5] = [400, 404, 405, 406, 501];
/// The properties that a catalog vends, and the variables that they become.
const VENDED: [(&str, &str); 6] = [
    ("s3.access-key-id", "AWS_ACCESS_KEY_ID"),
    ("s3.secret-access-key", "AWS_SECRET_ACCESS_KEY"),
    ("s3.session-token", "AWS_SESSION_TOKEN"),
    ("s3.endpoint", "AWS_ENDPOINT_URL"),
    ("client.region", "AWS_REGION"),
    ("s3.region", "AWS_REGION"),
];

#[derive(clap::Args)]
pub(in crate::moving::import) struct Connection {
    /// The warehouse in a REST catalog, or the name of the catalog in a database. A table bucket's ARN makes requests
    /// be signed with the REMOTE_AWS_* key
    #[arg(long, value_name = "NAME", requires = "all")]
    pub warehouse: Option<String>,
    /// The OAuth2 client of a REST catalog
    #[arg(long, value_name = "ID:SECRET", env = "REMOTE_CATALOG_CREDENTIAL", hide_env_values = true)]
    credential: Option<String>,
    /// A bearer token for a REST catalog, in place of a client
    #[arg(long, env = "REMOTE_CATALOG_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Where the client gets its token [default: the catalog's /v1/oauth/tokens]
    #[arg(long, value_name = "URL", requires = "all")]
    oauth_url: Option<String>,
    /// The scope of that token. Polaris wants PRINCIPAL_ROLE:ALL
    #[arg(long, value_name = "SCOPE", default_value = "catalog")]
    oauth_scope: String,
    /// A header for every request to a REST catalog
    #[arg(long, value_name = "NAME=VALUE", value_parser = header, requires = "all")]
    header: Vec<(HeaderName, HeaderValue)>,
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

enum Authentication {
    /// The token, if there is one, and the URL and form that give another.
    Bearer(Mutex<Option<String>>, Option<(String, String)>),
    Signature(Signer),
}

pub(in crate::moving::import) struct Rest {
    http: reqwest::Client,
    headers: HeaderMap,
    authentication: Authentication,
    /// Up to and with the prefix.
    base: String,
    /// What the catalog tells its clients.
    config: Properties,
}

impl Rest {
    pub(super) async fn connect(url: &str, connection: &Connection) -> Result<Self> {
        let base = format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"));
        let mut headers = HeaderMap::from_iter(connection.header.iter().cloned());
        headers.insert("x-iceberg-access-delegation", HeaderValue::from_static("vended-credentials"));
        let is_plain = !url.starts_with("https:")
            && connection.oauth_url.as_ref().is_none_or(|it| !it.starts_with("https:"));
        let http = http_client(is_plain, "REMOTE_AWS_CA_BUNDLE")?.timeout(TIMEOUT).build()?;
        let mut this = Self {
            http,
            headers,
            authentication: connection.authentication(&base)?,
            base,
            config: Properties::new(),
        };
        this.renew_token().await?;
        let query = connection.warehouse.as_ref().map(|it| format!("?warehouse={}", encoded(it)));
        let config = this.get(&format!("config{}", query.unwrap_or_default())).await;
        let config = config
            .context("the catalog gave no configuration (check its URL, --warehouse and --credential)")?;
        this.config = properties(&config["defaults"]).chain(properties(&config["overrides"])).collect();
        if let Some(prefix) = this.config.get("prefix").filter(|it| !it.is_empty()) {
            this.base = format!("{}/{prefix}", this.base);
        }
        Ok(this)
    }

    /// A namespace that cannot be read costs only what is in it.
    pub(super) async fn contents(&self) -> Result<Contents> {
        let (mut contents, mut waiting) = (Contents::default(), self.namespaces_in(&[]).await?);
        while let Some(namespace) = waiting.pop() {
            let read = async {
                waiting.extend(optional(self.namespaces_in(&namespace).await)?);
                let route = self.route(&namespace);
                let tables = self.list(&format!("{route}/tables?"), "identifiers").await?;
                let views = optional(self.list(&format!("{route}/views?"), "identifiers").await)?;
                for (identifiers, is_view) in [(tables, false), (views, true)] {
                    let name =
                        |it: &Value| TableName { namespace: namespace.clone(), name: cell(&it["name"]) };
                    contents.members.extend(
                        identifiers
                            .iter()
                            .map(|it| Member { name: name(it), entry: Entry::Served { is_view } }),
                    );
                }
                Ok(properties(&self.get(&route).await?["properties"]).collect())
            };
            let read = read.await;
            contents.namespaces.insert(namespace, read);
        }
        Ok(contents)
    }

    /// A key in `REMOTE_AWS_*` goes before one that the catalog vends, since it does not expire during a long copy.
    pub(super) async fn locate(&self, name: &TableName, is_view: bool) -> Result<Located> {
        let (route, name) = (self.route(&name.namespace), encoded(&name.name));
        if is_view {
            return Ok(Located::View(self.get(&format!("{route}/views/{name}")).await?["metadata"].take()));
        }
        let loaded = self.get(&format!("{route}/tables/{name}?snapshots=refs")).await?;
        let url = loaded["metadata-location"].as_str().context("the table has no metadata yet")?.to_owned();
        let vended =
            items(&loaded["storage-credentials"]).iter().filter(|it| url.starts_with(&cell(&it["prefix"])));
        let vended =
            vended.max_by_key(|it| cell(&it["prefix"]).len()).map_or(&Value::Null, |it| &it["config"]);
        let mut given = self.config.clone();
        given.extend(properties(&loaded["config"]).chain(properties(vended)));
        let vended = VENDED
            .iter()
            .filter_map(|(property, variable)| Some((variable.to_string(), given.remove(*property)?)));
        Ok(Located::Table { aws: crate::moving::reach_with(&url, vended.collect())?, url })
    }

    async fn namespaces_in(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        let query =
            if parent.is_empty() { String::new() } else { format!("parent={}&", self.joined(parent)) };
        let all = self.list(&format!("namespaces?{query}"), "namespaces").await?;
        let all = all.iter().map(|levels| Vec::from_iter(items(levels).iter().map(cell)));
        // A catalog with one level may pay no heed to the parent.
        Ok(all.filter(|it| it.len() > parent.len() && it.starts_with(parent)).collect())
    }

    fn route(&self, namespace: &[String]) -> String {
        format!("namespaces/{}", self.joined(namespace))
    }

    fn joined(&self, levels: &[String]) -> String {
        let separator = self.config.get("namespace-separator").map_or("%1F", String::as_str);
        encoded(&levels.join(&percent_decode_str(separator).decode_utf8_lossy()))
    }

    /// `route` ends where a parameter can follow.
    async fn list(&self, route: &str, field: &str) -> Result<Vec<Value>> {
        let (mut all, mut query) = (Vec::new(), String::new());
        loop {
            let page = self.get(format!("{route}{query}").trim_end_matches(['?', '&'])).await?;
            all.extend_from_slice(items(&page[field]));
            let Some(token) = page["next-page-token"].as_str().filter(|it| !it.is_empty()) else {
                return Ok(all);
            };
            let next = format!("pageToken={}", encoded(token));
            ensure!(next != query, "the catalog gives the same page of {field} again and again");
            query = next;
        }
    }

    async fn get(&self, route: &str) -> Result<Value> {
        let url = format!("{}/{route}", self.base);
        let mut answer = self.try_get(&url).await;
        if Refusal::status_of(&answer) == Some(StatusCode::UNAUTHORIZED) && self.renew_token().await? {
            answer = self.try_get(&url).await;
        }
        for pause in PAUSES {
            if Refusal::status_of(&answer).is_some_and(|it| matches!(it.as_u16(), 429 | 502..=504)) {
                tokio::time::sleep(pause).await;
                answer = self.try_get(&url).await;
            }
        }
        answer
    }

    async fn try_get(&self, url: &str) -> Result<Value> {
        let mut headers = self.headers.clone();
        match &self.authentication {
            Authentication::Signature(signer) => signer.sign(
                &http::Method::GET,
                &url.parse()?,
                &mut headers,
                &sha256_hex(b""),
                catalog::Clock::default().now(),
            )?,
            Authentication::Bearer(token, _) => {
                let value =
                    token.lock().as_ref().map(|token| format!("Bearer {}", token.trim()).parse()).transpose();
                headers.extend(
                    value.context("the token is not fit for a header")?.map(|value| (AUTHORIZATION, value)),
                );
            }
        }
        answer(self.http.get(url).headers(headers)).await
    }

    /// Whether there is a client to get a token for.
    async fn renew_token(&self) -> Result<bool> {
        let Authentication::Bearer(token, Some((url, form))) = &self.authentication else { return Ok(false) };
        let request = self
            .http
            .post(url)
            .headers(self.headers.clone())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let reply =
            answer(request.body(form.clone())).await.with_context(|| format!("{url} gave no token"))?;
        *token.lock() =
            Some(reply["access_token"].as_str().with_context(|| format!("{url} gave no token"))?.into());
        Ok(true)
    }
}

impl Connection {
    fn authentication(&self, base: &str) -> Result<Authentication> {
        if let Some(credential) = &self.credential {
            let (id, secret) = credential.split_once(':').context("--credential must be ID:SECRET")?;
            let fields = [
                ("grant_type", "client_credentials"),
                ("client_id", id),
                ("client_secret", secret),
                ("scope", &self.oauth_scope),
            ];
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            let url = self.oauth_url.clone().unwrap_or_else(|| format!("{base}/oauth/tokens"));
            return Ok(Authentication::Bearer(Mutex::default(), Some((url, form))));
        }
        let arn =
            self.warehouse.as_ref().and_then(|it| it.strip_prefix("arn:")).filter(|_| self.token.is_none());
        let Some(region) = arn.and_then(|it| it.split(':').nth(2)) else {
            return Ok(Authentication::Bearer(self.token.clone().into(), None));
        };
        let variable =
            |name: &str| std::env::var(format!("REMOTE_AWS_{name}")).ok().filter(|it| !it.is_empty());
        let (Some(access_key_id), Some(secret)) = (variable("ACCESS_KEY_ID"), variable("SECRET_ACCESS_KEY"))
        else {
            bail!("to read a table bucket, set REMOTE_AWS_ACCESS_KEY_ID and REMOTE_AWS_SECRET_ACCESS_KEY");
        };
        let (secret_access_key, session_token) = (secret.into(), variable("SESSION_TOKEN").map(Into::into));
        Ok(Authentication::Signature(Signer {
            access_key_id,
            secret_access_key,
            session_token,
            region: region.into(),
            service: "s3tables".into(),
        }))
    }
}

async fn answer(request: RequestBuilder) -> Result<Value> {
    let reply = request.send().await.context("cannot reach the catalog")?;
    let status = reply.status();
    let body = serde_json::from_slice::<Value>(&reply.bytes().await?);
    if status.is_success() {
        return body.context("the catalog's answer is not JSON");
    }
    let body = body.unwrap_or_default();
    let causes = [&body["error"]["message"], &body["error_description"], &body["message"], &body["error"]];
    let cause = causes.into_iter().find_map(Value::as_str).map(|cause| format!(": {}", printable(cause)));
    Err(Refusal { status, text: format!("the catalog answered {status}{}", cause.unwrap_or_default()) }
        .into())
}

/// Nothing, if the catalog has no such listing.
fn optional<T>(listed: Result<Vec<T>>) -> Result<Vec<T>> {
    let is_unsupported =
        Refusal::status_of(&listed).is_some_and(|status| UNSUPPORTED.contains(&status.as_u16()));
    if is_unsupported { Ok(Vec::new()) } else { listed }
}

fn properties(object: &Value) -> impl Iterator<Item = (String, String)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
}
