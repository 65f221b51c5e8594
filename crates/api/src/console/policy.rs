//! The policy of a bucket or table.

use catalog::PolicyHolder;
use catalog::{Error, Result};
use maud::{Markup, html};

use super::widgets::{self, button};
use super::{Done, Visit};

pub(super) async fn show(visit: &Visit<'_>, holder: PolicyHolder<'_>) -> Result<Markup> {
    let document = match visit.catalog.grants.get_resource_policy(&visit.caller, holder).await {
        Err(Error::NotFound(_)) => None,
        other => Some(readable(other?)),
    };
    let editable = visit.catalog.grants.may_put_policy(&visit.caller, holder).await;
    let fields = html! {
        (editor(visit.form.get("document").or(document.as_deref())))
        div.inline {
            (button("Save", "put", None))
            @if document.is_some() { (button("Delete", "delete", Some("Delete this policy?"))) }
        }
    };
    Ok(html! {
        @match &document {
            Some(document) if !editable => (widgets::snippet(document)),
            Some(_) => {},
            None => (widgets::empty("It has no policy of its own. Other policies decide who may use it.")),
        }
        @if editable { (widgets::form(visit, "stacked", fields)) }
    })
}

pub(super) async fn change(visit: &Visit<'_>, holder: PolicyHolder<'_>) -> Result<Done> {
    let Visit { catalog, caller, form, .. } = visit;
    match form.required("action")? {
        "delete" => catalog.grants.delete_resource_policy(caller, holder).await?,
        _ => catalog.grants.put_resource_policy(caller, holder, form.required("document")?).await?,
    }
    Ok(Done::Reload)
}

pub(super) fn editor(document: Option<&str>) -> Markup {
    let outline = r#"{"Version": "2012-10-17", "Statement": [...]}"#;
    html! {
        label { "Policy document"
            textarea name="document" rows="16" spellcheck="false" placeholder=(outline) { (document.unwrap_or_default()) }
        }
    }
}

/// What a policy from `floeberg grant` is for, which its name does not tell.
pub(super) fn grant(document: &str) -> Option<String> {
    let json: serde_json::Value = serde_json::from_str(document).ok()?;
    let access = json["Statement"][0]["Sid"].as_str().filter(|it| ["read", "write"].contains(it))?;
    Some(format!("{access} {}", json["Id"].as_str()?))
}

/// A policy with a line for each element.
pub(super) fn readable(document: String) -> String {
    serde_json::from_str::<serde_json::Value>(&document).map_or(document, |json| format!("{json:#}"))
}
