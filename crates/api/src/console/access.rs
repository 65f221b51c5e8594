//! Users, groups, roles, their keys and their policies.

use catalog::access::{Action, Described, Entity, EntityKind, EntityName, KeyRecord, NewEntity, Scope, Text};
use catalog::{Error, Result};
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::links::{self, Link};
use super::widgets::{self, button, part, rows, section, snippet};
use super::{Done, Visit, format, no_page, policy};

const BASE: &str = "/console/access";
const TABS: [(&str, &str); 4] =
    [("users", "Users"), ("groups", "Groups"), ("roles", "Roles"), ("policies", "Policies")];

/// The kind of entity on a tab, and the one there that has `name`.
fn parse<'a>(tab: &str, name: &'a str) -> Result<(EntityKind, EntityName<'a>)> {
    Ok(match tab {
        "users" => (EntityKind::User, EntityName::User(name)),
        "groups" => (EntityKind::Group, EntityName::Group(name)),
        "roles" => (EntityKind::Role, EntityName::Role(name)),
        "policies" => (EntityKind::Policy, EntityName::Policy(name)),
        _ => return Err(no_page()),
    })
}

pub(super) async fn list(visit: &Visit<'_>, tab: &str) -> Result<Page> {
    let Visit { catalog, caller, .. } = visit;
    let (kind, any) = parse(tab, "*")?;
    let listing =
        catalog.iam.list_entities(caller, (kind, Scope::All), "/", visit.paging("page")).await.map(|page| {
            html! {
                (entities(page.items.iter().map(|it| &it.entity), &format!("There are no {tab} yet.")))
                (widgets::pager(visit, "page", page.next.as_deref()))
            }
        });
    let offered = kind == EntityKind::User && catalog.iam.may_manage(caller, Action::CreateUser, any).await;
    let fields = html! {
        label { "User name" input name="name" value=[visit.form.get("name")] required; }
        button.primary { "Create user" }
    };
    let body = html! {
        (widgets::tabs(BASE, &TABS, tab))
        (part(listing))
        @if offered { (widgets::form(visit, "inline", fields)) }
    };
    Ok(Page { section: Section::Access, ..Page::new("Access", body) })
}

pub(super) async fn entity(visit: &Visit<'_>, tab: &str, name: &str) -> Result<Page> {
    let Visit { catalog, caller, .. } = visit;
    let (kind, named) = parse(tab, name)?;
    let Described { entity, trust_policy, holders, .. } = catalog.iam.get_entity(caller, named).await?;
    let mut parts = Vec::new();
    match kind {
        EntityKind::Policy => {
            let version =
                catalog.iam.get_policy_version(caller, name, &format!("v{}", entity.default_version)).await;
            parts.push(("Document", version.map(|it| snippet(&policy::readable(it.text.value)))));
            let holders = catalog.iam.list_policy_holders(caller, name).await;
            parts.push(("Attached to", holders.map(|it| entities(&it, "It is not attached."))));
        }
        EntityKind::Group => parts.push(("Members", Ok(entities(&holders, "It has no members.")))),
        EntityKind::Role => {
            parts.extend(trust_policy.map(|it| ("Trust policy", Ok(snippet(&policy::readable(it))))))
        }
        EntityKind::User | EntityKind::Root => {
            parts.push(("Access keys", keys(visit, named).await));
            let groups = catalog.iam.list_groups_of(caller, name).await;
            parts.push(("Groups", groups.map(|it| entities(&it, "It is in no group."))));
        }
    }
    if kind != EntityKind::Policy {
        let attached = catalog.iam.list_attached_policies(caller, named).await;
        parts.push(("Attached policies", attached.map(|it| entities(&it, "No policy is attached."))));
        parts.push(("Inline policies", inline_policies(visit, named).await));
    }
    let body = html! { p { code { (entity.arn()) } } @for (title, content) in parts { (section(title, part(content))) } };
    let trail = vec![Link { text: "Access".into(), url: format!("{BASE}/{tab}") }];
    Ok(Page { section: Section::Access, trail, kind: Some(kind.as_str()), ..Page::new(entity.name, body) })
}

pub(super) async fn own_keys(visit: &Visit<'_>) -> Result<Page> {
    let keys = keys(visit, EntityName::Caller).await;
    let body = html! { p { code { (visit.caller.principal()) } } (part(keys)) };
    Ok(Page { section: Section::Access, ..Page::new("Your access keys", body) })
}

fn entities<'a>(all: impl IntoIterator<Item = &'a Entity>, otherwise: &str) -> Markup {
    let row = |it: &Entity| {
        html! { tr { td { (links::entity(it)) } td { code { (it.arn()) } } td { (format::time(it.created_at)) } } }
    };
    rows(&["Name", "ARN", "Created"], all.into_iter().map(row), otherwise)
}

