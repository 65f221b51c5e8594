//! Users, groups, roles and managed policies.

mod keys;
mod members;
mod rights;

use catalog::access::{Action, Described, Entity, EntityKind, EntityName, NewEntity, Scope};
use catalog::{Paging, Result};
use maud::{Markup, html};

pub(super) use self::keys::secret;
use super::fields::primary;
use super::layout::{Page, Section};
use super::links::{self, Link};
use super::widgets::{self, part, rows, section, snippet};
use super::{Done, PAGE_SIZE, Visit, format, no_action, no_page, policy, visit};

const MAX_OFFERED: u32 = 1000;
const BASE: &str = "/console/access";
const TABS: [(&str, &str); 4] =
    [("users", "Users"), ("groups", "Groups"), ("roles", "Roles"), ("policies", "Policies")];

/// The kind of entity on a tab, and the one there that has `name`.
pub(super) fn parse<'a>(tab: &str, name: &'a str) -> Result<(EntityKind, EntityName<'a>)> {
    Ok(match tab {
        "users" => (EntityKind::User, EntityName::User(name)),
        "groups" => (EntityKind::Group, EntityName::Group(name)),
        "roles" => (EntityKind::Role, EntityName::Role(name)),
        "policies" => (EntityKind::Policy, EntityName::Policy(name)),
        _ => return Err(no_page()),
    })
}

pub(super) async fn list(visit: &Visit, tab: &str) -> Result<Page> {
    let (kind, any) = parse(tab, "*")?;
    let (action, noun) =
        if kind == EntityKind::User { (Action::CreateUser, "User") } else { (Action::CreateGroup, "Group") };
    let offered = matches!(kind, EntityKind::User | EntityKind::Group)
        && visit.catalog.iam.may_manage(&visit.caller, action, any).await;
    let form = visit.fields("create");
    let fields = html! { (form.text(&format!("{noun} name"), "name", "")) (primary(&format!("Create {}", kind.as_str()), "create")) };
    let body = html! {
        (widgets::tabs(BASE, &TABS, tab))
        (part(listing(visit, tab, kind).await))
        @if offered { (form.form("inline", fields)) }
    };
    Ok(Page { section: Section::Access, ..Page::new("Access", body) })
}

/// A search reads on until it has a page of matches.
async fn listing(visit: &Visit, tab: &str, kind: EntityKind) -> Result<Markup> {
    let wanted = visit::filled(&visit.query, "name").map(str::to_lowercase);
    let (mut found, mut paging) = (Vec::new(), visit.paging("page"));
    loop {
        let page =
            visit.catalog.iam.list_entities(&visit.caller, (kind, Scope::All), "/", paging.clone()).await?;
        let entities = page.items.into_iter().map(|it| it.entity);
        found.extend(
            entities.filter(|it| wanted.as_ref().is_none_or(|text| it.name.to_lowercase().contains(text))),
        );
        paging = Paging { token: page.next, ..paging };
        if paging.token.is_none() || found.len() >= PAGE_SIZE as usize {
            break;
        }
    }
    let none = if wanted.is_some() {
        "None has that in its name.".into()
    } else {
        format!("There are no {tab} yet.")
    };
    Ok(html! {
        form.inline.filter { label { "Part of a name" input type="search" name="name" value=[visit.query.get("name")]; } button { "Find" } }
        (entities(&found, &none))
        (widgets::pager(visit, "page", paging.token.as_deref()))
    })
}

pub(super) async fn entity(visit: &Visit, tab: &str, name: &str) -> Result<Page> {
    let Visit { catalog, caller, .. } = visit;
    let (kind, named) = parse(tab, name)?;
    let Described { entity, trust_policy, holders, .. } = catalog.iam.get_entity(caller, named).await?;
    let mut parts = Vec::new();
    match kind {
        EntityKind::Policy => {
            let version =
                catalog.iam.get_policy_version(caller, name, &format!("v{}", entity.default_version)).await;
            parts.push(("Document", version.map(|it| snippet(&policy::readable(&it.text.value)))));
            let holders = catalog.iam.list_policy_holders(caller, name).await;
            parts.push(("Attached to", holders.map(|it| entities(&it, "It is not attached."))));
        }
        EntityKind::Group => parts.push(("Members", Ok(members::of_group(visit, name, &holders).await))),
        EntityKind::Role => {
            parts.extend(trust_policy.map(|it| ("Trust policy", Ok(snippet(&policy::readable(&it))))))
        }
        EntityKind::User | EntityKind::Root => {
            parts.push(("Access keys", keys::show(visit, named).await));
            parts.push(("Groups", members::of_user(visit, name).await));
        }
    }
    if kind != EntityKind::Policy {
        let (inline, attached) =
            (rights::show(visit, named).await, catalog.iam.list_attached_policies(caller, named).await);
        parts.push(("Grants", inline.clone().map(|[grants, _]| grants)));
        parts.push(("Attached policies", attached.map(|it| entities(&it, "No policy is attached."))));
        parts.push(("Inline policies", inline.map(|[_, policies]| policies)));
    }
    let delete = [(EntityKind::User, Action::DeleteUser), (EntityKind::Group, Action::DeleteGroup)]
        .into_iter()
        .find(|it| it.0 == kind);
    let offer = match delete {
        Some((_, action)) if catalog.iam.may_manage(caller, action, named).await => {
            visit.lone_button(&format!("Delete {}", kind.as_str()), "delete", &[("id", &entity.id)])
        }
        _ => Markup::default(),
    };
    let body = html! { p { code { (entity.arn()) } } @for (title, content) in parts { (section(title, part(content))) } };
    let trail = vec![Link { text: "Access".into(), url: format!("{BASE}/{tab}") }];
    Ok(Page {
        section: Section::Access,
        trail,
        kind: Some(kind.as_str()),
        offer,
        ..Page::new(entity.name, body)
    })
}

