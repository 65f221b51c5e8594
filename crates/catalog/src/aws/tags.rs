//! Tags of table buckets and tables. Conditions in policies read them.

use std::collections::BTreeMap;

use access::Action;
use records::log::Verb;
use records::{attributes, aws_names};
use store::Tx;
use uuid::Uuid;

use super::{Configuration, Subject};
use crate::{Caller, Error, Result};

const MAX_TAGS: usize = 50;

/// Values by their keys.
pub type Tags = BTreeMap<String, String>;

impl Configuration {
    /// The tags of a table bucket or table.
    pub async fn tags(&self, caller: &Caller, subject: &Subject) -> Result<Tags> {
        let id = subject.resolve(&self.resolver, caller, Action::ListTagsForResource).await?.id();
        self.store.read(move |tx| attributes::all(tx, id, attributes::TAGS)).await
    }

    /// Adds tags, in place of any that have the same keys.
    pub async fn tag(&self, caller: &Caller, subject: &Subject, tags: Tags) -> Result<()> {
        let found = subject.resolve(&self.resolver, caller, Action::TagResource).await?;
        check(&tags)?;
        let change = found.change(caller, Verb::Tag).with_names("tags", tags.keys());
        self.authorizer
            .write(change, move |tx| {
                let id = found.lock(tx)?;
                store(tx, id, &tags)?;
                check_count(attributes::all(tx, id, attributes::TAGS)?.len())
            })
            .await
    }

    /// Removes whichever of these tags there are.
    pub async fn untag(&self, caller: &Caller, subject: &Subject, keys: Vec<String>) -> Result<()> {
        let found = subject.resolve(&self.resolver, caller, Action::UntagResource).await?;
        check_count(keys.len())?;
        let change = found.change(caller, Verb::Untag).with_names("tags", &keys);
        self.authorizer
            .write(change, move |tx| {
                let id = found.lock(tx)?;
                keys.iter().try_for_each(|key| attributes::remove(tx, id, attributes::TAGS, key).map(drop))
            })
            .await
    }
}

pub(super) fn store(tx: &mut Tx, resource: Uuid, tags: &Tags) -> Result<()> {
    tags.iter().try_for_each(|(key, value)| attributes::set(tx, resource, attributes::TAGS, key, value))
}

pub(super) fn check(tags: &Tags) -> Result<()> {
    check_count(tags.len())?;
    tags.iter().try_for_each(|(key, value)| aws_names::check_tag(key, value))
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_TAGS {
        return Err(Error::Invalid(format!("A resource has at most {MAX_TAGS} tags, not {count}")));
    }
    Ok(())
}
