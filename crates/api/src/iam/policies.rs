//! Inline policies, attachments, and the versions of managed policies.

use catalog::Result;
use catalog::access::{Entity, EntityKind, PolicyVersion};

use super::{done, noun, shapes};
use crate::form::Form;
use crate::query::{Call, Xml};

pub(super) async fn put_inline(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    let (name, document) = (call.form.required("PolicyName")?, call.form.required("PolicyDocument")?);
    call.catalog.iam.put_inline_policy(call.caller, call.entity(kind)?, name, document).await.map(done)
}

pub(super) async fn get_inline(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    let (holder, name) = (format!("{}Name", noun(kind)), call.form.required("PolicyName")?);
    let policy = call.catalog.iam.get_inline_policy(call.caller, call.entity(kind)?, name).await?;
    Ok(Xml::default()
        .optional(&holder, call.form.get(&holder))
        .text("PolicyName", name)
        .text("PolicyDocument", shapes::document(&policy.value)))
}

pub(super) async fn list_inline(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    let policies = call.catalog.iam.list_inline_policies(call.caller, call.entity(kind)?).await?;
    let (shown, rest) = shapes::page(call.form, policies, |policy| policy.name.clone())?;
    Ok(rest.nest("PolicyNames", shown.iter().fold(Xml::default(), |xml, it| xml.text("member", &it.name))))
}

pub(super) async fn delete_inline(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    let name = call.form.required("PolicyName")?;
    call.catalog.iam.delete_inline_policy(call.caller, call.entity(kind)?, name).await.map(done)
}

pub(super) async fn attach(call: Call<'_>, kind: EntityKind, attached: bool) -> Result<Xml> {
    let arn = call.form.required("PolicyArn")?;
    call.catalog.iam.set_attachment(call.caller, call.entity(kind)?, arn, attached).await.map(done)
}

pub(super) async fn list_attached(call: Call<'_>, kind: EntityKind) -> Result<Xml> {
    let policies = call.catalog.iam.list_attached_policies(call.caller, call.entity(kind)?).await?;
    let shape = |it: &Entity| Xml::default().text("PolicyName", &it.name).text("PolicyArn", it.arn());
    shapes::listing(call.form, "AttachedPolicies", under_path(call.form, policies), Entity::arn, shape)
}

pub(super) async fn list_holders(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    form.refuse(&["PolicyUsageFilter"])?;
    let mut holders =
        under_path(form, catalog.iam.list_policy_holders(caller, form.required("PolicyArn")?).await?);
    holders.retain(|it| form.get("EntityFilter").is_none_or(|wanted| wanted == noun(it.kind)));
    let (shown, rest) = shapes::page(form, holders, Entity::arn)?;
    let add = |xml: Xml, kind| {
        xml.list(
            &format!("Policy{}s", noun(kind)),
            shown.iter().filter(|it| it.kind == kind).map(shapes::identity),
        )
    };
    Ok([EntityKind::User, EntityKind::Group, EntityKind::Role].into_iter().fold(rest, add))
}

pub(super) async fn create_version(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    let (arn, document) = (form.required("PolicyArn")?, form.required("PolicyDocument")?);
    let is_default = form.parsed("SetAsDefault")?.unwrap_or(false);
    let version = catalog.iam.create_policy_version(caller, arn, document, is_default).await?;
    Ok(Xml::default().nest("PolicyVersion", shapes::version(&version)))
}

pub(super) async fn get_version(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    let version = catalog
        .iam
        .get_policy_version(caller, form.required("PolicyArn")?, form.required("VersionId")?)
        .await?;
    let shape = shapes::version(&version).text("Document", shapes::document(&version.text.value));
    Ok(Xml::default().nest("PolicyVersion", shape))
}

pub(super) async fn list_versions(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    let versions = catalog.iam.list_policy_versions(caller, form.required("PolicyArn")?).await?;
    let newest_first = |it: &PolicyVersion| format!("{:010}", u32::MAX - it.number());
    shapes::listing(form, "Versions", versions, newest_first, shapes::version)
}

pub(super) async fn set_default_version(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    let (arn, id) = (form.required("PolicyArn")?, form.required("VersionId")?);
    catalog.iam.set_default_policy_version(caller, arn, id).await.map(done)
}

pub(super) async fn delete_version(Call { catalog, caller, form }: Call<'_>) -> Result<Xml> {
    catalog
        .iam
        .delete_policy_version(caller, form.required("PolicyArn")?, form.required("VersionId")?)
        .await
        .map(done)
}

fn under_path(form: &Form, mut entities: Vec<Entity>) -> Vec<Entity> {
    entities.retain(|it| it.path.starts_with(form.get("PathPrefix").unwrap_or("/")));
    entities
}
