//! Tags of users, roles and managed policies. Conditions read them as `aws:PrincipalTag` and `aws:ResourceTag`.

use records::log::Verb;
use records::{Result, aws_names};
use store::Tx;

use super::{Actions, EntityName, check_count, check_limit};
use crate::EntityKind::{Policy, Role, User};
use crate::stored::text::{self, Family};
use crate::{Action, Caller, Entity, Iam, Text};

const MAX_TAGS: u64 = 50;

pub(super) const TAG: Actions =
    &[(User, Action::TagUser), (Role, Action::TagRole), (Policy, Action::TagPolicy)];

impl Iam {
    /// Adds tags, replacing those with the same keys.
    pub async fn tag_entity(
        &self,
        caller: &Caller,
        name: EntityName<'_>,
        tags: Vec<(String, String)>,
    ) -> Result<()> {
        let (entity, now) = (self.authorized_entity(caller, TAG, name).await?, self.clock.now());
        let change =
            entity.change(caller.author(), Verb::Tag).with_names("tags", tags.iter().map(|(key, _)| key));
        self.change_entity(change, entity, move |tx, entity| set(tx, &entity, &tags, now)).await
    }

    /// Removes whichever of these tags the entity has.
    pub async fn untag_entity(&self, caller: &Caller, name: EntityName<'_>, keys: Vec<String>) -> Result<()> {
        let actions = [(User, Action::UntagUser), (Role, Action::UntagRole), (Policy, Action::UntagPolicy)];
        let entity = self.authorized_entity(caller, &actions, name).await?;
        let change = entity.change(caller.author(), Verb::Untag).with_names("tags", &keys);
        self.change_entity(change, entity, move |tx, entity| remove(tx, &entity, &keys)).await
    }

    /// An entity's tags, by key.
    pub async fn list_entity_tags(&self, caller: &Caller, name: EntityName<'_>) -> Result<Vec<Text>> {
        use Action::{ListPolicyTags, ListRoleTags, ListUserTags};
        let actions = [(User, ListUserTags), (Role, ListRoleTags), (Policy, ListPolicyTags)];
        let entity = self.authorized_entity(caller, &actions, name).await?;
        self.store.read(move |tx| text::all(tx, &entity.id, Family::Tag)).await
    }
}

pub(super) fn set(tx: &mut Tx, entity: &Entity, tags: &[(String, String)], now: i64) -> Result<()> {
    check_limit(tags.len() as u64, MAX_TAGS, entity, "tags")?;
    for (key, value) in tags {
        aws_names::check_tag(key, value)?;
        remove(tx, entity, std::slice::from_ref(key))?;
        text::set(tx, &entity.id, Family::Tag, key, value, now)?;
        check_count(tx, entity, Family::Tag, MAX_TAGS, "tags")?;
    }
    Ok(())
}

/// Keys that differ only by case are the same key.
fn remove(tx: &mut Tx, entity: &Entity, keys: &[String]) -> Result<()> {
    let keys: Vec<_> = keys.iter().map(|key| key.to_lowercase()).collect();
    let tags = text::all(tx, &entity.id, Family::Tag)?;
    let mut named = tags.iter().filter(|tag| keys.contains(&tag.name.to_lowercase()));
    named.try_for_each(|tag| text::remove(tx, &entity.id, Family::Tag, &tag.name))
}
