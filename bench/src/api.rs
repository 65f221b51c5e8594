//! How requests reach a server: its address, a bearer token for the catalog and presigned URLs for objects.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::peer::Properties;
use crate::store::{Presigned, Store};
use crate::wire::{Body, Connection, Endpoint, PATIENCE, Refused, Request};

const NAMESPACE: &str = "bench";

/// An access key.
pub struct Key {
    pub id: String,
    pub secret: String,
}

impl Key {
    /// A key for a server that lasts one run.
    pub fn random() -> Self {
        let text = |length| std::iter::repeat_with(fastrand::uppercase).take(length).collect();
        Self { id: text(20), secret: text(40) }
    }
}

/// One server: a catalog, a store or both.
pub struct Api {
    endpoint: Endpoint,
    headers: String,
    tables: String,
    store: Option<Store>,
}

impl Api {
    /// A Floeberg server, as the holder of `key` reaches it.
    pub fn floeberg(address: SocketAddr, key: &Key) -> Result<Self> {
        let properties = [
            ("uri", format!("http://{address}/iceberg")),
            ("warehouse", "warehouse".into()),
            ("credential", format!("{}:{}", key.id, key.secret)),
            ("s3.endpoint", format!("http://{address}")),
            ("s3.access-key-id", key.id.clone()),
            ("s3.secret-access-key", key.secret.clone()),
        ];
        Self::catalog(&properties.map(|(key, value)| (key.to_owned(), value)).into(), PATIENCE)
    }

    /// Signs in to any catalog, and makes sure that the benchmark's namespace exists.
    pub fn catalog(properties: &Properties, patience: Duration) -> Result<Self> {
        let uri = properties.get("uri").context("uri is missing")?.trim_end_matches('/');
        let (endpoint, base) = Endpoint::of(uri, patience)?;
        let token = token(properties, uri, patience)?;
        let bearer = token.map(|token| format!("authorization: Bearer {token}\r\n")).unwrap_or_default();
        let headers = format!("{bearer}content-type: application/json\r\n");
        let api =
            Self { endpoint, headers, tables: String::new(), store: Store::described(properties, patience)? };
        let mut connection = api.connect()?;

        let warehouse = properties.get("warehouse").map(|name| format!("?{}", form(&[("warehouse", name)])));
        let config = format!("{base}/v1/config{}", warehouse.unwrap_or_default());
        let config: Value = serde_json::from_slice(&connection.fetch(api.get(&config))?)?;
        let prefix = config["overrides"]["prefix"].as_str().or(config["defaults"]["prefix"].as_str());
        let namespaces =
            format!("{base}/v1{}/namespaces", prefix.map_or(String::new(), |it| format!("/{it}")));

        match connection.fetch(api.get(&format!("{namespaces}/{NAMESPACE}"))) {
            Err(error) if error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == 404) => {
                api.connect()?.fetch(api.post(&namespaces, &json!({"namespace": [NAMESPACE]}).to_string()))?
            }
            found => found?,
        };
        Ok(Self { tables: format!("{namespaces}/{NAMESPACE}/tables"), ..api })
    }

    /// Any store, for requests to objects alone.
    pub fn store_only(properties: &Properties, patience: Duration) -> Result<Self> {
        let store = Store::described(properties, patience)?;
        let endpoint = store.as_ref().context("s3.endpoint or s3.access-key-id is missing")?.endpoint.clone();
        Ok(Self { endpoint, headers: String::new(), tables: String::new(), store })
    }

    /// The same Floeberg server, as the holder of another key reaches it.
    pub fn as_user(&self, key: &Key) -> Result<Self> {
        Self::floeberg(self.endpoint.address, key)
    }

    /// The path under which tables are created and found.
    pub fn tables(&self) -> &str {
        &self.tables
    }

    /// How long to wait for the server.
    pub fn patience(&self) -> Duration {
        self.endpoint.patience
    }

    /// A new connection to the server.
    pub fn connect(&self) -> Result<Connection> {
        self.endpoint.connect()
    }

    /// A catalog request that reads.
    pub fn get<'a>(&'a self, target: &'a str) -> Request<'a> {
        Request { method: "GET", target, headers: &self.headers, body: Body::default() }
    }

    /// A catalog request that writes.
    pub fn post<'a>(&'a self, target: &'a str, json: &'a str) -> Request<'a> {
        Request { method: "POST", body: json.as_bytes().into(), ..self.get(target) }
    }

    /// Presigns an S3 request. `target` is `/BUCKET/KEY`, with any query.
    pub fn presign(&self, method: &'static str, target: &str) -> Result<Presigned> {
        self.store.as_ref().context("the server has no store")?.presign(method, target)
    }

    /// Writes a file of the table at the REST path `table`, with the key that was given or else with a vended one.
    /// Without either it writes nothing: most catalogs open none of a table's files.
    pub fn offer_file(&self, table: &str, location: &str, bytes: &[u8]) -> Result<()> {
        let vended = if self.store.is_none() { self.vended(table)? } else { None };
        if let Some((store, target)) =
            self.store.as_ref().or(vended.as_ref()).zip(location.strip_prefix("s3:/"))
        {
            store.endpoint.connect()?.fetch(store.presign("PUT", target)?.with(bytes))?;
        }
        Ok(())
    }

    fn vended(&self, table: &str) -> Result<Option<Store>> {
        let headers = &format!("{}x-iceberg-access-delegation: vended-credentials\r\n", self.headers);
        let reply: Value =
            serde_json::from_slice(&self.connect()?.fetch(Request { headers, ..self.get(table) })?)?;
        let configs = [&reply["config"], &reply["storage-credentials"][0]["config"]];
        let entries = configs.into_iter().filter_map(Value::as_object).flatten();
        let properties = entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        Store::described(&properties.collect(), self.patience())
    }
}

/// The token that was given, or one for the credential.
fn token(properties: &Properties, uri: &str, patience: Duration) -> Result<Option<String>> {
    let Some(credential) = properties.get("credential") else { return Ok(properties.get("token").cloned()) };
    let (id, secret) = credential.split_once(':').context("a credential is ID:SECRET")?;
    let url =
        properties.get("oauth2-server-uri").cloned().unwrap_or_else(|| format!("{uri}/v1/oauth/tokens"));
    let (endpoint, target) = Endpoint::of(&url, patience)?;
    let scope = properties.get("scope").map_or("catalog", String::as_str);
    let fields = [
        ("grant_type", "client_credentials"),
        ("client_id", id),
        ("client_secret", secret),
        ("scope", scope),
    ];
    let reply: Value = serde_json::from_slice(&endpoint.connect()?.fetch(Request {
        method: "POST",
        target,
        headers: "content-type: application/x-www-form-urlencoded\r\n",
        body: form(&fields).as_bytes().into(),
    })?)?;
    Ok(Some(reply["access_token"].as_str().context("the reply has no token")?.to_owned()))
}

fn form(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}
