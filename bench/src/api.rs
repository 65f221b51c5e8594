//! How requests reach a server: its address, a bearer token for the catalog and presigned URLs for objects.

use std::net::SocketAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use auth::sigv4::Signer;
use serde_json::{Value, json};

use crate::wire::{Body, Connection, Request};

const NAMESPACES: &str = "/iceberg/v1/warehouse/namespaces";
const NAMESPACE: &str = "bench";
const PRESIGNED_SECONDS: u32 = 24 * 3600;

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

/// One server, as root reaches it.
pub struct Api {
    address: SocketAddr,
    headers: String,
    signer: Signer,
}

impl Api {
    /// Trades the key for a token, and makes sure that the benchmark's namespace exists.
    pub fn sign_in(address: SocketAddr, key: &Key) -> Result<Self> {
        let mut connection = Connection::open(address)?;
        let form = format!("grant_type=client_credentials&client_id={}&client_secret={}", key.id, key.secret);
        let reply: Value = serde_json::from_slice(&connection.fetch(Request {
            method: "POST",
            target: "/iceberg/v1/oauth/tokens",
            headers: "content-type: application/x-www-form-urlencoded\r\n",
            body: form.as_bytes().into(),
        })?)?;
        let token = reply["access_token"].as_str().context("the reply has no token")?;
        let signer = Signer {
            access_key_id: key.id.clone(),
            secret_access_key: key.secret.clone().into(),
            session_token: None,
            region: "us-east-1".into(),
            service: "s3".into(),
        };
        let headers = format!("authorization: Bearer {token}\r\ncontent-type: application/json\r\n");
        let api = Self { address, headers, signer };
        let listed: Value = serde_json::from_slice(&connection.fetch(api.get(NAMESPACES))?)?;
        if listed["namespaces"] == json!([]) {
            connection.fetch(api.post(NAMESPACES, &json!({"namespace": [NAMESPACE]}).to_string()))?;
        }
        Ok(api)
    }

    /// The same server, as the holder of another key reaches it.
    pub fn as_user(&self, key: &Key) -> Result<Self> {
        Self::sign_in(self.address, key)
    }

    /// The path under which tables are created and found.
    pub fn tables() -> String {
        format!("{NAMESPACES}/{NAMESPACE}/tables")
    }

    /// A new connection to the server.
    pub fn connect(&self) -> Result<Connection> {
        Connection::open(self.address)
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
        let origin = format!("http://{}", self.address);
        let uri = format!("{origin}{target}").parse()?;
        let mut url = self.signer.presign(&method.parse()?, &uri, PRESIGNED_SECONDS, now_ms())?;
        Ok(Presigned { method, target: url.split_off(origin.len()) })
    }
}

/// An S3 request that can be made any number of times.
#[derive(Clone)]
pub struct Presigned {
    method: &'static str,
    target: String,
}

impl Presigned {
    /// The request, with this body.
    pub fn with<'a>(&'a self, body: impl Into<Body<'a>>) -> Request<'a> {
        Request { method: self.method, target: &self.target, headers: "", body: body.into() }
    }

    /// The request, without a body.
    pub fn bare(&self) -> Request<'_> {
        self.with(Body::default())
    }
}

/// Milliseconds since 1970.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