pub(super) async fn own_keys(visit: &Visit) -> Result<Page> {
    let keys = match visit.caller.arn() == visit.caller.principal() {
        true => keys::show(visit, EntityName::Caller).await,
        false => Ok(widgets::empty("You are signed in with a role, which has no keys of its own.")),
    };
    let body = html! { p { code { (visit.caller.arn()) } } (part(keys)) };
    Ok(Page { section: Section::Access, ..Page::new("Your access keys", body) })
}

/// The users, groups or roles that a form offers to pick from. Someone who may not list them is offered none.
pub(super) async fn offered(visit: &Visit, kind: EntityKind) -> impl Iterator<Item = Entity> {
    let paging = Paging { limit: Some(MAX_OFFERED), ..Paging::default() };
    let listed = visit.catalog.iam.list_entities(&visit.caller, (kind, Scope::Own), "/", paging).await;
    listed.into_iter().flat_map(|page| page.items).map(|it| it.entity)
}

fn entities(all: &[Entity], otherwise: &str) -> Markup {
    let row = |it: &Entity| html! { tr { td { (links::entity(it)) } td { code { (it.arn()) } } td { (format::time(it.created_at)) } } };
    rows(&["Name", "ARN", "Created"], all.iter().map(row), otherwise)
}

pub(super) async fn create(visit: &Visit, tab: &str) -> Result<Done> {
    let (kind @ (EntityKind::User | EntityKind::Group), _) = parse(tab, "")? else { return Err(no_action()) };
    let new = NewEntity { name: visit.typed("name").unwrap_or_default().into(), ..NewEntity::default() };
    let made = visit.catalog.iam.create_entity(&visit.caller, kind, new).await?.entity;
    Ok(Done::Said(
        format!("Created the {} {}, with no rights yet.", kind.as_str(), made.name),
        Some(links::entity(&made).url),
    ))
}

pub(super) async fn change_own_keys(visit: &Visit) -> Result<Done> {
    keys::change(visit, EntityName::Caller).await
}

pub(super) async fn change(visit: &Visit, tab: &str, name: &str) -> Result<Done> {
    let (_, entity) = parse(tab, name)?;
    match visit.action()? {
        "delete" => delete(visit, tab, entity).await,
        "join" | "remove-member" => members::change(visit).await,
        action if action.ends_with("-key") => keys::change(visit, entity).await,
        _ => rights::change(visit, entity, name).await,
    }
}

async fn delete(visit: &Visit, tab: &str, named: EntityName<'_>) -> Result<Done> {
    let (iam, caller) = (&visit.catalog.iam, &visit.caller);
    let Described { entity, holders, .. } = iam.get_entity(caller, named).await?;
    let (name, noun) = (&entity.name, entity.kind.as_str());
    if visit.form.get("id").is_some_and(|id| id != entity.id) {
        return Err(catalog::Error::Conflict(format!(
            "Another {noun} has taken the name {name} since you opened this page"
        )));
    }
    if !visit.has_agreed() {
        let mut lost =
            Vec::from_iter(holders.iter().map(|it| format!("{}'s membership, but not that user", it.name)));
        if entity.kind == EntityKind::User {
            lost.extend(
                iam.list_access_keys(caller, named)
                    .await?
                    .1
                    .iter()
                    .map(|key| format!("The key {}, and whatever uses it stops working", key.id)),
            );
            lost.extend(
                iam.list_groups_of(caller, name)
                    .await?
                    .iter()
                    .map(|group| format!("Its membership of {}", group.name)),
            );
        }
        lost.extend(iam.list_inline_policies(caller, named).await?.iter().map(rights::describe));
        lost.extend(
            iam.list_attached_policies(caller, named)
                .await?
                .iter()
                .map(|it| format!("Its attachment to the policy {}", it.name)),
        );
        let what = html! {
            p { "This cannot be undone. Tables stay. " @if !lost.is_empty() { "These go with it:" } }
            ul { @for it in &lost { li { (it) } } }
        };
        return Ok(Done::ask(format!("Delete the {noun} {name}?"), "Delete for good", what));
    }
    match entity.kind {
        EntityKind::User => iam.remove_user(caller, name).await?,
        EntityKind::Group => iam.remove_group(caller, name).await?,
        _ => return Err(no_action()),
    }
    Ok(Done::Said(format!("Deleted the {noun} {name}."), Some(format!("{BASE}/{tab}"))))
}
