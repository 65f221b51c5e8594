//! Who is in which group.

use catalog::Result;
use catalog::access::{Action, Entity, EntityKind, EntityName};
use maud::{Markup, html};

use crate::console::fields::{button, hidden};
use crate::console::widgets::rows;
use crate::console::{Done, Visit, links};

pub(super) async fn of_group(visit: &Visit, group: &str, members: &[Entity]) -> Markup {
    show(visit, ("group", group), (EntityKind::User, "User"), members, "It has no members.").await
}

pub(super) async fn of_user(visit: &Visit, user: &str) -> Result<Markup> {
    let groups = visit.catalog.iam.list_groups_of(&visit.caller, user).await?;
    Ok(show(visit, ("user", user), (EntityKind::Group, "Group"), &groups, "It is in no group.").await)
}

/// `own` is the field and the name of this page's side of each membership, and `linked` has the other sides.
async fn show(
    visit: &Visit,
    own: (&str, &str),
    (kind, label): (EntityKind, &str),
    linked: &[Entity],
    otherwise: &str,
) -> Markup {
    let (iam, form, other) = (&visit.catalog.iam, visit.fields("join"), kind.as_str());
    let group = EntityName::Group(if kind == EntityKind::User { own.1 } else { "*" });
    let may = |action| iam.may_manage(&visit.caller, action, group);
    let (may_add, may_remove) = (may(Action::AddUserToGroup).await, may(Action::RemoveUserFromGroup).await);
    let others =
        super::offered(visit, kind).await.filter(|it| linked.iter().all(|linked| linked.id != it.id));
    let options = Vec::from_iter(others.map(|it| (it.name.clone(), it.name)));
    let row = |it: &Entity| {
        html! { tr { td { (links::entity(it)) } td { @if may_remove { (visit.lone_button("Remove", "remove-member", &[own, (other, &it.name)])) } } } }
    };
    html! {
        (rows(&["Name", "Actions"], linked.iter().map(row), otherwise))
        @if may_add && !options.is_empty() {
            (form.form("inline", html! { (hidden(own.0, own.1)) (form.select(label, other, &options)) (button("Add to group", "join")) }))
        }
    }
}

pub(super) async fn change(visit: &Visit) -> Result<Done> {
    let (group, user, joins) =
        (visit.form.required("group")?, visit.form.required("user")?, visit.action()? == "join");
    visit.catalog.iam.set_membership(&visit.caller, group, user, joins).await?;
    Ok(Done::said(format!("{user} is {} in {group}.", if joins { "now" } else { "no longer" })))
}
