//! The audit log: a line of JSON for each request that tried to change something, or was refused.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::Request;
use catalog::Notes;
use http::{Method, StatusCode};
use serde::Serialize;
use uuid::Uuid;

use crate::router::Api;

/// A path may be far longer than any that names something, and a stranger must not fill the log with it.
const MAX_PATH_CHARS: usize = 4096;

/// Where the lines go.
#[derive(Clone)]
pub struct AuditLog(Arc<WriteLine>);

type WriteLine = dyn Fn(&[u8]) + Send + Sync;

/// What is known of a request before it is answered. Its query and headers may hold secrets, and stay out.
#[derive(Serialize)]
pub(crate) struct Arrival {
    request_id: Uuid,
    source: Option<IpAddr>,
    #[serde(serialize_with = "api_name")]
    api: Api,
    #[serde(serialize_with = "method_name")]
    method: Method,
    path: String,
}

#[derive(Serialize)]
struct Entry<'a> {
    time: Option<String>,
    outcome: &'static str,
    status: u16,
    #[serde(flatten)]
    arrival: &'a Arrival,
    #[serde(flatten)]
    notes: &'a Notes,
}

impl Arrival {
    pub(crate) fn of(request_id: Uuid, api: Api, request: &Request) -> Self {
        let source = request.extensions().get::<SocketAddr>().map(SocketAddr::ip);
        let path = request.uri().path().chars().take(MAX_PATH_CHARS).collect();
        Self { request_id, source, api, method: request.method().clone(), path }
    }

    /// `None` for a request that is not worth an entry.
    fn outcome(&self, status: StatusCode, notes: &Notes) -> Option<&'static str> {
        let denied = status.is_client_error() && notes.checks.last().is_some_and(|check| !check.allowed);
        // Glue gives every refusal the status 400, that of a stranger too.
        let stranger =
            self.api == Api::Glue && status == StatusCode::BAD_REQUEST && notes.principal.is_none();
        if denied || stranger || matches!(status.as_u16(), 401 | 403) || !notes.kept.is_empty() {
            return Some("refused");
        }
        let changes = !self.method.is_safe() && notes.checks.iter().any(|check| check.allowed);
        changes.then_some(if status.as_u16() < 400 { "done" } else { "failed" })
    }
}

impl AuditLog {
    /// A log that hands each line, with its end, to `write`.
    pub fn new(write: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        Self(Arc::new(write))
    }

    pub(crate) fn record(&self, now: i64, arrival: &Arrival, status: StatusCode, notes: &Notes) {
        let Some(outcome) = arrival.outcome(status, notes) else { return };
        let time = jiff::Timestamp::from_millisecond(now).ok().map(|time| format!("{time:.3}"));
        match serde_json::to_string(&Entry { time, outcome, status: status.as_u16(), arrival, notes }) {
            Ok(line) => (self.0)((line + "\n").as_bytes()),
            Err(error) => tracing::error!(%error, "an entry of the audit log was lost"),
        }
    }
}

fn api_name<S: serde::Serializer>(api: &Api, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(api.name())
}

fn method_name<S: serde::Serializer>(method: &Method, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(method.as_str())
}
