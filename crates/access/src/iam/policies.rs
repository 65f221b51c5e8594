//! The documents of identity policies: inline ones, and the versions of managed ones.

use auth::policy::Kind;
use records::log::{Change, Verb};
use records::{Error, Result};
use store::Tx;

use super::{EntityName, check_count, check_name};
use crate::EntityKind::{Group, Policy, Role, User};
use crate::stored::entity;
use crate::stored::text::{self, Family, version_name};
use crate::{Action, Caller, Entity, Iam, Seen, Text, grant};

const MAX_INLINE_POLICIES: u64 = 100;
const MAX_INLINE_NAME_CHARS: usize = 128;
/// AWS allows five.
const MAX_VERSIONS: u64 = 20;

/// A version of a managed policy.
#[derive(Debug, Clone)]
pub struct PolicyVersion {
    /// Its id and document.
    pub text: Text,
    pub is_default: bool,
}

impl PolicyVersion {
    /// Later versions have higher numbers.
    pub fn number(&self) -> u32 {
        number(&self.text.name)
    }
}

impl Iam {
    /// Adds or replaces an inline policy of a user, group or role.
    pub async fn put_inline_policy(
        &self,
        caller: &Caller,
        holder: EntityName<'_>,
        name: &str,
        document: &str,
    ) -> Result<()> {
        self.replace_inline_policy(caller, holder, name, (Seen::default(), document)).await
    }

    /// The same, if the policy of that name is still the one that was `seen`.
    pub async fn replace_inline_policy(
        &self,
        caller: &Caller,
        holder: EntityName<'_>,
        name: &str,
        (seen, document): (Seen, &str),
    ) -> Result<()> {
        use Action::{PutGroupPolicy, PutRolePolicy, PutUserPolicy};
        let actions = [(User, PutUserPolicy), (Group, PutGroupPolicy), (Role, PutRolePolicy)];
        let holder = self.authorized_entity(caller, &actions, holder).await?;
        check_name("policy", name, MAX_INLINE_NAME_CHARS)?;
        let (document, _) = self.directory.accept(document, Kind::Identity)?;
        let (name, now) = (name.to_owned(), self.clock.now());
        let change = with_policy(holder.change(caller.author(), Verb::PutPolicy), &name, &document);
        self.change_entity(change, holder, move |tx, holder| {
            seen.check(text::get(tx, &holder.id, Family::Inline, &name)?.map(|it| it.value).as_deref())?;
            text::set(tx, &holder.id, Family::Inline, &name, &document, now)?;
            check_count(tx, &holder, Family::Inline, MAX_INLINE_POLICIES, "inline policies")
        })
        .await
    }

    /// Reads an inline policy, as it was put.
    pub async fn get_inline_policy(
        &self,
        caller: &Caller,
        holder: EntityName<'_>,
        name: &str,
    ) -> Result<Text> {
        use Action::{GetGroupPolicy, GetRolePolicy, GetUserPolicy};
        let actions = [(User, GetUserPolicy), (Group, GetGroupPolicy), (Role, GetRolePolicy)];
        let (holder, name) = (self.authorized_entity(caller, &actions, holder).await?, name.to_owned());
        self.store.read(move |tx| existing(tx, &holder, Family::Inline, &name)).await
    }

    /// The inline policies of a user, group or role, by name.
    pub async fn list_inline_policies(&self, caller: &Caller, holder: EntityName<'_>) -> Result<Vec<Text>> {
        use Action::{ListGroupPolicies, ListRolePolicies, ListUserPolicies};
        let actions = [(User, ListUserPolicies), (Group, ListGroupPolicies), (Role, ListRolePolicies)];
        let holder = self.authorized_entity(caller, &actions, holder).await?;
        self.store.scan(move |tx| text::all(tx, &holder.id, Family::Inline)).await
    }

    /// The inline policies called `name` in the caller's account that it may read, each with its holder.
    pub async fn inline_policies_named(&self, caller: &Caller, name: &str) -> Result<Vec<(Entity, Text)>> {
        let (account, wanted) = (caller.account().to_owned(), name.to_owned());
        let mut found = Vec::new();
        for holder in self.store.scan(move |tx| entity::with_inline_policy(tx, &account, &wanted)).await? {
            match self.get_inline_policy(caller, EntityName::of(&holder), name).await {
                Err(Error::Denied(_) | Error::NotFound(_)) => {}
                text => found.push((holder, text?)),
            }
        }
        Ok(found)
    }

    /// Deletes an inline policy.
    pub async fn delete_inline_policy(
        &self,
        caller: &Caller,
        holder: EntityName<'_>,
        name: &str,
    ) -> Result<()> {
        use Action::{DeleteGroupPolicy, DeleteRolePolicy, DeleteUserPolicy};
        let actions = [(User, DeleteUserPolicy), (Group, DeleteGroupPolicy), (Role, DeleteRolePolicy)];
        let (holder, name) = (self.authorized_entity(caller, &actions, holder).await?, name.to_owned());
        let (id, wanted) = (holder.id.clone(), name.clone());
        let text = self.store.read(move |tx| text::get(tx, &id, Family::Inline, &wanted)).await?;
        let change = with_policy(
            holder.change(caller.author(), Verb::DeletePolicy),
            &name,
            text.as_ref().map_or("", |it| &it.value),
        );
        self.change_entity(change, holder, move |tx, holder| remove(tx, &holder, Family::Inline, &name)).await
    }

