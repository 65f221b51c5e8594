//! IAM's XML shapes, and its paging.

use catalog::access::{Described, Entity, EntityKind, PolicyVersion, Text};
use catalog::{Error, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::noun;
use crate::form::Form;
use crate::query::Xml;

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

/// An entity's name and id.
pub(super) fn identity(entity: &Entity) -> Xml {
    let noun = noun(entity.kind);
    Xml::default().text(&format!("{noun}Name"), &entity.name).text(&format!("{noun}Id"), &entity.id)
}

/// What every kind of entity has.
pub(super) fn summary(entity: &Entity) -> Xml {
    identity(entity)
        .text("Arn", entity.arn())
        .text("Path", &entity.path)
        .time("CreateDate", entity.created_at)
}

pub(super) fn described(Described { entity, trust_policy, tags, holders }: &Described) -> Xml {
    let xml = summary(entity).optional("Description", Some(&entity.description).filter(|it| !it.is_empty()));
    let xml = if tags.is_empty() { xml } else { xml.list("Tags", tags.iter().map(tag)) };
    match entity.kind {
        EntityKind::Role => xml
            .optional("AssumeRolePolicyDocument", trust_policy.as_deref().map(document))
            .text("MaxSessionDuration", entity.max_session),
        EntityKind::Policy => xml
            .text("DefaultVersionId", format!("v{}", entity.default_version))
            .text("AttachmentCount", holders.len())
            .text("IsAttachable", true),
        EntityKind::Root | EntityKind::User | EntityKind::Group => xml,
    }
}

pub(super) fn tag(tag: &Text) -> Xml {
    Xml::default().text("Key", &tag.name).text("Value", &tag.value)
}

/// A version, without its document.
pub(super) fn version(PolicyVersion { text, is_default }: &PolicyVersion) -> Xml {
    Xml::default()
        .text("VersionId", &text.name)
        .text("IsDefaultVersion", is_default)
        .time("CreateDate", text.created_at)
}

/// IAM sends policies percent-encoded.
pub(super) fn document(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub(super) fn page_size(form: &Form) -> Result<u32> {
    match form.parsed("MaxItems")?.unwrap_or(DEFAULT_PAGE) {
        size @ 1..=MAX_PAGE => Ok(size),
        size => Err(Error::Invalid(format!("MaxItems must be 1 to {MAX_PAGE}, not {size}"))),
    }
}

/// What follows a page.
pub(super) fn continuation(marker: Option<String>) -> Xml {
    Xml::default().text("IsTruncated", marker.is_some()).optional("Marker", marker)
}

/// The requested page of a list that the catalog gives whole, and its [`continuation`]. A marker is the key
/// of the next item and not its position, so that a caller can delete what it has seen.
pub(super) fn page<T>(form: &Form, mut items: Vec<T>, key: impl Fn(&T) -> String) -> Result<(Vec<T>, Xml)> {
    let (from, size) = (form.get("Marker").unwrap_or_default(), page_size(form)? as usize);
    items.retain(|item| key(item).as_str() >= from);
    items.sort_by_cached_key(&key);
    let next = items.get(size).map(key);
    items.truncate(size);
    Ok((items, continuation(next)))
}

/// One [`page`] as the list `name`.
pub(super) fn listing<T>(
    form: &Form,
    name: &str,
    items: Vec<T>,
    key: impl Fn(&T) -> String,
    shape: impl Fn(&T) -> Xml,
) -> Result<Xml> {
    let (items, rest) = page(form, items, key)?;
    Ok(rest.list(name, items.iter().map(shape)))
}
