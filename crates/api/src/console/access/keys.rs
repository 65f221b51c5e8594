//! A user's access keys.

use catalog::access::{Action, EntityKind, EntityName, KeyRecord};
use catalog::{AccessKey, Error, Result};
use maud::{Markup, html};

use crate::console::fields::{button, hidden};
use crate::console::widgets::{rows, snippet};
use crate::console::{Done, Visit, format, no_action};

pub(super) async fn show(visit: &Visit, user: EntityName<'_>) -> Result<Markup> {
    let (_, keys) = visit.catalog.iam.list_access_keys(&visit.caller, user).await?;
    let may = |action| visit.catalog.iam.may_manage(&visit.caller, action, user);
    let may_create = may(Action::CreateAccessKey).await;
    let (may_update, may_delete) = (may(Action::UpdateAccessKey).await, may(Action::DeleteAccessKey).await);
    let row = |KeyRecord { id, active, created_at }: &KeyRecord| {
        let buttons = html! {
            (hidden("key", id))
            @if may_update && *active { (button("Deactivate", "deactivate-key")) }
            @if may_update && !*active { (button("Activate", "activate-key")) }
            @if may_delete { (button("Delete", "delete-key")) }
        };
        html! { tr {
            td { code { (id) } }
            td { span.badge.good[*active] { @if *active { "Active" } @else { "Inactive" } } }
            td { (format::time(*created_at)) }
            td { (visit.fields(id).form("inline", buttons)) }
        } }
    };
    Ok(html! {
        (rows(&["Key", "Status", "Created", "Actions"], keys.iter().map(row), "There is no key yet."))
        @if may_create { (visit.lone_button("Create key", "create-key", &[])) }
    })
}

/// The variables that point the commands and the snippets at the server, with this key.
pub(in crate::console) fn secret(visit: &Visit, key: &AccessKey) -> Markup {
    let (id, secret, url) = (&key.id, key.secret.expose(), visit.endpoint.replace('\'', r"'\''"));
    snippet(&format!(
        "export AWS_ACCESS_KEY_ID={id}\nexport AWS_SECRET_ACCESS_KEY={secret}\nexport AWS_ENDPOINT_URL='{url}'"
    ))
}

pub(super) async fn change(visit: &Visit, user: EntityName<'_>) -> Result<Done> {
    let (iam, caller, action) = (&visit.catalog.iam, &visit.caller, visit.action()?);
    if action == "create-key" {
        let (_, key) = iam.create_access_key(caller, user).await?;
        return Ok(Done::Secret(format!("Created the key {}.", key.id), secret(visit, &key)));
    }
    let id = visit.form.required("key")?;
    if action != "activate-key" {
        keep_one_for_root(visit, user, id).await?;
    }
    let stops = "Whatever uses it stops working, and whoever signed in with it is signed out.";
    let words = match action {
        "deactivate-key" if !visit.has_agreed() => {
            return Ok(Done::ask(
                format!("Deactivate the key {id}?"),
                "Deactivate the key",
                html! { p { (stops) " It can be activated again." } },
            ));
        }
        "delete-key" if !visit.has_agreed() => {
            return Ok(Done::ask(
                format!("Delete the key {id}?"),
                "Delete for good",
                html! { p { (stops) " This cannot be undone." } },
            ));
        }
        "activate-key" => iam.set_access_key_active(caller, user, id, true).await.map(|()| "Activated")?,
        "deactivate-key" => {
            iam.set_access_key_active(caller, user, id, false).await.map(|()| "Deactivated")?
        }
        "delete-key" => iam.delete_access_key(caller, user, id).await.map(|()| "Deleted")?,
        _ => return Err(no_action()),
    };
    Ok(Done::said(format!("{words} the key {id}.")))
}

async fn keep_one_for_root(visit: &Visit, user: EntityName<'_>, id: &str) -> Result<()> {
    let (holder, keys) = visit.catalog.iam.list_access_keys(&visit.caller, user).await?;
    if holder.kind == EntityKind::Root && keys.iter().all(|key| key.id == id || !key.active) {
        return Err(Error::Invalid(
            "This is root's only active key, and without one you would be locked out. Create another first"
                .into(),
        ));
    }
    Ok(())
}
