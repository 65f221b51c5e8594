//! What a request was allowed and refused, noted where it is decided, for the audit log.
//!
//! The notes follow the request's task, so that no call has to pass them on. Outside [`AuditScope::follow`]
//! nothing is noted, at no cost.

use std::sync::Arc;

use auth::policy::Action;
use parking_lot::Mutex;
use serde::Serialize;
use tracing::Instrument;

use crate::error::abridged;
use crate::{Error, Result};

tokio::task_local! {
    static SCOPE: AuditScope;
}

/// The notes of one request; clones share them.
#[derive(Clone, Default)]
pub struct AuditScope(Arc<Mutex<AuditNotes>>);

/// What is known of a request once it has been answered.
#[derive(Debug, Default, Serialize)]
pub struct AuditNotes {
    /// The ARN of a caller whose credentials were verified.
    pub principal: Option<String>,
    /// The rights that it needed, apart from those to read that it had.
    pub checks: Vec<Check>,
    /// The keys of a delete that went.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deleted: Vec<String>,
    /// The keys of a delete that stayed because they are live.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
    /// Whether it reached the write path, which some changes do without needing a right.
    #[serde(skip)]
    pub changes: bool,
}

/// One right that a request needed.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    pub action: &'static str,
    pub resource: String,
    /// The namespace or table, which an ARN does not name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub allowed: bool,
}

impl AuditNotes {
    /// Whether the request was allowed to change something, whether or not it then did.
    pub fn tried_change(&self) -> bool {
        self.changes || self.checks.iter().any(|check| check.allowed)
    }
}

impl AuditScope {
    /// Runs a request's `work`, and gives its notes too.
    pub async fn follow<T>(work: impl Future<Output = T>) -> (T, AuditNotes) {
        let scope = Self::default();
        let result = SCOPE.scope(scope.clone(), work).await;
        (result, std::mem::take(&mut scope.0.lock()))
    }
}

/// Adds to the notes of the running request, if it has any.
pub fn note(add: impl FnOnce(&mut AuditNotes)) {
    let _ = SCOPE.try_with(|scope| add(&mut scope.0.lock()));
}

/// Notes whether `principal` may do `action`. `resource` gives the ARN and the name of what it is done to.
pub fn note_check(
    principal: &str,
    action: Action,
    allowed: bool,
    resource: impl FnOnce() -> (String, Option<String>),
) {
    note_right(principal, action.name(), action.is_read(), allowed, resource);
}

/// Runs an operation that only reads, although it asks for a right to change. Only its refusals are noted.
pub async fn as_read<T>(work: impl Future<Output = T>) -> T {
    let mut earlier = 0;
    note(|notes| earlier = notes.checks.len());
    let result = work.await;
    note(|notes| notes.checks.extract_if(earlier.., |check| check.allowed).for_each(drop));
    result
}

/// Like [`note_check`], for any right. One that a read needed is noted only if it was refused.
pub fn note_right(
    principal: &str,
    action: &'static str,
    is_read: bool,
    allowed: bool,
    resource: impl FnOnce() -> (String, Option<String>),
) {
    note(|notes| {
        notes.principal.get_or_insert_with(|| principal.to_owned());
        if allowed && is_read {
            return;
        }
        let (resource, name) = resource();
        let (resource, name) = (abridged(&resource).into(), name.map(|name| abridged(&name).into()));
        let check = Check { action, resource, name, allowed };
        if !notes.checks.contains(&check) {
            notes.checks.push(check);
        }
    });
}

/// Runs a change to its end even if its caller stops waiting, with the request's notes and log span.
pub async fn detach<T: Send + 'static>(
    change: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let change = Box::pin(change.in_current_span());
    let task = match SCOPE.try_with(AuditScope::clone) {
        Ok(scope) => tokio::spawn(SCOPE.scope(scope, change)),
        Err(_) => tokio::spawn(change),
    };
    task.await.map_err(|error| Error::Unknown(error.to_string()))?
}
