//! What follows when a form is sent.
//!
//! Its work is claimed first, so a form that is sent twice, to any node, does it once and gets the same answer. Success
//! leads to a page that says what was done. A refusal shows the form again, with what was typed. Work that destroys
//! something first answers with a page that says what will go.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use auth::Secret;
use auth::sigv4::sha256;
use axum::response::{IntoResponse, Redirect, Response};
use catalog::log::Claim;
use catalog::{AuditScope, Error, Result};
use http::StatusCode;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::fields::{self, hidden};
use super::layout::{self, Page};
use super::{Visit, session, widgets};
use crate::form::Form;

/// How often a second copy of a form looks whether the first has ended, and for how long.
const POLL: Duration = Duration::from_millis(200);
const POLLS: u32 = 300;

/// How a form's work ended.
pub(super) enum Done {
    /// With these words, on its own page or on another.
    Said(String, Option<String>),
    /// With these words, and a secret that only this answer can show.
    Secret(String, Markup),
    /// It has not begun, and the person is to agree first.
    Ask(Question),
    /// It has not begun, and the person is to see this page first.
    Look(String),
}

pub(super) struct Question {
    pub title: String,
    /// What will go.
    pub what: Markup,
    pub verb: &'static str,
    /// Fields that hold the work to what was shown.
    pub pinned: Vec<(&'static str, String)>,
}

impl Done {
    pub fn said(words: impl Into<String>) -> Self {
        Self::Said(words.into(), None)
    }

