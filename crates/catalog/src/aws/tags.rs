//! Tags of table buckets and tables. Conditions in policies read them.

use std::collections::BTreeMap;

use access::Action;
use records::attributes;
use records::log::Verb;
use store::Tx;
use uuid::Uuid;

use super::{Configuration, Subject};
use crate::{Caller, Error, Result};

const MAX_TAGS: usize = 50;
const MAX_KEY_CHARS: usize = 128;
const MAX_VALUE_CHARS: usize = 256;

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
    for (key, value) in tags {
        let fault = if !(1..=MAX_KEY_CHARS).contains(&key.chars().count()) {
            format!("a key has 1 to {MAX_KEY_CHARS} characters")
        } else if value.chars().count() > MAX_VALUE_CHARS {
            format!("the value of {key:?} is over {MAX_VALUE_CHARS} characters long")
        } else if key.to_lowercase().starts_with("aws:") {
            "the prefix \"aws:\" is reserved".into()
        } else if key.chars().chain(value.chars()).any(char::is_control) {
            format!("{key:?} or its value holds a control character")
        } else {
            continue;
        };
        return Err(Error::Invalid(format!("Invalid tag: {fault}")));
    }
    Ok(())
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_TAGS {
        return Err(Error::Invalid(format!("A resource has at most {MAX_TAGS} tags, not {count}")));
    }
    Ok(())
}
