//! The inline policies of a user, a group or a role: its grants, and those that someone wrote.

use catalog::access::{Action, EntityName, Text, grant};
use catalog::browse::Match;
use catalog::{BucketName, DEFAULT_BUCKET, Error, Namespace, Result, TableName, dotted};
use maud::{Markup, html};

use crate::console::fields::{self, button, hidden, primary};
use crate::console::grants::{self, On};
use crate::console::widgets::{self, rows, snippet};
use crate::console::{Done, Visit, format, no_action, policy};

/// The grants, and the other policies.
pub(super) async fn show(visit: &Visit, holder: EntityName<'_>) -> Result<[Markup; 2]> {
    use Action::{
        DeleteGroupPolicy, DeleteRolePolicy, DeleteUserPolicy, GetGroupPolicy, GetRolePolicy, GetUserPolicy,
    };
    let [get, put, delete] = match holder {
        EntityName::Group(_) => [GetGroupPolicy, Action::PutGroupPolicy, DeleteGroupPolicy],
        EntityName::Role(_) => [GetRolePolicy, Action::PutRolePolicy, DeleteRolePolicy],
        _ => [GetUserPolicy, Action::PutUserPolicy, DeleteUserPolicy],
    };
    let policies = visit.catalog.iam.list_inline_policies(&visit.caller, holder).await?;
    let may = |action| visit.catalog.iam.may_manage(&visit.caller, action, holder);
    let (may_get, may_put, may_delete) = (may(get).await, may(put).await, may(delete).await);
    let (mut granted, mut written) = (Vec::new(), Vec::new());
    for Text { name, value, .. } in &policies {
        match grant::read(name, value).filter(|_| may_get) {
            Some((level, on)) => granted.push(html! { tr {
                td { (grants::label_of(level)) } td { (on) }
                td { @if may_delete { (visit.lone_button("Revoke", "revoke", &[("policy", name)])) } }
            } }),
            None => written.push(existing(visit, name, may_get.then_some(value), [may_put, may_delete])),
        }
    }
    let grant_form = if may_put { grant_form(visit).await? } else { Markup::default() };
    let new = visit.fields("new policy");
    let editor = html! { (new.text("Policy name", "name", "")) (new.policy_editor("")) div.inline { (primary("Save", "add-policy")) } };
    Ok([
        html! { (rows(&["May", "On", "Actions"], granted, "Nothing has been granted.")) (grant_form) },
        html! {
            @if written.is_empty() { (widgets::empty("There is none.")) }
            @for policy in written { (policy) }
            @if may_put { details open[new.refusal().is_some()] { summary { "Add a policy" } (new.form("stacked", editor)) } }
        },
    ])
}

fn existing(
    visit: &Visit,
    name: &str,
    document: Option<&String>,
    [may_put, may_delete]: [bool; 2],
) -> Markup {
    let (form, text) = (visit.fields(format!("policy {name}")), document.map(|it| policy::readable(it)));
    let content = html! {
        (hidden("name", name))
        @match &text {
            Some(text) if may_put => { (form.theirs(snippet(text))) (form.seen(document.map(String::as_str))) (form.policy_editor(text)) },
            Some(text) => (snippet(text)),
            None => {},
        }
        div.inline {
            @if may_put && text.is_some() { (primary("Save changes", "put-policy")) }
            @if may_delete { (button("Delete policy", "delete-policy")) }
        }
    };
    html! { details open[form.refusal().is_some()] { summary { (name) } (form.form("stacked", content)) } }
}

async fn grant_form(visit: &Visit) -> Result<Markup> {
    let (form, known) = (visit.fields("grant"), visit.catalog.browser.within_reach(&visit.caller).await?);
    let name = |found: &Match| match found {
        Match::Table(table) => Some(format::name(&table.full_name())),
        Match::Namespace(_, name) => Some(dotted::join(&name.0)),
        Match::Bucket(_) => None,
    };
    Ok(form.form("inline", html! {
        (grants::levels(&form))
        label { "Table or namespace" input name="on" value=(form.value("on", "")) list="places" required autocomplete="off"; }
        datalist #places { @for name in known.iter().filter_map(name) { option value=(name); } }
        (form.text("Table bucket", "bucket", DEFAULT_BUCKET))
        (primary("Grant", "grant"))
    }))
}

/// What goes when this policy does.
pub(super) fn describe(text: &Text) -> String {
    let words = |(level, on): (grant::Level, String)| format!("The grant to {} {on}", level.verb());
    grant::read(&text.name, &text.value).map_or_else(|| format!("The inline policy {}", text.name), words)
}

pub(super) async fn change(visit: &Visit, holder: EntityName<'_>, who: &str) -> Result<Done> {
    let (iam, caller, name) = (&visit.catalog.iam, &visit.caller, visit.typed("name").unwrap_or_default());
    let save = |seen| async move {
        iam.replace_inline_policy(caller, holder, name, (seen, visit.form.required("document")?)).await?;
        Ok(Done::said(format!("Saved the policy {name}.")))
    };
    match visit.action()? {
        "grant" => typed_place(visit).await?.grant(visit, holder, who).await.map(Done::said),
        "revoke" => grants::revoke(visit, holder, who).await,
        "put-policy" => save(fields::seen(visit)).await,
        "add-policy" => save(catalog::access::Seen(Some(String::new()))).await.map_err(|error| match error {
            Error::Conflict(_) => Error::Exists(format!(
                "{who} has a policy named {name} already: edit that one, or choose another name"
            )),
            other => other,
        }),
        "delete-policy" if !visit.has_agreed() => {
            let text = Error::unless_denied(iam.get_inline_policy(caller, holder, name).await)?;
            Ok(policy::ask_to_delete(text.as_ref().map_or(name, |it| &it.value)))
        }
        "delete-policy" => iam
            .delete_inline_policy(caller, holder, name)
            .await
            .map(|()| Done::said(format!("Deleted the policy {name}."))),
        _ => Err(no_action()),
    }
}

/// The table that has the typed name, or else the namespace.
async fn typed_place(visit: &Visit) -> Result<On> {
    let bucket = BucketName::parse(visit.typed("bucket").unwrap_or(DEFAULT_BUCKET));
    let parts = dotted::split(visit.typed("on").unwrap_or_default()).map_err(Error::Invalid)?;
    if let Some((name, namespace)) = parts.split_last().filter(|(_, namespace)| !namespace.is_empty()) {
        let name =
            TableName { bucket: bucket.clone(), namespace: Namespace(namespace.into()), name: name.clone() };
        match visit.catalog.tables.describe_holder(&visit.caller, &name).await {
            Err(Error::NoTable(_) | Error::NoNamespace(_)) => {}
            found => return Ok(On::table(visit, &found?)),
        }
    }
    On::namespace(visit, &bucket, &Namespace(parts.clone())).await.map_err(|error| match error {
        Error::NoNamespace(_) => {
            Error::NotFound(format!("{} has no table or namespace {}", bucket.name, dotted::join(&parts)))
        }
        other => other,
    })
}
