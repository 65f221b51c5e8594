//! The HTTP protocols, one folder each. A handler decodes, calls the catalog once, and encodes.

mod admin;
mod audit;
mod authenticate;
mod aws_json;
mod call;
mod console;
mod failure;
mod form;
mod glue;
mod iam;
mod iceberg;
mod intake;
mod lance;
mod oauth;
mod observe;
mod query;
mod reply;
mod router;
pub mod s3;
mod s3tables;
mod sts;
mod unread;

use std::sync::Arc;

pub use audit::AuditLog;
pub use axum::body::Body;
use catalog::Catalog;
use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;
pub use observe::handle;

/// Marks a request, among its extensions, that came over TLS.
#[derive(Clone, Copy)]
pub struct Secure;

/// What every handler works with.
#[derive(Clone)]
pub struct App {
    pub catalog: Catalog,
    pub backup: backup::Service,
    /// Commits loads, and reads previews.
    pub worker: jobs::Worker,
    /// The address by which clients reach the server, without a slash at its end.
    pub public_url: Option<Arc<str>>,
    pub audit: Option<AuditLog>,
    /// The command that prints the root key on this machine.
    pub env_command: Arc<str>,
    /// False on a node that only runs jobs, and answers only for its health and metrics.
    pub serves: bool,
}

impl App {
    /// The server's address for this caller: the public one if there is one, else the one that it used.
    fn endpoint(&self, parts: &Parts) -> catalog::Result<String> {
        if let Some(url) = &self.public_url {
            return Ok(url.to_string());
        }
        let host = parts.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host =
            host.ok_or_else(|| catalog::Error::Invalid("The Host header is missing or malformed".into()))?;
        let scheme = if authenticate::origin(parts).secure { "https" } else { "http" };
        Ok(format!("{scheme}://{host}"))
    }
}
