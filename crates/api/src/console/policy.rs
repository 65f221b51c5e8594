//! The policy of a bucket or table.

use catalog::{Error, PolicyHolder, Result};
use maud::{Markup, html};

use super::fields::{self, button, primary};
use super::{Done, Visit, no_action, widgets};

pub(super) async fn show(visit: &Visit, holder: PolicyHolder<'_>) -> Result<Markup> {
    let stored = match visit.catalog.grants.get_resource_policy(&visit.caller, holder).await {
        Err(Error::NotFound(_)) => None,
        other => Some(other?),
    };
    let (editable, form) =
        (visit.catalog.grants.may_put_policy(&visit.caller, holder).await, visit.fields("policy"));
    let document = stored.as_deref().map(readable);
    let none = widgets::empty("It has no policy of its own. Other policies decide who may use it.");
    let current = document.as_deref().map_or(none, widgets::snippet);
    let editor = html! {
        (form.theirs(&current)) (form.seen(stored.as_deref()))
        (form.policy_editor(document.as_deref().unwrap_or_default()))
        div.inline { (primary("Save", "put")) @if document.is_some() { (button("Delete", "delete")) } }
    };
    Ok(html! {
        @if !editable || (document.is_none() && !form.is_conflict()) { (current) }
        @if editable { (form.form("stacked", editor)) }
    })
}

pub(super) async fn change(visit: &Visit, holder: PolicyHolder<'_>) -> Result<Done> {
    let Visit { catalog, caller, form, .. } = visit;
    let (document, words) = match visit.action()? {
        "put" => (Some(form.required("document")?), "Saved the policy."),
        "delete" if !visit.has_agreed() => {
            return Ok(ask_to_delete(&catalog.grants.get_resource_policy(caller, holder).await?));
        }
        "delete" => (None, "Deleted the policy."),
        _ => return Err(no_action()),
    };
    catalog
        .grants
        .replace_resource_policy(caller, holder, fields::seen(visit), document)
        .await
        .map(|()| Done::said(words))
}

pub(super) fn ask_to_delete(document: &str) -> Done {
    let what = html! { p { "What it allows and what it denies both end, and its text is not kept." } (widgets::snippet(&readable(document))) };
    Done::ask("Delete this policy?".into(), "Delete the policy", what)
}

/// A policy with a line for each element.
pub(super) fn readable(document: &str) -> String {
    serde_json::from_str::<serde_json::Value>(document)
        .map_or_else(|_| document.into(), |json| format!("{json:#}"))
}