async fn keys(visit: &Visit<'_>, user: EntityName<'_>) -> Result<Markup> {
    let (_, keys) = visit.catalog.iam.list_access_keys(&visit.caller, user).await?;
    let may = |action| visit.catalog.iam.may_manage(&visit.caller, action, user);
    let may_create = may(Action::CreateAccessKey).await;
    let (may_update, may_delete) = (may(Action::UpdateAccessKey).await, may(Action::DeleteAccessKey).await);
    let row = |KeyRecord { id, active, created_at }: &KeyRecord| {
        let question = |verb| format!("{verb} the key {id}? Whatever uses it stops working.");
        let buttons = html! {
            input type="hidden" name="key" value=(id);
            @if may_update && *active { (button("Deactivate", "deactivate-key", Some(&question("Deactivate")))) }
            @if may_update && !*active { (button("Activate", "activate-key", None)) }
            @if may_delete { (button("Delete", "delete-key", Some(&question("Delete")))) }
        };
        html! { tr {
            td { code { (id) } }
            td { span.badge.good[*active] { @if *active { "Active" } @else { "Inactive" } } }
            td { (format::time(*created_at)) }
            td { (widgets::form(visit, "inline", buttons)) }
        } }
    };
    Ok(html! {
        (rows(&["Key", "Status", "Created", "Actions"], keys.iter().map(row), "There is no key yet."))
        @if may_create { (widgets::form(visit, "inline", button("Create key", "create-key", None))) }
    })
}

async fn inline_policies(visit: &Visit<'_>, holder: EntityName<'_>) -> Result<Markup> {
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
    let typed = visit.form.get("document");
    let fields = html! {
        label { "Policy name" input name="name" value=[typed.and(visit.form.get("name"))] required; }
        (policy::editor(typed))
        div.inline { (button("Save", "put-policy", None)) }
    };
    Ok(html! {
        @if policies.is_empty() {
            (widgets::empty(html! { "There is none. " code { "floeberg grant" } " writes one for a table or namespace." }))
        }
        @for Text { name, value, .. } in policies {
            details {
                summary { (name) @if may_get && let Some(grant) = policy::grant(&value) { span.hint { (grant) } } }
                @if may_get { (snippet(&policy::readable(value))) }
                @if may_delete { (widgets::form(visit, "inline", html! {
                    input type="hidden" name="name" value=(name);
                    (button("Delete policy", "delete-policy", Some("Delete this policy?")))
                })) }
            }
        }
        @if may_put {
            details open[typed.is_some()] { summary { "Add or replace a policy" } (widgets::form(visit, "stacked", fields)) }
        }
    })
}

pub(super) async fn create_user(visit: &Visit<'_>) -> Result<Done> {
    let new = NewEntity { name: visit.form.required("name")?.trim().into(), ..NewEntity::default() };
    let made = visit.catalog.iam.create_entity(&visit.caller, EntityKind::User, new).await?;
    Ok(Done::Go(links::entity(&made.entity).url))
}

pub(super) async fn change_own_keys(visit: &Visit<'_>) -> Result<Done> {
    apply(visit, EntityName::Caller).await
}

pub(super) async fn change(visit: &Visit<'_>, tab: &str, name: &str) -> Result<Done> {
    apply(visit, parse(tab, name)?.1).await
}

async fn apply(visit: &Visit<'_>, entity: EntityName<'_>) -> Result<Done> {
    let Visit { catalog, caller, form, .. } = visit;
    match form.required("action")? {
        "create-key" => {
            let (_, key) = catalog.iam.create_access_key(caller, entity).await?;
            let exports = format!(
                "export AWS_ACCESS_KEY_ID={}\nexport AWS_SECRET_ACCESS_KEY={}",
                key.id,
                key.secret.expose()
            );
            let notice = html! { div.notice role="status" { p { "Copy the secret now. It is not shown again." } (snippet(&exports)) } };
            return Ok(Done::Show(notice));
        }
        action @ ("activate-key" | "deactivate-key") => {
            catalog
                .iam
                .set_access_key_active(caller, entity, form.required("key")?, action == "activate-key")
                .await?;
        }
        "delete-key" => catalog.iam.delete_access_key(caller, entity, form.required("key")?).await?,
        "put-policy" => {
            catalog
                .iam
                .put_inline_policy(caller, entity, form.required("name")?, form.required("document")?)
                .await?;
        }
        "delete-policy" => catalog.iam.delete_inline_policy(caller, entity, form.required("name")?).await?,
        other => return Err(Error::Invalid(format!("There is no action {other:?}"))),
    }
    Ok(Done::Reload)
}