    pub fn ask(title: String, verb: &'static str, what: Markup) -> Self {
        Self::Ask(Question { title, what, verb, pinned: Vec::new() })
    }
}

/// What is recorded of work that was done.
#[derive(Serialize, Deserialize)]
struct Outcome {
    id: Uuid,
    words: String,
    url: String,
}

impl Outcome {
    fn redirect(&self) -> Response {
        let joint = if self.url.contains('?') { '&' } else { '?' };
        Redirect::to(&format!("{}{joint}done={}", self.url, self.id.simple())).into_response()
    }
}

pub(super) async fn submit(visit: Arc<Visit>) -> Result<Response> {
    if !Secret::from(visit.form_token.clone()).matches(visit.form.get("token").unwrap_or_default()) {
        let page = unsent(&visit.form, &visit.url_with("", None), &visit.form_token);
        return Ok(Page { status: StatusCode::FORBIDDEN, ..page }.reply(&visit));
    }
    if visit.route() == ["sign-out"] {
        return Ok(session::sign_out(&visit).await);
    }
    let (status, notice) = match catalog::detach(once(visit.clone())).await {
        Ok(Next::Reply(response)) => return Ok(response),
        Ok(Next::Show(notice)) => (StatusCode::OK, Some(notice)),
        Err(error) => {
            let status = layout::status(&error);
            crate::failure::log("console", status, visit.refusal.get_or_init(|| error));
            (status, None)
        }
    };
    // On a trail of its own: the rights that the page asks about are no part of the change's audit entry.
    let (page, _) = AuditScope::follow(Box::pin(super::show(&visit))).await;
    // Nothing is lost to a page that can no longer be shown.
    let page = page.unwrap_or_else(|_| Page::new("Console", Markup::default()));
    let unshown = visit.refusal.get().filter(|_| !visit.has_shown_refusal.load(Ordering::Relaxed));
    let unshown =
        unshown.map(|error| html! { (widgets::problem(error)) (fields::typed(pairs(&visit.form))) });
    Ok(Page { status, notice: notice.or(unshown).unwrap_or_default(), reloads: false, ..page }.reply(&visit))
}

enum Next {
    Reply(Response),
    /// The form's page, with this on top.
    Show(Markup),
}

async fn once(visit: Arc<Visit>) -> Result<Next> {
    let id = match claim(&visit).await? {
        Ok(id) => id,
        Err(earlier) => return Ok(Next::Reply(earlier.redirect())),
    };
    let done = Box::pin(super::change(&visit)).await;
    let outcome = |words: String, url: Option<String>| Outcome {
        id,
        words,
        url: url.unwrap_or_else(|| visit.url_with("", None)),
    };
    let (outcome, next) = match done {
        Ok(Done::Said(words, url)) => {
            let outcome = outcome(words, url);
            let next = Ok(Next::Reply(outcome.redirect()));
            (Some(outcome), next)
        }
        Ok(Done::Secret(words, secret)) => {
            let notice = html! { div.notice role="status" { p { (words) " Copy the secret now. It is not shown again." } (secret) } };
            let words =
                words + " Its secret was shown once. If you do not have it, delete the key and make another.";
            (Some(outcome(words, None)), Ok(Next::Show(notice)))
        }
        Ok(Done::Ask(question)) => (None, Ok(Next::Reply(question.page(&visit).reply(&visit)))),
        Ok(Done::Look(url)) => (None, Ok(Next::Reply(Redirect::to(&url).into_response()))),
        // The claim stays, since the work may yet apply.
        Err(error @ Error::Unknown(_)) => return Err(error),
        Err(error) => (None, Err(error)),
    };
    if let Err(error) = visit.catalog.log.end_claim(id, outcome.map(|it| json!(it).to_string().into())).await
    {
        tracing::warn!(%error, "the outcome of a form was not recorded");
    }
    next
}

/// The id of a new claim, or else the outcome of an earlier copy of the form.
async fn claim(visit: &Visit) -> Result<Result<Uuid, Outcome>> {
    let file = visit.file.as_ref().map(|(name, bytes)| (name, bytes.len()));
    // A program that sends no `once` means each of its requests.
    let once = visit.form.get("once").map_or_else(|| Uuid::new_v4().to_string(), Into::into);
    let key = sha256(
        json!(["form", visit.caller.arn(), visit.path, once, visit.form.0, file]).to_string().as_bytes(),
    );
    for _ in 0..POLLS {
        match visit.catalog.log.claim(key, owner(visit)).await? {
            Claim::New(id) => return Ok(Ok(id)),
            Claim::Answered(json) => {
                return serde_json::from_slice(&json)
                    .map(Err)
                    .map_err(|cause| Error::Internal(cause.to_string()));
            }
            Claim::Pending => tokio::time::sleep(POLL).await,
        }
    }
    Err(Error::Conflict(
        "This form was sent before, and how that ended is not known. Look before you send it again".into(),
    ))
}

fn owner(visit: &Visit) -> [u8; 32] {
    sha256(format!("outcome {}", visit.form_token).as_bytes())
}

/// A page, and on top what the form that led to it has done. Those words are read from the store, so no link can forge them.
pub(super) async fn show_with_outcome(visit: &Visit) -> Result<Response> {
    let recorded = match visit.query.get("done").and_then(|id| Uuid::try_parse(id).ok()) {
        Some(id) => visit.catalog.log.claimed_outcome(id, owner(visit)).await?,
        None => None,
    };
    let outcome = recorded.and_then(|json| serde_json::from_slice::<Outcome>(&json).ok());
    let notice =
        html! { @if let Some(outcome) = &outcome { div.notice.good role="status" { (outcome.words) } } };
    let page = match super::show(visit).await {
        Err(error) if outcome.is_some() => Page::new("Console", widgets::part(Err(error))),
        page => page?,
    };
    Ok(Page { notice, ..page }.reply(visit))
}

impl Question {
    fn page(self, visit: &Visit) -> Page {
        let is_pinned =
            |name: &str| name == "agreed" || self.pinned.iter().any(|(pinned, _)| *pinned == name);
        let body = html! {
            form.card.question method="post" {
                (fields::stamp(&visit.form_token)) (hidden("agreed", "yes"))
                @for (name, value) in pairs(&visit.form).filter(|(name, _)| !is_pinned(name)) { (hidden(name, value)) }
                @for (name, value) in &self.pinned { (hidden(name, value)) }
                (self.what)
                div.inline { button.danger { (self.verb) } a.button href=(visit.url_with("", None)) { "Cancel" } }
            }
        };
        Page::new(self.title, body)
    }
}

/// The page for a form from an earlier session. Whatever it destroys is asked about again.
pub(super) fn unsent(form: &Form, url: &str, form_token: &str) -> Page {
    let body = html! {
        form.card.question method="post" action=(url) {
            p role="alert" { "This form is from an earlier session, so nothing was saved. You can send it now." }
            (fields::stamp(form_token))
            @for (name, value) in pairs(form).filter(|(name, _)| *name != "agreed") { (hidden(name, value)) }
            div.inline { button.primary { "Send it now" } a.button href=(url) { "Cancel" } }
        }
        (fields::typed(pairs(form)))
    };
    Page::new("Not saved yet", body)
}

/// The fields of a form, without its stamp.
pub(super) fn pairs(form: &Form) -> impl Iterator<Item = (&str, &str)> {
    form.0
        .iter()
        .map(|(name, value)| (&**name, &**value))
        .filter(|(name, _)| !["token", "once"].contains(name))
}
