//! The access keys of users and roots.

use records::log::Verb;
use records::{Error, Result};
use store::Tx;

use super::{EntityName, check_limit};
use crate::EntityKind::User;
use crate::stored::key;
use crate::stored::text::{self, Family};
use crate::{AccessKey, Action, Caller, Entity, Iam, KeyRecord};

/// AWS allows two.
const MAX_KEYS: u64 = 20;

impl Iam {
    /// Makes a key. Its secret is never shown again.
    pub async fn create_access_key(
        &self,
        caller: &Caller,
        user: EntityName<'_>,
    ) -> Result<(Entity, AccessKey)> {
        let user = self.authorized_entity(caller, &[(User, Action::CreateAccessKey)], user).await?;
        let (new, now) = (AccessKey::generate()?, self.clock.now());
        let (id, sealed) = (new.id.clone(), self.vault.seal(&new, &user.id)?);
        let insert = move |tx: &mut Tx, user: Entity| {
            key::insert(tx, &id, &user.id, &sealed, now)?;
            check_limit(key::of(tx, &user.id)?.len() as u64, MAX_KEYS, &user, "access keys").map(|()| user)
        };
        let change = user.change(caller.author(), Verb::CreateKey).with("key", &new.id);
        Ok((self.change_entity(change, user, insert).await?, new))
    }

    /// A user's keys, oldest first.
    pub async fn list_access_keys(
        &self,
        caller: &Caller,
        user: EntityName<'_>,
    ) -> Result<(Entity, Vec<KeyRecord>)> {
        let user = self.authorized_entity(caller, &[(User, Action::ListAccessKeys)], user).await?;
        self.store.read(move |tx| Ok((user.clone(), key::of(tx, &user.id)?))).await
    }

    /// Turns a key, and every token made from it, off or on. A sign-in with it stays ended.
    pub async fn set_access_key_active(
        &self,
        caller: &Caller,
        user: EntityName<'_>,
        id: &str,
        active: bool,
    ) -> Result<()> {
        let now = self.clock.now();
        let change = move |tx: &mut Tx, id: &str, user: &str| {
            if !active {
                text::remove(tx, user, Family::Deactivated, id)?;
                text::set(tx, user, Family::Deactivated, id, "", now)?;
            }
            key::set_active(tx, id, user, active)
        };
        self.change_key(caller, (Action::UpdateAccessKey, Verb::UpdateKey), user, id, change).await
    }

    /// Ends a key, and every token made from it.
    pub async fn delete_access_key(&self, caller: &Caller, user: EntityName<'_>, id: &str) -> Result<()> {
        self.change_key(caller, (Action::DeleteAccessKey, Verb::DeleteKey), user, id, key::delete).await
    }

    async fn change_key(
        &self,
        caller: &Caller,
        (action, verb): (Action, Verb),
        user: EntityName<'_>,
        id: &str,
        apply: impl Fn(&mut Tx, &str, &str) -> Result<bool> + Send + 'static,
    ) -> Result<()> {
        let (user, id) = (self.authorized_entity(caller, &[(User, action)], user).await?, id.to_owned());
        let change = user.change(caller.author(), verb).with("key", &id);
        self.change_entity(change, user, move |tx, user| {
            if key::is_id(&id) && apply(tx, &id, &user.id)? {
                return Ok(());
            }
            Err(Error::NotFound(format!("{} has no access key {id}", user.arn())))
        })
        .await
    }
}
