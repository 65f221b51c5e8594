//! Users, groups, roles and managed policies as such: their lives, memberships and tags.

use catalog::access::{Entity, EntityKind, NewEntity, Scope};
use catalog::{Error, Paging, Result};

use super::{done, noun, shapes};
use crate::form::Form;
use crate::query::{Call, Xml};

pub(super) async fn create(Call { catalog, caller, form }: Call<'_>, kind: EntityKind) -> Result<Xml> {
    form.refuse(&["PermissionsBoundary"])?;
    let document = match kind {
        EntityKind::Role => Some(form.required("AssumeRolePolicyDocument")?),
        EntityKind::Policy => Some(form.required("PolicyDocument")?),
        EntityKind::Root | EntityKind::User | EntityKind::Group => None,
    };
    let new = NewEntity {
        name: form.required(&format!("{}Name", noun(kind)))?.into(),
        path: form.get("Path").map(Into::into),
        description: form.get("Description").map(Into::into),
        document: document.map(Into::into),
        max_session: form.parsed("MaxSessionDuration")?,
        tags: tags(form)?,
    };
    Ok(Xml::default()
        .nest(noun(kind), shapes::described(&catalog.iam.create_entity(caller, kind, new).await?)))
}

pub(super) async fn get(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    let name = if kind == EntityKind::User { call.user_or_self() } else { call.entity(kind)? };
    let found = call.catalog.iam.get_entity(call.caller, name).await?;
    let xml = Xml::default().nest(noun(kind), shapes::described(&found));
    if kind != EntityKind::Group {
        return Ok(xml);
    }
    Ok(xml.and(shapes::listing(call.form, "Users", found.holders, Entity::arn, shapes::summary)?))
}

pub(super) async fn list(Call { catalog, caller, form }: Call<'_>, kind: EntityKind) -> Result<Xml> {
    form.refuse(&["PolicyUsageFilter"])?;
    let scope = match form.get("Scope") {
        None | Some("All") => Scope::All,
        Some("Local") => Scope::Own,
        Some("AWS") => Scope::BuiltIn,
        Some(other) => return Err(Error::Invalid(format!("Scope must be All, AWS or Local, not {other:?}"))),
    };
    let (token, limit) = (form.get("Marker").map(Into::into), Some(shapes::page_size(form)?));
    let (path, paging) =
        (form.get("PathPrefix").unwrap_or("/"), Paging { token, limit, ..Paging::default() });
    let only_attached = form.parsed("OnlyAttached")?.unwrap_or(false);
    let page = catalog.iam.list_entities(caller, (kind, scope), path, paging).await?;
    let shown = page.items.iter().filter(|it| !(only_attached && it.holders.is_empty()));
    let name = if kind == EntityKind::Policy { "Policies".into() } else { format!("{}s", noun(kind)) };
    Ok(shapes::continuation(page.next).list(&name, shown.map(shapes::described)))
}

pub(super) async fn delete(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    call.catalog.iam.delete_entity(call.caller, call.entity(kind)?).await.map(done)
}

pub(super) async fn update_role(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    let (description, max_session) =
        (form.get("Description").map(Into::into), form.parsed("MaxSessionDuration")?);
    catalog.iam.update_role(caller, form.required("RoleName")?, description, max_session).await.map(done)
}

pub(super) async fn update_trust(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    catalog
        .iam
        .put_trust_policy(caller, form.required("RoleName")?, form.required("PolicyDocument")?)
        .await
        .map(done)
}

pub(super) async fn set_membership(Call { catalog, caller, form }: Call<'_>, member: bool) -> Result<Xml> {
    catalog
        .iam
        .set_membership(caller, form.required("GroupName")?, form.required("UserName")?, member)
        .await
        .map(done)
}

pub(super) async fn list_groups_of(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    let groups = catalog.iam.list_groups_of(caller, form.required("UserName")?).await?;
    shapes::listing(form, "Groups", groups, Entity::arn, shapes::summary)
}

pub(super) async fn tag(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    call.catalog.iam.tag_entity(call.caller, call.entity(kind)?, tags(call.form)?).await.map(done)
}

pub(super) async fn untag(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    call.catalog
        .iam
        .untag_entity(call.caller, call.entity(kind)?, call.form.members("TagKeys", "")?)
        .await
        .map(done)
}

pub(super) async fn list_tags(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    let tags = call.catalog.iam.list_entity_tags(call.caller, call.entity(kind)?).await?;
    shapes::listing(call.form, "Tags", tags, |tag| tag.name.clone(), shapes::tag)
}

fn tags(form: &Form) -> Result<Vec<(String, String)>> {
    Ok(form.members("Tags", ".Key")?.into_iter().zip(form.members("Tags", ".Value")?).collect())
}
