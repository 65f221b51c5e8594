//! The audit log: a line of JSON for each request that tried to change something, or was refused.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::Request;
use catalog::AuditNotes;
use http::{Method, StatusCode};
use serde::Serialize;
use uuid::Uuid;

use crate::router::Api;

/// A path may be far longer than any that names something, and a stranger must not fill the log with it.
const MAX_PATH_CHARS: usize = 4096;
/// The entries that are also kept in memory, for the console.
pub(crate) const MAX_RECENT: usize = 200;
const MAX_SUMMARY_CHARS: usize = 300;

/// Where the lines go.
#[derive(Clone)]
pub struct AuditLog {
    write: Arc<WriteLine>,
    recent: Arc<Mutex<VecDeque<Recent>>>,
}

/// An entry in brief.
#[derive(Clone)]
pub(crate) struct Recent {
    pub at: i64,
    pub outcome: &'static str,
    pub status: u16,
    pub principal: Option<String>,
    pub source: Option<IpAddr>,
    pub what: String,
}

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
    notes: &'a AuditNotes,
}

impl Arrival {
    pub(crate) fn of(request_id: Uuid, api: Api, request: &Request) -> Self {
        let source = request.extensions().get::<SocketAddr>().map(SocketAddr::ip);
        let path = request.uri().path().chars().take(MAX_PATH_CHARS).collect();
        Self { request_id, source, api, method: request.method().clone(), path }
    }

    /// The right that it lacked or first needed, or else its path.
    fn summary(&self, notes: &AuditNotes) -> String {
        let text = match notes.checks.last().filter(|check| !check.allowed).or(notes.checks.first()) {
            Some(check) => format!("{} on {}", check.action, check.name.as_ref().unwrap_or(&check.resource)),
            None => format!("{} {}", self.method, self.path),
        };
        text.chars().take(MAX_SUMMARY_CHARS).collect()
    }

    /// `None` for a request that is not worth an entry.
    fn outcome(&self, status: StatusCode, notes: &AuditNotes) -> Option<&'static str> {
        let denied = status.is_client_error() && notes.checks.last().is_some_and(|check| !check.allowed);
        // Glue gives every refusal the status 400, that of a stranger too.
        let stranger =
            self.api == Api::Glue && status == StatusCode::BAD_REQUEST && notes.principal.is_none();
        if denied || stranger || matches!(status.as_u16(), 401 | 403) || !notes.kept.is_empty() {
            return Some("refused");
        }
        notes.tried_change().then_some(if status.as_u16() < 400 { "done" } else { "failed" })
    }
}

impl AuditLog {
    /// A log that hands each line, with its end, to `write`.
    pub fn new(write: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        Self { write: Arc::new(write), recent: Arc::default() }
    }

    /// The latest entries, the newest first.
    pub(crate) fn recent(&self) -> VecDeque<Recent> {
        self.kept().clone()
    }

    fn kept(&self) -> MutexGuard<'_, VecDeque<Recent>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, entry: Recent) {
        let mut kept = self.kept();
        kept.push_front(entry);
        kept.truncate(MAX_RECENT);
    }

    pub(crate) fn record(&self, now: i64, arrival: &Arrival, status: StatusCode, notes: &AuditNotes) {
        let Some(outcome) = arrival.outcome(status, notes) else { return };
        let (principal, source, what) = (notes.principal.clone(), arrival.source, arrival.summary(notes));
        self.keep(Recent { at: now, outcome, status: status.as_u16(), principal, source, what });
        let time = jiff::Timestamp::from_millisecond(now).ok().map(|time| format!("{time:.3}"));
        match serde_json::to_string(&Entry { time, outcome, status: status.as_u16(), arrival, notes }) {
            Ok(line) => (self.write)((line + "\n").as_bytes()),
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