    /// Adds a version to a managed policy, and puts it in force if `is_default`.
    pub async fn create_policy_version(
        &self,
        caller: &Caller,
        arn: &str,
        document: &str,
        is_default: bool,
    ) -> Result<PolicyVersion> {
        let policy = self.authorized_policy(caller, Action::CreatePolicyVersion, arn).await?;
        let (document, _) = self.directory.accept(document, Kind::Identity)?;
        let now = self.clock.now();
        let change = policy.change(caller.author(), Verb::CreateVersion).with("default", is_default);
        self.change_entity(change, policy, move |tx, mut policy| {
            policy.last_version = policy.last_version.saturating_add(1);
            if is_default {
                policy.default_version = policy.last_version;
            }
            let name = version_name(policy.last_version);
            text::set(tx, &policy.id, Family::Version, &name, &document, now)?;
            check_count(tx, &policy, Family::Version, MAX_VERSIONS, "versions")?;
            entity::update(tx, &policy)?;
            Ok(PolicyVersion { text: Text { name, value: document.clone(), created_at: now }, is_default })
        })
        .await
    }

    /// Reads a version of a managed policy.
    pub async fn get_policy_version(&self, caller: &Caller, arn: &str, id: &str) -> Result<PolicyVersion> {
        let (policy, id) =
            (self.authorized_policy(caller, Action::GetPolicyVersion, arn).await?, id.to_owned());
        self.store.read(move |tx| Ok(version(&policy, existing(tx, &policy, Family::Version, &id)?))).await
    }

    /// The versions of a managed policy.
    pub async fn list_policy_versions(&self, caller: &Caller, arn: &str) -> Result<Vec<PolicyVersion>> {
        let policy = self.authorized_policy(caller, Action::ListPolicyVersions, arn).await?;
        let id = policy.id.clone();
        let texts = self.store.scan(move |tx| text::all(tx, &id, Family::Version)).await?;
        Ok(texts.into_iter().map(|text| version(&policy, text)).collect())
    }

    /// Puts a version of a managed policy in force.
    pub async fn set_default_policy_version(&self, caller: &Caller, arn: &str, id: &str) -> Result<()> {
        let policy = self.authorized_policy(caller, Action::SetDefaultPolicyVersion, arn).await?;
        let id = id.to_owned();
        let change = policy.change(caller.author(), Verb::SetDefaultVersion).with("version", &id);
        self.change_entity(change, policy, move |tx, policy| {
            let default_version = number(&existing(tx, &policy, Family::Version, &id)?.name);
            entity::update(tx, &Entity { default_version, ..policy })
        })
        .await
    }

    /// Deletes a version that is not in force.
    pub async fn delete_policy_version(&self, caller: &Caller, arn: &str, id: &str) -> Result<()> {
        let (policy, id) =
            (self.authorized_policy(caller, Action::DeletePolicyVersion, arn).await?, id.to_owned());
        let change = policy.change(caller.author(), Verb::DeleteVersion).with("version", &id);
        self.change_entity(change, policy, move |tx, policy| {
            if id == version_name(policy.default_version) {
                return Err(Error::NotEmpty(format!("{id} is the default version of {}", policy.arn())));
            }
            remove(tx, &policy, Family::Version, &id)
        })
        .await
    }

    async fn authorized_policy(&self, caller: &Caller, action: Action, arn: &str) -> Result<Entity> {
        self.authorized_entity(caller, &[(Policy, action)], EntityName::Policy(arn)).await
    }
}

/// A grant's name does not tell what it is for, so its record does.
fn with_policy(change: Change, name: &str, document: &str) -> Change {
    let grant = grant::read(name, document).map(|(level, on)| format!("{} {on}", level.name()));
    change.with_names("grant", grant).with("policy", name)
}

fn existing(tx: &mut Tx, entity: &Entity, family: Family, name: &str) -> Result<Text> {
    let what = if family == Family::Version { "version" } else { "inline policy" };
    text::get(tx, &entity.id, family, name)?
        .ok_or_else(|| Error::NotFound(format!("{} has no {what} {name}", entity.arn())))
}

fn remove(tx: &mut Tx, entity: &Entity, family: Family, name: &str) -> Result<()> {
    existing(tx, entity, family, name)?;
    text::remove(tx, &entity.id, family, name)
}

fn version(policy: &Entity, text: Text) -> PolicyVersion {
    PolicyVersion { is_default: number(&text.name) == policy.default_version, text }
}

/// The number in a stored version's name.
fn number(name: &str) -> u32 {
    name.trim_start_matches('v').parse().unwrap_or_default()
}
